//! Running the command, again if it has retries, under one hold of its lock.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::approach::Obstacle;
use super::capture::Capture;
use super::context::{Context, ProcessOptions};
use super::finalize::{End, HOOK_TIMEOUT, Pending};
use super::lane::Turn;
use super::{Report, Run, Supervisor};
use crate::model::record::{Outcome, Record};
use crate::model::summary::Holder;
use crate::state::{LockGuard, ProcessInfo};
use crate::sys::process::{Exit, Limits, Process, ProcessEnd, StopCause, Tail};
use crate::sys::{linux, signals};
use crate::text::{brief, quoted};

/// What lasts from one attempt to the next.
struct Attempts<'a> {
    supervisor: &'a Arc<Supervisor>,
    context: &'a Context,
    hold: Option<LockGuard>,
    holder: Holder,
    /// How many of the `before` hooks have succeeded.
    prepared: usize,
    start_pings: Option<Pending>,
}

/// An attempt's outcome and its reason.
type Verdict = (Outcome, Option<String>);

impl Supervisor {
    pub(super) fn attempt_until_done(
        self: &Arc<Self>,
        mut run: Run,
        context: &Context,
        hold: Option<LockGuard>,
        turn: &mut Turn,
    ) {
        let holder = Holder::new(&run.attempt);
        let mut attempts =
            Attempts { supervisor: self, context, hold, holder, prepared: 0, start_pings: None };
        let obstacle = loop {
            let (record, tail) = match attempts.make_one(&run) {
                Ok(Some(ended)) => ended,
                Ok(None) => return,
                Err(obstacle) => break obstacle,
            };
            let policy = &run.job.policy;
            let worth_retrying = matches!(record.outcome, Outcome::Failed | Outcome::TimedOut)
                && run.attempt.number <= policy.retries
                && self.closing.requested().is_none();
            let mut end =
                End { retry: worth_retrying.then(|| run.attempt.next_attempt()), ..End::new(record, tail) };
            // Record, release, then hooks: whoever takes the lock next sees this run as ended.
            let recorded = self.record_end(&run, &mut end);
            let Some(retry) = end.retry.take() else {
                drop(attempts.hold);
                return self.finalize(&run, Some(context), end, attempts.start_pings);
            };
            let delay = policy.delay_after(run.attempt.number);
            self.report(Report::Ended {
                record: end.record.into(),
                excerpt: end.tail.excerpt(),
                retry_in: Some(delay),
            });
            turn.pass();
            run = Run { attempt: retry, recorded, ..run };
            attempts.relabel(&run, None);
            if let Err(obstacle) = self.wait_cancellable(&run, delay) {
                break obstacle;
            }
            if !run.recorded {
                // The state may have room again. If not, the rule is that of a first attempt.
                self.retry_unwritten();
                match self.enqueue(&run) {
                    Err(error) if attempts.hold.is_some() => break error.into(),
                    queued => run.recorded = queued.is_ok(),
                }
            }
            if !attempts.relabel(&run, None) {
                break Obstacle::Halted("not retried: its lock was released by `finish`".to_owned());
            }
        };
        drop(attempts.hold);
        self.give_up(&run, obstacle);
    }
}

