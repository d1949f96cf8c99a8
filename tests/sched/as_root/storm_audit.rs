//! Judging the audit after a storm, slot by slot.

use std::collections::{HashMap, HashSet};

use chrono::DateTime;
use rusqlite::Connection;
use serde_json::Value;

use super::storm_verdict::{Excuses, Violation, rows};
use crate::world::{Ran, unix_seconds};

/// What the jobs of one event wrote of their slots.
#[derive(Default)]
struct Traced {
    /// Each with its place in the trace.
    begun: HashMap<i64, usize>,
    ended: HashSet<i64>,
}

fn traced(trace: &str, name: &str, rehearsals: &HashSet<String>) -> Traced {
    let (mut traced, mut slots) = (Traced::default(), HashMap::new());
    // The first run is the one by hand, which made the store.
    for (place, entry) in trace.split('@').enumerate().skip(2) {
        match entry.trim().strip_suffix(" .").unwrap_or_default().split(' ').collect::<Vec<_>>()[..] {
            ["begin", id, event, slot, ..] if event == name && !rehearsals.contains(id) => {
                slots.insert(id, unix_seconds(slot));
                traced.begun.insert(unix_seconds(slot), place);
            }
            ["end", id] => traced.ended.extend(slots.get(id)),
            _ => {}
        }
    }
    traced
}

/// `sched` runs a command with a clock that is past the storm. It also gives how many slots it compared.
pub fn wrong_results(
    database: &Connection,
    trace: &str,
    excuses: &Excuses,
    sched: impl Fn(&[&str]) -> Ran,
) -> (Vec<Violation>, usize) {
    let rehearsals: Vec<(String,)> = rows(database, "SELECT id FROM runs WHERE kind LIKE '%rehearsal%'");
    let rehearsals = rehearsals.into_iter().map(|(id,)| id).collect();
    let spans: Vec<(String, i64, i64)> = rows(
        database,
        "SELECT name, min(first), max(last) FROM claims JOIN events ON id = event WHERE last > 1e9 GROUP BY 1",
    );
    let (mut violations, mut compared) = (Vec::new(), 0);
    for (name, first, last) in spans {
        // The last tick is for a minute in 2000.
        let first = first.max(last - 7 * 86_400);
        let [since, until] =
            [first, last].map(|time| DateTime::from_timestamp_secs(time).unwrap().to_rfc3339());
        let range = [name.as_str(), "--since", &since, "--until", &until];
        let audit = sched(&[&["audit", "--json"], &range[..]].concat()).json::<Vec<Value>>().remove(0);
        let listed = sched(&[&["backfill", "--again", "--dry-run"], &range[..]].concat()).ok().out;
        let results: HashMap<i64, &str> = listed
            .lines()
            .map(|line| line.split_once("  ").map(|(slot, result)| (unix_seconds(slot), result)).unwrap())
            .collect();
        for result in ["succeeded", "failed", "skipped", "missed", "open"] {
            if audit[result] != results.values().filter(|other| **other == result).count() {
                violations.push(Violation::WrongResult(format!("{name} has {} {result}", audit[result])));
            }
        }
        let query = format!(
            "SELECT slot, outcome FROM runs r JOIN events e ON e.id = event
             WHERE name = '{name}' AND slot >= {first} AND r.kind IS NULL ORDER BY seq"
        );
        let outcomes: HashMap<i64, String> = rows(database, &query).into_iter().collect();
        let traced = traced(trace, &name, &rehearsals);
        let slots: HashSet<i64> =
            results.keys().chain(outcomes.keys()).chain(traced.begun.keys()).copied().collect();
        compared += slots.len();
        for slot in slots {
            let (result, outcome) = (results.get(&slot).copied(), outcomes.get(&slot).map(String::as_str));
            let may_lack_record = excuses.full_disk_minutes.contains(&(slot / 60))
                || excuses.lost_claims.contains(&(name.clone(), slot))
                || traced.begun.get(&slot).is_some_and(|place| *place <= excuses.lost_trace);
            let is_right = match (result, outcome) {
                (Some("succeeded"), _) if !traced.ended.contains(&slot) => false,
                _ if may_lack_record => true,
                (Some("missed" | "skipped"), _) if traced.begun.contains_key(&slot) => false,
                (Some("missed"), None | Some("skipped")) | (Some("unknown"), Some("lost")) => true,
                (Some("failed"), Some("failed" | "timed_out" | "interrupted")) => true,
                // The event was not in the schedule then, or its timing is in doubt.
                (Some("unknown"), None) => !traced.begun.contains_key(&slot),
                _ => result == outcome,
            };
            if !is_right {
                let query = format!(
                    "SELECT outcome, reason, r.kind, started_at FROM runs r JOIN events e ON e.id = event
                     WHERE name = '{name}' AND slot = {slot} ORDER BY seq"
                );
                let records: Vec<(String, Option<String>, Option<String>, i64)> = rows(database, &query);
                violations.push(Violation::WrongResult(format!(
                    "{name} at {slot}: {result:?}, recorded as {records:?}"
                )));
            }
        }
    }
    (violations, compared)
}
