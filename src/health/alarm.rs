//! Which changes of health people are told of. An alert may come later than `status` turns red, but
//! never without it.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use chrono::TimeDelta;

use super::{Facts, Problem};
use crate::model::alert::AlertKind;
use crate::model::alert_log::{AlertLog, Topic};
use crate::model::alerting::Alerting;
use crate::model::app_alerts::{AppLog, Fault};
use crate::model::moment::Moment;
use crate::model::summary::Summary;
use crate::timing::Slot;

/// Until then a slot may still be claimed, as by a daemon that has just been restarted.
const UNSERVED_GRACE: TimeDelta = TimeDelta::seconds(55);

/// A Redis that restarts, or a backup that holds the database, is over by then.
const OUTAGE_GRACE: Duration = Duration::from_secs(180);

/// A disk that fills and clears in turns alerts no more often.
const STATE_INTERVAL: Duration = Duration::from_secs(3600);

/// What has led to a look at an event's health.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Tick,
    RunEnd,
}

/// The message that an event's health calls for, if it calls for any, and its problems.
pub fn of_event(
    facts: Facts,
    alerting: &Alerting,
    at: Moment,
    occasion: Occasion,
) -> Option<(AlertKind, Vec<Problem>)> {
    let summary = facts.summary;
    // A tick for an earlier minute must not undo what a later one has found.
    let tick = summary.alerts.raised.map_or(at.tick, |raised| raised.tick.max(at.tick));
    let problems = facts.problems(Moment { tick, ..at });
    let is_alarming = |problem: &Problem| match problem {
        // A retry may yet succeed, unless another run has failed for good.
        Problem::LastRun(_) | Problem::CutShort(_) => {
            (!summary.retrying || summary.streak < 0)
                && failed_runs(facts).max(1) >= alerting.alert_after.into()
        }
        // The summary has only the latest skips.
        Problem::ParentFailed(..) => {
            failed_runs(facts) + facts.skips_for_parents().count() as u64
                >= alerting.alert_after.min(Summary::LATEST).into()
        }
        // An event that is due each minute is about to make up for it.
        Problem::Unserved(slot) => {
            tick - *slot >= UNSERVED_GRACE
                && facts.rule.slots(*slot, *slot + TimeDelta::minutes(1)).next().is_none()
        }
        _ => true,
    };
    // A slot that has been claimed is not yet work done, and the end of its run will tell.
    let is_open = summary.running.is_some() || summary.waiting.is_some();
    let has_recovered = problems.is_empty()
        && !summary.retrying
        && !(is_open && occasion == Occasion::Tick)
        && (alerting.recover_after == 1 || summary.streak >= alerting.recover_after.into());
    // What was alerted is over, although its recovery has been held back.
    let told = &summary.alerts.topics;
    let is_another_matter =
        !told.is_empty() && problems.iter().all(|problem| !told.contains(&problem.topic()));
    let kind = match summary.alerts.raised {
        None => problems.iter().any(is_alarming).then_some(AlertKind::Alert),
        Some(_) if problems.is_empty() => has_recovered.then_some(AlertKind::Recovery),
        Some(_) if is_another_matter && problems.iter().any(is_alarming) => Some(AlertKind::Alert),
        Some(_) => reminder(&summary.alerts, alerting.remind_every, at),
    };
    Some((kind?, problems))
}

/// In a row. A run that was cut short and then retried counts once.
fn failed_runs(facts: Facts) -> u64 {
    let summary = facts.summary;
    let last_failure = summary.last_result.as_ref().filter(|_| summary.streak < 0);
    let mut slots: HashSet<Slot> = last_failure.and_then(|record| record.slot).into_iter().collect();
    let cut_short = facts.cut_short().filter(|record| record.slot.is_none_or(|slot| slots.insert(slot)));
    summary.streak.min(0).unsigned_abs() + cut_short.count() as u64
}

/// What an alert for these problems stands for. One for a run that hangs also covers its failure.
pub fn topics(problems: &[Problem]) -> BTreeSet<Topic> {
    let topics = problems.iter().map(Problem::topic);
    topics.flat_map(|topic| [topic, if topic == Topic::Stuck { Topic::Failure } else { topic }]).collect()
}

/// Whether nobody wants this message if the event is paused.
pub fn is_void_in_pause(kind: AlertKind, problems: &[Problem]) -> bool {
    match kind {
        AlertKind::Alert => {
            problems.iter().all(|problem| matches!(problem, Problem::Unserved(_) | Problem::NoExecutor(..)))
        }
        AlertKind::Reminder => problems.iter().all(|problem| problem.topic() != Topic::NoSuccess),
        AlertKind::Recovery | AlertKind::Test => false,
    }
}

/// The message that an app's faults call for, if they call for any. It notes them in `log`.
pub fn of_app(
    log: &mut AppLog,
    faults: &[Fault],
    remind_every: Option<Duration>,
    at: Moment,
) -> Option<AlertKind> {
    log.since = faults.iter().map(|fault| (*fault, *log.since.get(fault).unwrap_or(&at))).collect();
    if faults.is_empty() {
        log.told.clear();
        return log.log.raised.map(|_| AlertKind::Recovery);
    }
    let is_of_state = |fault: &Fault| matches!(fault, Fault::StateFull | Fault::StateUnusable);
    let is_alarming = |(fault, since): (&Fault, &Moment)| match fault {
        Fault::Redis | Fault::StateBusy => at.is_past(*since, OUTAGE_GRACE),
        _ if is_of_state(fault) => {
            log.last_alerted.get(fault).is_none_or(|last| at.is_past(*last, STATE_INTERVAL))
        }
        _ => true,
    };
    let untold = log.since.iter().filter(|(fault, _)| !log.told.contains(fault));
    let new: Vec<Fault> = untold.filter(|entry| is_alarming(*entry)).map(|(fault, _)| *fault).collect();
    if new.is_empty() {
        let least = if faults.iter().any(is_of_state) { STATE_INTERVAL } else { Duration::ZERO };
        return reminder(&log.log, remind_every.map(|every| every.max(least)), at);
    }
    log.told.extend(&new);
    log.last_alerted.extend(new.into_iter().map(|fault| (fault, at)));
    Some(AlertKind::Alert)
}

fn reminder(log: &AlertLog, every: Option<Duration>, at: Moment) -> Option<AlertKind> {
    at.is_past(log.raised?, every?).then_some(AlertKind::Reminder)
}
