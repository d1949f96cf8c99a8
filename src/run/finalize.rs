//! The end of a run, however it came: the record, the hooks, its followers and the notifications.

use std::ffi::OsStr;
use std::io::Write;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use chrono::Utc;
use tempfile::NamedTempFile;

use super::context::{Context, ProcessOptions};
use super::{Report, Run, Supervisor};
use crate::model::job::Job;
use crate::model::notification::When;
use crate::model::record::{Attempt, Outcome, Record, RunId};
use crate::notify::{Message, Subject};
use crate::state::LogReader;
use crate::sys::lock_unpoisoned;
use crate::sys::process::{Exit, Limits, Tail};
use crate::text::quoted;

pub(super) const HOOK_TIMEOUT: Duration = Duration::from_secs(60);

/// Start pings that are under way. It disconnects when they are done.
pub(super) type Pending = mpsc::Receiver<()>;

/// How an attempt ended, and what follows it.
pub(super) struct End {
    pub record: Record,
    pub tail: Tail,
    pub retry: Option<Attempt>,
    /// Its `then_run` is now due.
    pub completes: bool,
}

impl End {
    pub fn new(record: Record, tail: Tail) -> Self {
        Self { completes: record.outcome == Outcome::Succeeded, record, tail, retry: None }
    }
}

/// While a clone lives, the run is on record as concluding.
struct Conclusion(Arc<Supervisor>, RunId);

impl Drop for Conclusion {
    fn drop(&mut self) {
        self.0.report_if_err(self.0.state.store().and_then(|store| store.end_finalizing(self.1)));
    }
}

impl Supervisor {
    fn note_conclusion(self: &Arc<Self>, run: &Run) -> Option<Arc<Conclusion>> {
        let hooks = &run.job.hooks;
        let has_hooks =
            [&hooks.on_success, &hooks.on_failure, &hooks.after].iter().any(|scripts| !scripts.is_empty());
        if !run.recorded || !(has_hooks || !hooks.then_run.is_empty() || run.job.notifications.any_at_end()) {
            return None;
        }
        self.report_if_err(
            self.state.store().and_then(|store| store.begin_finalizing(&run.attempt, self.owner()?)),
        )?;
        Some(Arc::new(Conclusion(self.clone(), run.attempt.id)))
    }

    /// Says whether the end, and with it the retry, is in this host's state. For a shared run,
    /// Redis has the last word on what follows.
    pub(super) fn record_end(self: &Arc<Self>, run: &Run, end: &mut End) -> bool {
        run.lease().inspect(|lease| self.deliver(run, lease, end));
        let (record, retry) = (&end.record, end.retry.as_ref());
        let close = || {
            let owner = self.owner()?;
            self.state.store()?.close(record, retry.map(|attempt| (attempt, owner)))
        };
        run.recorded
            && self.report_if_err(close()).unwrap_or_else(|| {
                lock_unpoisoned(&self.unwritten).push(record.clone());
                false
            })
    }

    /// Sends the start pings beside the job, after a short head start, so that a server that
    /// hangs delays no job and holds no lock.
    pub(super) fn announce_start(self: &Arc<Self>, run: &Run, context: &Context) -> Option<Pending> {
        if !run.job.notifications.any_at(When::Start) {
            return None;
        }
        let (done, pending) = mpsc::channel();
        let (job, context) = (run.job.clone(), context.clone());
        self.spawn(move |supervisor| {
            supervisor.notify(&job, &context, Subject::Started);
            drop(done);
        });
        let _ = pending.recv_timeout(Duration::from_millis(300));
        Some(pending)
    }

