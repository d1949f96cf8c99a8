//! From a claim to the first attempt: jitter, pause, `when` and `skip`, and the lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::context::{Context, ProcessOptions};
use super::finalize::End;
use super::lane::Turn;
use super::{Report, Run, Supervisor, kill_run};
use crate::model::job::OnOverlap;
use crate::model::name::{MutexId, stable_hash};
use crate::model::record::{Outcome, Record, Trigger};
use crate::model::summary::Holder;
use crate::state::{self, LockGuard, TryLock};
use crate::sys::process::{Exit, Limits, StopCause, Tail};
use crate::sys::{host_name, signals};
use crate::text::{brief, quoted};

const TEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a run does not get to its attempt.
pub(super) enum Obstacle {
    /// This process is ending.
    Closing,
    /// Someone asked for the run to be stopped.
    Halted(String),
    Skip(String),
    Failure(String),
    /// A shared run cannot be shown to be this supervisor's still. Redis decides what becomes of it.
    Forfeit(String),
}

impl From<state::Error> for Obstacle {
    fn from(error: state::Error) -> Self {
        Self::Failure(format!("could not start: {error}"))
    }
}

impl Supervisor {
    /// The whole life of a claimed run.
    pub(super) fn execute_run(self: &Arc<Self>, run: Run, turn: &mut Turn) {
        let cleared = self.await_start(&run, turn).and_then(|()| {
            let context = self.context(&run.job);
            if let Some(obstacle) = &context.obstacle {
                return Err(Obstacle::Failure(format!("could not start: {obstacle}")));
            }
            self.pass_tests(&run, &context)?;
            let hold = self.take_lock(&run, turn)?;
            // Tests and locks take time, in which someone may have stopped or paused it.
            if !run.job.hooks.when.is_empty() || !run.job.hooks.skip.is_empty() || hold.is_some() {
                self.still_wanted(&run, Duration::ZERO)?;
            }
            Ok((hold, context))
        });
        match cleared {
            Ok((hold, context)) => self.attempt_until_done(run, &context, hold, turn),
            Err(obstacle) => self.give_up(&run, obstacle),
        }
    }

    /// Records a run, or a retry, that will not be attempted.
    pub(super) fn give_up(self: &Arc<Self>, run: &Run, obstacle: Obstacle) {
        let (outcome, reason) = match obstacle {
            Obstacle::Closing => {
                let signal =
                    self.closing.requested().map(|signal| signals::name(signal.as_raw())).unwrap_or_default();
                let reason = format!("never started: sched was interrupted by {signal}");
                if let Some(lease) =
                    run.lease().filter(|_| run.attempt.number == 1 || run.job.route().is_some())
                {
                    return self.give_back(run, lease, &reason);
                } else if run.attempt.number == 1 {
                    return self.abandon(run, reason);
                }
                (Outcome::Interrupted, reason)
            }
            Obstacle::Forfeit(reason) => return self.forfeit(run, &reason),
            Obstacle::Halted(reason) => (Outcome::Interrupted, reason),
            Obstacle::Skip(reason) => (Outcome::Skipped, reason),
            Obstacle::Failure(reason) => (Outcome::Failed, reason),
        };
        let record = Record::begin(&run.attempt).ended(outcome, Some(reason));
        let mut end = End::new(record, Tail::default());
        self.record_end(run, &mut end);
        self.finalize(run, None, end, None);
    }

    pub(super) fn abandon(&self, run: &Run, reason: String) {
        let record = Record::begin(&run.attempt).ended(Outcome::Skipped, Some(reason));
        if run.recorded {
            self.report_if_err(self.state.store().and_then(|store| store.abandon(&record)));
        }
        self.report(Report::Error(format!("{} {}", run.job.id, record.summary())));
    }

    fn await_start(&self, run: &Run, turn: &mut Turn) -> Result<(), Obstacle> {
        let jitter =
            run.job.policy.jitter.filter(|jitter| run.attempt.trigger.is_timed() && !jitter.is_zero());
        let mut offset = Duration::ZERO;
        if let Some(jitter) = jitter {
            let share =
                fastrand::Rng::with_seed(stable_hash(format!("{} {}", host_name(), run.job.id))).f64();
            offset = jitter.mul_f64(share);
            self.yield_lane(run, turn, format!("jitter of {}", brief(offset)));
        }
        self.still_wanted(run, offset)
    }

    fn still_wanted(&self, run: &Run, after: Duration) -> Result<(), Obstacle> {
        self.wait_cancellable(run, after)?;
        if run.attempt.trigger == Trigger::Manual {
            return Ok(());
        }
        // Redis looks at a shared run's pause when it is claimed and when it begins.
        let pause = || {
            self.state
                .pause_of(&run.job)
                .filter(|_| !run.attempt.shared)
                .map(|pause| pause.reason().to_owned())
        };
        run.job
            .inactive_reason(&self.environment)
            .or_else(pause)
            .map_or(Ok(()), |reason| Err(Obstacle::Skip(reason)))
    }

