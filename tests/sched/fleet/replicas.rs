//! A job starts only once a replica has its claim.

use rustix::process::Signal;

use super::redis::{RELEASED_USER, documented_user};
use super::{Fleet, Redis};
use crate::world::{Ran, World, event, eventually, minute};

const KEYS: &[&str] = &["on_one_server: true"];

fn await_waits(master: &Redis) {
    let waits = || master.figure("cmdstat_wait:calls=");
    let before = waits();
    eventually(|| waits() >= before + 2, || master.ask("info commandstats"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_start_waits_for_a_replica_until_that_answers_or_is_given_up() {
    let master = Redis::start(&documented_user("secret"));
    let url = master.url().replace("://", "://sched:secret@");
    let fleet = Fleet::on(master, &[event("job", "echo ran >> ran", KEYS)]).with_url(&url);
    fleet.tick(0).silent();
    assert_eq!(fleet.redis.figure("cmdstat_wait:calls="), 0);

    let replica = Redis::replica_of(&fleet.redis, "");
    replica.signal(Signal::STOP);
    let mut tick = fleet.start_as("run", fleet.host("a").env("SCHED_REDIS_LEASE", "1h").arg("run"));
    await_waits(&fleet.redis);
    assert_eq!(fleet.lines("ran").len(), 1);
    replica.signal(Signal::CONT);
    assert_eq!((tick.code(), fleet.lines("ran").len(), fleet.read("run.err")), (0, 2, String::new()));

    replica.signal(Signal::STOP);
    let mut tick = fleet.start_tick(2);
    await_waits(&fleet.redis);
    tick.signal(Signal::TERM);
    tick.code();
    fleet.sched(&["history"]).says("never started: sched was interrupted");

    let tick = Ran::of(fleet.host("a").env("SCHED_REDIS_LEASE", "3s").args(["run", "--at", &minute(3)]));
    tick.ok().complains("no replica of Redis has confirmed its start; it runs");
    fleet.redis.ask("config set repl-timeout 1");
    fleet.tick(4).silent();
    assert_eq!(fleet.lines("ran").len(), 4);
}

#[test]
#[ignore = "needs redis-server"]
fn under_the_released_acl_sentinel_says_whether_there_is_a_replica() {
    let master = Redis::start(RELEASED_USER);
    let replica = Redis::replica_of(&master, "");
    let sentinel = Redis::sentinel_of(&master, "");
    sentinel.await_answer("sentinel replicas main", "master-link-status\nok");
    let world = World::with_job("touch ran", KEYS).set("SCHED_REDIS_LEASE", "1h");
    let url = format!("redis+sentinel://sched:secret@127.0.0.1:{}/main", sentinel.port);
    replica.signal(Signal::STOP);
    let mut tick = world.start(&["run", "--redis", &url]);
    await_waits(&master);
    assert!(!world.has("ran"));
    replica.signal(Signal::CONT);
    assert_eq!((tick.code(), world.has("ran")), (0, true));
}

#[test]
#[ignore = "needs redis-server"]
fn a_master_that_wants_a_replica_starts_no_job_without_one() {
    let master = Redis::start("min-replicas-to-write 1\nmin-replicas-max-lag 2");
    let replica = Redis::replica_of(&master, "");
    let fleet = Fleet::on(master, &[event("job", "echo ran >> ran", KEYS)]).with_short_lease();
    fleet.tick(0).silent();
    replica.signal(Signal::STOP);
    fleet.tick(1).exits(1).complains("did not run here").complains("Not enough good replicas");
    fleet.sched(&["status"]).exits(1).says("Not enough good replicas");
    assert_eq!(fleet.lines("ran").len(), 1);
}