    /// Everything that follows a run's last record, once its lock is free.
    pub(super) fn finalize(
        self: &Arc<Self>,
        run: &Run,
        context: Option<&Context>,
        End { record, tail, completes, .. }: End,
        start_pings: Option<Pending>,
    ) {
        let job = &run.job;
        let conclusion = (record.outcome != Outcome::Skipped).then(|| self.note_conclusion(run)).flatten();
        self.report(Report::Ended { record: record.clone().into(), excerpt: tail.excerpt(), retry_in: None });
        if record.outcome != Outcome::Skipped {
            let context = context.cloned().unwrap_or_else(|| self.context(job));
            if job.notifications.any_at_end() {
                let (job, context, record, tail) =
                    (job.clone(), context.clone(), record.clone(), tail.clone());
                let conclusion = conclusion.clone();
                self.spawn(move |supervisor| {
                    let _conclusion = conclusion;
                    let _ = start_pings.map(|pending| pending.recv());
                    let output = || supervisor.kept_output(&record, &tail);
                    supervisor.notify(
                        &job,
                        &context,
                        Subject::Ended { record: &record, tail: &tail, output: &output },
                    );
                });
            }
            self.run_hooks(run, &context, &record, &tail);
        }
        if completes {
            self.start_followers(run);
        }
        if (run.recorded || run.attempt.shared)
            && (record.outcome != Outcome::Skipped || record.trigger.is_timed())
        {
            self.alert_if_changed(job, None);
        }
        if run.recorded {
            self.report_if_err(self.state.prune(&job.id, job.retention, Utc::now()));
        }
    }

    fn run_hooks(&self, run: &Run, context: &Context, record: &Record, tail: &Tail) {
        let (job, hooks) = (&run.job, &run.job.hooks);
        let (key, specific) = match record.outcome {
            Outcome::Succeeded => ("on_success", &hooks.on_success),
            _ => ("on_failure", &hooks.on_failure),
        };
        // `after` cleans up, which is unsafe without the job's own folder and variables.
        let after = hooks.after.iter().filter(|_| context.obstacle.is_none());
        let scripts: Vec<_> = specific
            .iter()
            .map(|script| (key, script))
            .chain(after.map(|script| ("after", script)))
            .collect();
        if scripts.is_empty() {
            return;
        }
        let copy =
            (context.account().is_some() || !run.recorded || self.state.ensure_log(record.id).is_err())
                .then(|| self.copy_log(context, record, tail).ok())
                .flatten();
        let log = copy.as_ref().map_or_else(|| self.state.log_path(record.id), |copy| copy.path().to_owned());
        let status = record.shell_status().map(|status| status.to_string()).unwrap_or_default();
        let variables = [
            ("SCHED_OUTCOME", OsStr::new(record.outcome.word())),
            ("SCHED_EXIT_CODE", OsStr::new(&status)),
            ("SCHED_LOG", log.as_os_str()),
        ];
        for (key, script) in scripts {
            let limits =
                Limits { timeout: Some(HOOK_TIMEOUT), kill_after: Duration::from_secs(1), stop: None };
            let extras = ProcessOptions { variables: &variables, ..ProcessOptions::default() };
            let how = match context
                .start(script, &record.attempt(), extras)
                .and_then(|hook| hook.run_to_end(limits))
            {
                Ok((ending, _)) if ending.stopped_by.is_some() => "did not end in 60s".to_owned(),
                Ok((ending, _)) if ending.exit == Exit::Code(0) => continue,
                Ok((ending, tail)) if tail.bytes().is_empty() => format!("failed: {}", ending.exit),
                Ok((ending, tail)) => {
                    format!("failed: {}: {}", ending.exit, crate::text::one_line(&tail.excerpt()))
                }
                Err(error) => format!("could not start: {error}"),
            };
            self.warn(&job.id, format!("the `{key}` hook {} {how}", quoted(script)));
        }
    }

    /// The log for a hook that cannot read the state folder.
    fn copy_log(&self, context: &Context, record: &Record, tail: &Tail) -> std::io::Result<NamedTempFile> {
        let mut copy = NamedTempFile::with_prefix("sched-")?;
        copy.write_all(&self.kept_output(record, tail))?;
        rustix::fs::fchown(copy.as_file(), context.account().map(|account| account.user), None)?;
        Ok(copy)
    }

    fn kept_output(&self, record: &Record, tail: &Tail) -> Vec<u8> {
        let log = LogReader::new(record.id).read(&self.state).unwrap_or_default();
        if log.len() < tail.bytes().len() { tail.bytes().to_owned() } else { log }
    }

    /// Whether any notification was delivered.
    pub(super) fn notify(&self, job: &Job, context: &Context, subject: Subject) -> bool {
        let results = Message { job, subject, variable: &|name| context.variable(name) }.send();
        for failure in results.iter().filter_map(|result| result.as_ref().err()) {
            self.warn(&job.id, failure.clone());
        }
        results.iter().any(Result::is_ok)
    }
}
