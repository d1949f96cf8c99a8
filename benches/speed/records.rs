//! Commands with few and with many runs stored.

use crate::measure::Target::AtMost;
use crate::measure::{Project, Table, idle_cron, interleaved, time};

/// 1,000 events, the first due each minute, with `runs` records spread evenly over them and over
/// the past week. One in 50 has failed.
pub fn project_with_runs(runs: i64) -> Project {
    let cron = |number| if number == 0 { "* * * * *".to_owned() } else { idle_cron(number) };
    let project = Project::new(1000, |number| vec![format!("cron: \"{}\"", cron(number))]);
    time(project.sched(&["run"]));
    let fill = format!(
        "DELETE FROM runs;
         WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {runs}),
         times AS (SELECT n, unixepoch() - 604800 + n * 604800 / {runs} AS at, n / 1000 % 50 = 7 AS bad FROM numbers),
         places AS MATERIALIZED (SELECT id, row_number() OVER () - 1 AS place FROM events)
         INSERT INTO runs (id, event, slot, trigger, attempt, host, pid, started_at, finished_at, duration_ms, outcome, exit_code)
         SELECT lower(hex(randomblob(8))), id, at, 'schedule', 1, 'bench', 2, at * 1000, at * 1000 + 40, 40,
                iif(bad, 'failed', 'succeeded'), bad FROM times CROSS JOIN places ON place = n % 1000;
         UPDATE events SET (kept, run_count, last_run, last_result, last_success) =
             (SELECT count(*), count(*), max(seq), max(seq), max(seq) FROM runs WHERE event = events.id);
         REPLACE INTO totals SELECT event, outcome, count(*), sum(duration_ms) FROM runs GROUP BY 1, 2;
         REPLACE INTO activity SELECT event, slot / 21600 % 5, slot / 21600, sum(DISTINCT 1 << slot / 900 % 24), 0
             FROM runs WHERE slot / 21600 > unixepoch() / 21600 - 5 GROUP BY 1, 3;"
    );
    project.database().execute_batch(&fill).unwrap();
    project
}

/// Each of its events has a run that waits.
fn project_with_queue(events: usize) -> Project {
    let project = Project::new(events, |number| vec![format!("cron: \"{}\"", idle_cron(number))]);
    time(project.sched(&["run"]));
    let fill = "INSERT INTO open_runs (id, event, trigger, attempt, owner, boot, phase, queued_at, shared)
        SELECT lower(hex(randomblob(8))), id, 'manual', 1, '0000000000000001', '', 'queued', unixepoch() * 1000, 0 FROM events";
    project.database().execute_batch(fill).unwrap();
    project
}

pub fn run(table: &mut Table) {
    let (short, long) = (project_with_queue(800), project_with_queue(8000));
    let [with_long, with_short] =
        interleaved(9, [&|| time(long.sched(&["status"])), &|| time(short.sched(&["status"]))]);
    table.figure("status, 8,000 events with a queued run each", with_long, "ms");
    table.check("  its cost with 800", with_long / with_short, "times", AtMost(12.0));

    let (few, many) = (project_with_runs(1000), project_with_runs(1_000_000));
    for name in ["list", "status", "history", "run"] {
        let cost = |project: &Project| match name {
            "run" => time(project.sched(&["run", "--at", &project.fresh_minute()])),
            _ => time(project.sched(&[name])),
        };
        let [with_many, with_few] = interleaved(25, [&|| cost(&many), &|| cost(&few)]);
        table.figure(&format!("{name}, 1,000 events, 1,000,000 runs stored"), with_many, "ms");
        table.check("  its cost with 1,000 stored", with_many / with_few, "times", AtMost(2.0));
    }
}
