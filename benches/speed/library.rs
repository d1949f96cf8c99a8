//! The library beside robfig/cron, which benches/robfig-peer puts through the same work.

use std::hint::black_box;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use chrono::DateTime;
use rustix::time::{ClockId, clock_gettime};
use sched::{Rule, Scheduler, Timing};

use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{Project, Table, interleaved, time};

const EXPRESSIONS: [&str; 4] =
    ["* * * * * *", "0 */5 * * * *", "0 30 9 * * mon-fri", "TZ=America/New_York 0 30 4 1 * *"];

/// Nanoseconds for each call, over 1,000 rounds of 100 slots.
fn next_slot(expression: &str) -> f64 {
    let rule: Rule = expression.parse().unwrap();
    let start = Instant::now();
    for _ in 0..1000 {
        let from = DateTime::from_timestamp_secs(1_798_761_600).unwrap();
        black_box((0..100).fold(black_box(from), |after, _| rule.next_after(after).unwrap()));
    }
    start.elapsed().as_secs_f64() * 1e9 / 100_000.0
}

/// Milliseconds of CPU for each 10,000 runs.
fn busy() -> f64 {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    let scheduler = Scheduler::new();
    for number in 0..10_000 {
        scheduler
            .add(format!("job-{number}"), "* * * * * *", |_| _ = RUNS.fetch_add(1, Ordering::Relaxed))
            .unwrap();
    }
    let before = cpu();
    scheduler.start().unwrap();
    std::thread::sleep(Duration::from_secs(5));
    scheduler.stop();
    scheduler.wait();
    (cpu() - before).as_secs_f64() * 1000.0 / RUNS.swap(0, Ordering::Relaxed) as f64 * 10_000.0
}

pub fn run(table: &mut Table) {
    let project = Project::new(0, |_| Vec::new());
    let mut build = project.program("go");
    build.args(["build", "-o", "peer", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/robfig-peer/main.go")]);
    build.env("GO111MODULE", "off").env("GOPATH", "/usr/share/gocode").env("GOCACHE", project.path("cache"));
    time(build);
    let peer = |arguments: &[&str]| {
        let output = project.program("./peer").args(arguments).stdout(Stdio::piped()).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().parse::<f64>().unwrap()
    };
    for expression in EXPRESSIONS {
        let [ours, theirs] = interleaved(5, [&|| next_slot(expression), &|| peer(&["next", expression])]);
        table.figure(&format!("Next slot of {expression}"), ours, "ns");
        table.figure("  robfig/cron", theirs, "ns");
        table.check("  faster than robfig/cron", theirs / ours, "times", AtLeast(1.0));
    }
    let [ours, theirs] = interleaved(3, [&busy, &|| peer(&["busy"])]);
    table.figure("CPU for each second of 10,000 due entries", ours, "ms");
    table.figure("  robfig/cron", theirs, "ms");
    table.check("  robfig/cron's", ours / theirs, "times", AtMost(1.0));
}
