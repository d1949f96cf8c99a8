//! Holidays in iCalendar files, and in files of dates.

use std::collections::BTreeSet;

use chrono::NaiveDate;

use crate::world::{World, column};

fn world_with(content: impl AsRef<[u8]>) -> World {
    let world = World::new(
        "{calendars: {office: {file: holidays, weekend: []}}, events: [{name: job, command: 'true', cron: '@daily', calendar: office}]}",
    );
    world.write("holidays", content);
    world
}

/// In 2027 and 2028.
#[track_caller]
fn closed(content: impl AsRef<[u8]>) -> String {
    let slots = world_with(content)
        .sched(&["next", "job", "--from", "2026-12-31", "--count", "731", "--json"])
        .ok()
        .json::<Vec<_>>();
    let open: BTreeSet<String> = column(&slots, "at").iter().map(|slot| slot[2..10].to_owned()).collect();
    let days = NaiveDate::from_ymd_opt(2027, 1, 1).unwrap().iter_days().take(731);
    days.map(|day| day.format("%y-%m-%d").to_string())
        .filter(|day| !open.contains(day))
        .collect::<Vec<_>>()
        .join(" ")
}

fn calendar(entry: &str) -> String {
    format!(
        "BEGIN:VCALENDAR\nVERSION:2.0\nBEGIN:VEVENT\nSUMMARY:A long\n  name\n{entry}\nEND:VEVENT\nEND:VCALENDAR\n"
    )
}

const GOOGLE: &str = include_str!("../../fixtures/calendars/google-style.ics");

#[test]
fn exports_are_read_with_their_repeats_and_exceptions() {
    assert_eq!(closed(GOOGLE), "27-01-01 27-03-26 27-03-27 27-03-28 27-03-29 27-06-18");
    let outlook = include_str!("../../fixtures/calendars/outlook-style.ics");
    assert_eq!(closed(outlook), "27-05-01 27-11-25 28-11-23 28-12-24 28-12-25");
    let government = include_str!("../../fixtures/calendars/government-style.ics");
    assert_eq!(closed(government), "27-05-03 27-05-31 27-08-30 27-12-27 27-12-28 28-12-25 28-12-26");
}

#[test]
fn an_exception_need_not_be_written_in_the_zone_of_its_series() {
    let (local, utc) = (";TZID=Europe/Berlin:YEAR0205T000000", ":YEAR0204T230000Z");
    let (western, western_utc) = (";TZID=America/New_York:YEAR0205T000000", ":YEAR0205T050000Z");
    let date = ";VALUE=DATE:YEAR0205";
    for (start, other) in [
        (local, utc),
        (utc, local),
        (utc, utc),
        (date, utc),
        (utc, date),
        (western, western_utc),
        (western_utc, western),
    ] {
        let (start, other) = (start.replace("YEAR", "2026"), other.replace("YEAR", "2027"));
        let with = |lines: &str| calendar(&format!("UID:1\nDTSTART{start}\nDURATION:P1D\n{lines}"));
        assert_eq!(closed(with(&format!("RRULE:FREQ=YEARLY\nEXDATE{other}"))), "28-02-05", "{start} {other}");
        assert_eq!(closed(with(&format!("RDATE{other}"))), "27-02-05", "{start} {other}");
        let moved = calendar(&format!("UID:1\nRECURRENCE-ID{other}\nDTSTART:20270208"));
        assert_eq!(closed(with("RRULE:FREQ=YEARLY") + &moved), "27-02-08 28-02-05", "{start} {other}");
    }
}

#[test]
fn icalendar_as_it_is_saved_gives_the_same_days() {
    let latin = GOOGLE
        .replace("New Year", "Ann?e")
        .bytes()
        .map(|byte| if byte == b'?' { 0xe9 } else { byte })
        .collect();
    let variants: [Vec<u8>; _] = [
        format!("\u{feff}\r\n{GOOGLE}\r\n\r\n").into(),
        GOOGLE.replace("\r\n", "\n").into(),
        GOOGLE.replace("\r\n", "\r").into(),
        GOOGLE.replacen("\r\n", "\n", 9).into(),
        GOOGLE.replace("EVENT\r\n", "EVENT  \r\n\r\n").into(),
        GOOGLE.to_lowercase().into(),
        GOOGLE.trim_end().into(),
        GOOGLE.repeat(2).into(),
        latin,
    ];
    let expected = closed(GOOGLE);
    variants
        .iter()
        .for_each(|variant| assert_eq!(closed(variant), expected, "{}", String::from_utf8_lossy(variant)));
}

