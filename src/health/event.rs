//! The rules for an event.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::Problem;
use crate::model::job::Job;
use crate::model::moment::Moment;
use crate::model::reason::Cause;
use crate::model::record::{Attempt, Record, RunId};
use crate::model::summary::{Holder, Running, Summary};
use crate::timing::{Rule, Slot};

/// A run that waits this long behind other foreground events makes its event unhealthy.
const QUEUE_WAIT_LIMIT: TimeDelta = TimeDelta::hours(1);

/// A slot this soon after a run was cut short does its work.
const MADE_UP_WITHIN: TimeDelta = TimeDelta::minutes(15);

const DEFAULT_WARN_AFTER: Duration = Duration::from_secs(86_400);

/// A slot that was lost to another event matters if the last run is this old and the next slot this far.
const LOST_SLOT_GAPS: (TimeDelta, TimeDelta) = (TimeDelta::hours(23), TimeDelta::hours(1));

/// Executors may be away this long, as in a deploy. It is also how long before a slot one is expected.
const EXECUTOR_GRACE: TimeDelta = TimeDelta::minutes(5);

/// An interrupted run is not retried later than this.
const RETRY_WITHIN: TimeDelta = TimeDelta::days(1);

/// All that an event is judged by.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub job: &'a Job,
    pub rule: &'a Rule,
    pub summary: &'a Summary,
    pub holder: Option<&'a Holder>,
    /// Its last slot, if nobody claimed it.
    pub unserved: Option<Slot>,
}

fn elapsed(since: DateTime<Utc>, now: DateTime<Utc>) -> Duration {
    (now - since).to_std().unwrap_or_default()
}

