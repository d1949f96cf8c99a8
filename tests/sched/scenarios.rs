//! One table of scenarios, run against a local event, an `on_one_server` event and a routed one.
//! The shared ones run on Redis, on a Redis Cluster and on Valkey. The rules exist once in SQL and once in Lua,
//! and this table keeps the two alike.

use std::fs;
use std::ops::Range;

use rustix::process::{Signal, kill_process};
use serde_json::Value;

use crate::fleet::{Redis, RedisCluster, Server};
use crate::servers::HttpServer;
use crate::world::{ONCE, PAST, Running, SCHED, World, await_death, column, event, eventually, minute};
use Step::*;

macro_rules! shared_scenarios {
    ($name:ident, $store:expr, $keys:expr, $steps:expr) => {
        mod $name {
            use super::*;

            #[test]
            #[ignore = "needs redis-server and micromamba"]
            fn on_one_server() {
                Scenario::run(Kind::OneServer, $store, &$keys, &$steps);
            }

            #[test]
            #[ignore = "needs redis-server and micromamba"]
            fn routed() {
                Scenario::run(Kind::Routed, $store, &$keys, &$steps);
            }
        }
    };
}

macro_rules! scenarios {
    ($($name:ident: $keys:expr => $steps:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn local() {
                Scenario::run(Kind::Local, Store::None, &$keys, &$steps);
            }

            shared_scenarios!(redis, Store::Single(Redis::start("")), $keys, $steps);
            shared_scenarios!(cluster, Store::Cluster(RedisCluster::start(Server::Debian, "")), $keys, $steps);
            shared_scenarios!(valkey, Store::Single(Redis::start_as(Server::Valkey, "")), $keys, $steps);
        }
    )*};
}

