//! What is risky about a change to one event.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, TimeDelta};

use super::{Change, Scope};
use crate::model::event::{Event, Schedule};
use crate::model::job::Job;
use crate::model::key::Key;
use crate::model::name::EventId;
use crate::model::notification::{Channel, When};
use crate::model::record::Record;
use crate::text::{brief, counted, listed_up_to};
use crate::timing::Slot;

/// As `* 3 * * *` has in place of `0 3 * * *`.
const FAR_MORE_SLOTS: u64 = 10;

/// With slots this far apart, it matters when in their period a new timing takes effect.
const RARE: TimeDelta = TimeDelta::hours(23);

const NAMED_CHILDREN: usize = 3;

pub fn warnings(change: &Change, scope: Scope) -> Vec<String> {
    let Some(new) = change.new.filter(|new| new.is_active(scope.environment)) else { return Vec::new() };
    let mut warnings = Vec::from_iter(never_due(change.old, new, scope));
    let Some(old) = change.old else { return warnings };
    let (was, is) =
        (change.slots.kept + change.slots.lost.count, change.slots.kept + change.slots.gained.count);
    if was > 0 && is >= was * FAR_MORE_SLOTS {
        warnings.push(format!("it has {} times as many slots", is / was));
    }
    let has_new_timing = change
        .keys
        .iter()
        .any(|own| [Key::Cron, Key::Frequency, Key::Timezone].into_iter().any(|key| own.is(key)));
    warnings.extend(uneven_changeover(old, new, scope).filter(|_| has_new_timing));
    warnings.extend(moved_into_past(old, new, scope));
    warnings.extend(lost_guards(&old.job, &new.job));
    warnings
}

fn never_due(old: Option<&Event>, new: &Event, scope: Scope) -> Option<String> {
    let has_none = |Event { rule, .. }: &Event| {
        !rule.is_never()
            && !rule.is_reboot()
            && rule.next_after(scope.first - TimeDelta::seconds(1)).is_none()
    };
    (has_none(new) && !old.is_some_and(has_none)).then(|| "it will never be due".to_owned())
}

/// A monthly job that moves from the 1st to the 15th runs twice in the month of the change.
fn uneven_changeover(old: &Event, new: &Event, scope: Scope) -> Option<String> {
    let before = scope.first - TimeDelta::seconds(1);
    let around = |event: &Event| {
        let rule = Some(&event.rule).filter(|_| event.is_active(scope.environment))?;
        rule.latest(DateTime::UNIX_EPOCH, before).zip(rule.next_after(before))
    };
    let ((last, old_next), (new_last, next)) = around(old).zip(around(new))?;
    let (usual, actual) = ([old_next - last, next - new_last], next - last);
    let effect = match (usual[0].min(usual[1]), usual[0].max(usual[1])) {
        (shorter, _) if shorter < RARE => return None,
        (shorter, _) if actual * 3 <= shorter * 2 => "so it may do the same work twice",
        (_, longer) if actual * 3 >= longer * 4 => "so it may leave a period out",
        _ => return None,
    };
    let show = |slot: Slot| new.rule.zone().local(slot).format("%F %R");
    Some(format!(
        "if the change takes effect at {}, its slot at {} is followed by one at {}, {effect}",
        show(scope.first),
        show(last),
        show(next)
    ))
}

fn moved_into_past(old: &Event, new: &Event, scope: Scope) -> Option<String> {
    let slot = new
        .rule
        .moved_into_past(&old.rule, scope.first)
        .pop()
        .filter(|_| old.is_active(scope.environment))?;
    let show = |slot: Slot| new.rule.zone().local(slot).format("%F %R");
    Some(format!(
        "if the change takes effect at {}, work that was yet to come moves to {}, and is missed",
        show(scope.first),
        show(slot)
    ))
}

/// A child whose parent is switched off is skipped, and stays healthy.
pub fn warn_of_stopped_children(changes: &mut [Change], new: &Schedule, scope: Scope) {
    let mut children: HashMap<EventId, Vec<String>> = HashMap::new();
    for Event { job, .. } in new.events.iter().filter(|event| event.is_active(scope.environment)) {
        for parent in job.policy.needs.iter() {
            children.entry(job.id.sibling(parent)).or_default().push(format!("`{}`", job.id.name));
        }
    }
    for change in changes {
        let [was_on, is_on] = [change.old, change.new]
            .map(|event| event.is_some_and(|event| event.is_active(scope.environment)));
        if let Some(names) = children.get(&change.id).filter(|_| was_on && !is_on) {
            let names = listed_up_to(NAMED_CHILDREN, names.iter().cloned());
            change.warnings.push(format!("it is needed by {names}, which will be skipped without an alert"));
        }
    }
}

fn lost_guards(old: &Job, new: &Job) -> Vec<String> {
    let mut warnings = Vec::new();
    match old.mutex().map(|before| (before.0.name, new.mutex().map(|after| after.0.name))) {
        Some((_, None)) => warnings.push("it loses its lock, so its runs may overlap".to_owned()),
        // The lock of a renamed event takes the new name once `renamed_from` is dropped.
        Some((before, Some(after))) if before != after && !(old.is_named(&before) && new.is_named(&after)) => {
            warnings.push(format!("its lock changes from `{before}` to `{after}`, so a run may overlap one that has the old lock"))
        }
        _ => {}
    }
    if old.sharing.is_some() && new.sharing.is_none() {
        warnings.push("it is no longer shared, so every host runs it".to_owned());
    }
    let reports_failures = |job: &Job| {
        job.alerting.is_some()
            || !job.hooks.on_failure.is_empty()
            || job
                .notifications
                .iter()
                .any(|own| own.when == When::Failure || own.channel == Channel::Healthcheck)
    };
    if reports_failures(old) && !reports_failures(new) {
        warnings.push("no alert, ping, mail or hook reports its failures any more".to_owned());
    }
    warnings
}

/// `successes` are its latest successful runs.
pub fn timeout_warning(timeout: Duration, successes: &[Record]) -> Option<String> {
    let lengths =
        successes.iter().filter_map(|record| Some(Duration::from_millis(record.duration_ms?.unsigned_abs())));
    let longer: Vec<Duration> = lengths.filter(|length| *length > timeout).collect();
    let longest = brief(*longer.iter().max()?);
    Some(format!(
        "its `timeout` of {} would have stopped {} of its last {}, which took up to {longest}",
        brief(timeout),
        longer.len(),
        counted(successes.len(), "successful run")
    ))
}
