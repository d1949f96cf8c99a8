//! A Redis that stands still for a while, with requests in its sockets.

use chrono::{TimeDelta, Utc};
use rustix::process::Signal;

use super::executors::routed;
use super::faults::LOCKED;
use super::{Fleet, Redis};
use crate::servers::HttpServer;
use crate::world::{ONCE, column, event, eventually, outcomes_of};

#[test]
#[ignore = "needs redis-server"]
fn a_claim_that_timed_out_does_not_take_effect_when_redis_goes_on() {
    let fleet = Fleet::new(&[event("job", "true", &["route: first", "cron: '* * * * * *'"])]);
    let _executor = fleet.executor("a");
    fleet.await_ends(1);
    fleet.redis.signal(Signal::STOP);
    let frozen_at = Utc::now();
    let refusals = || fleet.read("a.err").matches("did not run here: cannot use Redis").count();
    eventually(|| refusals() >= 5, || fleet.read("a.err"));
    let thawed_at = Utc::now();
    fleet.redis.signal(Signal::CONT);

    let slots = || column(&fleet.history(), "slot").into_iter().map(|slot| slot.parse().unwrap());
    let is_later = |slot: chrono::DateTime<Utc>| slot > thawed_at;
    eventually(|| slots().any(is_later), || fleet.read("a.err"));
    let stale = frozen_at..thawed_at - TimeDelta::seconds(1);
    assert_eq!(slots().filter(|slot| stale.contains(slot)).count(), 0, "{:#?}", fleet.history());
}

#[test]
#[ignore = "needs redis-server"]
fn executors_that_were_silent_because_of_redis_are_not_taken_for_gone() {
    let fleet = Fleet::new(&[routed("job", "echo $HOST >> ran", "broadcast", &[])]);
    let executors = ["a", "b"].map(|name| fleet.executor(name));
    // As after half a minute without Redis, when a tick is the first to reach it.
    executors.iter().for_each(|executor| executor.signal(Signal::STOP));
    for node in ["a", "b"] {
        fleet.redis.ask(&format!("zincrby 'sched:{{shop}}:nodes' -30000 {node}"));
    }
    let mut tick = fleet.start_tick(0);
    fleet.redis.await_answer("exists 'sched:{shop}:recovering'", "1");
    executors.iter().for_each(|executor| executor.signal(Signal::CONT));
    assert_eq!(tick.code(), 0, "{}", fleet.read("run.err"));
    fleet.await_outcomes(&["succeeded"; 2]);

    // Those that stay away are waited for once.
    drop(executors);
    for node in ["a", "b"] {
        fleet.redis.ask(&format!("zincrby 'sched:{{shop}}:nodes' -60000 {node}"));
    }
    fleet.tick(1).exits(1).complains("no executor is live");
}

#[test]
#[ignore = "needs redis-server"]
fn a_frozen_redis_is_waited_for_once_and_used_again_as_soon_as_it_answers() {
    let shared = |number| event(&format!("shared-{number}"), "touch shared", &["on_one_server: true"]);
    let own = |number, command| event(&format!("own-{number}"), command, &[]);
    let mut events: Vec<_> = (0..8).flat_map(|number| [shared(number), own(number, "sleep 0.3")]).collect();
    events.extend([own(8, "touch waiting; $AWAIT_GO"), shared(8)]);
    let fleet = Fleet::on(Redis::start("slowlog-log-slower-than 0\nslowlog-max-len 10000"), &events);
    fleet.redis.signal(Signal::STOP);
    let mut tick = fleet.start_tick(0);
    fleet.await_file("waiting");
    assert_eq!(fleet.read("run.err").matches("did not run here").count(), 8);
    fleet.redis.signal(Signal::CONT);
    // Only the probe, which asks for the time, can have loaded the script.
    eventually(|| fleet.redis.figure("cmdstat_eval:calls=") > 0, || fleet.redis.ask("info commandstats"));
    let calls = fleet.redis.ask("slowlog get 10000");
    let waits = calls.lines().filter(|line| line.contains("lease_ms")).count();
    assert_eq!(waits, 1, "{calls}");
    fleet.go();
    assert_eq!((tick.code(), fleet.has("shared")), (1, true));
}

#[test]
#[ignore = "needs redis-server"]
fn a_locked_job_that_a_freeze_has_cost_its_lease_is_alerted_and_retried_if_it_asks_for_that() {
    let server = HttpServer::start();
    let webhook = format!("alert_webhook: {}", server.url);
    let job = |name, trap: &str, retries: &str| {
        let keys = ["on_one_server: true", LOCKED, "run_in_background: true", ONCE];
        let command = format!("{trap} echo $SCHED_EVENT >> began; $AWAIT_GO");
        event(
            name,
            &command,
            &[&keys[..], &["retries: 1", &format!("retry_interrupted: {retries}"), &webhook]].concat(),
        )
    };
    let events =
        [job("asks", "", "true"), job("plain", "", "false"), job("ends-well", "trap 'exit 0' TERM;", "true")];
    let fleet = Fleet::new(&events).with_short_lease();
    fleet.tick_on("a", 0).silent();
    fleet.await_lines("began", 3);
    fleet.redis.signal(Signal::STOP);
    let outbox = || fleet.shell("ls state-a/apps/*/outbox | wc -l").out;
    eventually(|| outbox() == "3\n", outbox);
    fleet.redis.signal(Signal::CONT);
    fleet.go();

    let stories = || ["asks", "plain", "ends-well"].map(|event| outcomes_of(&fleet, event));
    let is_retried = || fleet.tick_on("a", 1).code == 0 && stories() == ["succeeded lost", "lost", "lost"];
    eventually(is_retried, || format!("{:#?}", fleet.history()));
    fleet.sched(&["history", "plain"]).says("could not renew its lease");
    let is_alert = |body: &serde_json::Value| body["event"] == "plain" && body["healthy"] == false;
    eventually(|| server.bodies().iter().any(is_alert), || format!("{:#?}", server.bodies()));
    assert_eq!(fleet.lines("began").len(), 4);
}