scenarios! {
    a_slot_is_claimed_once: [] => [
        Tick(1), Tick(1), Outcomes("succeeded"), Tick(0), Tick(1), Tick(0),
        Outcomes("succeeded succeeded"), Slots(&[1, 0]),
    ];
    runs_without_a_lock_overlap: [] => [
        Create("hold"), Tick(0), Tick(1), Outcomes("running running"),
        Remove("hold"), Outcomes("succeeded succeeded"),
    ];
    overlap_skips: ["without_overlapping: true"] => [
        Create("hold"), Tick(0), Slots(&[0]), Tick(1), Outcomes("running skipped"),
        Reason(1, "the lock shop/job is held by"),
        Remove("hold"), Outcomes("succeeded skipped"), Unlocked, Tick(2), Slots(&[0, 2]),
    ];
    overlap_lets_one_run_wait: ["on_overlap: wait"] => [
        Create("hold"), Tick(0), Slots(&[0]), Tick(1), Waiting("the lock "), Tick(2),
        Outcomes("running skipped"), Reason(1, "and another run is already waiting"),
        Remove("hold"), Outcomes("succeeded skipped succeeded"), Slots(&[0, 1]),
    ];
    ps_shows_what_runs_and_what_waits: ["on_overlap: wait", "retries: 1", "retry_delay: 1h"] => [
        Prints("ps", "Nothing is running"), Create("hold"), Tick(0), Slots(&[0]), Tick(1),
        Lists("ps", "state", "running waiting"), Lists("ps", "slot", "2026-01-05T10:00:00Z 2026-01-05T10:01:00Z"),
        Prints("ps", "\n  the lock "), Create("fail"), Remove("hold"), Prints("ps", "the delay before its retry"),
        Lists("ps", "attempt", "1 2"), Sched("kill job"), Lists("ps", "id", ""),
    ];
    overlap_replaces: ["on_overlap: replace"] => [
        Create("hold"), Tick(0), Slots(&[0]), Tick(1), Outcomes("interrupted running"),
        Reason(0, "replaced by run "), Slots(&[0, 1]),
    ];
    an_older_slot_that_was_delayed_does_not_replace_a_newer_one: ["on_overlap: replace", SLOW_TEST] => [
        Create("hold"), Create("slow"), StartTick(0), Await("testing"), Tick(1), Slots(&[1]),
        Remove("testing"), Outcomes("running skipped"), Reason(1, "the lock shop/job is held by"),
    ];
    an_older_slot_that_is_ticked_later_does_not_replace_a_newer_one: ["on_overlap: replace"] => [
        Create("hold"), Tick(1), Slots(&[1]), Tick(0), Outcomes("running skipped"),
    ];
    a_delayed_run_does_not_replace_the_retry_of_a_newer_one: ["on_overlap: replace", SLOW_TEST, "retries: 1", "retry_delay: 1h"] => [
        Create("fail"), Create("slow"), StartTick(0), Await("testing"), Sched("trigger job"), Outcomes("failed"),
        Remove("testing"), Outcomes("failed skipped"), Sched("kill job"),
    ];
    a_newer_run_replaces_a_retry: ["on_overlap: replace", "retries: 1", "retry_delay: 1h"] => [
        Create("fail-once"), Tick(0), Outcomes("failed"), Sched("trigger job"),
        Outcomes("failed interrupted succeeded"),
    ];
    a_manual_run_replaces_and_is_replaced: ["on_overlap: replace"] => [
        Create("hold"), Tick(1), Slots(&[1]), Sched("trigger job"), Outcomes("interrupted running"),
        Tick(2), Outcomes("interrupted interrupted running"),
    ];
    finish_frees_the_lock_of_a_run_that_goes_on: ["without_overlapping: true"] => [
        Create("hold"), Tick(0), Slots(&[0]), Sched("finish job"), Tick(1), Outcomes("running running"),
    ];
    retries_end_at_their_limit: ["retries: 2", "retry_delay: 1ms"] => [
        Create("fail"), Tick(0), Outcomes("failed failed failed"), Column("attempt", "1 2 3"), Hooks("failed"),
    ];
    a_retry_keeps_the_lock_and_can_be_killed: ["retries: 1", "retry_delay: 1h", "without_overlapping: true"] => [
        Create("fail"), Tick(0), Outcomes("failed"), Waiting("the delay before its retry"),
        Tick(1), Outcomes("failed skipped"),
        Sched("kill job"), Outcomes("failed skipped interrupted"), Column("attempt", "1 1 2"), Unlocked,
    ];
    a_timeout_stops_the_run: ["timeout: 100ms"] => [
        Create("hold"), Tick(0), Outcomes("timed_out"), Reason(0, "it ran past its timeout"), Hooks("timed_out"),
    ];
    a_memory_limit_stops_the_run: ["memory_limit: 1K"] => [
        Create("hold"), Tick(0), Outcomes("failed"), Reason(0, "its memory_limit of 1K"), Hooks("failed"), Measured,
    ];
    a_pause_skips_slots_but_not_a_manual_run: [] => [
        Sched("pause job"), Tick(0), Outcomes("skipped"), Reason(0, "the event is paused"),
        Sched("trigger job"), Outcomes("skipped succeeded"),
        Sched("resume job"), Sched("pause"), Tick(1), Reason(2, "the app is paused"),
        Sched("resume"), Tick(2), Outcomes("skipped succeeded skipped succeeded"),
    ];
    a_pause_has_an_author_and_a_reason_and_ends_itself: [] => [
        Sched("pause job --for 1h --reason disk-swap"), Tick(0), Outcomes("skipped"),
        Prints("status", "the event is paused by "), Prints("list", "Z: disk-swap"),
        Sched("pause job --for 1s"), Lists("list", "pause", "null"), Tick(1), Outcomes("skipped succeeded"),
        Sched("pause --for 1s"), Lists("list", "paused", "false"), Prints("resume", "There was no pause"),
    ];
    a_pause_skips_a_run_that_was_waiting: ["on_overlap: wait"] => [
        Create("hold"), Tick(0), Slots(&[0]), Tick(1), Waiting("the lock "), Sched("pause job"),
        Remove("hold"), Outcomes("succeeded skipped"), Reason(1, "the event is paused"),
    ];
    // The age limit keeps an executor, whose clock is real, from catching up by itself.
    the_latest_missed_slot_is_caught_up_once: ["catch_up: 1h", TENS] => [
        FirstTick(1), Tick(25), Tick(26), Outcomes("succeeded"), Column("trigger", "catch_up"),
        Tick(20), Tick(30), Slots(&[20, 30]),
    ];
    kill_stops_the_run_without_a_retry: ["retries: 1", "retry_delay: 1ms", "without_overlapping: true"] => [
        Create("hold"), Tick(0), Slots(&[0]), Sched("kill job"), Outcomes("interrupted"),
        Reason(0, "stopped by `sched kill`"), Hooks("interrupted"), Unlocked,
    ];
    a_lost_run_is_closed_once_and_frees_its_lock: ["without_overlapping: true", ALERT] => [
        Create("hold"), Tick(0), Slots(&[0]), Crash, Outcomes("lost"), Unlocked, Remove("hold"),
        Tick(0), Hooks("lost"), Alerts("unhealthy"),
        Tick(1), Outcomes("lost succeeded"), Hooks("lost succeeded"), Alerts("unhealthy healthy"),
    ];
    each_change_of_health_alerts_once: [ALERT] => [
        Create("fail"), Tick(0), Alerts("unhealthy"), Tick(1), Hooks("failed failed"),
        Remove("fail"), Tick(2), Alerts("unhealthy healthy"),
    ];
    a_failure_whose_retry_succeeds_alerts_nobody: [ALERT, "retries: 1", "retry_delay: 1ms"] => [
        Create("fail-once"), Tick(0), Outcomes("failed succeeded"), Hooks("succeeded"),
        Create("fail"), Tick(1), Hooks("succeeded failed"), Alerts("unhealthy"),
    ];
    a_restart_is_unhealthy_and_its_run_is_retried: [ONCE, ALERT, "retries: 1", "retry_interrupted: true"] => [
        Create("hold"), Tick(0), Slots(&[0]), Restart, Alerts("unhealthy"),
        Remove("hold"), Tick(1), Tick(2), Outcomes("interrupted succeeded"), Column("attempt", "1 2"),
        Alerts("unhealthy healthy"), Health(""),
    ];
    a_run_that_is_cut_short_and_fails_its_retry_counts_once: [ONCE, ALERT, "retries: 1", "retry_interrupted: true", "alert_after: 2"] => [
        Create("hold"), Tick(0), Slots(&[0]), Restart, Create("fail"), Remove("hold"), Tick(1),
        Outcomes("interrupted failed"), Hooks("interrupted failed"), Tick(2), Alerts(""),
    ];
    a_kill_and_a_replacement_leave_it_healthy: [ONCE, "on_overlap: replace"] => [
        Create("hold"), Tick(0), Slots(&[0]), Sched("trigger job"), Outcomes("interrupted running"), Health(""),
        Sched("kill job"), Outcomes("interrupted interrupted"), Health(""),
    ];
    a_tick_with_nothing_due_notices_a_retry_that_hangs: [ONCE, ALERT, "warn_after: 2s", "retries: 1", "retry_delay: 1ms", "before: test $SCHED_ATTEMPT = 2"] => [
        Create("hold"), Tick(0), Outcomes("failed running"), Health("longer than its `warn_after` of 2s"),
        Tick(1), Alerts("unhealthy"), Remove("hold"), Alerts("unhealthy healthy"),
    ];
    runs_that_pile_up_are_unhealthy: ["cron: '0 0-10 10 5 jan ? 2026'"] => [
        Tick(10), Outcomes("succeeded"), Create("hold"), Ticks(0..9), Health(""), Tick(9),
        Health("those of 10 slots are running"), Remove("hold"), Health(""),
    ];
    history_is_filtered_by_time_outcome_and_host: [] => [
        Tick(0), Outcomes("succeeded"), Create("fail"), Tick(1), Outcomes("succeeded failed"),
        Sched("pause"), Tick(2), Outcomes("succeeded failed skipped"),
        Lists("history --outcome succeeded --limit 1", "outcome", "succeeded"),
        Lists("history job --outcome failed,skipped --since 1h --until 2099-01-01", "outcome", "skipped failed"),
        Lists("history --failed --outcome succeeded", "id", ""), Lists("history --host elsewhere", "id", ""),
        Lists("history --since 2099-01-01", "id", ""), Lists("history --until 2026-01-05", "id", ""),
    ];
    each_slot_has_a_result: ["without_overlapping: true", "skip: test -e decline", "retries: 1", "retry_delay: 1ms"] => [
        Seen, Tick(0), Results("succeeded"), Create("fail-once"), Tick(1), Results("succeeded succeeded"),
        Create("fail"), Tick(3), Results("succeeded succeeded missed failed"), Remove("fail"),
        Create("decline"), Tick(4), Outcomes("succeeded failed succeeded failed failed skipped"), Remove("decline"),
        Sched("pause"), Tick(5), Reason(6, "paused"), Sched("resume"), Create("hold"), Tick(6), Slots(&[0, 1, 1, 3, 3, 6]), Tick(7),
        Results("succeeded succeeded missed failed declined paused open locked"),
        Sched("kill job"), Results("succeeded succeeded missed failed declined paused failed locked"),
    ];
    a_lost_slot_is_unknown_before_and_after_it_is_closed: [] => [
        Seen, Create("hold"), Tick(0), Slots(&[0]), Crash, Results("lost"), Tick(0), Hooks("lost"), Results("lost"),
    ];
    a_backfill_runs_the_gaps_in_order_and_stops_at_a_failure: ["skip: test -e decline", "jitter: 1ms"] => [
        Seen, Create("fail-once"), Tick(0), Results("failed"), Tick(2), Results("failed missed succeeded"),
        Create("decline"), Tick(3), Results("failed missed succeeded declined"), Remove("decline"),
        Sched("pause job"), Tick(4), Results("failed missed succeeded declined paused"),
        Backfill(4, "--dry-run", 0, "2026-01-05T10:00:00Z  failed\n2026-01-05T10:01:00Z  missed\n2026-01-05T10:04:00Z  skipped\n"),
        Create("fail"), Backfill(4, "", 1, "1 failed, 2 not tried"), Remove("fail"), Slots(&[0, 2, 0]),
        Create("fail-once"), Backfill(4, "--keep-going", 1, "2 served, 1 failed"), Backfill(4, "", 0, "[1/1] 2026-01-05 10:00  "),
        Results("succeeded succeeded succeeded declined succeeded"), Slots(&[0, 2, 0, 0, 1, 4, 0]),
        Backfill(4, "", 0, "has no gap"), Lists("history --limit 2", "trigger", "backfill backfill"),
    ];
    again_runs_every_slot_even_from_before_the_event_was_seen: [] => [
        Tick(59), Slots(&[59]), Backfill(1, "", 0, "has no gap"), Backfill(1, "--again", 0, "2 served"), Backfill(1, "--again", 0, "2 served"),
        Results("succeeded succeeded -"), Tick(1), Lists("history --outcome succeeded --limit 4", "trigger", "backfill backfill backfill backfill"),
    ];
    a_backfill_waits_for_the_lock_and_leaves_a_scheduled_run_its_place: ["on_overlap: wait"] => [
        Seen, Create("hold"), Tick(1), Slots(&[1]), StartBackfill(0), Waiting("the lock "), Tick(2),
        Lists("ps", "state", "running waiting waiting"), Remove("hold"), Results("succeeded succeeded succeeded"),
    ];
    a_backfill_that_waits_can_be_killed: ["without_overlapping: true"] => [
        Seen, Create("fail-once"), Tick(0), Results("failed"), Create("hold"), Tick(1), Slots(&[0, 1]),
        StartBackfill(0), Waiting("the lock "), Results("open open"), Sched("kill job"), Results("failed failed"),
    ];
    an_old_slot_does_not_change_what_a_later_one_says_of_health: [ALERT, "cron: '0 0-2 10 5 jan ? 2026'"] => [
        Create("fail"), Tick(2), Alerts("unhealthy"), Remove("fail"), Backfill(1, "--again", 0, "2 served"),
        Health("failed"), Tick(3), Backfill(2, "", 0, "1 served"), Health(""), Alerts("unhealthy healthy"),
        Create("fail"), Backfill(1, "--again", 1, "1 failed"), Health(""), Tick(3), Alerts("unhealthy healthy"),
        Results("failed succeeded succeeded"),
    ];
    a_manual_run_for_a_slot_gives_it_its_result: [] => [
        Seen, Tick(2), Slots(&[2]), Sched("trigger job --slot 2026-01-05T10:00Z"), Results("succeeded missed succeeded"),
        Sched("test job --slot 2026-01-05T10:01Z"), Tick(1), Tick(0), Sched("test job --slot 2026-01-05T10:01Z --again"),
        Slots(&[2, 0, 1, 1]), Column("trigger", "schedule manual manual manual"),
    ];
    every_missed_slot_within_its_age_is_caught_up_in_order: ["catch_up: 35m", "catch_up_all: true", "without_overlapping: true", "retries: 1", "retry_delay: 1ms", TENS] => [
        FirstTick(1), Create("fail-once"), Tick(55), Tick(55), Slots(&[20, 20, 30, 40, 50]), Outcomes("failed succeeded succeeded succeeded succeeded"),
        Tick(56), Column("trigger", "catch_up catch_up catch_up catch_up catch_up"),
    ];
    catching_up_costs_the_present_slot_nothing_and_does_not_repeat_a_failure: ["catch_up: 1h", "catch_up_all: true", "without_overlapping: true", TENS] => [
        FirstTick(1), Create("fail"), Tick(30), Outcomes("failed failed failed"), Remove("fail"), Tick(31), Tick(40),
        Outcomes("failed failed failed succeeded"),
    ];
    a_job_learns_the_last_slot_before_its_own_that_succeeded: ["on_overlap: wait", "before: echo ${SCHED_LAST_SUCCESS:-none} >> learnt"] => [
        Seen, Create("hold"), Tick(0), Slots(&[0]), Tick(2), Waiting("the lock "), Remove("hold"), Outcomes("succeeded succeeded"),
        Create("fail-once"), Tick(3), Outcomes("succeeded succeeded failed"), Backfill(3, "", 0, "2 served"), Sched("test job"), Sched("test job"),
        Lines("learnt", "none 2026-01-05T10:00:00Z 2026-01-05T10:02:00Z 2026-01-05T10:00:00Z 2026-01-05T10:02:00Z 2026-01-05T10:03:00Z 2026-01-05T10:03:00Z"),
    ];
    a_test_without_a_record_turns_no_alert_green: [ONCE, ALERT, "without_overlapping: true", "retries: 1", "retry_delay: 1ms"] => [
        Create("fail"), Tick(0), Alerts("unhealthy"), Remove("fail"), Create("fail-once"),
        Sched("test job --no-record"), Sched("test job --no-record --slot 2026-01-05"), Hooks("failed succeeded succeeded"),
        Tick(1), Outcomes("failed failed"), Results("failed"), Lists("list", "run_count", "2"), Lists("ps", "id", ""),
        Unlocked, Health("failed"), Alerts("unhealthy"),
    ];
    success_is_expected_from_when_it_was_first_seen: ["expect_success_within: 1h", "cron: '0 0 9 5 jan ? 2026'"] => [
        FirstTick(0), Health("no run has succeeded within 1h"), Sched("trigger job"), Health(""),
    ];
}

