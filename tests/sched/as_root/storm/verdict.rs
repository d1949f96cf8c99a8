//! Judging a storm by its evidence.

use std::collections::HashMap;

use super::evidence::{Evidence, Kind, Slot, Slots};
use super::graph::Graph;
use super::standing::Standing;
use super::trace::Start;
use super::workload::{DECLARED_TWIN, GENERATED_TWIN, UNWANTED, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    RanTwice,
    /// A backfill took a slot that was no gap.
    NoGap,
    Overlapped,
    OverLimit,
    /// It began although a parent's latest slot had not succeeded.
    BeforeParent,
    /// It was stopped, and one of its processes outlived its lock.
    Survived,
    /// No locked job has succeeded since the last fault to the state.
    NeverResumed,
    /// It ran, and its record is missing or says that it did not.
    Unrecorded,
    ClaimWithoutRecord,
    /// Its record says that it succeeded, and its job never got to the end.
    FalseSuccess,
    StillOpen,
    Damaged,
    /// A tick went by something else than a good answer of the generator.
    WrongAnswer,
    /// The audit says otherwise of a slot than the trace or the records do.
    WrongResult,
}

#[derive(Default)]
pub struct Verdict {
    /// Each with the slot or the runs that it is about.
    pub violations: Vec<(Violation, String)>,
    /// These show how much it had to judge.
    pub children: usize,
    pub full_pools: usize,
    pub served_again: usize,
    /// The manual allows these two.
    pub unrecorded_on_full_disk: usize,
    pub repeated_after_restore: usize,
}

impl Verdict {
    pub fn of(evidence: &Evidence, slots: &Slots, workload: &Workload) -> Self {
        let mut verdict = Self::default();
        for (event, slots) in slots {
            let is_unlocked = slots.values().flat_map(|slot| &slot.starts).any(|start| start.mutex.is_none());
            for (time, slot) in slots {
                let is_harmed = *time < evidence.excuses.harmed_until;
                let may_be_unrecorded =
                    is_unlocked && evidence.excuses.full_disk_minutes.contains(&(time / 60));
                if may_be_unrecorded && !is_harmed {
                    verdict.unrecorded_on_full_disk +=
                        slot.real_starts().filter(|start| slot.record_of(start).is_none()).count();
                }
                let found = [
                    check_records(slot, is_harmed, may_be_unrecorded),
                    verdict.check_repeats(slot, evidence),
                    check_backfills_records(slot).filter(|_| !is_harmed),
                ];
                for kind in found.into_iter().flatten() {
                    verdict.note(kind, format!("{event} at {time}: {slot:?}"));
                }
            }
        }
        verdict.check_holders(evidence, &workload.graph);
        verdict.check_parents(evidence, slots, &workload.graph);
        verdict.check_survivors(evidence, slots);
        if !workload.is_for_release() {
            verdict.check_generated(slots);
        }
        let has_resumed = |start: &Start| {
            start.mutex.is_some()
                && start.slot >= evidence.excuses.harmed_until
                && slots[&*start.event][&start.slot].outcome_of(start) == Some("succeeded")
        };
        if !evidence.trace.starts.iter().rev().any(has_resumed) {
            verdict.note(Violation::NeverResumed, String::new());
        }
        evidence.left_open.iter().for_each(|what| verdict.note(Violation::StillOpen, what.clone()));
        evidence.damage.iter().for_each(|what| verdict.note(Violation::Damaged, what.clone()));
        verdict
    }

    pub fn note(&mut self, kind: Violation, what: String) {
        self.violations.push((kind, what));
    }

    pub fn has(&self, wanted: Violation) -> bool {
        self.violations.iter().any(|(kind, _)| *kind == wanted)
    }

    /// Ticks start a slot once. A backfill may start it again, once every earlier job of it has failed.
    fn check_repeats(&mut self, slot: &Slot, evidence: &Evidence) -> Option<Violation> {
        let starts = Vec::from_iter(slot.real_starts());
        let has_failed = |start: &Start| {
            let is_retried = || {
                let mut later = slot.records.iter().skip_while(|record| record.id != start.id).skip(1);
                later.next().is_some_and(|record| record.attempt == start.attempt + 1)
            };
            slot.record_of(start).is_some_and(|record| Standing::of(record) == Standing::Failed)
                || evidence.excuses.was_on_record(start, Standing::Failed)
                // A routed run is retried when it is lost.
                || (slot.outcome_of(start) == Some("lost") && is_retried())
                // Its record may be gone, but the trace shows that its work was not done.
                || (start.ended_at.is_none() && evidence.trace.has_state_fault_after(start.at))
        };
        // A database that was set back shows a slot as it was then: as a gap that has since been closed, with a
        // retry still to come, or with its run not yet started.
        let is_forgotten = |earlier: &Start, later: &Start| {
            let was_unstarted = evidence.excuses.was_on_record(earlier, Standing::NeverStarted)
                || slot.record_of(earlier).map(Standing::of) == Some(Standing::NeverStarted);
            evidence.trace.has_state_fault_between(earlier.at, later.at)
                && slot.outcome_of(earlier) != Some("succeeded")
                && (earlier.is_backfill || earlier.attempt > 1 || was_unstarted)
        };
        for (place, start) in starts.iter().enumerate().skip(1) {
            let mut earlier = starts[..place].iter();
            if !start.is_backfill {
                if earlier.any(|earlier| earlier.is_backfill || earlier.attempt == start.attempt) {
                    return Some(Violation::RanTwice);
                }
                continue;
            }
            let done = Vec::from_iter(
                earlier.filter(|earlier| earlier.is_running_at(start.at) || !has_failed(earlier)),
            );
            if done.iter().any(|earlier| !is_forgotten(earlier, start)) {
                return Some(Violation::NoGap);
            }
            let count =
                if done.is_empty() { &mut self.served_again } else { &mut self.repeated_after_restore };
            *count += usize::from(start.attempt == 1);
        }
        None
    }

