//! `withoutOverlapping` and `onOneServer`, in the application's own cache.

use rustix::process::{Signal, kill_process};

use super::Shop;
use crate::fleet::Redis;
use crate::world::{await_death, crash, eventually, minute, outcomes_of, pid_of};

/// It hangs while the file `hang` exists, and cannot be stopped in an orderly way.
const LOCKED: &str = "$schedule->call(function () {
    trace(getmypid());
    function_exists('pcntl_signal') && pcntl_signal(SIGTERM, SIG_IGN);
    if (file_exists('../hang')) { $AWAIT_GO }
})->name('job')->withoutOverlapping();";

fn hanging(keys: &str) -> Shop {
    let shop = Shop::with_keys(LOCKED, keys);
    shop.write("hang", "");
    shop
}

fn runs(shop: &Shop) -> usize {
    shop.trace().iter().filter(|line| line.parse::<u32>().is_ok()).count()
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_running_task_keeps_out_this_server_other_servers_and_laravel_itself() {
    let shop = hanging("");
    shop.write("shop/.env", "MONITOR=true");
    let mut first = shop.start_tick(0);
    eventually(|| runs(&shop) == 1, || shop.trace().join("\n"));
    shop.tick(1).silent();
    assert!(shop.last("job").starts_with("skipped: the lock shop/job is held"));
    shop.tick_elsewhere(1).silent();
    shop.sched(&["history", "--state-dir", "other-state", "--json"]).says("perhaps by another server");
    shop.artisan("schedule:run").ok();
    assert_eq!((runs(&shop), shop.trace().join("\n").matches("ScheduledTaskSkipped job").count()), (1, 3));

    shop.go();
    assert_eq!(first.code(), 0);
    shop.tick_elsewhere(2).silent();
    assert_eq!(runs(&shop), 2);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn laravels_lock_is_freed_as_soon_as_a_kill_has_ended_the_run() {
    let shop = hanging("defaults: {timeout: 1s, kill_after: 0s}");
    shop.tick(0).exits(1);
    shop.go();
    shop.artisan("schedule:run").ok();
    assert_eq!(runs(&shop), 2);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_lost_runs_lock_holds_while_it_lives_and_is_freed_by_the_next_run() {
    let shop = hanging("");
    let first = shop.start_tick(0);
    shop.await_trace("\n");
    let php = pid_of(&shop.trace()[0]);
    eventually(|| shop.history()[0]["pid"].is_number(), || "no pid on record".to_owned());
    crash(rustix::process::Pid::from_child(&first.0));
    shop.tick(1);
    assert_eq!(outcomes_of(&shop, "job"), "skipped lost");

    kill_process(php, Signal::KILL).unwrap();
    await_death(php);
    shop.go();
    shop.tick_elsewhere(2).silent();
    assert_eq!(runs(&shop), 1, "the other server cannot know");
    shop.tick(2).silent();
    assert_eq!(runs(&shop), 2);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_lock_that_laravel_itself_holds_is_left_alone() {
    let shop = hanging("");
    let mut laravel = shop.start_as(
        "laravel",
        shop.program("php").args(["artisan", "schedule:run"]).current_dir(shop.path("shop")),
    );
    shop.await_trace("\n");
    (0..2).for_each(|number| shop.tick(number).silent());
    assert_eq!(outcomes_of(&shop, "job"), "skipped skipped");
    shop.go();
    assert_eq!(laravel.code(), 0);
    shop.tick(2).silent();
    assert_eq!(runs(&shop), 2);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_run_may_wait_for_the_lock_and_a_failing_hook_leaves_none_behind() {
    let shop = hanging("overrides: {job: {on_overlap: wait, before: test ! -e refuse}}");
    let mut first = shop.start_tick(0);
    shop.await_trace("\n");
    let mut second = shop.start_tick(1);
    eventually(|| shop.sched(&["ps"]).out.contains("is held"), || "no run waits".to_owned());
    shop.go();
    assert_eq!((first.code(), second.code(), runs(&shop)), (0, 0, 2));

    shop.write("refuse", "");
    shop.tick(2).exits(1);
    shop.artisan("schedule:run").ok();
    assert_eq!(runs(&shop), 3);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn one_server_gets_each_slot_and_neither_another_day_nor_a_rehearsal_takes_it() {
    let shop = Shop::new("$schedule->call(fn () => trace('ran'))->name('job')->onOneServer();");
    shop.tick_elsewhere(0).silent();
    shop.tick(0).silent();
    assert_eq!(shop.last("job"), "skipped: Laravel held it back: another server has this slot");
    shop.tick_at(&minute(0).replace("-05T", "-06T")).silent();
    assert_eq!(shop.trace().len(), 2);
}

#[test]
#[ignore = "needs php-laravel-framework and libfaketime"]
fn a_server_that_still_has_schedule_run_shares_the_claim() {
    let shop = Shop::new("$schedule->call(fn () => trace('ran'))->name('job')->onOneServer();");
    shop.write("shop/.env", "APP_TIMEZONE=Asia/Kolkata");
    let laravel = || shop.run_with_clock("sh", &["-c", "cd shop && php artisan schedule:run"]).ok();
    let sched = |more: &[&str]| shop.run_with_clock(crate::world::SCHED, &[&["run"], more].concat()).silent();
    shop.set_clock(&minute(0).replace(":00Z", ":01Z"));
    sched(&["--at", &minute(1)]);
    laravel();
    sched(&[]);
    assert_eq!(shop.trace().len(), 2, "the rehearsal, and Laravel");
    shop.set_clock(&minute(1).replace(":00Z", ":01Z"));
    sched(&[]);
    assert_eq!(shop.trace().len(), 3);
    laravel();
    assert_eq!(shop.trace().len(), 3);
}

#[test]
#[ignore = "needs php-laravel-framework and redis-server"]
fn tasks_can_be_shared_through_redis_instead() {
    let tasks = "foreach (['a', 'b'] as $name) $schedule->call(fn () => trace($name))->name($name)->withoutOverlapping();";
    let redis = Redis::start("");
    let shop = Shop::with_keys(tasks, "defaults: {on_one_server: true}");
    for state in ["one", "two"] {
        shop.sched(&["run", "--redis", &redis.url(), "--state-dir", state, "--at", &minute(0)]).silent();
    }
    assert_eq!(shop.trace(), ["a", "b"]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn tasks_in_a_pool_boot_no_php_while_they_wait_and_their_filters_are_asked_once() {
    let shop = Shop::with_keys(
        "$schedule->call(function () { trace('first'); $AWAIT_GO; })->name('first');
        $schedule->call(fn () => trace('never'))->name('declined')->when(fn () => false);
        $schedule->call(fn () => trace('last'))->name('last')->when(function () { trace('asked'); return true; });",
        "pools: {db: 1}\ndefaults: {pool: db}\noverrides: {'*': {run_in_background: true}, last: {needs: first}}",
    );
    shop.tick(0).silent();
    shop.await_trace("first");
    assert_eq!((shop.json(&["ps"]).len(), shop.boots()), (3, 2));
    shop.go();
    shop.await_trace("last");
    assert_eq!(shop.trace(), ["first", "asked", "last"]);
}
