//! Pools, `needs` and `diff`.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{WaitOptions, wait};

use crate::measure::Target::AtMost;
use crate::measure::{Project, SCHED, Table, interleaved, median, succeed, time};

const WAITERS: usize = 10_000;
const DETACHED: &str = "run_in_background: true";

pub fn run(table: &mut Table) {
    waiters(table, "in the background", Some(DETACHED));
    waiters(table, "in the foreground", None);
    for (what, timing, ticks) in [("in one tick", "* * * * *", 1), ("from an earlier tick", "*/2 * * * *", 2)]
    {
        let mut delays = child_delays(timing, ticks);
        delays.sort_by(f64::total_cmp);
        let slowest = delays[delays.len() - 1];
        table.check(
            &format!("From the last parent's end to its child, {what}"),
            median(delays),
            "ms",
            AtMost(50.0),
        );
        table.figure("  the slowest of 30", slowest, "ms");
    }
    diff(table);
}

fn add_to_head(project: &Project, lines: &str) {
    let path = project.path("schedules/bench.yaml");
    fs::write(&path, format!("{lines}\n{}", fs::read_to_string(&path).unwrap())).unwrap();
}

/// The status of each process of `sched` that this program has started or adopted.
fn statuses() -> Vec<String> {
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let own = processes.filter(|path| fs::read_link(path.join("exe")).is_ok_and(|exe| exe == **SCHED));
    own.filter_map(|path| fs::read_to_string(path.join("status")).ok()).collect()
}

fn sum(statuses: &[String], field: &str) -> f64 {
    let values =
        statuses.iter().flat_map(|status| status.lines()).filter_map(|line| line.strip_prefix(field));
    values.map(|value| value.split_whitespace().next().unwrap().parse::<f64>().unwrap()).sum()
}

/// Four runs keep the places until the others have been counted.
fn waiters(table: &mut Table, what: &str, placement: Option<&str>) {
    let project = Project::new(WAITERS + 4, |number| {
        let keys = match number {
            ..4 => vec!["cron: 0 * * * *", "command: flock -s held true", DETACHED],
            _ => ["cron: 1 * * * *"].into_iter().chain(placement).collect(),
        };
        keys.into_iter().chain(["pool: db"]).map(String::from).collect()
    });
    add_to_head(&project, "pools: {db: 4}");
    let held = fs::File::create(project.path("held")).unwrap();
    held.lock().unwrap();
    succeed(project.sched(&["run", "--at", &project.fresh_minute()]));
    let holders = sum(&statuses(), "VmRSS:");
    let (database, began, mut peak) = (project.database(), Instant::now(), 0.0_f64);
    let mut tick = project.sched(&["run", "--at", &project.fresh_minute()]).spawn().unwrap();
    let query = "SELECT count(*) FROM open_runs WHERE pool IS NOT NULL";
    while database.query_row(query, [], |row| row.get(0)) != Ok(WAITERS as i64) {
        assert!(began.elapsed() < Duration::from_secs(120), "the runs were not queued");
        peak = peak.max(sum(&statuses(), "VmRSS:") - holders);
        std::thread::sleep(Duration::from_millis(20));
    }
    let queueing = began.elapsed().as_secs_f64();
    std::thread::sleep(Duration::from_secs(2));
    let statuses = statuses();
    let title = format!("10,000 runs wait {what}: memory of all processes");
    table.check(&title, sum(&statuses, "VmRSS:") / 1024.0, "MiB", AtMost(64.0));
    table.check("  processes, with the supervisor of the 4 that run", statuses.len() as f64, "", AtMost(2.0));
    table.check("  their threads", sum(&statuses, "Threads:"), "", AtMost(12.0));
    table.figure("  queueing them", queueing, "s");
    table.figure("  the tick's and its supervisor's peak meanwhile", peak / 1024.0, "MiB");
    for command in ["ps", "status", "list"] {
        let began = Instant::now();
        assert!(project.sched(&[command]).output().unwrap().stderr.is_empty());
        table.figure(&format!("  {command}"), began.elapsed().as_secs_f64(), "s");
    }
    let began = Instant::now();
    drop(held);
    assert!(tick.wait().unwrap().success());
    while wait(WaitOptions::empty()).is_ok() {}
    table.figure("  until all have run", began.elapsed().as_secs_f64(), "s");
    assert_eq!(project.successes(), WAITERS as i64 + 4);
}

/// By the jobs' own clock readings. With two ticks, the parents and the child have different supervisors.
fn child_delays(timing: &str, ticks: usize) -> Vec<f64> {
    let project = Project::new(4, |number| {
        let keys = match number {
            3 => vec![
                "command: date +%s%N > began".to_owned(),
                format!("cron: '{}-59/{ticks} * * * *'", ticks - 1),
                "needs: [event-0, event-1, event-2]".to_owned(),
            ],
            _ => vec![
                format!("command: sleep 0.{}; date +%s%N >> ended", number + 2),
                format!("cron: '{timing}'"),
            ],
        };
        [keys, vec![DETACHED.to_owned()]].concat()
    });
    let last_reading = |file| {
        fs::read_to_string(project.path(file))
            .unwrap()
            .lines()
            .map(|line| line.parse::<i64>().unwrap())
            .max()
            .unwrap()
    };
    let delay = |_| {
        (0..ticks).for_each(|_| succeed(project.sched(&["run", "--at", &project.fresh_minute()])));
        while wait(WaitOptions::empty()).is_ok() {}
        (last_reading("began") - last_reading("ended")) as f64 / 1e6
    };
    let delays = (0..30).map(delay).collect();
    assert_eq!(project.successes(), 120);
    delays
}

/// Every event's timing changes, and no two changes are the same.
fn diff(table: &mut Table) {
    let [old, new] = [0, 1].map(|shift| {
        let project = Project::new(1000, |number| {
            let (minute, hour) = ((number + shift) % 60, number / 60 % 24);
            let timing = match number % 5 {
                0 => format!("cron: '*/{} * 1-{} * *'", shift + 1, 31 - number / 60),
                1 => format!("cron: '{minute} */{} * * *'", hour + 1),
                2 => format!("cron: ['{minute} {hour} * * *', '{minute} * * * mon']"),
                3 => format!("frequency: businessDay({}, '{hour}:{minute:02}')", number % 20 + 1),
                _ => format!("cron: '{minute} {hour} * * *'\n    on_holiday: next"),
            };
            let calendar = (number % 5 > 2).then(|| "calendar: office".to_owned());
            let zone = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Tokyo"][number / 5 % 4];
            [timing, format!("timezone: {zone}")].into_iter().chain(calendar).collect()
        });
        add_to_head(&project, "calendars: {office: {dates: [2027-03-26, 2027-03-29, 12-24..12-26]}}");
        project
    });
    let script = "\"$0\" diff \"$1\" schedules --from 2027-03-10 > changes; test $? = 1";
    let diff = || {
        let mut command = new.program("/bin/sh");
        command.args(["-c", script, &SCHED]).arg(old.path("schedules"));
        time(command)
    };
    let [cost] = interleaved(9, [&diff]);
    assert!(fs::read_to_string(new.path("changes")).unwrap().contains("1000 changes"));
    table.check("A diff of 1,000 changed timings over 30 days", cost, "ms", AtMost(1000.0));
}
