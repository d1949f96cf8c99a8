//! The fault storm: overlapping ticks, `work` and backfills serve a schedule while things break at random.
//!
//! `STORM_SLOTS` and `STORM_SEED` make it longer or different. The seed fixes the graph and the order of the faults;
//! what each one hits also depends on the machine's pace. It runs in namespaces of its own, so the processes that it
//! kills and the disk that it fills are its own.

mod audit;
mod evidence;
mod faults;
mod graph;
mod host;
mod standing;
mod trace;
mod verdict;
mod workload;

use std::time::Instant;

use super::long_runs::{Summary, number_from_env};
use super::namespaces::isolated;
use crate::fleet::Redis;
use audit::check_audit;
use faults::Storm;
use verdict::{Verdict, Violation};
use workload::{Disabled, Workload};

fn seed_and_slots(seed: u64, slots: u64) -> (u64, usize) {
    (number_from_env("STORM_SEED", seed), number_from_env("STORM_SLOTS", slots) as usize)
}

/// A long storm has more events, since starting a tick costs as much as many runs.
fn local_storm(seed: u64, slots: usize, disabled: &'static [Disabled]) -> Storm {
    let tenants = (slots / 4000).clamp(3, 12);
    Storm::new(seed, Workload::local(seed, tenants, disabled), None, slots)
}

/// Lets the storm settle, and gives every verdict.
fn judge(storm: &mut Storm) -> Verdict {
    let (evidence, began) = (storm.settle(), Instant::now());
    let slots = evidence.slots();
    let mut verdict = Verdict::of(&evidence, &slots, &storm.workload);
    if storm.workload.is_audited() {
        let compared = check_audit(&storm.host, &slots, &evidence.excuses, &mut verdict);
        println!(
            "the audit was compared in full on {} claimed slots, and in part on {}",
            compared.in_full, compared.in_part
        );
    }
    let Verdict {
        children, full_pools, served_again, unrecorded_on_full_disk, repeated_after_restore, ..
    } = verdict;
    println!(
        "{children} children ran, {full_pools} runs filled a pool of several places, and backfills repeated \
         {served_again} runs that had failed; {} faults hit the state; judged in {:.0?}",
        storm.state_faults,
        began.elapsed()
    );
    println!(
        "excused: {unrecorded_on_full_disk} jobs without a record in minutes of a full disk, and \
         {repeated_after_restore} backfilled runs of a slot that a restored database showed as a gap"
    );
    let claimed = || slots.values().flat_map(|slots| slots.values()).filter(|slot| slot.is_claimed);
    let summary = Summary {
        seed: storm.seed,
        claimed_slots: claimed().count(),
        started_slots: claimed().filter(|slot| slot.real_starts().next().is_some()).count(),
        jobs: evidence.trace.starts.len(),
        backfilled_jobs: evidence.trace.starts.iter().filter(|start| start.is_backfill).count(),
        faults: storm.faults,
        violations: verdict.violations.len(),
    };
    println!("{summary}");
    verdict
}

fn assert_promise_holds(mut storm: Storm) {
    let verdict = judge(&mut storm);
    let lines = Vec::from_iter(verdict.violations.iter().map(|(kind, what)| format!("{kind:?}: {what}\n")));
    storm.host.world.write("violations", lines.concat());
    assert!(lines.is_empty(), "the first violations:\n{}", lines[..lines.len().min(20)].concat());
    assert!(verdict.children > 0, "no child has run");
}

#[test]
#[ignore = "needs root"]
fn no_fault_breaks_the_promise() {
    isolated(|| {
        let (seed, slots) = seed_and_slots(1, 6000);
        let mut storm = local_storm(seed, slots, &[]);
        storm.serve(slots);
        assert_promise_holds(storm);
    });
}

/// The state is left alone for the second half, so that all of that half must be on record.
#[test]
#[ignore = "needs root"]
fn no_fault_to_the_state_repeats_a_slot_or_stops_a_job_for_good() {
    isolated(|| {
        let (seed, slots) = seed_and_slots(2, 3000);
        let mut storm = local_storm(seed, slots, &[]);
        storm.serve_harming_state(slots / 2);
        storm.serve(slots);
        assert_promise_holds(storm);
    });
}

#[test]
#[ignore = "needs root and redis-server"]
fn no_fault_breaks_needs_or_a_pool_through_redis() {
    isolated(|| {
        let (seed, jobs) = seed_and_slots(1, 300);
        let mut storm = Storm::new(seed, Workload::shared(seed), Some(Redis::start("")), jobs);
        storm.serve(jobs);
        assert_promise_holds(storm);
    });
}

/// What a fault hits depends on the machine's pace, so one short storm may never need a protection.
fn assert_noticed(disabled: &'static [Disabled], expected: &[Violation]) {
    isolated(|| {
        let mut unnoticed = expected.to_vec();
        let notices_the_rest = |seed| {
            let mut storm = local_storm(seed, 1000, disabled);
            storm.serve(1000);
            let verdict = judge(&mut storm);
            unnoticed.retain(|kind| !verdict.has(*kind));
            unnoticed.is_empty()
        };
        assert!((2..10).any(notices_the_rest), "eight storms showed no {unnoticed:?}");
    });
}

#[test]
#[ignore = "needs root"]
fn it_notices_when_the_tree_is_not_tracked() {
    assert_noticed(&[Disabled::Tree], &[Violation::Survived]);
}

#[test]
#[ignore = "needs root"]
fn it_notices_when_claims_are_disabled() {
    assert_noticed(&[Disabled::Claims], &[Violation::RanTwice]);
}

#[test]
#[ignore = "needs root"]
fn it_notices_when_locks_are_disabled() {
    assert_noticed(&[Disabled::Locks], &[Violation::Overlapped]);
}

#[test]
#[ignore = "needs root"]
fn it_notices_when_parents_pools_gaps_answers_and_results_are_wrong() {
    use Violation::*;
    assert_noticed(
        &[Disabled::Gates, Disabled::Gaps, Disabled::LastGoodAnswer, Disabled::Results],
        &[BeforeParent, OverLimit, NoGap, WrongAnswer, WrongResult],
    );
}
