//! How often hosts call Redis. benches/speed/fleet.rs has the times.

use super::Fleet;
use crate::world::{event, minute};

fn many(count: usize, command: &str, keys: &[&str]) -> Vec<String> {
    (0..count).map(|number| event(&format!("job-{number}"), command, keys)).collect()
}

#[test]
#[ignore = "needs redis-server"]
fn commands_and_the_upkeep_ask_about_many_events_at_once() {
    let keys = [
        "on_one_server: true",
        "cron: '0 0 1 1 *'",
        "without_overlapping: true",
        "catch_up: 1h",
        "retry_interrupted: true",
        "retries: 1",
        "on_alert: 'true'",
    ];
    let mut events = many(600, "true", &keys);
    events.insert(300, event("fails", "false", &["on_one_server: true"]));
    events.insert(100, event("own", "true", &[]));
    let fleet = Fleet::new(&events);
    fleet.tick(0).exits(1);
    let (now, later) = (minute(0), minute(1));
    let commands: [&[&str]; 4] =
        [&["status", "--at", &now], &["list"], &["audit", "--since", &now], &["run", "--at", &later]];
    for command in commands {
        let before = fleet.redis.calls();
        fleet.sched(command).hides("cannot use");
        let calls = fleet.redis.calls() - before;
        assert!(calls < 40, "{command:?} makes {calls} calls");
    }
    let status: serde_json::Value = fleet.sched(&["status", "--json", "--at", &later]).json();
    let events = status["events"].as_array().unwrap().iter();
    let with_runs = events.filter(|event| !event["last_run"].is_null());
    let verdicts: Vec<_> = with_runs.map(|event| format!("{} {}", event["name"], event["healthy"])).collect();
    assert_eq!(verdicts, ["\"own\" true", "\"fails\" false"]);
}
