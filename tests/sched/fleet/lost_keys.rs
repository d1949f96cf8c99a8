//! A Redis that has lost an app's keys.

use super::{Fleet, Redis};
use crate::world::{event, minute};

const WARNING: &str = "Redis has lost the keys of shop";

#[test]
#[ignore = "needs redis-server"]
fn each_host_warns_once_that_pauses_and_claims_are_lost_and_status_says_so_for_a_day() {
    let fleet = Fleet::new(&[event("job", "true", &["on_one_server: true"])]);
    ["a", "b"].iter().for_each(|host| fleet.tick_on(host, 0).silent());
    fleet.on_host("a", &["pause", "job"]).ok();
    fleet.on_host("a", &["status", "--at", &minute(0)]).hides(WARNING);

    fleet.redis.ask("flushdb");
    fleet.on_host("a", &["status", "--at", &minute(0)]).says(WARNING);
    fleet.tick_on("a", 1).ok().complains(WARNING).complains("pauses, claims and history are lost");
    fleet.tick_on("b", 1).ok().complains(WARNING);
    ["a", "b", "new"].iter().for_each(|host| fleet.tick_on(host, 2).silent());
    fleet.on_host("new", &["status", "--at", &minute(2)]).ok().says(WARNING);
    let later = (chrono::Utc::now() + chrono::TimeDelta::hours(25)).to_rfc3339();
    fleet.on_host("a", &["status", "--at", &later]).hides(WARNING);
}

#[test]
#[ignore = "needs redis-server"]
fn a_restart_with_the_data_and_a_move_to_another_redis_are_no_loss() {
    let redis = Redis::start("appendonly yes\nappendfsync always");
    let mut fleet = Fleet::on(redis, &[event("job", "true", &["on_one_server: true"])]);
    fleet.tick(0).silent();
    fleet.redis.crash();
    assert!(fleet.redis.boot());
    fleet.tick(1).silent();
    let other = Redis::start("");
    fleet.sched(&["run", "--at", &minute(2), "--redis", &other.url()]).silent();
}
