//! One tick, beside Laravel, the last release and the cost of merely starting the commands.

use std::fs;
use std::process::Command;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use serde_json::json;

use crate::counts::{instructions, system_calls};
use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{Project, SCHED, Table, idle_cron, interleaved, peak_memory, time};

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Idle,
    IdleWithAlerts,
    Foreground,
    BackgroundLocked,
}

impl Work {
    fn is_idle(self) -> bool {
        matches!(self, Self::Idle | Self::IdleWithAlerts)
    }
}

/// The same events for both schedulers. Their commands differ, since Laravel names a lock after its command.
fn project(count: usize, work: Work) -> Project {
    let cron = |number| if work.is_idle() { idle_cron(number) } else { "* * * * *".to_owned() };
    let detached = work == Work::BackgroundLocked;
    let project = Project::new(count, |number| {
        let extra = ["run_in_background: true", "without_overlapping: true"].into_iter().filter(|_| detached);
        let extra = extra.chain((work == Work::IdleWithAlerts).then_some("alert_webhook: ${HOOK}"));
        std::iter::once(format!("cron: \"{}\"", cron(number))).chain(extra.map(String::from)).collect()
    });
    let event = |number| json!({ "name": format!("event-{number}"), "cron": cron(number), "command": format!("true {number}"), "background": detached, "without_overlapping": detached });
    fs::write(project.path("events.json"), json!((0..count).map(event).collect::<Vec<_>>()).to_string())
        .unwrap();
    project
}

fn laravel(project: &Project) -> Command {
    let mut command = project.program("php");
    command.args([concat!(env!("CARGO_MANIFEST_DIR"), "/benches/laravel-peer/artisan"), "schedule:run"]);
    command.env("APP_BASE", project.path("laravel")).env("EVENTS", project.path("events.json"));
    command
}

fn due_tick(project: &Project) -> f64 {
    time(project.sched(&["run", "--at", &project.fresh_minute()]))
}

/// There it also reports each run. `setsid` makes the terminal its own, and counts in the time.
fn due_tick_on_terminal(project: &Project) -> f64 {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = openpt(flags).unwrap();
    unlockpt(&screen).unwrap();
    let terminal = ioctl_tiocgptpeer(&screen, flags).unwrap();
    let tick = project.sched(&["run", "--at", &project.fresh_minute()]);
    let mut tick = project.wrap(&["setsid", "--ctty", "--wait"], &tick);
    tick.stdin(terminal.try_clone().unwrap()).stdout(terminal);
    // The reading ends in an error, once the tick has closed the terminal.
    std::thread::spawn(move || std::io::copy(&mut fs::File::from(screen), &mut std::io::sink()));
    time(tick)
}

fn floor(project: &Project) -> f64 {
    let shell = |_| {
        let mut command = project.program("/bin/sh");
        command.args(["-c", "true"]);
        time(command)
    };
    (0..100).map(shell).sum()
}

pub fn run(table: &mut Table) {
    idle(table);
    due(table);
    beside_the_release(table);

    let flood = Project::new(1, |_| {
        vec!["command: head -c 1073741824 /dev/zero".to_owned(), "cron: '* * * * *'".to_owned()]
    });
    table.check(
        "A job prints 1 GiB: peak memory",
        peak_memory(&flood, &flood.sched(&["run"])),
        "MiB",
        AtMost(16.0),
    );
}

fn idle(table: &mut Table) {
    let [small, medium, large] = [100, 1000, 10_000].map(|count| project(count, Work::Idle));
    let tick = |project: &Project| time(project.sched(&["run"]));
    let [ours, theirs, floor] =
        interleaved(200, [&|| tick(&small), &|| time(laravel(&small)), &|| time(small.program("true"))]);
    table.figure("Tick, 100 events, none due", ours, "ms");
    table.figure("  Laravel", theirs, "ms");
    table.figure("  floor (true)", floor, "ms");
    table.check("  faster than Laravel", theirs / ours, "times", AtLeast(35.0));
    // It varies with the addresses that the binary is loaded at.
    let [memory] = interleaved(15, [&|| peak_memory(&small, &small.sched(&["run"]))]);
    table.check("  peak memory", memory, "MiB", AtMost(8.0));
    table.figure("  Laravel's peak memory", peak_memory(&small, &laravel(&small)), "MiB");

    let [ours, theirs, tenth] =
        interleaved(15, [&|| tick(&large), &|| time(laravel(&large)), &|| tick(&medium)]);
    table.figure("Tick, 10,000 events, none due", ours, "ms");
    table.figure("  Laravel", theirs, "ms");
    table.check("  faster than Laravel", theirs / ours, "times", AtLeast(10.0));
    table.check("  the cost of 1,000 events", ours / tenth, "times", AtMost(12.0));
}