    /// Of locks and of places in pools.
    fn check_holders(&mut self, evidence: &Evidence, graph: &Graph) {
        let (mut of_mutexes, mut of_pools) = (HashMap::new(), HashMap::new());
        for start in &evidence.trace.starts {
            let mutex = start.mutex.as_ref().map(|mutex| of_mutexes.entry(mutex).or_insert_with(Vec::new));
            let pool = graph.node_of(&start.event).and_then(|node| node.pool);
            let pool = pool.map(|pool| (of_pools.entry(pool).or_default(), graph.limits[pool]));
            let held =
                [(mutex.map(|holders| (holders, 1)), Violation::Overlapped), (pool, Violation::OverLimit)];
            for ((holders, limit), kind) in held.into_iter().filter_map(|(held, kind)| Some((held?, kind))) {
                holders.retain(|holder: &&Start| holder.is_running_at(start.at));
                if holders.len() >= limit {
                    self.note(kind, format!("{start:?} beside {holders:?}"));
                }
                holders.push(start);
                self.full_pools += usize::from(limit > 1 && holders.len() == limit);
            }
        }
    }

    fn check_parents(&mut self, evidence: &Evidence, slots: &Slots, graph: &Graph) {
        for start in &evidence.trace.starts {
            let Some(node) = graph.node_of(&start.event) else { continue };
            self.children += usize::from(!node.parents.is_empty());
            for parent in node.parents.iter().map(|parent| &graph.nodes[*parent]) {
                for event in parent.events() {
                    let slot = slots
                        .get(&*event)
                        .and_then(|slots| slots.get(&(start.slot / parent.period * parent.period)));
                    let mut ends =
                        slot.iter().flat_map(|slot| &slot.starts).filter_map(|start| start.ended_at);
                    if !ends.any(|end| end < start.at) {
                        self.note(Violation::BeforeParent, format!("{start:?} needs {event}: {slot:?}"));
                    }
                }
            }
        }
    }

    fn check_survivors(&mut self, evidence: &Evidence, slots: &Slots) {
        let mut latest = HashMap::new();
        for start in &evidence.trace.starts {
            let Some(earlier) = start.mutex.as_ref().and_then(|mutex| latest.insert(mutex, start)) else {
                continue;
            };
            let outcome = || slots[&*earlier.event][&earlier.slot].outcome_of(earlier);
            if earlier.survived_at > Some(start.at) && matches!(outcome(), Some("timed_out" | "interrupted"))
            {
                self.note(Violation::Survived, format!("{earlier:?} beside {start:?}"));
            }
        }
    }

    /// A tick claims all its slots in one step, whatever has become of the generator.
    fn check_generated(&mut self, slots: &Slots) {
        if let Some(unwanted) = slots.get(UNWANTED) {
            self.note(Violation::WrongAnswer, format!("{unwanted:?}"));
        }
        for (time, slot) in slots.get(DECLARED_TWIN).into_iter().flatten() {
            let is_of_tick =
                !slot.records.is_empty() && slot.records.iter().all(|run| run.kind == Kind::Usual);
            let twin = slots.get(GENERATED_TWIN).and_then(|slots| slots.get(time));
            if slot.is_claimed && is_of_tick && !twin.is_some_and(|twin| twin.is_claimed || twin.is_rehearsed)
            {
                self.note(Violation::WrongAnswer, format!("{GENERATED_TWIN} at {time} was left out"));
            }
        }
    }
}

fn check_records(slot: &Slot, is_harmed: bool, may_be_unrecorded: bool) -> Option<Violation> {
    let is_unrecorded = |start: &&Start| match slot.outcome_of(start) {
        None => !is_harmed && !may_be_unrecorded,
        // A database that lost the start unnoticed shows the run of a dead supervisor as never started.
        Some(outcome) => !is_harmed && outcome == "skipped",
    };
    let has_ended = |id: &str| slot.starts.iter().any(|start| start.id == id && start.ended_at.is_some());
    if slot.starts.iter().any(is_unrecorded) {
        Some(Violation::Unrecorded)
    } else if slot.records.is_empty() && !is_harmed && !may_be_unrecorded {
        Some(Violation::ClaimWithoutRecord)
    } else if slot.records.iter().any(|record| record.outcome == "succeeded" && !has_ended(&record.id)) {
        Some(Violation::FalseSuccess)
    } else {
        slot.records.iter().any(|record| record.outcome == "running").then_some(Violation::StillOpen)
    }
}

/// This also sees the runs that wrote nothing, such as one that was lost or declined.
fn check_backfills_records(slot: &Slot) -> Option<Violation> {
    let records = slot.records.iter().enumerate();
    let mut claims = records.filter(|(_, record)| record.kind == Kind::Backfill && record.attempt == 1);
    let was_gap = |place| Standing::after(&slot.records[..place]).is_none_or(Standing::is_gap);
    claims.any(|(place, _)| !was_gap(place)).then_some(Violation::NoGap)
}
