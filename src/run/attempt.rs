//! One attempt: the `before` hooks and then the command, under the run's lock.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::action::Action;
use super::capture::Capture;
use super::finalize::{End, StartNotifications, notify_start};
use super::gate::Held;
use super::lane::Lane;
use super::own_runs::note_unrecorded;
use super::{Cancel, NotStarted, Report, Run, coordinator, hooks};
use crate::model::job::RunPolicy;
use crate::model::reason::Reason;
use crate::model::record::{Outcome, Record};
use crate::model::summary::Survivors;
use crate::output::{LineMatcher, MatchedLine};
use crate::state::ProcessInfo;
use crate::sys::exec::ChildOptions;
use crate::sys::process::{Exit, Limits, Process, ProcessEnd, ProcessOptions, StopCause};

/// What lasts from one attempt to the next.
pub(super) struct Attempts {
    held: Held,
    /// How many of the `before` hooks have succeeded. A retry does not repeat them.
    hooks_done: usize,
    /// Whether Laravel has let its task run. A retry does not ask again.
    is_admitted: bool,
    start_notifications: Option<StartNotifications>,
}

/// An attempt's outcome and its reason.
type Verdict = (Outcome, Option<Reason>);

impl Attempts {
    pub fn new(run: &Run, held: Held) -> Self {
        Self { held, hooks_done: 0, is_admitted: run.attempt.number > 1, start_notifications: None }
    }

    pub fn make_one(&mut self, run: &mut Run, lane: &mut Lane) -> Result<End, NotStarted> {
        if let Some(signal) = run.supervisor.closing.requested() {
            return Err(Cancel::Closing(signal).into());
        }
        if let Some(task) = run.job.laravel_task() {
            self.is_admitted = lane.worker.lock(run, task, self.is_admitted)?;
        }
        let mut record = Record::begin(&run.attempt);
        run.attempt.last_success = run.coordinator.record_start(run, &record)?;
        if run.attempt.number == 1 {
            self.start_notifications = notify_start(run);
        }
        let mut capture = Capture::new(run);
        let verdict = match self.run_before_hooks(run, lane, &mut capture) {
            Ok(None) => self.run_command(run, lane, &mut record, &mut capture),
            Ok(Some(verdict)) => Ok(verdict),
            Err(error) => Err(error),
        };
        let (outcome, reason) =
            verdict.unwrap_or_else(|error| (Outcome::Failed, Some(Reason::CannotStart(error.to_string()))));
        // A hook may have kept the task from starting.
        lane.worker.close_unless_idle(&run.supervisor);
        let end = End::new(record.ended(outcome, reason.as_ref()), capture.close());
        let wants_retry = matches!(outcome, Outcome::Failed | Outcome::TimedOut)
            && run.attempt.number <= run.job.policy.retries
            && run.supervisor.closing.requested().is_none();
        Ok(End { retry: wants_retry.then(|| run.attempt.next_attempt()), ..end })
    }

