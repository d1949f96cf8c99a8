//! What the jobs' own trace says of the promise, beside what `sched` has recorded.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;

use serde_json::Value;

use super::workload::{Start, Task, Trace};
use crate::world::unix_seconds;

/// The watchdog of a host that has been thawed needs a moment to stop its jobs.
const AFTER_THAW: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    RanTwice,
    Overlapped,
    /// `audit` lacks a slot, has it open, or says that it never ran although it did.
    Unaccounted,
    /// A job did not finish, and its record or its slot does not say so.
    Silent,
    /// Nobody claimed a slot although Redis and some host were well.
    Unplanned,
    WrongExecutor,
    BeforeParent,
}

/// What the faults have done, as far as it bears on the verdict.
#[derive(Default)]
pub struct Excuses {
    /// The runs of which the append-only files show that a failover has lost a write.
    pub lost_writes: HashSet<String>,
    /// The hosts that were frozen past their lease, and the uptimes between which.
    pub freezes: Vec<(String, RangeInclusive<f64>)>,
    /// The slots at which Redis may have refused claims.
    pub outages: Vec<RangeInclusive<i64>>,
}

pub struct Evidence {
    pub tasks: Vec<&'static Task>,
    pub slots: RangeInclusive<i64>,
    pub trace: Trace,
    pub history: Vec<Value>,
    pub audits: Vec<Value>,
    pub labelled_hosts: Vec<String>,
    pub excuses: Excuses,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub violations: BTreeMap<Violation, Vec<String>>,
    /// What would have been one, but for a lost write.
    pub by_lost_write: BTreeMap<Violation, Vec<String>>,
    /// The overlaps with a job on a host that was frozen past its lease.
    pub by_freeze: usize,
}

impl Evidence {
    pub fn verdict(&self) -> Verdict {
        let mut verdict = Verdict::default();
        self.check_starts(&mut verdict);
        self.check_overlaps(&mut verdict);
        self.tasks.iter().for_each(|task| self.check_slots(task, &mut verdict));
        verdict
    }

    fn note<'a>(
        &self,
        verdict: &mut Verdict,
        kind: Violation,
        runs: impl IntoIterator<Item = &'a String>,
        what: String,
    ) {
        let is_excused = runs.into_iter().any(|run| self.excuses.lost_writes.contains(run));
        let list = if is_excused { &mut verdict.by_lost_write } else { &mut verdict.violations };
        list.entry(kind).or_default().push(what);
    }

    fn check_starts(&self, verdict: &mut Verdict) {
        let outcomes: HashMap<_, _> =
            self.history.iter().map(|run| (run["id"].as_str(), run["outcome"].as_str())).collect();
        let (mut firsts, mut parents_ends) = (HashMap::new(), HashMap::new());
        for start in &self.trace.starts {
            let id = &start.run.id;
            if let Some(first) = firsts.insert((&start.event, start.slot, start.attempt, start.shard), start)
            {
                self.note(
                    verdict,
                    Violation::RanTwice,
                    [id, &first.run.id],
                    format!("{first:?} and {start:?}"),
                );
            }
            let outcome = outcomes.get(&Some(id.as_str())).copied().flatten();
            let is_failure = matches!(outcome, Some("lost" | "interrupted" | "failed"));
            if !is_failure && (start.ended_at.is_none() || outcome != Some("succeeded")) {
                self.note(verdict, Violation::Silent, [id], format!("{start:?} is on record as {outcome:?}"));
            }
            match (start.event.as_str(), start.ended_at) {
                ("labelled", _) if !self.labelled_hosts.contains(&start.run.host) => {
                    self.note(verdict, Violation::WrongExecutor, [], format!("{start:?}"));
                }
                ("parent", Some(end)) => _ = parents_ends.entry(start.slot).or_insert(end),
                ("child", _) if parents_ends.get(&start.slot).is_none_or(|end| *end > start.at) => {
                    self.note(verdict, Violation::BeforeParent, [], format!("{start:?}"));
                }
                _ => {}
            }
        }
    }

    fn check_overlaps(&self, verdict: &mut Verdict) {
        for overlap in &self.trace.overlaps {
            let is_cause = |(host, frozen): &(String, RangeInclusive<f64>)| {
                overlap.runs.iter().any(|run| run.host == *host)
                    && (*frozen.start()..=frozen.end() + AFTER_THAW).contains(&overlap.at)
            };
            if self.excuses.freezes.iter().any(is_cause) {
                verdict.by_freeze += 1;
            } else {
                self.note(
                    verdict,
                    Violation::Overlapped,
                    overlap.runs.iter().map(|run| &run.id),
                    format!("{overlap:?}"),
                );
            }
        }
    }

    fn check_slots(&self, task: &Task, verdict: &mut Verdict) {
        let audit = self.audits.iter().find(|audit| audit["event"] == task.name).unwrap();
        let slots: Vec<i64> = self.slots.clone().filter(|slot| slot % task.interval == 0).collect();
        let mut not_done = HashMap::new();
        for range in ["gaps", "unknowns"].iter().flat_map(|key| audit[key].as_array().unwrap()) {
            let [from, until] = ["from", "until"].map(|key| unix_seconds(range[key].as_str().unwrap()));
            not_done.extend(
                (from..=until)
                    .step_by(task.interval as usize)
                    .map(|slot| (slot, range["result"].as_str().unwrap())),
            );
        }
        if audit["expected"] != slots.len() || audit["succeeded"] != slots.len() - not_done.len() {
            self.note(
                verdict,
                Violation::Unaccounted,
                [],
                format!("there were {} slots: {audit}", slots.len()),
            );
        }
        let mut starts: HashMap<i64, Vec<&Start>> = HashMap::new();
        for start in self.trace.starts.iter().filter(|start| start.event == task.name) {
            starts.entry(start.slot).or_default().push(start);
        }
        let records = self.history.iter().filter(|run| run["event"] == task.name);
        let claimed: HashSet<i64> =
            records.filter_map(|run| run["slot"].as_str().map(unix_seconds)).collect();
        for slot in slots {
            let (starts, result) = (starts.remove(&slot).unwrap_or_default(), not_done.get(&slot).copied());
            let is_done = |shard| starts.iter().any(|start| start.shard == shard && start.ended_at.is_some());
            let violation = match result {
                None if !starts.iter().any(|start| (0..start.shards).all(is_done)) => Violation::Silent,
                Some("missed" | "skipped") if !starts.is_empty() => Violation::Unaccounted,
                _ if !claimed.contains(&slot)
                    && !self.excuses.outages.iter().any(|outage| outage.contains(&slot)) =>
                {
                    Violation::Unplanned
                }
                _ => continue,
            };
            let what =
                format!("the slot {slot} of {} is {}: {starts:?}", task.name, result.unwrap_or("succeeded"));
            self.note(verdict, violation, starts.iter().map(|start| &start.run.id), what);
        }
    }
}