impl Attempts<'_> {
    /// `None` if another process has closed the run, taking its owner for dead.
    fn make_one(&mut self, run: &Run) -> Result<Option<(Record, Tail)>, Obstacle> {
        let supervisor = self.supervisor;
        let state = &supervisor.state;
        if supervisor.closing.requested().is_some() {
            return Err(Obstacle::Closing);
        }
        let mut record = Record::begin(&run.attempt);
        if let Some(lease) = run.lease() {
            supervisor.begin_among_hosts(run, lease, &record)?;
        }
        if run.recorded {
            match state.store().and_then(|store| store.begin(&record, run.job.mutex().as_ref())) {
                Ok(true) => {}
                Ok(false) => return Ok(None),
                Err(error) if self.hold.is_some() => return Err(error.into()),
                Err(error) => {
                    state.mark_unreliable(supervisor.owner()?);
                    supervisor.report_if_err::<()>(Err(error));
                }
            }
        }
        if run.attempt.number == 1 {
            self.start_pings = supervisor.announce_start(run, self.context);
        }
        let mut capture = Capture::new(supervisor, run);
        let (outcome, reason) = match self.prepare(run, &mut capture) {
            Ok(Some(verdict)) => Ok(verdict),
            Ok(None) => self.execute(run, &mut record, &mut capture),
            Err(error) => Err(error),
        }
        .unwrap_or_else(|error| (Outcome::Failed, Some(format!("could not start: {error}"))));
        Ok(Some((record.ended(outcome, reason), capture.close())))
    }

    /// Runs the `before` hooks that have not succeeded yet. `Some` if one ends the attempt.
    fn prepare(&mut self, run: &Run, capture: &mut Capture) -> io::Result<Option<Verdict>> {
        for script in run.job.hooks.before.iter().skip(self.prepared) {
            let reason = "its `before` hook is running".to_owned();
            self.supervisor.report(Report::Waiting { attempt: run.attempt.clone(), reason });
            let mut process = self.start(run, script, "", Some(HOOK_TIMEOUT))?;
            let mut tail = Tail::default();
            let (ending, halted) =
                self.wait(run, &mut process, Some(HOOK_TIMEOUT), &mut |bytes| tail.push(bytes))?;
            process.release(None)?;
            let failed = |how: String| {
                Some((Outcome::Failed, Some(format!("the `before` hook {} {how}", quoted(script)))))
            };
            let verdict = halted.or_else(|| match (ending.stopped_by, ending.exit) {
                (Some(_), _) => failed("did not end in 60s".to_owned()),
                (None, Exit::Code(0)) => None,
                (None, exit) => failed(format!("failed: {exit}")),
            });
            if verdict.is_some() {
                capture.write(tail.bytes());
                return Ok(verdict);
            }
            self.prepared += 1;
        }
        Ok(None)
    }

    fn execute(&mut self, run: &Run, record: &mut Record, capture: &mut Capture) -> io::Result<Verdict> {
        let job = &run.job;
        let output = self.context.output_path().unwrap_or_default();
        match self.context.open_output() {
            Ok(file) => capture.file = file,
            // The job may be the one that frees the disk.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => capture.file_error = Some(error),
            Err(error) => return Err(io::Error::other(format!("cannot open {}: {error}", output.display()))),
        }
        let started = Instant::now();
        let mut process = self.start(run, &job.script(), &job.exec.stdin, job.policy.timeout)?;
        let pid = process.group().leader().as_raw_pid();
        record.pid = Some(pid);
        self.supervisor.report(Report::Started { attempt: run.attempt.clone(), pid });
        let (ending, halted) =
            self.wait(run, &mut process, job.policy.timeout, &mut |bytes| capture.write(bytes))?;
        record.set_exit(ending.exit);
        record.duration_ms = i64::try_from((ending.at - started).as_millis()).ok();
        if let Err(error) = process.release(capture.file.take()) {
            self.supervisor.warn(&job.id, format!("a process that it left has lost its output: {error}"));
        }
        let succeeded = matches!(ending.exit, Exit::Code(code) if job.is_success(code));
        Ok(match (halted, ending.stopped_by, &capture.file_error) {
            (Some(verdict), ..) => verdict,
            (_, Some(_), _) => {
                let limit = brief(job.policy.timeout.unwrap_or_default());
                (Outcome::TimedOut, Some(format!("it ran past its timeout of {limit}")))
            }
            _ if !succeeded => (Outcome::Failed, None),
            (.., Some(error)) => {
                (Outcome::Failed, Some(format!("cannot write to {}: {error}", output.display())))
            }
            _ => (Outcome::Succeeded, None),
        })
    }

    /// Starts a process that holds the lock, and notes what others need to stop it.
    fn start(
        &mut self,
        run: &Run,
        script: &str,
        input: &str,
        timeout: Option<Duration>,
    ) -> io::Result<Process> {
        let extras = ProcessOptions { input, lock: self.hold.as_ref().map(AsFd::as_fd), variables: &[] };
        let renewer = &self.supervisor.renewer;
        run.lease().map_or(Ok(()), |lease| renewer.arm(lease))?;
        let process = self.context.start(script, &run.attempt, extras);
        let process = process.inspect_err(|_| _ = run.lease().map(|lease| renewer.disarm(lease)))?;
        let pid = process.group().leader().as_raw_pid();
        let watch = ProcessInfo {
            pid,
            pid_started: linux::process_status(pid).map_or(0, |status| status.started),
            deadline: timeout.map(|timeout| Utc::now() + timeout),
            kill_after: run.job.policy.kill_after,
        };
        run.lease().inspect(|lease| renewer.process(lease, watch));
        if run.recorded {
            self.supervisor.report_if_err(
                self.supervisor.state.store().and_then(|store| store.record_process(run.attempt.id, watch)),
            );
        }
        self.relabel(run, Some(pid));
        Ok(process)
    }

    /// Also gives the verdict if the end was asked for, by a signal to us or by another process.
    fn wait(
        &self,
        run: &Run,
        process: &mut Process,
        timeout: Option<Duration>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> io::Result<(ProcessEnd, Option<Verdict>)> {
        let limits =
            Limits { timeout, kill_after: run.job.policy.kill_after, stop: Some(&self.supervisor.stop) };
        let ending = process.wait(limits, sink)?;
        if run.lease().is_some_and(|lease| lease.has_lapsed()) {
            // The guard is stopping it. The rest of its group must not be left to run.
            process.end_group(Instant::now() + self.supervisor.renewer.grace(), sink);
            run.lease().inspect(|lease| self.supervisor.renewer.disarm(lease));
            let reason = "stopped, because its host could not renew its lease in Redis".to_owned();
            return Ok((ending, Some((Outcome::Lost, Some(reason)))));
        }
        let reason = match ending.stopped_by {
            Some(StopCause::Stop(signal)) => {
                Some(format!("sched was interrupted by {}", signals::name(signal.as_raw())))
            }
            _ => self
                .supervisor
                .stop_reason(run)
                .inspect(|_| process.end_group(Instant::now() + limits.kill_after, sink)),
        };
        run.lease().inspect(|lease| self.supervisor.renewer.disarm(lease));
        Ok((ending, reason.map(|reason| (Outcome::Interrupted, Some(reason)))))
    }

    /// Says whether the lock, if there is one, is still this run's.
    fn relabel(&mut self, run: &Run, pid: Option<i32>) -> bool {
        (self.holder.run, self.holder.pid) = (Some(run.attempt.id), pid);
        let relabel =
            |hold| self.supervisor.report_if_err(self.supervisor.state.update_holder(hold, &self.holder));
        self.hold.as_ref().and_then(relabel).unwrap_or(true)
    }
}
