//! Accounts, and finding the master through Sentinel.

use super::executors::routed;
use super::faults::LOCKED;
use super::redis::{RELEASED_USER, documented_user};
use super::{Fleet, Redis, Server};
use crate::world::{World, event};

fn with_login(url: &str, password: &str) -> String {
    url.replace("://", &format!("://sched:{password}@"))
}

fn sentinel_url(sentinels: &[&Redis]) -> String {
    let hosts: Vec<_> = sentinels.iter().map(|sentinel| format!("127.0.0.1:{}", sentinel.port)).collect();
    format!("redis+sentinel://{}/main", hosts.join(","))
}

fn every_step_works(redis: Redis, database: &str) {
    let url = with_login(&redis.url(), "secret") + database;
    let events = [
        routed("routed", "echo out", "broadcast", &[LOCKED]),
        routed("other", "false", "consistent_hash", &["on_alert: touch alerted"]),
    ];
    let fleet = Fleet::on(redis, &events).with_url(&url);
    let _executor = fleet.executor("a");
    fleet.tick(0).silent();
    fleet.await_ends(2);
    fleet.await_file("alerted");
    assert_eq!(fleet.sched(&["logs", "routed"]).out, "out\n");
    fleet.sched(&["status"]).exits(1).says("exit code 1").hides("cannot use");
    fleet.shell("cd / && $SCHED nodes").ok().says("shop");
    assert!(!fleet.read("a.err").contains("cannot use"), "{}", fleet.read("a.err"));
}

#[test]
#[ignore = "needs redis-server and micromamba"]
fn the_documented_acl_works_with_a_database_number_on_each_server() {
    for server in [Server::Redis62, Server::Debian, Server::Valkey] {
        every_step_works(Redis::start_as(server, &documented_user("secret")), "/3");
    }
}

#[test]
#[ignore = "needs redis-server and micromamba"]
fn the_released_acl_keeps_working() {
    every_step_works(Redis::start(RELEASED_USER), "/3");
    every_step_works(Redis::start_as(Server::Redis62, RELEASED_USER), "");
    let old = Redis::start_as(Server::Redis62, RELEASED_USER);
    let url = with_login(&old.url(), "secret") + "/3";
    World::empty().sched(&["nodes", "--redis", &url]).exits(1).complains("add +select to its ACL");
}

#[test]
#[ignore = "needs redis-server"]
fn a_sentinel_that_names_an_old_master_is_passed_over() {
    let (old, master) = (Redis::start(RELEASED_USER), Redis::start(RELEASED_USER));
    let sentinels = [&old, &master].map(|server| Redis::sentinel_of(server, ""));
    old.ask(&format!("replicaof 127.0.0.1 {}", master.port));
    let world = World::with_job("true", &["on_one_server: true"])
        .set("SCHED_REDIS_URL", &with_login(&sentinel_url(&sentinels.each_ref()), "secret"));
    (0..12).for_each(|number| world.tick(number).silent());
    assert_eq!(world.outcomes(), ["succeeded"; 12]);
    let only_stale = with_login(&sentinel_url(&[&sentinels[0]]), "secret");
    world.sched(&["run", "--redis", &only_stale]).exits(1).complains("which is a replica");
}

#[test]
#[ignore = "needs redis-server"]
fn a_wrong_password_is_tried_once() {
    let master = Redis::start(RELEASED_USER);
    let sentinels = [(); 2].map(|()| Redis::sentinel_of(&master, ""));
    let events: Vec<_> = (0..4)
        .flat_map(|number| {
            [
                event(&format!("shared-{number}"), "true", &["on_one_server: true"]),
                event(&format!("own-{number}"), "sleep 0.3", &[]),
            ]
        })
        .collect();
    let world = World::with_events(&events);
    for (tries, url) in [(1, master.url()), (2, sentinel_url(&sentinels.each_ref()))] {
        let ran = world.sched(&[
            "run",
            "--at",
            &crate::world::minute(tries),
            "--redis",
            &with_login(&url, "hunter2"),
        ]);
        ran.exits(1).complains("wrong user or password").hides("hunter2").hides("in time");
        assert_eq!(master.figure("errorstat_WRONGPASS:count="), u64::from(tries));
    }
}
