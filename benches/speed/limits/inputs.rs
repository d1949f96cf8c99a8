//! Input of any size for each limit of docs/reference/limits.md. tests/sched/limits.rs checks the messages too.

use std::fs;
use std::path::Path;

/// The schedule, and the file `data` that it may name.
pub struct Input(String, String);

impl Input {
    pub fn write(&self, folder: &Path) {
        fs::create_dir_all(folder.join("schedules")).unwrap();
        fs::write(folder.join("schedules/bench.yaml"), &self.0).unwrap();
        fs::write(folder.join("data"), &self.1).unwrap();
    }
}

pub struct Limit {
    pub what: &'static str,
    /// The largest size that is accepted.
    pub most: usize,
    /// `N` stands for the size.
    pub arguments: &'static [&'static str],
    pub message: &'static str,
    pub input: fn(usize) -> Input,
}

const CHECK: &[&str] = &["check"];
const CRONTAB: &[&str] = &["check", "--crontab", "data"];
const TEST: &[&str] = &["test", "a", "--no-record"];
const MIB: usize = 1 << 20;

pub fn with_size(arguments: &[&str], size: usize) -> Vec<String> {
    arguments.iter().map(|word| if *word == "N" { size.to_string() } else { (*word).to_owned() }).collect()
}

pub fn each(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

pub fn schedule(text: String) -> Input {
    Input(text, String::new())
}

/// Events named `e0`, `e1` and so on, which are due once a year.
pub fn events(head: &str, count: usize, keys: impl Fn(usize) -> String) -> Input {
    let events = each(count, |number| format!("- {{name: e{number}, {}}}\n", keys(number)));
    schedule(format!("defaults: {{command: 'true', cron: '@yearly'}}\n{head}\nevents:\n{events}"))
}

/// One event, named `a`.
pub fn event(head: &str, keys: &str) -> Input {
    schedule(format!(
        "defaults: {{command: 'true', cron: '@yearly'}}\n{head}\nevents:\n- {{name: a, {keys}}}"
    ))
}

/// 200 events that each have these keys, so that a small value costs enough to measure.
fn repeated(keys: &str) -> Input {
    events("", 200, |_| keys.to_owned())
}

pub fn with_data(Input(schedule, _): Input, data: String) -> Input {
    Input(schedule, data)
}

/// `for_each`, with this many values.
pub fn copies(count: usize) -> String {
    format!("for_each: {{N: [{}]}}", each(count, |number| format!("v{number},")))
}

/// A comment of this many bytes.
fn comment(bytes: usize) -> String {
    "#".repeat(bytes)
}

fn generated(answer: String) -> Input {
    Input("events_from: cat data".to_owned(), answer)
}

fn crontab(text: String) -> Input {
    Input(String::new(), text)
}

fn env_file(text: String) -> Input {
    with_data(event("", "env_file: data"), text)
}

fn calendar(text: String) -> Input {
    with_data(event("calendars: {c: {file: data}}", "calendar: c"), text)
}

fn icalendar(entries: String) -> Input {
    calendar(format!("BEGIN:VCALENDAR\n{entries}END:VCALENDAR\n"))
}

/// A date of its own for each number, which touches no other.
pub fn date(number: usize) -> String {
    format!("{}{:02}{:02}", 2030 + number / 120, number / 10 % 12 + 1, number % 10 * 2 + 1)
}

fn entry(lines: &str) -> String {
    format!("BEGIN:VEVENT\nDTSTART:20270101\n{lines}\nEND:VEVENT\n")
}

#[rustfmt::skip]
pub const LIMITS: &[Limit] = &[
    Limit { what: "bytes in a file", most: 16 * MIB, arguments: CHECK, message: "larger than 16 MiB",
        input: |bytes| schedule(format!("events: []\n{}", comment(bytes - 11))) },
    Limit { what: "events", most: 100_000, arguments: CHECK, message: "more than 100,000 events",
        input: |count| events("", count, |number| format!("cron: '{} {} 1 1 *'", number % 60, number / 60 % 24)) },
    Limit { what: "keys and values", most: 3_000_000, arguments: CHECK, message: "more than 3,000,000 keys and values",
        input: |count| schedule(format!("events: []\nx-a: [{}]", "abc,".repeat(count - 5))) },
    Limit { what: "values through aliases", most: 2_997_000, arguments: CHECK, message: "its aliases expand past",
        input: |count| {
            let (list, aliases) = ("a,".repeat(2993), "*a,".repeat(count / 2994));
            schedule(format!("events: []\nx-a: &a [{list}]\nx-b: [{aliases}{}]", "a,".repeat(count % 2994)))
        } },
    Limit { what: "levels of nesting around 1 MB", most: 64, arguments: CHECK, message: "nest more than 64 deep",
        input: |depth| {
            let (open, close) = ("[\"]\",".repeat(depth - 1), "]".repeat(depth - 1));
            schedule(format!("events: []\nx-a: {open}{}{close}", "a,".repeat(500_000)))
        } },
    Limit { what: "merged maps", most: 100, arguments: CHECK, message: "merges more than 100 maps",
        input: |count| repeated(&format!("<<: [{}]", "{env: {A: b}},".repeat(count))) },
    Limit { what: "characters in a name", most: 100, arguments: CHECK, message: "at most 100 characters",
        input: |length| event("", &format!("mutex: {}", "é".repeat(length))) },
    Limit { what: "timings in a list", most: 100, arguments: CHECK, message: "more than 100 timings",
        input: |count| repeated(&format!("cron: [{}]", "'0 3 * * *',".repeat(count))) },
    Limit { what: "parameters", most: 100, arguments: CHECK, message: "more than 100 parameters",
        input: |count| repeated(&format!("params: {{{}}}", each(count, |number| format!("p{number}: a,")))) },
    Limit { what: "bytes in a parameter", most: 10_000, arguments: CHECK, message: "at most 10000 bytes",
        input: |bytes| repeated(&format!("params: {{p: {}}}", "a".repeat(bytes))) },
    Limit { what: "bytes in a repeated option", most: 100, arguments: CHECK, message: "at most 100 bytes",
        input: |bytes| event("", &format!("args: {{-{}: [{}]}}", "a".repeat(bytes - 1), "b,".repeat(1000))) },
    Limit { what: "addresses for alerts", most: 100, arguments: CHECK, message: "more than 100 addresses",
        input: |count| repeated(&format!("on_alert: [{}]", each(count, |number| format!("echo {number},")))) },
    Limit { what: "bytes in fail_on_output", most: 10_000, arguments: CHECK, message: "longer than 10,000 bytes",
        input: |bytes| event("", &format!("fail_on_output: {}", "a".repeat(bytes))) },
    Limit { what: "pools", most: 1000, arguments: CHECK, message: "more than 1,000 names",
        input: |count| {
            let pools = format!("pools: {{{}}}", each(count, |number| format!("p{number}: 1,")));
            events(&pools, count, |number| format!("pool: p{number}"))
        } },
    Limit { what: "places in a pool", most: 1000, arguments: CHECK, message: "from 1 to 1,000",
        input: |count| event(&format!("pools: {{p: {count}}}"), "pool: p") },
    Limit { what: "needs, by name", most: 1_000_000, arguments: CHECK, message: "names more than 1,000,000 events",
        input: |count| {
            let needs = |count| format!("needs: [{}]", each(count, |number| format!("e{number},")));
            let keys = |number| match number {
                ..1000 => String::new(),
                1000 => format!("{}, {}", copies(count / 1000), needs(1000)),
                _ => needs(count % 1000),
            };
            events("", 1002, keys)
        } },
    Limit { what: "events that need 1,000 copies", most: 1000, arguments: CHECK, message: "names more than 1,000,000 events",
        input: |count| events("", count + 1, |number| if number == 0 { copies(1000) } else { "needs: e0".into() }) },
    Limit { what: "slots from next, as JSON", most: 1_000_000, arguments: &["next", "* * * * *", "--json", "-n", "N"],
        message: "is not in 0..=1000000", input: |_| event("", "") },
    Limit { what: "days of a diff", most: 3660, arguments: &["diff", "schedules/bench.yaml", "data", "--days", "N"],
        message: "is not in 1..=3660",
        input: |_| {
            let timings = |hours| events("app: a", 100, |number| format!("cron: '{} {hours} * * *'", number % 60));
            with_data(timings("*"), timings("*/2").0)
        } },
    Limit { what: "copies", most: 100_000, arguments: CHECK, message: "more than 100,000 events",
        input: |count| event("", &copies(count)) },
    Limit { what: "variables of for_each", most: 49, arguments: CHECK, message: "more than 100 characters",
        input: |count| event("", &format!("for_each: {{{}}}", each(count, |number| format!("V{number}: a,")))) },
    Limit { what: "copies of 99 timings and a variable", most: 10_000, arguments: CHECK, message: "written out for each event",
        input: |count| event("", &format!("{}, cron: [{}]", copies(count), "'@yearly',".repeat(99))) },
    Limit { what: "copies of a value of 1 MB", most: 67, arguments: CHECK, message: "written out for each event",
        input: |count| event("", &copies(count).replace("{N", &format!("{{V: a{}, N", "+".repeat(1_000_000)))) },
    Limit { what: "events under an override of 1 MB", most: 67, arguments: CHECK, message: "written out for each event",
        input: |count| event(&format!("overrides: {{'*': {{stdin: {}}}}}", "a".repeat(1_000_000)), &copies(count)) },
    Limit { what: "overrides with *, for 10,000 events", most: 100, arguments: CHECK, message: "more than 100 names with `*`",
        input: |count| {
            let overrides = each(count, |number| format!("'*v{number}*': {{retries: 1}},"));
            event(&format!("overrides: {{{overrides}}}"), &copies(10_000))
        } },
    Limit { what: "bytes from a generator", most: 16 * MIB, arguments: CHECK, message: "its output is larger than 16 MiB",
        input: |bytes| generated(format!("[]\n{}", comment(bytes - 3))) },
    Limit { what: "events from a generator", most: 100_000, arguments: CHECK, message: "more than 100,000 events",
        input: |count| generated(each(count, |number| format!("- {{name: e{number}, command: 'true', cron: '@yearly'}}\n"))) },
    Limit { what: "jobs in a crontab", most: 100_000, arguments: CRONTAB, message: "more than 100,000 events",
        input: |count| crontab("@yearly true\n".repeat(count)) },
    Limit { what: "lines in a crontab", most: 1_000_000, arguments: CRONTAB, message: "more than 1,000,000 lines",
        input: |count| crontab(format!("{}@yearly true\n", "#\n".repeat(count - 1))) },
    Limit { what: "variables in a crontab", most: 1000, arguments: CRONTAB, message: "the limit of 1,000 variables",
        input: |count| crontab(each(count, |number| format!("V{number}=a\n")) + "@yearly true\n") },
    Limit { what: "files of a calendar", most: 20, arguments: CHECK, message: "more than 20 files",
        input: |count| {
            let head = format!("calendars: {{c: {{file: [{}]}}}}", "data,".repeat(count));
            with_data(event(&head, "calendar: c"), each(400, |number| date(number) + "\n"))
        } },
    Limit { what: "bytes in a calendar's file", most: 4 * MIB, arguments: CHECK, message: "larger than 4 MiB",
        input: |bytes| calendar(format!("12-31\n{}", "\n".repeat(bytes - 6))) },
    Limit { what: "dated holidays", most: 10_000, arguments: CHECK, message: "more than 10,000 holidays",
        input: |count| icalendar(each(count, |number| entry("").replace("20270101", &date(number)))) },
    Limit { what: "repeating holidays", most: 500, arguments: CHECK, message: "500 that repeat",
        input: |count| icalendar(entry("RRULE:FREQ=YEARLY;BYMONTH=11;BYDAY=4TH;COUNT=100").repeat(count)) },
    Limit { what: "repeating holidays in the schedule", most: 500, arguments: CHECK, message: "500 that repeat",
        input: |count| event(&format!("calendars: {{c: {{dates: [{}]}}}}", "12-31,".repeat(count)), "calendar: c") },
    Limit { what: "exceptions to repeating holidays", most: 10_000, arguments: CHECK, message: "more than 10,000 exceptions",
        input: |count| icalendar(entry(&format!("{}RRULE:FREQ=YEARLY", each(count, |number| format!("EXDATE:{}\n", date(number)))))) },
    Limit { what: "bytes in an env file", most: 16 * MIB, arguments: TEST, message: "larger than 16 MiB",
        input: |bytes| env_file(comment(bytes)) },
    Limit { what: "bytes in a variable", most: MIB, arguments: TEST, message: "longer than 1 MiB",
        input: |bytes| env_file(format!("A={}\nA=", "a".repeat(bytes))) },
    Limit { what: "references to a variable of 64 KiB", most: 256, arguments: TEST, message: "expand to more than 16 MiB",
        input: |count| env_file(format!("A={}\n{}", "a".repeat(64 << 10), "B=${A}\n".repeat(count))) },
];
