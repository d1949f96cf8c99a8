//! A Redis that has reached its maxmemory.

use super::faults::LOCKED;
use super::{Fleet, Redis, Server};
use crate::servers::HttpServer;
use crate::world::{event, eventually, minute, outcomes_of, schedule_file};

const CHATTY: &str = "head -c 60000 /dev/urandom | base64";

fn limit_memory(redis: &Redis, spare: u64) {
    redis.ask(&format!("config set maxmemory {}", redis.figure("used_memory:") + spare));
}

#[test]
#[ignore = "needs redis-server and micromamba"]
fn chatty_runs_lose_their_oldest_output_and_go_on() {
    for server in [Server::Redis62, Server::Debian, Server::Valkey] {
        let fleet = Fleet::on(Redis::start_as(server, ""), &[event("job", CHATTY, &["on_one_server: true"])]);
        fleet.tick(0).silent();
        limit_memory(&fleet.redis, 1 << 20);
        (1..40).for_each(|number| fleet.tick(number).silent());
        let history = fleet.history();
        assert_eq!(fleet.outcomes(), ["succeeded"; 40]);
        let output = |run: &serde_json::Value| fleet.on_host("x", &["logs", run["id"].as_str().unwrap()]).out;
        assert_eq!((output(&history[0]).len(), output(&history[39]).len() > 60_000), (0, true));
        assert!(fleet.redis.figure("used_memory:") < fleet.redis.figure("maxmemory:") + (256 << 10));
    }
}

#[test]
#[ignore = "needs redis-server and micromamba"]
fn a_redis_that_stays_full_is_named_ends_its_runs_and_prunes() {
    for server in [Server::Redis62, Server::Debian, Server::Valkey] {
        let http = HttpServer::start();
        let events = [
            event("job", "echo out", &["on_one_server: true", &format!("alert_webhook: {}", http.url)]),
            event("long", "touch began; $AWAIT_GO", &["on_one_server: true", LOCKED, "frequency: never"]),
        ];
        let fleet = Fleet::on(Redis::start_as(server, ""), &events).with_short_lease();
        (0..5).for_each(|number| fleet.tick(number).silent());
        fleet.sched(&["trigger", "long"]).ok();
        fleet.await_file("began");
        fleet.redis.ask("config set maxmemory 1");
        fleet.tick(5).exits(1).complains("job did not run here").complains("reached its maxmemory");
        let status = || fleet.sched(&["status", "--at", &minute(5)]);
        status().exits(1).says("reached its maxmemory, and the app has no output left").says("oldest output");

        fleet.schedule(&schedule_file("keep_runs: 2", &events));
        [6, 9].into_iter().for_each(|number| drop(fleet.tick(number).exits(1)));
        assert!(http.await_requests(1)[0].body.contains("maxmemory"));
        fleet.go();
        eventually(|| outcomes_of(&fleet, "long") == "succeeded", || outcomes_of(&fleet, "long"));
        assert_eq!(fleet.redis.ask("zcard 'sched:{shop}:runs:job'"), "2");

        fleet.redis.ask("config set maxmemory 0");
        fleet.tick(10).silent();
        status().ok().says("oldest output");
    }
}
