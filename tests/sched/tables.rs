//! What a terminal of 80 columns shows.

use crate::world::{World, event};

const NAME: &str = "invoices:send-reminders";

fn at_80_columns(world: &World, command: &str) -> String {
    let text = world.shell(&format!("NO_COLOR=1 script -qec 'stty cols 80; $SCHED {command}' /dev/null")).out;
    assert!(text.lines().all(|line| line.trim_end().chars().count() <= 80), "{text}");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_name_the_result_the_duration_and_the_reason_survive() {
    let keys = ["frequency: everyMinute()->weekdays()->between('9am', '5pm')", "fail_on_output: declined"];
    let line = "the bank has declined the transfer of this morning, and gave no reason for that";
    let world =
        World::with_events(&[event(NAME, &format!("echo {line}"), &keys), event("short", "true", &[])]);
    world.tick(0).exits(1);
    let run = world.json(&["history", NAME]).remove(0);
    let (took, reason) = (format!("{}ms", run["duration_ms"]), run["reason"].as_str().unwrap());
    for command in ["list", "history"] {
        let text = at_80_columns(&world, command);
        assert!([NAME, "failed", "succeeded", reason].iter().all(|part| text.contains(part)), "{text}");
        assert!(run["duration_ms"].as_u64() > Some(999) || text.contains(&took), "{text}");
    }
    let id = world.json(&["history", "short"]).remove(0)["id"].as_str().unwrap().to_owned();
    assert!(at_80_columns(&world, "history short").contains(&id));
    assert!(at_80_columns(&world, &format!("next {NAME}")).contains(NAME));
}
