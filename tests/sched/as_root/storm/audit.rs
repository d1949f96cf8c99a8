//! Judging the audit after a storm, slot by slot.

use std::collections::BTreeSet;

use serde_json::Value;

use super::evidence::{Excuses, Slot, Slots};
use super::host::Host;
use super::standing::Standing;
use super::verdict::{Verdict, Violation};
use crate::world::{rfc3339, unix_seconds};

/// How many slots it has compared.
#[derive(Default)]
pub struct Compared {
    pub in_full: usize,
    /// Their records may be missing, so only a false success shows.
    pub in_part: usize,
}

/// The host's clock must be past the storm.
pub fn check_audit(host: &Host, slots: &Slots, excuses: &Excuses, verdict: &mut Verdict) -> Compared {
    let (mut compared, unserved) = (Compared::default(), Slot::default());
    let times = Vec::from_iter(BTreeSet::from_iter(slots.values().flat_map(|slots| slots.keys().copied())));
    // The clock jumps by a day when the state is left to heal.
    for span in times.chunk_by(|earlier, later| later - earlier < 43_200) {
        let (first, last) = (span[0], span[span.len() - 1]);
        let (since, until) = (rfc3339(first), rfc3339(last));
        let range = ["--since", &since, "--until", &until];
        let audits: Vec<Value> = host.ask(&[&["audit", "--json"], &range[..]].concat()).json();
        for (event, slots) in slots {
            let listed =
                host.ask(&[&["backfill", event, "--again", "--dry-run"], &range[..]].concat()).ok().out;
            let results = listed.lines().map(|line| line.split_once("  ").unwrap());
            let results = Vec::from_iter(results.map(|(slot, result)| (unix_seconds(slot), result)));
            let audit = audits.iter().find(|audit| audit["event"] == *event).unwrap();
            for result in ["succeeded", "failed", "skipped", "missed", "open"] {
                if audit[result] != results.iter().filter(|(_, other)| *other == result).count() {
                    verdict.note(Violation::WrongResult, format!("{event} has {} {result}", audit[result]));
                }
            }
            let known = slots.range(first..=last).filter(|(_, slot)| slot.is_claimed || !slot.is_rehearsed);
            let unlisted =
                known.filter(|(time, _)| results.binary_search_by_key(*time, |(time, _)| *time).is_err());
            for (time, result) in results.iter().copied().chain(unlisted.map(|(time, _)| (*time, "unlisted")))
            {
                let slot = slots.get(&time).unwrap_or(&unserved);
                let may_lack_record = may_lack_record(time, slot, excuses);
                if slot.is_claimed {
                    *if may_lack_record { &mut compared.in_part } else { &mut compared.in_full } += 1;
                }
                if !is_right(result, slot, may_lack_record) {
                    verdict.note(Violation::WrongResult, format!("{event} at {time} is {result}: {slot:?}"));
                }
            }
        }
    }
    compared
}

fn may_lack_record(time: i64, slot: &Slot, excuses: &Excuses) -> bool {
    let lacks_record = slot.starts.iter().any(|start| slot.record_of(start).is_none())
        || (slot.is_claimed && Standing::after(&slot.records).is_none());
    (time < excuses.harmed_until && (slot.is_claimed || lacks_record))
        || (lacks_record && excuses.full_disk_minutes.contains(&(time / 60)))
}

fn is_right(result: &str, slot: &Slot, may_lack_record: bool) -> bool {
    match (result, Standing::after(&slot.records)) {
        ("succeeded", _) if slot.real_starts().all(|start| start.ended_at.is_none()) => false,
        _ if may_lack_record => true,
        ("missed" | "skipped", _) if slot.real_starts().next().is_some() => false,
        (_, Some(standing)) => result == standing.word(),
        // It is unknown if the event was not in the schedule then, or its timing is in doubt.
        (_, None) => matches!(result, "missed" | "unknown") && slot.real_starts().next().is_none(),
    }
}
