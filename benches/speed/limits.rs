//! Input just past each limit.

use std::fs;

use crate::measure::Target::AtMost;
use crate::measure::{Project, Table, idle_cron, peak_memory};

pub fn run(table: &mut Table) {
    let excess = Project::new(300_000, |number| vec![format!("cron: \"{}\"", idle_cron(number))]);
    let text = fs::read_to_string(excess.path("schedules/bench.yaml")).unwrap();
    fs::write(excess.path("schedules/bench.yaml"), &text[..text[..16 << 20].rfind("  - ").unwrap()]).unwrap();
    let start = std::time::Instant::now();
    let memory = peak_memory(&excess, &excess.sched(&["check"]));
    table.check("Refusing 16 MiB with too many events", start.elapsed().as_secs_f64(), "s", AtMost(2.0));
    table.check("  peak memory", memory, "MiB", AtMost(256.0));

    // The first is too deep to reach the parser. The second is about the most work that does.
    let nested = |depth: usize, padding: usize| {
        let text = format!("x-a: {}{}", "[\"]\",".repeat(depth), "a,".repeat(padding));
        fs::write(excess.path("schedules/bench.yaml"), text).unwrap();
        let start = std::time::Instant::now();
        assert_eq!(excess.sched(&["check"]).status().unwrap().code(), Some(2));
        start.elapsed().as_secs_f64()
    };
    table.check(
        "Refusing 40,000 nested lists with brackets in their text",
        nested(40_000, 0),
        "s",
        AtMost(2.0),
    );
    table.check("  66 nested lists around 1 MB", nested(66, 500_000), "s", AtMost(2.0));
}
