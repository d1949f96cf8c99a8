//! One attempt: the `before` hooks and then the command, under the run's lock.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::capture::Capture;
use super::context::ProcessOptions;
use super::finalize::{End, StartNotifications, notify_start};
use super::gate::Held;
use super::{Cancel, NotStarted, Report, Run, coordinator, hooks};
use crate::model::reason::Reason;
use crate::model::record::{Outcome, Record};
use crate::model::summary::Holder;
use crate::state::ProcessInfo;
use crate::sys::linux;
use crate::sys::process::{Exit, Limits, Process, ProcessEnd, StopCause, Tail};

/// What lasts from one attempt to the next.
pub(super) struct Attempts {
    held: Held,
    /// What the lock's file says.
    holder: Holder,
    /// How many of the `before` hooks have succeeded. A retry does not repeat them.
    hooks_done: usize,
    start_notifications: Option<StartNotifications>,
}

/// An attempt's outcome and its reason.
type Verdict = (Outcome, Option<Reason>);

impl Attempts {
    pub fn new(run: &Run, held: Held) -> Self {
        Self { held, holder: Holder::new(&run.attempt), hooks_done: 0, start_notifications: None }
    }

    pub fn make_one(&mut self, run: &Run) -> Result<End, NotStarted> {
        let closing = &run.supervisor.closing;
        if let Some(signal) = closing.requested() {
            return Err(Cancel::Closing(signal).into());
        }
        let mut record = Record::begin(&run.attempt);
        run.coordinator.record_start(run, &record)?;
        if run.attempt.number == 1 {
            self.start_notifications = notify_start(run);
        }
        let mut capture = Capture::new(run);
        let verdict = match self.run_before_hooks(run, &mut capture) {
            Ok(None) => self.run_command(run, &mut record, &mut capture),
            Ok(Some(verdict)) => Ok(verdict),
            Err(error) => Err(error),
        };
        let (outcome, reason) =
            verdict.unwrap_or_else(|error| (Outcome::Failed, Some(Reason::CannotStart(error.to_string()))));
        let end = End::new(record.ended(outcome, reason.as_ref()), capture.close());
        let wants_retry = matches!(outcome, Outcome::Failed | Outcome::TimedOut)
            && run.attempt.number <= run.job.policy.retries
            && closing.requested().is_none();
        Ok(End { retry: wants_retry.then(|| run.attempt.next_attempt()), ..end })
    }

    /// Waits out the delay, with the lock still held.
    pub fn await_retry(&mut self, run: &mut Run, delay: Duration) -> Result<(), NotStarted> {
        self.update_holder(run, None);
        run.wait_cancellable(delay)?;
        if !run.recorded {
            // The state may have room again. If not, only a job without a lock goes on, as at its claim.
            run.supervisor.retry_unwritten();
            match coordinator::enqueue(run) {
                Err(error) if self.held.lock.is_some() => return Err(error.into()),
                queued => run.recorded = queued.is_ok(),
            }
        }
        if self.update_holder(run, None) { Ok(()) } else { Err(Cancel::Stopped(Reason::LockReleased).into()) }
    }

    /// Frees all that the run holds.
    pub fn release(self) -> Option<StartNotifications> {
        drop(self.held);
        self.start_notifications
    }

    /// `Some` if a hook ends the attempt.
    fn run_before_hooks(&mut self, run: &Run, capture: &mut Capture) -> io::Result<Option<Verdict>> {
        for script in run.job.hooks.before.iter().skip(self.hooks_done) {
            run.report_waiting(&Reason::BeforeHookRunning);
            let mut process = self.start_process(run, script, "", Some(hooks::TIMEOUT))?;
            let mut tail = Tail::default();
            let (end, stopped) =
                wait(run, &mut process, Some(hooks::TIMEOUT), &mut |bytes| tail.push(bytes))?;
            process.release(None)?;
            let failure = match (end.stopped_by, end.exit) {
                (Some(_), _) => Some(Reason::BeforeHookTimedOut(script.clone(), hooks::TIMEOUT)),
                (None, Exit::Code(0)) => None,
                (None, exit) => Some(Reason::BeforeHookFailed(script.clone(), exit)),
            };
            if let Some(verdict) = stopped.or(failure.map(|reason| (Outcome::Failed, Some(reason)))) {
                capture.write(tail.bytes());
                return Ok(Some(verdict));
            }
            self.hooks_done += 1;
        }
        Ok(None)
    }