const TENS: &str = "cron: '0 */10 * 5 jan ? 2026'";
const ALERT: &str = "alert_webhook: ${HOOK}";

/// The run that finds the file `slow` stays in its test until the file `testing` is removed.
const SLOW_TEST: &str = "when: '! mv slow testing || while [ -e testing ]; do sleep 0.02; done'";

/// The job waits while the file `hold` exists, and then fails if `fail` or `fail-once` does.
pub const JOB: &str = "$NOTE_PIDS; echo $SCHED_SLOT >> ran; while [ -e hold ]; do sleep 0.02; done; \
                       [ ! -e fail ] && ! rm fail-once";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Local,
    OneServer,
    Routed,
}

impl Kind {
    /// An event of this kind that no tick waits for. Unless `keys` give a timing, it is due each
    /// minute of the day of [`minute`], so that an executor's own clock starts nothing.
    pub fn event(self, name: &str, command: &str, keys: &[&str]) -> String {
        let mut keys = [keys, &["run_in_background: true", "timezone: UTC"]].concat();
        if !keys.iter().any(|key| key.starts_with("cron:")) {
            keys.push(PAST);
        }
        keys.extend(match self {
            Self::Local => None,
            Self::OneServer => Some("on_one_server: true"),
            Self::Routed => Some("route: round_robin"),
        });
        event(name, command, &keys)
    }
}