    /// Waits out the delay, with the lock still held.
    pub fn await_retry(&mut self, run: &mut Run, delay: Duration) -> Result<(), NotStarted> {
        self.update_holder(run, None);
        run.wait_cancellable(delay)?;
        if !run.recorded {
            // The state may have room again. If not, only a job without a lock goes on, as at its claim.
            let _ = run.supervisor.own_runs.write_missing(&run.supervisor, false);
            match coordinator::enqueue(run) {
                Err(error) if run.job.excludes_others() && !error.is_busy() => return Err(error.into()),
                Err(_) if !run.attempt.shared => note_unrecorded(&run.supervisor, &[&run.attempt]),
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
    fn run_before_hooks(
        &mut self,
        run: &Run,
        lane: &mut Lane,
        capture: &mut Capture,
    ) -> io::Result<Option<Verdict>> {
        for script in run.job.hooks.before.iter().skip(self.hooks_done) {
            run.report_waiting(&Reason::BeforeHookRunning);
            let limits =
                Limits { kill_after: run.job.policy.kill_after, ..Limits::of_helper(hooks::TIMEOUT) };
            let child = ChildOptions::marked(run.attempt.id.hook_mark());
            let options = ProcessOptions { limits, child, ..ProcessOptions::of_helper(hooks::TIMEOUT) };
            let start =
                |options: ProcessOptions| run.context().start(script, Some(&run.attempt), &[], options);
            let mut process = self.start_process(run, options, start, |process| process)?;
            let ((end, stopped), tail) =
                run.context().with_masked_tail(|sink| wait(run, lane, &mut process, sink))?;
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

    fn run_command(
        &mut self,
        run: &Run,
        lane: &mut Lane,
        record: &mut Record,
        capture: &mut Capture,
    ) -> io::Result<Verdict> {
        let job = &run.job;
        let RunPolicy { timeout, memory_limit, nice, kill_after, .. } = *job.policy;
        let output = run.context().output_path().unwrap_or_default();
        match run.context().open_output() {
            Ok(file) => capture.file = file,
            // The job may be the one that frees the disk.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => capture.file_error = Some(error),
            Err(error) => return Err(io::Error::other(format!("cannot open {}: {error}", output.display()))),
        }
        let pattern = job.policy.fail_on_output.as_ref();
        let mut matcher = pattern.map(LineMatcher::new).transpose().map_err(io::Error::other)?;
        let started = Instant::now();
        let options = ProcessOptions {
            input: job.exec.stdin.as_bytes(),
            limits: Limits { timeout, memory: memory_limit.map(|limit| limit.0), kill_after },
            run_id: None,
            child: ChildOptions { nice, ..ChildOptions::marked(run.attempt.id.command_mark()) },
            answers: None,
        };
        let mut sink = |bytes: &[u8]| {
            capture.write(bytes);
            if let Some(matcher) = &mut matcher {
                matcher.push(bytes);
            }
        };
        let start = |options: ProcessOptions| Action::start(run, lane, options, &mut sink);
        let mut action = self.start_process(run, options, start, Action::process)?;
        let pid = action.process().pid();
        record.pid = Some(pid);
        run.supervisor.report(Report::Started { attempt: run.attempt.clone(), pid });
        let (end, stopped) = wait(run, lane, action.process(), &mut sink)?;
        let result = action.result(run, &end);
        record.set_exit(result.exit);
        record.set_usage(result.usage.unwrap_or_else(|| action.process().findings().usage));
        record.duration_ms = i64::try_from((end.at - started).as_millis()).ok();
        let succeeded = matches!(result.exit, Exit::Code(code) if job.is_success(code));
        let matched = pattern.zip(matcher.and_then(LineMatcher::finish)).map(|(pattern, line)| {
            let line = match line {
                MatchedLine::Whole(line) => Some(run.context().masker.mask(&line)),
                MatchedLine::TooLong => None,
            };
            Reason::OutputMatched { pattern: pattern.text().to_owned(), line }
        });
        let verdict = match (stopped, end.stopped_by, &capture.file_error) {
            (Some(verdict), ..) => verdict,
            (_, Some(StopCause::Memory), _) => (Outcome::Failed, memory_limit.map(Reason::OverMemoryLimit)),
            (_, Some(_), _) => (Outcome::TimedOut, Some(Reason::TimedOut(timeout.unwrap_or_default()))),
            _ if !succeeded || result.failure.is_some() => (Outcome::Failed, result.failure),
            _ if matched.is_some() => (Outcome::Failed, matched),
            (.., Some(error)) => {
                (Outcome::Failed, Some(Reason::CannotWriteOutput(output, error.to_string())))
            }
            _ => (Outcome::Succeeded, None),
        };
        if let Err(error) = action.release(run, lane, verdict.0, capture.file.take()) {
            run.supervisor.warn(&job.id, format!("a process that it left has lost its output: {error}"));
        }
        Ok(verdict)
    }

    /// Starts a process that inherits the lock and the place, and records what others need to stop it.
    fn start_process<T>(
        &mut self,
        run: &Run,
        options: ProcessOptions,
        start: impl FnOnce(ProcessOptions) -> io::Result<T>,
        process_of: fn(&mut T) -> &mut Process,
    ) -> io::Result<T> {
        let (Limits { timeout, kill_after, .. }, run_id) = (options.limits, run.attempt.id.to_string());
        let locks = [&self.held.lock, &self.held.place].map(|held| held.as_deref().map(AsFd::as_fd));
        let child = ChildOptions { locks, ..options.child };
        let options = ProcessOptions { run_id: Some(&run_id), child, ..options };
        run.coordinator.process_starting(run)?;
        let mut started = match start(options) {
            Ok(started) => started,
            Err(error) => {
                run.coordinator.process_ended(run);
                return Err(error);
            }
        };
        let (process, deadline) = (process_of(&mut started), timeout.map(|timeout| Utc::now() + timeout));
        let info = ProcessInfo { pid: process.pid(), tree: process.tree_id(), deadline, kill_after };
        self.update_holder(run, Some(&info));
        run.coordinator.process_started(run, &info);
        Ok(started)
    }

    /// Says whether the lock and the place, where it has them, are still this run's.
    fn update_holder(&mut self, run: &Run, process: Option<&ProcessInfo>) -> bool {
        let (id, mut is_held) = (run.attempt.id, true);
        for lock in [&mut self.held.lock, &mut self.held.place].into_iter().flatten() {
            let tree = process.map_or_else(|| id.tree(), |process| process.tree.clone());
            let updated = lock.update(id, process.map(|process| process.pid), tree);
            is_held &= run.supervisor.report_if_err(updated).unwrap_or(true);
        }
        is_held
    }
}

/// Waits for the process. If something other than its limits stopped it, this also gives the verdict.
fn wait(
    run: &Run,
    lane: &mut Lane,
    process: &mut Process,
    sink: &mut dyn FnMut(&[u8]),
) -> io::Result<(ProcessEnd, Option<Verdict>)> {
    let (state, id) = (&run.supervisor.state, run.attempt.id);
    let mut end = wait_past_survivors(run, lane, process, sink)?;
    let (verdict, grace) = if let Some(grace) = run.coordinator.grace_if_expired(run) {
        (Some((Outcome::Lost, Some(Reason::LeaseNotRenewed))), Some(grace))
    } else if let Some(StopCause::Stop(signal)) = end.stopped_by {
        // `work` stops its jobs with TERM whichever signal it got, and Ctrl-C must stay recognisable.
        let signal = run.supervisor.closing.requested().unwrap_or(signal);
        (Some((Outcome::Interrupted, Some(Reason::Signalled(signal)))), None)
    } else if let Some(reason) = run.coordinator.stop_reason(run) {
        (Some((Outcome::Interrupted, Some(reason))), Some(run.job.policy.kill_after))
    } else if end.stopped_by.is_none() && process.answers().is_some_and(|answers| !answers.has_line()) {
        // PHP has died, and the command that it was waiting for must not outlive the lock.
        (None, Some(Duration::ZERO))
    } else {
        (None, None)
    };
    // Another process that stops the job may not see it through, so the rest of its tree is ended here.
    if let Some(grace) = grace {
        process.end_tree(grace, state.findings(id));
        end = wait_past_survivors(run, lane, process, sink)?;
    }
    if verdict.is_some() || end.stopped_by.is_some() {
        run.supervisor.report_if_err(state.forget_findings(id));
    }
    run.coordinator.process_ended(run);
    Ok((end, verdict))
}

/// A process that cannot be stopped keeps the run open, and its lock held, for as long as it lives.
fn wait_past_survivors(
    run: &Run,
    lane: &mut Lane,
    process: &mut Process,
    sink: &mut dyn FnMut(&[u8]),
) -> io::Result<ProcessEnd> {
    let (supervisor, mut has_warned) = (&run.supervisor, false);
    loop {
        if let Some(end) = process.wait(Some(&supervisor.stop), sink)? {
            return Ok(end);
        }
        let findings = process.findings();
        supervisor.report_if_err(supervisor.state.note_findings(run.attempt.id, &findings));
        run.coordinator.note_survivors(&findings.survivors);
        if !std::mem::replace(&mut has_warned, true) {
            let pids = findings.survivors.iter().map(|process| process.pid).collect();
            supervisor.warn(&run.job.id, Survivors { run: run.attempt.id, host: None, pids }.to_string());
            lane.yield_to_rest(run);
        }
    }
}
