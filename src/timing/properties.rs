//! Seeded properties of the next slot, against a model that looks at every minute.

use chrono::{DateTime, Datelike, TimeDelta, Timelike, Utc};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::expression::OnClockChange;
use super::{Draft, Limit, Pattern, Rule, Series, Window, Zone};

/// Changes of 30 minutes and of 2 hours, at midnight, around Ramadan, and a skipped day.
pub const ZONES: [&str; 12] = [
    "America/New_York",
    "Europe/Berlin",
    "Europe/Dublin",
    "Australia/Lord_Howe",
    "America/Santiago",
    "America/Havana",
    "America/Nuuk",
    "Africa/Cairo",
    "Africa/Casablanca",
    "Antarctica/Troll",
    "Pacific/Chatham",
    "Pacific/Apia",
];

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(2027),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn field(min: u32, max: u32) -> impl Strategy<Value = String> {
    let item = prop_oneof![
        (min..=max).prop_map(|value| value.to_string()),
        (min..=max, min..=max).prop_map(|(first, last)| format!("{first}-{last}")),
        (min..=max, min..=max, 1..=max / 2).prop_map(|(first, last, step)| format!("{first}-{last}/{step}")),
        (1..=max).prop_map(|step| format!("*/{step}")),
    ];
    prop_oneof![Just("*".to_owned()), prop::collection::vec(item, 1..4).prop_map(|items| items.join(","))]
}

fn rule() -> impl Strategy<Value = Rule> {
    let limit = prop_oneof![
        3 => Just(String::new()),
        1 => (0..24, 0..24).prop_map(|(start, end)| format!("between({start}:15, {end}:40)")),
        1 => (0..24, 0..24).prop_map(|(start, end)| format!("unlessBetween({start}:15, {end}:40)")),
    ];
    (field(0, 59), field(0, 23), field(0, 6), limit, select(&ZONES[..])).prop_map(
        |(minute, hour, weekday, limit, zone)| {
            let text = format!("cron('{minute} {hour} * * {weekday}') {limit} timezone({zone})");
            Draft::parse(&text).unwrap().in_zone(None).unwrap()
        },
    )
}

fn interval() -> impl Strategy<Value = Rule> {
    let seconds = select(&[450, 1000, 3600, 7200, 100_000][..]);
    (seconds, 0..=2usize, select(&ZONES[..])).prop_map(|(seconds, limits, zone)| {
        let mut draft = Draft::parse(&format!("TZ={zone} @every {seconds}s")).unwrap();
        let all = [Limit::days(["mon-sat"]).unwrap(), Limit::Between(Window::parse("1", "17").unwrap())];
        draft.limits.extend(&all[..limits]);
        draft.in_zone(None).unwrap()
    })
}

/// The clock-change rule as its documentation states it.
fn is_due(rule: &Rule, instant: DateTime<Utc>) -> bool {
    let Pattern::Cron(cron) = &rule.pattern else { unreachable!() };
    let local = |instant: DateTime<Utc>| rule.zone.local(instant).naive_local();
    let named = |time: chrono::NaiveDateTime| {
        let day = time.weekday().num_days_from_sunday();
        cron.minutes.contains(time.minute())
            && cron.hours.contains(time.hour())
            && cron.days.weekdays.as_ref().is_none_or(|days| days.plain.contains(day))
    };
    let minute = TimeDelta::minutes(1);
    let now = local(instant);
    let due = match cron.on_clock_change {
        OnClockChange::Follow => named(now),
        OnClockChange::KeepFixedTimes => {
            let repeat = [30, 60, 120].iter().any(|back| local(instant - minute * *back) == now);
            let skipped =
                std::iter::successors(Some(local(instant - minute) + minute), |time| Some(*time + minute));
            (named(now) && !repeat) || skipped.take_while(|time| *time < now).any(named)
        }
    };
    due && rule.limits.iter().all(|limit| limit.wait(now.and_utc().timestamp()).is_none())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_next_slot_is_later_than_its_start(rule in rule(), start in 0..4_000_000_000i64, nanos in 0..1_000_000_000u32) {
        let start = DateTime::from_timestamp(start, nanos).unwrap();
        prop_assert!(rule.next_after(start).is_none_or(|slot| slot > start));
    }

    /// The years reach past 2037, where zone files stop listing changes and give a rule.
    #[test]
    fn ticks_next_and_the_model_agree_across_clock_changes(rule in rule(), start in 1_300_000_000..2_400_000_000i64) {
        let change = rule.zone.next_change(start, start + 400 * 86_400).unwrap_or(start);
        let from = DateTime::from_timestamp_secs(change / 60 * 60).unwrap() - TimeDelta::hours(5);
        let minutes = || (1..=600).map(|count| from + TimeDelta::minutes(count));
        let until = from + TimeDelta::minutes(600);

        let by_model: Vec<_> = minutes().filter(|minute| is_due(&rule, *minute)).collect();
        let second = TimeDelta::seconds(1);
        let by_ticks: Vec<_> = minutes().flat_map(|minute| rule.slots(minute - second, minute + second * 59)).collect();
        let by_next = std::iter::successors(rule.next_after(from), |slot| rule.next_after(*slot));
        prop_assert_eq!(&by_ticks, &by_model);
        prop_assert_eq!(&by_next.take_while(|slot| *slot <= until).collect::<Vec<_>>(), &by_model);
        prop_assert_eq!(rule.latest(from, until), by_model.last().copied());
    }

    #[test]
    fn series_and_a_stored_signature_give_the_same_slots(
        rule in prop_oneof![3 => rule(), 1 => interval()],
        start in 1_300_000_000..2_400_000_000i64,
        length in 0..9 * 86_400i64,
    ) {
        let first = rule.zone.next_change(start, start + 400 * 86_400).unwrap_or(start) - start % (6 * 86_400);
        let time = |seconds| DateTime::from_timestamp_secs(seconds).unwrap();
        let walked: Vec<_> = rule.slots(time(first - 1), time(first + length)).collect();
        for signature in [rule.signature(), rule.signature_without_zone()] {
            let read = Rule::from_signature(&signature, &rule.zone).unwrap();
            prop_assert_eq!(read.signature(), rule.signature());
            prop_assert_eq!(&read.series(first, first + length).flat_map(Series::slots).collect::<Vec<_>>(), &walked);
        }
    }

    #[test]
    fn no_text_makes_a_parser_panic(
        text in prop_oneof![
            ".{0,40}",
            "([*?0-9LW#,/-]{1,5} ){4,6}[*0-9a-z]{1,4}",
            "(@every |TZ=|dailyAt|days|cron|between|hourlyAt|->)([\\[\\]()'\", :0-9a-zé]{0,6}){1,4}",
        ],
    ) {
        if let Ok(rule) = Draft::parse(&text).and_then(|draft| draft.in_zone(Some(Zone::utc()))) {
            prop_assert!(!rule.describe().is_empty());
            prop_assert!(rule.next_after(DateTime::UNIX_EPOCH).is_none_or(|slot| slot > DateTime::UNIX_EPOCH));
        }
    }
}
