//! `sched run --laravel`, beside the same application's own `schedule:run`.

use std::fs;
use std::process::Command;

use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{Project, Table, idle_cron, interleaved, succeed, time};

const TASKS: usize = 20;
const APP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/laravel-app");

fn command(number: usize) -> String {
    format!("$schedule->command('say {number}')")
}

fn closure(number: usize) -> String {
    format!("$schedule->call(fn () => trace('{number}'))")
}

fn project(tasks: impl Iterator<Item = String>) -> Project {
    let project = Project::new(0, |_| Vec::new());
    let mut copy = project.program("cp");
    copy.args(["-r", APP, "shop"]);
    succeed(copy);
    let tasks: String = tasks.map(|task| task + ";\n").collect();
    fs::write(project.path("shop/routes/schedule.php"), format!("<?php\n{tasks}")).unwrap();
    project
}

fn schedule_run(project: &Project) -> Command {
    let mut command = project.program("php");
    command.args(["artisan", "schedule:run"]).current_dir(project.path("shop"));
    command
}

pub fn run(table: &mut Table) {
    let idle = |task: fn(usize) -> String| {
        (0..TASKS).map(move |number| format!("{}->cron('{}')", task(number), idle_cron(number)))
    };
    let app = project(idle(command).chain(idle(closure)));
    let [ours, theirs] =
        interleaved(40, [&|| time(app.sched(&["run", "--laravel", "shop"])), &|| time(schedule_run(&app))]);
    table.figure("40 tasks, none due", ours, "ms");
    table.figure("  schedule:run", theirs, "ms");
    table.check("  faster than schedule:run", theirs / ours, "times", AtLeast(20.0));

    for (what, task, rounds, most) in
        [("20 due commands", command as fn(usize) -> String, 7, 1.5), ("20 due closures", closure, 25, 3.0)]
    {
        let app = project((0..TASKS).map(task));
        let tick = || time(app.sched(&["run", "--laravel", "shop", "--at", &app.fresh_minute()]));
        let [ours, theirs] = interleaved(rounds, [&tick, &|| time(schedule_run(&app))]);
        let effects = fs::read_to_string(app.path("shop/storage/trace")).unwrap().lines().count();
        assert_eq!((app.successes() as usize, effects), (TASKS * (rounds + 1), 2 * TASKS * (rounds + 1)));
        table.figure(what, ours, "ms");
        table.figure("  schedule:run", theirs, "ms");
        table.check("  as long as schedule:run", ours / theirs, "times", AtMost(most));
    }
}
