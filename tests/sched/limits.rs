//! The limits on the size of input. The benchmark times the same input.

#[path = "../../benches/speed/limits/inputs.rs"]
mod inputs;

use crate::world::{Ran, World};
use inputs::{Input, LIMITS, Limit, copies, each, event, events, with_data, with_size};

fn within_256_mib(input: Input, arguments: Vec<String>) -> Ran {
    let world = World::empty();
    input.write(world.root());
    Ran::of(
        world.program("/bin/sh").args(["-c", "ulimit -d 262144; $SCHED \"$@\" 2>&1", "sh"]).args(arguments),
    )
}

#[test]
fn one_more_than_each_limit_is_refused_with_its_message() {
    for Limit { what, most, arguments, message, input } in LIMITS {
        println!("{what}");
        let ran = within_256_mib(input(most + 1), with_size(arguments, most + 1)).says(message);
        assert!(matches!(ran.code, 1 | 2), "{}", ran.code);
    }
}

/// An unoptimised build would take minutes over the others.
#[test]
fn each_small_limit_itself_is_accepted() {
    let is_small =
        |limit: &&Limit| limit.most <= 10_000 && !limit.what.contains("copies") && !limit.what.contains("MB");
    for Limit { what, most, arguments, input, .. } in LIMITS.iter().filter(is_small) {
        println!("{what}");
        // A diff that finds changes exits with 1.
        within_256_mib(input(*most), with_size(arguments, *most)).exits(i32::from(arguments[0] == "diff"));
    }
}

#[test]
fn a_small_file_cannot_multiply_into_much_memory() {
    let names = |count| each(count, |number| format!("e{number},"));
    let exceptions =
        format!("EXDATE:20300101{}\n{}", ",20300101".repeat(100_000), "RRULE:FREQ=YEARLY\n".repeat(499));
    let calendar =
        format!("BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART:20270101\n{exceptions}END:VEVENT\nEND:VCALENDAR");
    let years = format!("calendars: {{c: {{dates: [{}]}}}}", "01-01..12-31,".repeat(100_000));
    let doubled =
        format!("A={}\n{}", "a".repeat(1 << 20), each(1000, |number| format!("B{number}=${{A}}\n")));
    let long_timing = format!("{}, cron: '{}1 * * * *'", copies(10_000), "1,".repeat(20_000));
    for (input, arguments, message) in [
        (with_data(event("calendars: {c: {file: data}}", ""), calendar), "check", "10,000 exceptions"),
        (event(&years, ""), "check", "500 that repeat"),
        (with_data(event("", "env_file: data"), doubled), "test a", "expand to more than 16 MiB"),
        (event("", "env_file: /dev/zero"), "test a", "larger than 16 MiB"),
        (event("", &long_timing), "check", "written out for each event"),
        (
            event("", &format!(r"fail_on_output: '{}'", r"\w".repeat(500_000))),
            "check",
            "longer than 10,000 bytes",
        ),
        (event("", &format!("{}, secrets: [{}]", copies(3000), names(3000))), "next a:v0", "01-01"),
        (with_data(event("", ""), "@daily a\n".repeat(900_000)), "check --crontab data", "100,000 events"),
        (
            events("", 1, |_| format!("{}, needs: [{}]", copies(5000), "e0,".repeat(5000))),
            "check",
            "1,000,000",
        ),
    ] {
        within_256_mib(input, arguments.split(' ').map(String::from).collect()).says(message);
    }
}

#[test]
fn a_single_value_past_its_limit_is_refused() {
    let variables = each(51, |number| format!("V{number}: a,"));
    let long_holiday =
        "BEGIN:VEVENT\nDTSTART:20270101\nDURATION:P367D\nRRULE:FREQ=YEARLY\nEND:VEVENT".to_owned();
    let large_variable = format!("A={}\n{}", "a".repeat(1 << 20), "@daily true\n".repeat(16));
    for (input, arguments, message) in [
        (event("", &format!("for_each: {{{variables}}}")), "check", "more than 50 variables"),
        (
            event("", &format!("frequency: daily(){}", "->when(true)".repeat(201))),
            "check",
            "more than 200 values",
        ),
        (event("", &format!("params: {{{}: a}}", "p".repeat(101))), "check", "name has up to 100"),
        (event("", "timeout: 101y"), "check", "longer than 100 years"),
        (event("", "starts_at: 1969-12-31"), "check", "the year must be 1970 to 9999"),
        (
            with_data(event("calendars: {c: {file: data}}", ""), long_holiday),
            "check",
            "may last at most a year",
        ),
        (
            with_data(event("", ""), large_variable),
            "check --crontab data",
            "16 MiB with each job's written out",
        ),
    ] {
        within_256_mib(input, arguments.split(' ').map(String::from).collect()).exits(2).says(message);
    }
}
