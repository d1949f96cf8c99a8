//! A job starts only once a replica has its claim.

use rustix::process::Signal;

use super::redis::{RELEASED_USER, documented_user};
use super::{Fleet, Redis};
use crate::world::{World, event, eventually};

const KEYS: &[&str] = &["on_one_server: true"];

fn await_waits(master: &Redis) {
    let waits = || master.figure("cmdstat_wait:calls=");
    let before = waits();
    eventually(|| waits() >= before + 2, || master.ask("info commandstats"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_start_waits_for_a_replica_and_goes_ahead_with_a_warning_if_that_hangs() {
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
    let fleet = fleet.with_short_lease();
    fleet.tick(2).ok().complains("no replica of Redis has confirmed its start");
    assert_eq!(fleet.lines("ran").len(), 3);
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
