//! Running tasks: their results, their limits, and what Laravel holds back.

use serde_json::json;

use super::Shop;
use crate::world::{
    assert_includes, await_death, column, crash, eventually, is_alive, minute, outcomes_of, pid_of,
};

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_minutes_tasks_share_one_boot_and_each_has_its_own_run() {
    let shop = Shop::with_keys(
        r#"foreach (['a', 'b'] as $name) {
            $schedule->call(function () use ($name) {
                echo "from $name\n";
                trace(getenv('SCHED_EVENT') . ' ' . env('SCHED_RUN_ID') . ' ' . json_encode([getenv('SCHED_PARAM_X'), fgets(STDIN)]));
                trace(abs(now()->timestamp - time()) < 5 ? 'real clock' : 'stopped clock');
            })->name($name);
        }
        $schedule->exec('printenv SCHED_EVENT')->name('c');
        $schedule->command('say kept')->appendOutputTo(storage_path('own.log'));"#,
        "overrides: {a: {params: {x: first}}}",
    );
    // A wrapper that stays, as version managers have.
    shop.shell("mv bin/php bin/real").ok();
    shop.write_program("bin/php", "#!/bin/sh\nreal \"$@\"\nexit $?");
    shop.write("shop/storage/own.log", "earlier\n");
    shop.tick(0).silent();
    assert_eq!(shop.boots(), 2, "one to list, and one to run");
    let ids = column(&shop.history(), "id");
    let expected = [
        &format!("a {} [\"first\",false]", ids[0]),
        "real clock",
        &format!("b {} [false,false]", ids[1]),
        "real clock",
    ];
    assert_eq!(shop.trace()[..4], expected);
    let logs = ["a", "b", "c", "say"].map(|name| shop.sched(&["logs", name]).ok().out);
    assert_eq!(logs, ["from a\n", "from b\n", "c\n", "kept\n"]);
    assert_eq!(shop.read("shop/storage/own.log"), "earlier\nkept\n");
    assert!(shop.history()[3]["cpu_ms"].as_i64() > Some(0));
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_task_that_throws_exits_or_crashes_php_fails_alone_with_its_error_in_the_log() {
    let faults = [
        (
            "call(fn () => throw new LogicException('outer', 0, new Error('inner')))",
            "LogicException: outer",
            "Caused by Error: inner",
        ),
        ("call(fn () => exit(0))", "PHP ended before the task did: exit code 0", "PHP exited before"),
        (
            "call(function () { ini_set('memory_limit', '64M'); for ($a = [];;) $a[] = str_repeat('x', 9999); })",
            "PHP ended",
            "Allowed memory size",
        ),
        (
            "call(function () { echo 'last words'; posix_kill(getmypid(), 11); })",
            "killed by SIGSEGV",
            "last words",
        ),
        ("call(fn () => 1)->when(fn () => throw new Exception('bad filter'))", "PHP ended", "bad filter"),
        (
            "call(fn () => 1)->after(fn () => throw new Exception('bad callback'))",
            "bad callback",
            "bad callback",
        ),
        ("exec('cd /absent && true')", "", "/absent"),
        ("call(fn () => false)", "it returned false", ""),
        ("command('missing:command')", "", "missing"),
        ("command('say no --code=3')->runInBackground()", "", "no"),
    ];
    let tasks = faults.iter().zip(0..).map(|((task, ..), number)| {
        format!("$schedule->{task}->name('t{number}');\n$schedule->call(fn () => trace('after {number}'))->name('a{number}');\n")
    });
    let shop = Shop::new(&tasks.collect::<String>());
    shop.sched(&["run", "--wait", "--at", &minute(0)]).exits(1);
    for ((task, reason, log), number) in faults.into_iter().zip(0..) {
        let last = shop.last(&format!("t{number}"));
        assert!(last.starts_with("failed: ") && last.contains(reason), "{task}: {last}");
        shop.sched(&["logs", &format!("t{number}")]).ok().says(log);
        assert_eq!(shop.last(&format!("a{number}")), "succeeded: ", "after {task}");
    }
    assert_eq!(shop.json(&["history", "t9"])[0]["exit_code"], 3);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_failed_tasks_open_transaction_does_not_swallow_the_next_ones_work() {
    let shop = Shop::new(
        "$schedule->call(function () { app('db')->beginTransaction(); throw new Exception(); })->name('a');
        $schedule->call(fn () => app('db')->statement('CREATE TABLE invoices (id)'))->name('b');",
    );
    shop.write("shop/storage/database.sqlite", "");
    shop.tick(0).exits(1);
    let database = rusqlite::Connection::open(shop.path("shop/storage/database.sqlite")).unwrap();
    assert!(database.table_exists(None, "invoices").unwrap());
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_timeout_stops_that_task_and_what_it_started_but_not_what_an_earlier_one_left() {
    let shop = Shop::with_keys(
        r#"$wait = 'echo $$ > storage/$SCHED_EVENT; while [ ! -e ../go ] && [ -e artisan ]; do sleep 0.02; done';
        $schedule->call(fn () => exec("sh -c '$wait' >/dev/null 2>&1 &"))->name('daemon');
        $schedule->exec("setsid -w sh -c '$wait'")->name('hangs');
        $schedule->call(fn () => trace('next'))->name('next');"#,
        "overrides: {hangs: {timeout: 2s}}",
    );
    shop.tick(0).exits(1);
    assert_eq!(shop.outcomes(), ["succeeded", "timed_out", "succeeded"]);
    let is_left = |name| is_alive(pid_of(&shop.read(&format!("shop/storage/{name}"))));
    assert_eq!((is_left("daemon"), is_left("hangs")), (true, false));
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn kill_stops_a_task_or_its_filter_and_a_command_does_not_outlive_its_php() {
    let shop = Shop::new(
        "$schedule->call(fn () => 1)->name('filter')->when(function () { trace('filtering'); $AWAIT_GO });
        $schedule->call(function () { trace('working'); $AWAIT_GO })->name('closure');
        $schedule->exec('echo $$ > storage/pid; exec sleep 600')->name('command');",
    );
    let mut tick = shop.start_tick(0);
    for (text, event) in [("filtering", "filter"), ("working", "closure")] {
        shop.await_trace(text);
        shop.sched(&["kill", event]);
    }
    shop.await_text("shop/storage/pid", "\n");
    let php = || shop.json(&["history", "command"])[0]["pid"].to_string();
    eventually(|| php() != "null", php);
    crash(pid_of(&php()));
    assert_eq!(tick.code(), 1);
    assert_eq!(shop.outcomes(), ["interrupted", "interrupted", "failed"]);
    await_death(pid_of(&shop.read("shop/storage/pid")));
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_retry_boots_anew_and_asks_only_what_has_not_been_answered() {
    let shop = Shop::with_keys(
        "$once = fn (string $what) => trace($what) ?? (getenv('SCHED_ATTEMPT') > 1 || throw new Exception());
        $schedule->call(fn () => $once('task'))->name('task')->when(fn () => trace('filter') ?? true)
            ->onOneServer()->withoutOverlapping();
        $schedule->call(fn () => trace('late task', 'late'))->name('late')->when(fn () => getenv('SCHED_ATTEMPT') > 1 || exit(1))
            ->when(fn () => trace('late filter', 'late') ?? true);",
        "defaults: {retries: 1, retry_delay: 0s}",
    );
    shop.tick(0).silent();
    assert_eq!(shop.trace(), ["filter", "task", "task"]);
    assert_eq!(shop.lines("shop/storage/late"), ["late filter", "late task"]);
    assert_eq!(outcomes_of(&shop, "late"), "succeeded failed");
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn what_laravel_holds_back_is_skipped_with_the_reason_and_is_no_gap() {
    let shop = Shop::with_keys(
        "$schedule->call(fn () => trace('ran'))->name('job')->between('10:00', '10:01')
            ->skip(fn () => now()->minute === 1);",
        "defaults: {before: echo >> hooks}",
    );
    let held = |reason: &str| format!("skipped: Laravel held it back: {reason}");
    shop.write("shop/storage/framework/down", "{}");
    shop.tick(0).silent();
    assert_eq!(shop.last("job"), held("the application is in maintenance mode"));
    shop.artisan("up").ok();
    shop.tick(1).silent();
    assert_eq!(shop.last("job"), held("the filter `skip` at routes/schedule.php:3 declined it"));
    shop.tick(2).silent();
    assert_eq!(shop.last("job"), held("the filter `between` declined it"));
    assert_eq!(shop.results(0..3), ["declined"; 3]);
    shop.sched(&["status", "--at", &minute(2)]).ok();
    assert!(!shop.has("hooks"));

    // As `schedule:test` does.
    shop.write("shop/storage/framework/down", "{}");
    shop.sched(&["test", "job"]).ok();
    assert_eq!(shop.trace(), ["ran"]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_backfill_asks_the_filters_as_of_each_slot_and_maintenance_closes_no_gap() {
    let shop = Shop::new(
        "$schedule->call(fn () => trace(getenv('SCHED_SLOT')))->name('job')->onOneServer()->unlessBetween('10:02', '10:02');",
    );
    shop.tick(0).silent();
    let backfill = ["backfill", "job", "--since", &minute(0), "--until", &minute(3)];
    shop.write("shop/storage/framework/down", "{}");
    shop.sched(&backfill).exits(1);
    assert_eq!(shop.results(1..4), ["failed", "missed", "missed"]);
    shop.artisan("up").ok();
    shop.sched(&backfill).ok();
    assert_eq!(shop.trace(), [minute(0), minute(1), minute(3)]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn deferred_work_is_done_and_its_failure_is_not_silent() {
    let shop = Shop::new(
        "$schedule->call(fn () => app()->terminating(fn () => trace('deferred') ?? throw new Exception('too late')))->name('job');",
    );
    shop.tick(0)
        .ok()
        .complains("shop/job: warning: the application failed as it shut down")
        .complains("too late");
    assert_eq!(shop.trace(), ["deferred"]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_background_task_is_detached_and_secrets_stay_hidden() {
    let shop = Shop::with_keys(
        "$schedule->exec('sh -c \"while [ ! -e ../go ] && [ -e artisan ]; do sleep 0.02; done\"')->name('slow')->runInBackground()
            ->onSuccess(fn () => trace('done'));
        $schedule->call(fn () => throw new Exception('bad ' . env('KEY')))->name('leaks');",
        "defaults: {env: {KEY: hunter2}, secrets: KEY}",
    );
    shop.tick(0).exits(1).complains("bad ***").hides("hunter2");
    assert_eq!(outcomes_of(&shop, "slow"), "running");
    shop.go();
    eventually(|| outcomes_of(&shop, "slow") == "succeeded", || shop.last("slow"));
    assert_eq!(shop.trace(), ["done"]);
}

/// Laravel 8 has no such method, but the bridge reads the same property there.
#[test]
#[ignore = "needs php-laravel-framework"]
fn each_repeat_of_a_sub_minute_task_is_a_slot_and_one_server_has_the_whole_minute() {
    let shop = Shop::new(
        "$task = $schedule->call(fn () => trace(getenv('SCHED_SLOT')))->name('job')->onOneServer();
        method_exists($task, 'everyTwentySeconds') ? $task->everyTwentySeconds() : @$task->repeatSeconds = 20;",
    );
    shop.tick(0).silent();
    shop.tick_elsewhere(0).silent();
    assert_eq!(shop.trace(), ["00", "20", "40"].map(|second| format!("2026-01-05T10:00:{second}Z")));
    assert_includes(&shop.json(&["list"])[0], &json!({"expression": "*/20 * * * * *", "mutex": "shop/job"}));
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn laravels_own_pause_holds_tasks_back_where_there_is_one() {
    let shop = Shop::new(
        "$schedule->call(fn () => trace('usual'))->name('usual');
        $task = $schedule->call(fn () => trace('urgent'))->name('urgent');
        method_exists($task, 'evenWhenPaused') && $task->evenWhenPaused();",
    );
    let is_paused = shop.artisan("schedule:pause").code == 0;
    assert_eq!(is_paused, shop.version() >= 13);
    shop.tick(0).silent();
    assert_eq!(shop.trace(), ["usual", "urgent"][usize::from(is_paused)..]);
    assert_eq!(shop.last("usual") == "skipped: Laravel held it back: its schedule is paused", is_paused);
    shop.sched(&["test", "usual"]).ok();
}
