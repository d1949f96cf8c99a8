//! What the jobs' own trace says of the promise, beside what `sched` has recorded.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;

use serde_json::Value;

use super::trace::{Start, Trace};
use super::workload::UNWANTED;
use crate::world::unix_seconds;

/// The watchdog of a host that has been thawed needs a moment to stop its jobs.
const AFTER_THAW: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    RanTwice,
    /// A backfill took a slot that was no gap.
    NoGap,
    Overlapped,
    /// `audit` lacks a slot, has it open, or says that it never ran although it did.
    Unaccounted,
    /// A job did not finish, and its record or its slot does not say so.
    Silent,
    /// Nobody claimed a slot although Redis and some host were well.
    Unplanned,
    WrongExecutor,
    BeforeParent,
    /// A host went by what a generator printed as it failed.
    WrongAnswer,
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
    /// Each with the seconds between its slots.
    pub events: Vec<(String, i64)>,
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

/// The starts and the records of one slot, each in order.
#[derive(Debug, Default)]
pub struct Slot<'a> {
    pub starts: Vec<&'a Start>,
    pub records: Vec<&'a Value>,
}

impl Slot<'_> {
    fn outcome_of(&self, start: &Start) -> Option<&str> {
        self.records.iter().find(|run| run["id"] == start.run.id)?["outcome"].as_str()
    }

    /// A routed run is also retried when it is lost, and then the retry counts.
    fn has_failed(&self, start: &Start) -> bool {
        let mut later = self.records.iter().skip_while(|run| run["id"] != start.run.id).skip(1);
        matches!(self.outcome_of(start), Some("failed" | "interrupted"))
            || later.next().is_some_and(|run| run["attempt"] == start.attempt + 1)
    }
}

type Slots<'a> = HashMap<(&'a str, i64), Slot<'a>>;

impl Evidence {
    pub fn verdict(&self) -> Verdict {
        let (mut verdict, slots) = (Verdict::default(), self.by_slot());
        for slot in slots.values() {
            self.check_repeats(slot, &mut verdict);
            slot.starts.iter().for_each(|start| self.check_start(start, slot, &slots, &mut verdict));
        }
        self.check_overlaps(&mut verdict);
        self.events
            .iter()
            .for_each(|(event, interval)| self.check_slots(event, *interval, &slots, &mut verdict));
        verdict
    }

    pub fn by_slot(&self) -> Slots<'_> {
        let mut slots = Slots::new();
        for start in &self.trace.starts {
            slots.entry((&start.event, start.slot)).or_default().starts.push(start);
        }
        for run in self.history.iter().rev() {
            let (event, slot) = (run["event"].as_str().unwrap(), unix_seconds(run["slot"].as_str().unwrap()));
            slots.entry((event, slot)).or_default().records.push(run);
        }
        slots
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

    /// Hosts start a slot once. A backfill may start it again, once every earlier job of it has failed.
    fn check_repeats(&self, slot: &Slot, verdict: &mut Verdict) {
        for (place, start) in slot.starts.iter().enumerate() {
            for earlier in &slot.starts[..place] {
                let is_same = (earlier.attempt, earlier.shard) == (start.attempt, start.shard);
                let violation = match start.is_backfill {
                    false if is_same || earlier.is_backfill => Violation::RanTwice,
                    true if !slot.has_failed(earlier) => Violation::NoGap,
                    _ => continue,
                };
                self.note(verdict, violation, [&start.run.id, &earlier.run.id], format!("{slot:?}"));
            }
        }
    }

    fn check_start(&self, start: &Start, slot: &Slot, slots: &Slots, verdict: &mut Verdict) {
        let outcome = slot.outcome_of(start);
        let is_failure = matches!(outcome, Some("lost" | "interrupted" | "failed"));
        if !is_failure && (start.ended_at.is_none() || outcome != Some("succeeded")) {
            let what = format!("{start:?} is on record as {outcome:?}");
            self.note(verdict, Violation::Silent, [&start.run.id], what);
        }
        let parents = slots.get(&("parent", start.slot)).into_iter().flat_map(|slot| &slot.starts);
        let violation = match start.event.as_str() {
            "labelled" if !self.labelled_hosts.contains(&start.run.host) => Violation::WrongExecutor,
            "child" if parents.filter_map(|parent| parent.ended_at).all(|end| end > start.at) => {
                Violation::BeforeParent
            }
            UNWANTED => Violation::WrongAnswer,
            _ => return,
        };
        self.note(verdict, violation, [], format!("{start:?}"));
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

    fn check_slots(&self, event: &str, interval: i64, known: &Slots, verdict: &mut Verdict) {
        let audit = self.audits.iter().find(|audit| audit["event"] == event).unwrap();
        let slots: Vec<i64> = self.slots.clone().filter(|slot| slot % interval == 0).collect();
        let mut not_done = HashMap::new();
        for range in ["gaps", "unknowns"].iter().flat_map(|key| audit[key].as_array().unwrap()) {
            let [from, until] = ["from", "until"].map(|key| unix_seconds(range[key].as_str().unwrap()));
            not_done.extend(
                (from..=until)
                    .step_by(interval as usize)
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
        let unserved = Slot::default();
        for slot in slots {
            let Slot { starts, records } = known.get(&(event, slot)).unwrap_or(&unserved);
            let result = not_done.get(&slot).copied();
            let is_done = |shard| starts.iter().any(|start| start.shard == shard && start.ended_at.is_some());
            let violation = match result {
                None if !starts.iter().any(|start| (0..start.shards).all(is_done)) => Violation::Silent,
                Some("missed" | "skipped") if !starts.is_empty() => Violation::Unaccounted,
                _ if records.iter().all(|run| run["trigger"] == "backfill")
                    && !self.excuses.outages.iter().any(|outage| outage.contains(&slot)) =>
                {
                    Violation::Unplanned
                }
                _ => continue,
            };
            let what = format!("the slot {slot} of {event} is {}: {starts:?}", result.unwrap_or("succeeded"));
            self.note(verdict, violation, starts.iter().map(|start| &start.run.id), what);
        }
    }
}