impl Facts<'_> {
    pub fn problems(self, at: Moment) -> Vec<Problem> {
        let (summary, now) = (self.summary, at.clock);
        let failure = summary.last_result.as_ref().filter(|record| record.outcome.is_failure());
        let is_latest = |cut: &&Record| failure.is_none_or(|failure| failure.started_at <= cut.started_at);
        let cut_short = self.cut_short().next().filter(is_latest);
        let queued = summary.waiting.as_ref().filter(|waiting| waiting.reason.is_none());
        let queued_too_long = queued.filter(|waiting| now - waiting.since > QUEUE_WAIT_LIMIT);
        let blocking = self.blocking(now);
        // Both would be about the same run.
        let too_long = self.too_long(now).filter(|_| blocking.is_none() || !self.holds_own_lock());
        [
            failure.map(|record| Problem::LastRun(record.clone().into())),
            cut_short.map(|record| Problem::CutShort(record.clone().into())),
            self.unserved(now).map(Problem::Unserved),
            self.lost_slot(now),
            self.skips_for_parents()
                .next()
                .map(|(slot, skip)| Problem::ParentFailed(slot, skip.clone().into())),
            queued_too_long.map(|waiting| Problem::QueuedTooLong(waiting.clone(), now)),
            self.pool_blocking(now),
            summary.survivors.clone().map(Problem::NotStopped),
            self.no_executor(now),
            blocking,
            too_long,
            self.piled_up(now),
            self.no_success(at),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// The runs since the last success whose work nobody called off and no slot soon made up for.
    pub(super) fn cut_short(&self) -> impl Iterator<Item = &Record> {
        self.summary.interruptions.iter().filter(|record| {
            let stop = record.finished_at.unwrap_or(record.started_at);
            !matches!(record.cause(), Cause::Killed | Cause::ReplacedByOwnEvent)
                && !self.rule.is_reboot()
                // A rehearsal's slot is still to come.
                && record.slot.is_none_or(|slot| slot <= stop)
                && self.rule.slots(stop, stop + MADE_UP_WITHIN).next().is_none()
        })
    }

    fn unserved(self, now: DateTime<Utc>) -> Option<Slot> {
        let slot = self.unserved.max(self.summary.abandoned_slot.filter(|slot| *slot <= now));
        // Running the event by hand makes up for a slot.
        slot.filter(|slot| self.summary.made_up_at.is_none_or(|start| start < *slot))
    }

    fn lost_slot(self, now: DateTime<Utc>) -> Option<Problem> {
        let (before, after) = LOST_SLOT_GAPS;
        let last_run = self.summary.last_run.as_ref().map(|run| run.slot.unwrap_or(run.started_at));
        let mut lost = self.summary.skips.iter().filter(|skip| skip.cause() == Cause::LockOfOtherEvent);
        lost.find_map(|skip| {
            let slot = skip.slot.filter(|slot| *slot <= now)?;
            let matters = last_run.is_none_or(|last| slot - last >= before)
                && self.rule.slots(slot, slot + after).next().is_none();
            matters.then(|| Problem::LostSlot(slot, skip.clone().into()))
        })
    }

    /// The slots since its last run that a parent has cost it, newest first.
    pub(super) fn skips_for_parents(&self) -> impl Iterator<Item = (Slot, &Record)> {
        // A skip can be recorded after the run of the slot that has taken its place.
        let last_slot =
            self.summary.last_run.as_ref().and_then(|run| run.slot.filter(|slot| *slot <= run.started_at));
        let skips = self.summary.skips.iter().filter(|skip| skip.cause() == Cause::ParentFailed);
        skips.filter_map(|skip| Some((skip.slot?, skip))).filter(move |(slot, _)| last_slot < Some(*slot))
    }

    fn no_executor(self, now: DateTime<Utc>) -> Option<Problem> {
        let lack = self.summary.no_executor.as_ref()?;
        let since = lack.last_seen.max(self.summary.first_seen)?;
        let slot = self.rule.slots(now, now + EXECUTOR_GRACE).next()?;
        (now - since >= EXECUTOR_GRACE).then(|| Problem::NoExecutor(lack.clone(), slot))
    }

    fn holds_own_lock(self) -> bool {
        self.holder.is_some_and(|holder| holder.event.as_ref().is_some_and(|name| self.job.is_named(name)))
    }

    fn blocking(self, now: DateTime<Utc>) -> Option<Problem> {
        let (holder, written) = (self.holder?, self.job.lock.as_ref()?.blocking_after);
        // The event's own run may last for as long as `warn_after` allows.
        let limit = match (self.holds_own_lock(), self.job.policy.warn_after) {
            (true, Some(_)) => return None,
            (true, None) => written.or(self.warn_after())?,
            (false, _) => written.unwrap_or(DEFAULT_WARN_AFTER),
        };
        let mutex = self.job.mutex()?;
        (holder.age(now) > limit).then(|| Problem::Blocking { mutex, holder: holder.clone(), now })
    }

    /// A full pool gets at least as long as a lock that another event holds.
    fn pool_blocking(self, now: DateTime<Utc>) -> Option<Problem> {
        let waiting = self.summary.waiting.as_ref().filter(|waiting| waiting.is_for_pool())?;
        let limit = self.job.policy.warn_after.unwrap_or_default().max(DEFAULT_WARN_AFTER);
        (elapsed(waiting.since, now) > limit).then(|| Problem::PoolBlocking(waiting.clone(), now))
    }

    fn warn_after(self) -> Option<Duration> {
        let (policy, lock) = (&self.job.policy, self.job.lock.as_ref());
        let usual = lock.and_then(|lock| lock.blocking_after).unwrap_or(DEFAULT_WARN_AFTER);
        let default = usual.max(policy.timeout.unwrap_or_default());
        policy.warn_after.or((!self.rule.is_reboot()).then_some(default))
    }

    fn too_long(self, now: DateTime<Utc>) -> Option<Problem> {
        let (run, limit) = (self.summary.running.as_ref()?, self.warn_after()?);
        let lasted = elapsed(run.since, now);
        (lasted > limit).then(|| Problem::TooLong { run: run.clone(), lasted, limit })
    }

    fn piled_up(self, now: DateTime<Utc>) -> Option<Problem> {
        let run = self.summary.running.as_ref().filter(|run| run.slots >= Running::PILE)?;
        let lasted = elapsed(run.since, now);
        let is_unusual = match run.longest_ms {
            Some(longest) => lasted.as_millis() > 2 * u128::from(longest),
            // The first runs of an event that is due each second get a minute to end.
            None => now - run.slot.unwrap_or(run.since) > TimeDelta::minutes(1),
        };
        is_unusual.then(|| Problem::PiledUp { run: run.clone(), lasted })
    }

    fn no_success(self, at: Moment) -> Option<Problem> {
        let (within, last) = (self.job.policy.expect_success_within.as_ref()?, self.summary.last_success);
        let waited = match last {
            Some(last) => elapsed(last, at.clock),
            None => elapsed(self.summary.first_seen?, at.tick),
        };
        // No success is expected before `starts_at`, or once the last slot has had one.
        let starts_at = self.rule.bounds().first.and_then(DateTime::from_timestamp_secs);
        let waited = starts_at.map_or(waited, |start| waited.min(elapsed(start, at.clock)));
        if self.rule.is_done(last.or(self.summary.first_seen)?) {
            return None;
        }
        (waited > within.length).then(|| Problem::NoSuccess { within: within.clone(), last })
    }
}

/// `retry_interrupted`: the attempt that is to follow the event's last run, if one is.
pub fn retry_of_interrupted(job: &Job, rule: &Rule, last: &Record, at: Moment) -> Option<Attempt> {
    let may_have_finished = last.exit_code.is_some_and(|code| job.is_success(code));
    let had_started = match last.cause() {
        Cause::Shutdown { had_started } => had_started,
        // Redis itself retries a routed one.
        Cause::LeaseNotRenewed if job.route().is_none() && !may_have_finished => true,
        _ => return None,
    };
    let slot = last.slot.filter(|_| last.trigger.is_timed() && !rule.is_reboot())?;
    // An attempt that never started has used no retry.
    let number = last.attempt.saturating_add(had_started.into());
    // A tick for a past minute can go only by the slot.
    let is_backdated = last.started_at - at.tick > TimeDelta::minutes(1);
    let since_stop = if is_backdated { at.tick - slot } else { at.clock - last.finished_at? };
    let is_wanted = number <= job.policy.retries.saturating_add(1)
        && since_stop < RETRY_WITHIN
        && rule.slots(slot, at.tick).next().is_none()
        // A broadcast would run again in the shards that have succeeded too.
        && last.shard.is_none();
    // Every host that asks for it derives the same id, and Redis grants that once.
    let id = RunId::derived(&format!("{} interrupted", last.id));
    is_wanted.then(|| Attempt { id, number, ..last.attempt().next_attempt() })
}
