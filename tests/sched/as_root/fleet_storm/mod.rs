//! The fleet storm: four executors and three servers under Sentinel, each in a network namespace, serve a schedule
//! while things break.
//!
//! `STORM_SLOTS` and `STORM_SEED` make it longer or different. A round has each fault once, in an order that the seed
//! fixes. An even seed runs on Valkey.

mod faults;
mod network;
mod servers;
mod trace;
mod verdict;
mod workload;

use std::collections::HashSet;

use super::long_runs::{Summary, number_from_env};
use crate::world::rfc3339;
use faults::{FAULTS, Fault, LastHost, Storm, run_storm};
use trace::Start;
use verdict::{Evidence, Verdict, Violation};
use workload::Workload;

/// Slots come by the real clock here, so a long storm has more events.
fn assert_promise_holds(default_seed: u64, last_host: LastHost) {
    let (seed, slots) =
        (number_from_env("STORM_SEED", default_seed), number_from_env("STORM_SLOTS", 0) as usize);
    let workload = match last_host {
        LastHost::Released => Workload::for_release(),
        _ => Workload::with_tenants((slots / 250).clamp(1, 50)),
    };
    let rage = |storm: &mut Storm| {
        let mut random = fastrand::Rng::with_seed(seed);
        let round = || {
            let mut faults = FAULTS;
            random.shuffle(&mut faults);
            faults
        };
        let (mut started, mut counted) = (HashSet::new(), 0);
        for (place, fault) in std::iter::repeat_with(round).flatten().enumerate() {
            let starts = &storm.trace.starts[std::mem::replace(&mut counted, storm.trace.starts.len())..];
            started.extend(starts.iter().map(|start| (start.event.clone(), start.slot)));
            if place >= FAULTS.len() && started.len() >= slots {
                break;
            }
            storm.apply(fault);
        }
    };
    run_storm(seed, last_host, workload, rage, |storm, evidence| {
        let verdict = report(seed, storm.faults, &evidence);
        storm.world.write("violations", format!("{:#?}", verdict.violations));
        assert!(verdict.violations.is_empty(), "{:#?}", verdict.violations);
        let starts = &evidence.trace.starts;
        let done = starts.iter().filter(|start| start.ended_at.is_some()).count();
        let is_stopped = |start: &Start| start.ended_at.is_none() && !start.has_failed;
        assert!(starts.iter().any(is_stopped) && done > 100, "the storm has broken nothing, or everything");
        if last_host == LastHost::Usual {
            storm.backfill(&evidence);
        }
    });
}

fn report(seed: u64, faults: usize, evidence: &Evidence) -> Verdict {
    let (verdict, slots, starts) = (evidence.verdict(), evidence.by_slot(), &evidence.trace.starts);
    let count = |key: &str| evidence.audits.iter().map(|audit| audit[key].as_u64().unwrap()).sum::<u64>();
    let results =
        ["expected", "succeeded", "skipped", "missed", "failed", "unknown"].map(|key| (key, count(key)));
    println!(
        "the audit has {results:?}\nexcused: {1:?} among the {0} runs that had a lost write, and {2} overlaps by freezes",
        evidence.excuses.lost_writes.len(),
        Vec::from_iter(verdict.by_lost_write.iter().map(|(kind, cases)| (kind, cases.len()))),
        verdict.by_freeze,
    );
    println!("{:#?}", verdict.by_lost_write);
    let summary = Summary {
        seed,
        claimed_slots: slots.len(),
        started_slots: slots.values().filter(|slot| !slot.starts.is_empty()).count(),
        jobs: starts.len(),
        backfilled_jobs: starts.iter().filter(|start| start.is_backfill).count(),
        faults,
        violations: verdict.violations.values().map(Vec::len).sum(),
    };
    println!("{summary}");
    verdict
}

#[test]
#[ignore = "needs root, iproute2, redis-server and micromamba"]
fn the_promise_holds_across_hosts() {
    assert_promise_holds(1, LastHost::Usual);
}

#[test]
#[ignore = "needs root, iproute2, redis-server, micromamba and git"]
fn the_promise_holds_with_a_host_of_the_release_among_them() {
    assert_promise_holds(2, LastHost::Released);
}

#[test]
#[ignore = "needs root, iproute2 and redis-server"]
fn the_storm_notices_a_host_that_shares_no_claims_and_work_that_was_not_done() {
    let rage = |storm: &mut Storm| storm.apply(Fault::ShortFreeze);
    run_storm(1, LastHost::Apart, Workload::with_tenants(1), rage, |_, evidence| assert_noticed(evidence));
}

fn assert_noticed(mut evidence: Evidence) {
    let kinds = |evidence: &Evidence| Vec::from_iter(evidence.verdict().violations.into_keys());
    for expected in [Violation::RanTwice, Violation::Overlapped, Violation::Silent] {
        assert!(kinds(&evidence).contains(&expected), "{:#?}", evidence.verdict());
    }

    evidence.trace.starts.retain(|start| start.run.host != "d");
    evidence.trace.overlaps.clear();
    assert_eq!(kinds(&evidence), []);
    let done = evidence.trace.starts.iter().find(|start| start.event == "own" && start.ended_at.is_some());
    evidence.trace.starts.push(Start { is_backfill: true, ..done.unwrap().clone() });
    assert_eq!(kinds(&evidence), [Violation::NoGap]);
    evidence.trace.starts.pop();

    let start = evidence.trace.starts.iter_mut().rfind(|start| start.event == "plain").unwrap();
    start.ended_at = None;
    evidence.audits.iter_mut().find(|audit| audit["event"] == "own").unwrap()["expected"] = 0.into();
    let slot = rfc3339(*evidence.slots.end()).replace("+00:00", "Z");
    evidence.history.retain(|run| run["slot"] != slot);
    assert_eq!(kinds(&evidence), [Violation::Unaccounted, Violation::Silent, Violation::Unplanned]);
}