    pub(super) fn yield_lane(&self, run: &Run, turn: &mut Turn, reason: String) {
        turn.pass();
        if run.recorded {
            self.report_if_err(self.state.store().and_then(|store| store.note_wait(run.attempt.id, &reason)));
        }
        self.report(Report::Waiting { attempt: run.attempt.clone(), reason });
    }

    /// Waits, unless this process closes or someone stops the run.
    pub(super) fn wait_cancellable(&self, run: &Run, length: Duration) -> Result<(), Obstacle> {
        let end = Instant::now() + length;
        loop {
            let left = end.saturating_duration_since(Instant::now());
            if self.closing.requested().is_some() {
                return Err(Obstacle::Closing);
            } else if let Some(reason) = self.stop_reason(run) {
                return Err(Obstacle::Halted(reason));
            } else if left.is_zero() {
                return Ok(());
            }
            self.closing.sleep_unless_requested(left.min(Duration::from_millis(500)));
        }
    }

    pub(super) fn stop_reason(&self, run: &Run) -> Option<String> {
        let from_afar = run.lease().and_then(|lease| lease.stop_reason());
        from_afar
            .or_else(|| run.recorded.then(|| self.state.store().ok()?.stop_reason(run.attempt.id).ok()?)?)
    }

    /// As in Laravel, a run that was asked for is not subject to `when` and `skip`. Nor is a retry.
    fn pass_tests(&self, run: &Run, context: &Context) -> Result<(), Obstacle> {
        if run.attempt.trigger == Trigger::Manual || run.attempt.number > 1 {
            return Ok(());
        }
        let hooks = &run.job.hooks;
        let tests =
            hooks.when.iter().map(|test| ("when", test)).chain(hooks.skip.iter().map(|test| ("skip", test)));
        for (key, script) in tests {
            let test = format!("the `{key}` test {}", quoted(script));
            let limits = Limits {
                timeout: Some(TEST_TIMEOUT),
                kill_after: Duration::from_secs(1),
                stop: Some(&self.closing),
            };
            let (ending, tail) = context
                .start(script, &run.attempt, ProcessOptions::default())
                .and_then(|process| process.run_to_end(limits))
                .map_err(|error| Obstacle::Failure(format!("could not start {test}: {error}")))?;
            match ending.stopped_by {
                Some(StopCause::Stop(_)) => return Err(Obstacle::Closing),
                Some(StopCause::Timeout) => {
                    return Err(Obstacle::Failure(format!("{test} gave no answer in 30s")));
                }
                None => {}
            }
            // The shell's codes for a program that it cannot run: a mistake, not an answer.
            if matches!(ending.exit, Exit::Code(126 | 127)) {
                let mistake = format!("{test} could not run: {}", quoted(&tail.excerpt()));
                if key == "when" {
                    return Err(Obstacle::Failure(mistake));
                }
                self.warn(&run.job.id, mistake);
            }
            if (ending.exit == Exit::Code(0)) != (key == "when") {
                return Err(Obstacle::Skip(format!("{test} gave {}", ending.exit)));
            }
        }
        Ok(())
    }

    fn take_lock(&self, run: &Run, turn: &mut Turn) -> Result<Option<LockGuard>, Obstacle> {
        let Some((lock, mutex)) = run.job.lock.as_ref().zip(run.job.mutex()) else { return Ok(None) };
        if let Some(lease) = run.lease() {
            self.lock_among_hosts(run, lease, (&mutex, lock.on_overlap), turn)?;
        }
        let mut waiting_place = None;
        let mut halted = None;
        loop {
            let holder = match self.state.take_lock(&mutex, &Holder::new(&run.attempt))? {
                TryLock::Acquired(hold) => return Ok(Some(hold)),
                TryLock::Busy(holder) => holder,
            };
            if run.attempt.shared && self.has_lost_lease(&holder)? {
                self.state.release_lock(&mutex, holder.run)?;
                continue;
            }
            if lock.on_overlap == OnOverlap::Skip {
                return Err(Obstacle::Skip(held(&mutex, &holder)));
            }
            if waiting_place.is_none() {
                let crowded = || crowded(&mutex, &holder);
                waiting_place = Some(self.state.take_wait_lock(&run.job.id)?.ok_or_else(crowded)?);
                self.yield_lane(run, turn, held(&mutex, &holder));
            }
            match holder.run.filter(|old| lock.on_overlap == OnOverlap::Replace && halted != Some(*old)) {
                Some(old) => {
                    kill_run(&self.state, old, &format!("replaced by run {}", run.attempt.id))?;
                    halted = Some(old);
                }
                None => self.wait_cancellable(run, Duration::from_millis(100))?,
            }
        }
    }
}

pub(super) fn crowded(mutex: &MutexId, holder: &Holder) -> Obstacle {
    Obstacle::Skip(format!("{}, and another run is already waiting", held(mutex, holder)))
}

pub(super) fn held(mutex: &MutexId, holder: &Holder) -> String {
    format!("the lock {mutex} is held by {}", holder.describe(Utc::now()))
}
