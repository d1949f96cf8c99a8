//! A Redis that has reached its maxmemory.

use super::{Fleet, Redis, Server};
use crate::world::event;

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