fn due(table: &mut Table) {
    for (what, work, rounds, faster) in [
        ("100 due, foreground", Work::Foreground, 30, 2.0),
        ("100 due, background and locked, until all have finished", Work::BackgroundLocked, 15, 20.0),
    ] {
        let project = project(100, work);
        let [ours, theirs, floor] =
            interleaved(rounds, [&|| due_tick(&project), &|| time(laravel(&project)), &|| floor(&project)]);
        assert_eq!(project.successes(), 100 * (rounds as i64 + 1));
        table.figure(what, ours, "ms");
        table.figure("  Laravel", theirs, "ms");
        table.figure("  floor (100 x sh -c true)", floor, "ms");
        table.check("  faster than Laravel", theirs / ours, "times", AtLeast(faster));
        table.check("  the floor", ours / floor, "times", AtMost(1.5));
    }

    let watched = project(100, Work::Foreground);
    let [ours, floor] = interleaved(30, [&|| due_tick_on_terminal(&watched), &|| floor(&watched)]);
    assert_eq!(watched.successes(), 3100);
    table.figure("100 due, foreground, on a terminal", ours, "ms");
    table.figure("  floor (100 x sh -c true)", floor, "ms");
    table.check("  the floor", ours / floor, "times", AtMost(1.5));

    let [hundred, thousand] = [100, 1000].map(|count| project(count, Work::BackgroundLocked));
    let limited = |project: &Project| {
        let mut command = project.program("/bin/sh");
        command.args(["-c", "ulimit -n 1024; exec \"$0\" run --at \"$1\"", &SCHED, &project.fresh_minute()]);
        time(command)
    };
    let [ours, tenth] = interleaved(7, [&|| limited(&thousand), &|| limited(&hundred)]);
    assert_eq!(thousand.successes(), 8000);
    table.figure("1,000 due, background and locked, 1,024 open files (all ran)", ours, "ms");
    table.check("  the cost of 100", ours / tenth, "times", AtMost(12.0));
}

/// Each binary has a state folder of its own, since the two would otherwise share the claims.
fn beside_the_release(table: &mut Table) {
    // On shared cores, the ratio of two medians of 200 short ticks varies by 10% either way.
    for (what, count, work, rounds) in [
        ("100 events, none due", 100, Work::Idle, 3000),
        ("100 events with alerts, none due", 100, Work::IdleWithAlerts, 3000),
        ("10,000 events, none due", 10_000, Work::Idle, 300),
        ("100 due, foreground", 100, Work::Foreground, 30),
        ("100 due, background and locked", 100, Work::BackgroundLocked, 30),
    ] {
        println!("\nBeside the release: {what}");
        let (ours, theirs) = (project(count, work), project(count, work).released());
        let tick = |project: &Project, flags: &[&str]| match work.is_idle() {
            true => project.sched(&["run"]),
            false => project.sched(&[&["run", "--at", &project.fresh_minute()], flags].concat()),
        };
        let most = if work.is_idle() { 105.0 } else { 115.0 };
        let mut compare = |name, unit, rounds, measure: &dyn Fn(&Project) -> f64| {
            let [own, released] = interleaved(rounds, [&|| measure(&ours), &|| measure(&theirs)]);
            table.figure(name, own, unit);
            table.figure("    the release", released, unit);
            table.check("    of the release", own / released * 100.0, "%", AtMost(most));
        };
        compare("  time", "ms", rounds, &|project| time(tick(project, &[])));
        compare("  instructions", "M", 5, &|project| {
            instructions(project, &tick(project, &["--wait"])) / 1e6
        });
        compare("  system calls", "", 5, &|project| system_calls(project, &tick(project, &[])));
        if !work.is_idle() {
            assert_eq!([ours.successes(), theirs.successes()], [100 * (rounds as i64 + 13); 2]);
        }
    }
    println!();
}