/// Steps that name an expected state wait for it. Lists are oldest first.
#[derive(Debug)]
enum Step {
    /// A tick at this [`minute`].
    Tick(u32),
    Ticks(Range<u32>),
    /// The same before any executor has started, so that slots count as missed from here on.
    FirstTick(u32),
    /// Such a tick for a minute in which nothing is due.
    Seen,
    /// A tick that goes on beside the next steps.
    StartTick(u32),
    /// A backfill from the first minute to this one: its further flags, its exit code, and text that it prints.
    Backfill(u32, &'static str, i32, &'static str),
    /// One that goes on beside the next steps.
    StartBackfill(u32),
    /// A command, which must succeed.
    Sched(&'static str),
    /// A command, and text that it prints.
    Prints(&'static str, &'static str),
    Create(&'static str),
    Remove(&'static str),
    Await(&'static str),
    /// KILL for the first run's supervisor and its job.
    Crash,
    /// TERM for the first run's supervisor.
    Restart,
    /// The event's reasons in `status` hold this text. With no text, there are none.
    Health(&'static str),
    Outcomes(&'static str),
    /// A key of the records, and its values.
    Column(&'static str, &'static str),
    /// A command that prints JSON, a key of its objects, and its values.
    Lists(&'static str, &'static str, &'static str),
    /// The reason in the record at this index holds this text.
    Reason(usize, &'static str),
    /// `status` says that a run waits for this.
    Waiting(&'static str),
    /// The minutes for which the job has started.
    Slots(&'static [u32]),
    /// The outcomes for which the `after` hook has run.
    Hooks(&'static str),
    Alerts(&'static str),
    /// A file, and its lines.
    Lines(&'static str, &'static str),
    /// What [`World::results`] gives from the first minute on.
    Results(&'static str),
    Unlocked,
    /// The first record has its processor time and its peak memory.
    Measured,
}

enum Store {
    None,
    Single(Redis),
    Cluster(RedisCluster),
}

impl Store {
    fn url(&self) -> String {
        match self {
            Self::None => String::new(),
            Self::Single(redis) => redis.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }
}

struct Scenario {
    kind: Kind,
    /// The processes are dropped before the folder and the Redis that they use.
    executor: Option<Running>,
    ticks: Vec<Running>,
    world: World,
    server: HttpServer,
    _store: Store,
}

impl Scenario {
    fn run(kind: Kind, store: Store, keys: &[&str], steps: &[Step]) {
        let server = HttpServer::start();
        let keys = [keys, &["after: echo $SCHED_OUTCOME >> hooks"]].concat();
        let world = World::with_events(&[kind.event("job", JOB, &keys)])
            .set("HOOK", &server.url)
            .set("SCHED_REDIS_URL", &store.url())
            .set("SCHED_REDIS_LEASE", "6s");
        let mut scenario = Self { kind, executor: None, ticks: Vec::new(), world, server, _store: store };
        for step in steps {
            println!("{step:?}");
            if !matches!(step, FirstTick(_) | Seen) {
                scenario.ensure_executor();
            }
            scenario.take(step);
        }
    }

    fn ensure_executor(&mut self) {
        if self.kind == Kind::Routed && self.executor.is_none() {
            let mut command = self.world.program(SCHED);
            command.args(["work", "--executor", "--node", "a", "--state-dir", "executor"]);
            self.executor = Some(self.world.start_as("executor", &mut command));
            self.world.await_text("executor.out", "joined shop");
        }
    }

    fn take(&mut self, step: &Step) {
        let world = &self.world;
        let await_equal = |expected: &str, actual: &dyn Fn() -> Vec<String>| {
            eventually(
                || actual().join(" ") == expected,
                || format!("{:?}: {:#?}", actual(), world.history()),
            );
        };
        let event_status = |key| {
            let status: Value = world.sched(&["status", "--json"]).json();
            column(status["events"].as_array().unwrap(), key).remove(0)
        };
        match *step {
            Tick(number) | FirstTick(number) => drop(world.tick(number).ok()),
            Seen => drop(world.tick_at("2026-01-04T23:59Z").ok()),
            StartTick(number) => self.ticks.push(world.start_tick(number)),
            Backfill(last, flags, code, text) => {
                let range = format!("--since {} --until {}", minute(0), minute(last));
                world.shell(&format!("$SCHED backfill job {range} {flags}")).exits(code).says(text);
            }
            StartBackfill(last) => {
                self.ticks.push(world.start(&[
                    "backfill",
                    "job",
                    "--since",
                    &minute(0),
                    "--until",
                    &minute(last),
                ]));
            }
            Await(file) => world.await_file(file),
            Sched(command) => drop(world.sched(&command.split(' ').collect::<Vec<_>>()).ok()),
            Prints(command, text) => {
                let printed = || world.sched(&command.split(' ').collect::<Vec<_>>()).out;
                eventually(|| printed().contains(text), printed);
            }
            Create(file) => world.write(file, ""),
            Remove(file) => fs::remove_file(world.path(file)).unwrap(),
            Crash => {
                world.crash_first_run();
                self.executor = None;
            }
            Ticks(ref numbers) => numbers.clone().for_each(|number| drop(world.tick(number).ok())),
            Restart => {
                let (supervisor, _) = world.pids(0);
                kill_process(supervisor, Signal::TERM).unwrap();
                await_death(supervisor);
                self.executor = None;
            }
            Health(text) => {
                let reasons = || event_status("reasons");
                eventually(
                    || if text.is_empty() { reasons() == "[]" } else { reasons().contains(text) },
                    reasons,
                );
            }
            Outcomes(expected) => await_equal(expected, &|| world.outcomes()),
            Column(key, expected) => await_equal(expected, &|| column(&world.history(), key)),
            Lists(command, key, expected) => {
                await_equal(expected, &|| column(&world.json(&command.split(' ').collect::<Vec<_>>()), key));
            }
            Reason(index, text) => eventually(
                || column(&world.history(), "reason").get(index).is_some_and(|reason| reason.contains(text)),
                || format!("{:#?}", world.history()),
            ),
            Waiting(text) => {
                let note = || event_status("note");
                eventually(|| note().contains("waiting") && note().contains(text), note);
            }
            Slots(numbers) => {
                let slots: Vec<String> = numbers.iter().copied().map(minute).collect();
                await_equal(&slots.join(" "), &|| world.lines("ran"));
            }
            Hooks(expected) => await_equal(expected, &|| world.lines("hooks")),
            Lines(file, expected) => await_equal(expected, &|| world.lines(file)),
            Alerts(expected) => await_equal(expected, &|| self.server.alerts()),
            Results(expected) => {
                await_equal(expected, &|| world.results(0..expected.split(' ').count() as u32));
            }
            Measured => {
                let run = world.history().remove(0);
                assert!(run["cpu_ms"].is_u64() && run["peak_memory_bytes"].as_u64() > Some(100_000), "{run}");
            }
            Unlocked => eventually(|| !world.is_locked(), || "the lock is held".to_owned()),
        }
    }
}
