//! Judging a storm by the jobs' own trace and by what the store holds afterwards.

use std::collections::{BTreeSet, HashMap, HashSet};

use rusqlite::Connection;

use crate::world::unix_seconds;

/// Each names the event and slot, or the run, that it is about.
#[derive(Debug)]
#[expect(dead_code, reason = "they are read by whoever sees the test fail")]
pub enum Violation {
    RanTwice(String),
    Overlapped(String),
    /// It was stopped, and one of its processes outlived its lock.
    Survived(String),
    /// No locked job has succeeded since the last fault to the state.
    NeverResumed,
    /// It ran, and its record is missing or says that it did not.
    Unrecorded(String),
    ClaimWithoutRecord(String),
    /// Its record says that it succeeded, and its job never got to the end.
    FalseSuccess(String),
    StillOpen(String),
    Damaged(String),
    /// The audit says otherwise of a slot than the trace or the records do.
    WrongResult(String),
    /// It began although this parent's latest slot had not succeeded.
    BeforeParent(String),
    OverLimit(String),
}

/// Its id, event, slot, outcome and reason.
type Record = (String, String, Option<i64>, String, Option<String>);

pub fn rows<T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>>(
    database: &Connection,
    query: &str,
) -> Vec<T> {
    database
        .prepare(query)
        .unwrap()
        .query_map([], |row| T::try_from(row))
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

pub fn claimed_slots(database: &Connection) -> Vec<(String, i64)> {
    let series: Vec<(String, i64, i64, i64)> =
        rows(database, "SELECT name, first, last, step FROM claims JOIN events ON id = event");
    let slots = |(name, first, last, step): (String, i64, i64, i64)| {
        (first..=last).step_by(step as usize).map(move |slot| (name.clone(), slot))
    };
    series.into_iter().flat_map(slots).collect()
}

/// The runs whose records may be missing.
#[derive(Default)]
pub struct Excuses {
    /// In these, an event without a lock may run unrecorded.
    pub full_disk_minutes: BTreeSet<i64>,
    /// The claims, and how many entries of the trace, from before the last fault to the state.
    pub lost_claims: HashSet<(String, i64)>,
    pub lost_trace: usize,
}

pub fn violations(database: &Connection, trace: &str, excuses: &Excuses) -> Vec<Violation> {
    let records: Vec<Record> = rows(
        database,
        "SELECT r.id, name, slot, outcome, reason FROM runs r JOIN events e ON e.id = event ORDER BY seq",
    );
    let outcomes: HashMap<&str, &str> =
        records.iter().map(|(id, _, _, outcome, _)| (&**id, &**outcome)).collect();
    // A tick that reads the clock just after it was set back is a rehearsal, whose claim blocks no real one.
    let mut claims: HashMap<(String, i64), usize> = HashMap::new();
    claimed_slots(database).into_iter().for_each(|slot| *claims.entry(slot).or_default() += 1);
    let mut violations = Vec::new();
    let (mut attempts, mut ended) = (HashMap::<_, usize>::new(), HashSet::new());
    let (mut mutexes, mut latest_under) = (HashMap::new(), HashMap::new());
    let (mut unlocked_events, mut has_resumed) = (HashSet::new(), false);
    for (place, entry) in trace.split('@').enumerate() {
        let Some(line) = entry.trim().strip_suffix(" .") else { continue };
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["begin", id, event, slot, attempt, mutex] => {
                let slot = unix_seconds(slot);
                let is_excused = mutex == "-" && excuses.full_disk_minutes.contains(&(slot / 60));
                unlocked_events.extend((mutex == "-").then_some(event));
                has_resumed |=
                    mutex != "-" && place > excuses.lost_trace && outcomes.get(id) == Some(&"succeeded");
                match outcomes.get(id) {
                    None if is_excused => continue,
                    // A database that lost the start unnoticed shows the run of a dead supervisor as never started.
                    None | Some(&"skipped") if place <= excuses.lost_trace => {}
                    None | Some(&"skipped") => violations.push(Violation::Unrecorded(line.to_owned())),
                    Some(_) => {}
                }
                // The one run by hand, which made the store, has no slot of its own.
                let times = attempts.entry((event, slot, attempt)).or_default();
                *times += usize::from(place > 1);
                if *times > claims.get(&(event.to_owned(), slot)).copied().unwrap_or(1) {
                    violations.push(Violation::RanTwice(line.to_owned()));
                }
                if mutex != "-" {
                    mutexes.insert(id, mutex);
                    latest_under.insert(mutex, id);
                }
            }
            ["end", id] => {
                ended.insert(id);
                if let Some(mutex) = mutexes.get(id).filter(|mutex| latest_under[**mutex] != id) {
                    violations.push(Violation::Overlapped(format!(
                        "{id} and {} under {mutex}",
                        latest_under[*mutex]
                    )));
                }
            }
            ["survived", id] => {
                let was_stopped = matches!(outcomes.get(id), Some(&"timed_out" | &"interrupted"));
                if was_stopped && mutexes.get(id).is_some_and(|mutex| latest_under[*mutex] != id) {
                    violations.push(Violation::Survived(id.to_owned()));
                }
            }
            _ => panic!("the trace has the line {line:?}"),
        }
    }

    let recorded: HashSet<_> = records.iter().map(|(_, event, slot, ..)| (event, *slot)).collect();
    let unrecorded = claims.into_keys().filter(|(event, slot)| !recorded.contains(&(event, Some(*slot))));
    let is_excused = |claim @ (event, slot): &(String, i64)| {
        excuses.lost_claims.contains(claim)
            || (unlocked_events.contains(&**event) && excuses.full_disk_minutes.contains(&(slot / 60)))
    };
    violations.extend((!has_resumed).then_some(Violation::NeverResumed));
    violations.extend(
        unrecorded
            .filter(|claim| !is_excused(claim))
            .map(|claim| Violation::ClaimWithoutRecord(format!("{claim:?}"))),
    );
    for record @ (id, _, _, outcome, _) in &records {
        match &**outcome {
            "succeeded" if !ended.contains(&**id) => {
                violations.push(Violation::FalseSuccess(format!("{record:?}")))
            }
            "running" => violations.push(Violation::StillOpen(format!("{record:?}"))),
            _ => {}
        }
    }
    let open: Vec<(String,)> =
        rows(database, "SELECT id || ' ' || phase FROM open_runs UNION ALL SELECT id FROM concluding");
    violations.extend(open.into_iter().map(|(run,)| Violation::StillOpen(run)));
    let integrity: Vec<(String,)> = rows(database, "PRAGMA integrity_check");
    violations
        .extend(integrity.into_iter().filter(|(line,)| line != "ok").map(|(line,)| Violation::Damaged(line)));
    violations
}