#[test]
fn dates_as_people_list_them() {
    let listed = include_str!("../../fixtures/calendars/holidays.txt");
    assert_eq!(closed(listed), "27-01-01 27-03-26 27-03-27 27-03-28 27-03-29 27-05-03 27-12-25 28-12-25");
    assert_eq!(
        closed("12-31..01-01\n02-28 .. 03-01"),
        "27-01-01 27-02-28 27-03-01 27-12-31 28-01-01 28-02-28 28-02-29 28-03-01 28-12-31"
    );
    for text in [
        "\u{feff}2027-05-03\r\n\r\n",
        "Holidays 2027\ndate,name\n\"2027-05-03\",\"May Day\"\n,\n",
        "  2027/5/3\t# May Day",
        "03.05.2027;May Day",
        "- 20270503: May Day",
        "2027-05-03 00:00:00",
    ] {
        assert_eq!(closed(text), "27-05-03", "{text}");
    }
}

#[test]
fn what_cannot_be_read_is_an_error_with_its_line() {
    let utf16: Vec<u8> = "2027-05-03".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(Vec<u8>, &str); _] = [
        ("".into(), "holidays:1: it has no whole day"),
        ("<html>Not found</html>".into(), "holidays:1: it has no whole day"),
        (utf16, "holidays:1: it is in another encoding"),
        ("2027-01-01\n05/03/2027".into(), "holidays:2: `05/03/2027` is ambiguous"),
        ("3 May 2027\n2027-06-01".into(), "holidays:1: expected a date first"),
        ("May Day,2027-05-03".into(), "holidays:1: expected a date first"),
        ("2027-12-24 - 2027-12-26".into(), "holidays:1: it has two dates"),
        ("12-24 - 12-26".into(), "holidays:1: it has two dates"),
        ("2027-12-24..2027-12-01".into(), "is not a range"),
        ("2027-01-01\nPASSWORD=hunter2".into(), "holidays:2: expected a date first"),
        ("2027-01-01\n".repeat(10_001).into(), "holidays:10001: it has more than 10,000 holidays"),
        (GOOGLE[..GOOGLE.find("RRULE").unwrap()].into(), "holidays:32: this BEGIN has no END"),
        ("BEGIN:VCALENDAR\nEND:VCALENDAR".into(), "it has no whole day"),
        ("BEGIN:X\n".repeat(100_000).into(), "holidays:9: an END is missing"),
        (calendar("UID:1").into(), "holidays:3: this entry has no DTSTART"),
        (calendar("DTSTART:20270230").into(), "holidays:6: `20270230` is not a date"),
        (calendar("DTSTART:20270203\nDTEND:20270202").into(), "holidays:7: it ends before it starts"),
        (
            calendar("DTSTART:20270203\nRRULE:FREQ=YEARLY;BYWEEKNO=5").into(),
            "holidays:7: `BYWEEKNO=5` in an RRULE is not",
        ),
        (
            calendar("DTSTART:20270203\nRRULE:FREQ=DAILY;INTERVAL=0").into(),
            "holidays:7: cannot read `INTERVAL=0`",
        ),
        (
            calendar("DTSTART:20270203").replace("END:VEVENT", "END:VTODO").into(),
            "holidays:7: this line is not valid",
        ),
    ];
    for (content, message) in cases {
        world_with(content).sched(&["check"]).exits(2).says(message).says("0 valid events").hides("hunter2");
    }
}

#[test]
fn check_warns_of_entries_that_may_not_be_meant_as_they_are_read() {
    let meeting = calendar("DTSTART:20270203T100000Z\nDTEND:20270203T110000Z");
    let observance = calendar(
        "DTSTART;VALUE=DATE:20270214\nDESCRIPTION:Observance\\nTo hide observances, go to the settings",
    );
    let both = meeting + &observance;
    assert_eq!(closed(&both), "27-02-14");
    let check = world_with(both).sched(&["check"]).ok().says("holidays:3: this entry covers no whole day");
    check.says("holidays:12: this entry is only an observance");
}