    fn run_command(&mut self, run: &Run, record: &mut Record, capture: &mut Capture) -> io::Result<Verdict> {
        let (job, timeout) = (&run.job, run.job.policy.timeout);
        let output = run.context().output_path().unwrap_or_default();
        match run.context().open_output() {
            Ok(file) => capture.file = file,
            // The job may be the one that frees the disk.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => capture.file_error = Some(error),
            Err(error) => return Err(io::Error::other(format!("cannot open {}: {error}", output.display()))),
        }
        let started = Instant::now();
        let mut process = self.start_process(run, &job.script(), &job.exec.stdin, timeout)?;
        let pid = process.group().leader().as_raw_pid();
        record.pid = Some(pid);
        run.supervisor.report(Report::Started { attempt: run.attempt.clone(), pid });
        let (end, stopped) = wait(run, &mut process, timeout, &mut |bytes| capture.write(bytes))?;
        record.set_exit(end.exit);
        record.duration_ms = i64::try_from((end.at - started).as_millis()).ok();
        if let Err(error) = process.release(capture.file.take()) {
            run.supervisor.warn(&job.id, format!("a process that it left has lost its output: {error}"));
        }
        let succeeded = matches!(end.exit, Exit::Code(code) if job.is_success(code));
        Ok(match (stopped, end.stopped_by, &capture.file_error) {
            (Some(verdict), ..) => verdict,
            (_, Some(_), _) => (Outcome::TimedOut, Some(Reason::TimedOut(timeout.unwrap_or_default()))),
            _ if !succeeded => (Outcome::Failed, None),
            (.., Some(error)) => {
                (Outcome::Failed, Some(Reason::CannotWriteOutput(output, error.to_string())))
            }
            _ => (Outcome::Succeeded, None),
        })
    }

    /// Starts a process that inherits the lock, and records what others need to stop it.
    fn start_process(
        &mut self,
        run: &Run,
        script: &str,
        input: &str,
        timeout: Option<Duration>,
    ) -> io::Result<Process> {
        let options =
            ProcessOptions { input, lock: self.held.lock.as_ref().map(AsFd::as_fd), variables: &[] };
        run.coordinator.process_starting(run)?;
        let process = match run.context().start(script, &run.attempt, options) {
            Ok(process) => process,
            Err(error) => {
                run.coordinator.process_ended(run);
                return Err(error);
            }
        };
        let pid = process.group().leader().as_raw_pid();
        let info = ProcessInfo {
            pid,
            pid_started: linux::process_status(pid).map_or(0, |status| status.started),
            deadline: timeout.map(|timeout| Utc::now() + timeout),
            kill_after: run.job.policy.kill_after,
        };
        run.coordinator.process_started(run, info);
        self.update_holder(run, Some(pid));
        Ok(process)
    }

    /// Says whether the lock, if there is one, is still this run's.
    fn update_holder(&mut self, run: &Run, pid: Option<i32>) -> bool {
        let Some(lock) = &self.held.lock else { return true };
        (self.holder.run, self.holder.pid) = (Some(run.attempt.id), pid);
        run.supervisor.report_if_err(run.supervisor.state.update_holder(lock, &self.holder)).unwrap_or(true)
    }
}

/// Waits for the process. If something other than its timeout stopped it, this also gives the verdict.
fn wait(
    run: &Run,
    process: &mut Process,
    timeout: Option<Duration>,
    sink: &mut dyn FnMut(&[u8]),
) -> io::Result<(ProcessEnd, Option<Verdict>)> {
    let kill_after = run.job.policy.kill_after;
    let end = process.wait(Limits { timeout, kill_after, stop: Some(&run.supervisor.stop) }, sink)?;
    // Another process that stops the job may not see it through, so the rest of its group is ended here.
    let verdict = if let Some(grace) = run.coordinator.grace_if_expired(run) {
        process.end_group(Instant::now() + grace, sink);
        Some((Outcome::Lost, Some(Reason::LeaseNotRenewed)))
    } else if let Some(StopCause::Stop(signal)) = end.stopped_by {
        Some((Outcome::Interrupted, Some(Reason::Signalled(signal))))
    } else if let Some(reason) = run.coordinator.stop_reason(run) {
        process.end_group(Instant::now() + kill_after, sink);
        Some((Outcome::Interrupted, Some(reason)))
    } else {
        None
    };
    run.coordinator.process_ended(run);
    Ok((end, verdict))
}
