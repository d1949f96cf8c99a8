//! Work that has no limit of its own, or in which two sizes could multiply.

use super::inputs::{Input, copies, date, each, event, events, schedule, with_data};

pub struct Growth {
    pub what: &'static str,
    pub usual: usize,
    /// `N` stands for the size.
    pub arguments: &'static [&'static str],
    pub input: fn(usize) -> Input,
}

const CHECK: &[&str] = &["check"];
const TICK: &[&str] = &["run"];

fn chain_of_needs(count: usize) -> Input {
    events("", count, |number| {
        number.checked_sub(1).map(|parent| format!("needs: e{parent}")).unwrap_or_default()
    })
}

/// Events that all have these keys, from `defaults`.
fn under_defaults(count: usize, keys: &str) -> Input {
    let events = each(count, |number| format!("- {{name: e{number}}}\n"));
    schedule(format!("defaults: {{command: 'true', cron: '@yearly', {keys}}}\nevents:\n{events}"))
}

fn with_calendar(count: usize, holidays: usize) -> Input {
    let events = events("calendars: {c: {file: data}}", count, |_| "calendar: c".to_owned());
    with_data(events, each(holidays, |number| date(number) + "\n"))
}

#[rustfmt::skip]
pub const GROWTH: &[Growth] = &[
    Growth { what: "a tick: copies", usual: 2000, arguments: TICK, input: |count| event("", &copies(count)) },
    Growth { what: "a tick: a chain of needs", usual: 2000, arguments: TICK, input: chain_of_needs },
    Growth { what: "a tick: events with a calendar", usual: 1000, arguments: TICK, input: |count| with_calendar(count, 100) },
    Growth { what: "a tick: holidays, for 100 events", usual: 1000, arguments: TICK, input: |count| with_calendar(100, count) },
    Growth { what: "status: a chain of needs", usual: 1000, arguments: &["status"], input: chain_of_needs },
    Growth { what: "list: copies", usual: 2000, arguments: &["list"], input: |count| event("", &copies(count)) },
    Growth { what: "a chain of needs", usual: 2000, arguments: CHECK, input: chain_of_needs },
    Growth { what: "a cycle of then_run", usual: 2000, arguments: CHECK,
        input: |count| events("", count, |number| format!("then_run: e{}", (number + 1) % count)) },
    Growth { what: "needs that name no event", usual: 2000, arguments: CHECK,
        input: |count| events("", count, |number| format!("needs: x{number}")) },
    Growth { what: "pools, and ten events for each that name none", usual: 100, arguments: CHECK,
        input: |count| {
            let pools = format!("pools: {{{}}}", each(count, |number| format!("p{number}: 1,")));
            events(&pools, count * 10, |_| "pool: x".to_owned())
        } },
    Growth { what: "events with one mutex", usual: 1000, arguments: CHECK,
        input: |count| under_defaults(count, "mutex: m, run_in_background: true") },
    Growth { what: "events with one fail_on_output", usual: 1000, arguments: CHECK,
        input: |count| events("", count, |_| r"fail_on_output: '(?i)\berror \w+'".to_owned()) },
    Growth { what: "copies, and as many secrets", usual: 1000, arguments: TICK,
        input: |count| event("", &format!("{}, secrets: [{}]", copies(count), each(count, |number| format!("S{number},")))) },
    Growth { what: "overrides by name", usual: 2000, arguments: CHECK,
        input: |count| {
            let overrides = each(count, |number| format!("'a:v{number}': {{retries: 1}},"));
            event(&format!("overrides: {{{overrides}}}"), &copies(count))
        } },
    Growth { what: "unknown keys", usual: 500, arguments: CHECK,
        input: |count| event("", &each(count, |number| format!("k{number}: a,"))) },
    Growth { what: "variables", usual: 2000, arguments: CHECK,
        input: |count| event("", &format!("env: {{{}}}", each(count, |number| format!("V{number}: $V0,")))) },
    Growth { what: "commands in a script", usual: 2000, arguments: CHECK,
        input: |count| event("", &format!("command: '{}'", each(count, |number| format!("true $V{number} > \"f\"; ")))) },
    Growth { what: "items in a cron field", usual: 10_000, arguments: CHECK,
        input: |count| event("", &format!("cron: '{}1 * * * *'", "1-5/2,".repeat(count))) },
    Growth { what: "methods in a chain", usual: 2000, arguments: CHECK,
        input: |count| event("", &format!("frequency: \"hourly(){}\"", "->between('1:00', '9:00')".repeat(count))) },
    Growth { what: "next: slots", usual: 10_000, arguments: &["next", "* * * * *", "-n", "N"], input: |_| event("", "") },
];
