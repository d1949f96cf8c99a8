//! One PHP process for a lane's tasks, as Laravel has for a minute's. While it works on a task it is that run's
//! process, under the run's limits. A task that fails ends it, and the next task boots another.

use std::io;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::locks::has_ended;
use super::php::{Php, Received};
use super::protocol::{Reply, Request, Variables};
use crate::model::laravel::{LaravelApp, LaravelTask};
use crate::model::reason::{Declined, Reason};
use crate::model::record::RunId;
use crate::output::Tail;
use crate::run::action::ActionEnd;
use crate::run::context::Context;
use crate::run::{NotStarted, Run, Supervisor};
use crate::sys::exec::ChildOptions;
use crate::sys::process::{Exit, Limits, Process, ProcessEnd, ProcessOptions, StopCause};
use crate::sys::tree::Usage;
use crate::text::{one_line, start_of};

/// For the boot and the filters, and for the application's end. Laravel itself has no limit.
const STEP_LIMIT: Duration = Duration::from_secs(600);

/// A shorter `timeout` is meant for the task, not for the boot.
const LEAST_STEP_LIMIT: Duration = Duration::from_secs(30);

pub struct Worker {
    pub(super) php: Php,
    app: LaravelApp,
    /// That of its latest run.
    context: Context,
    /// Its schedule was defined for this time.
    slot: DateTime<Utc>,
    /// PHP's own, once it has said it.
    pid: Option<i32>,
    pub(super) stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Idle,
    /// Its task has passed the filters.
    Ready(RunId),
    /// It has Laravel's locks too.
    Locked(RunId),
    /// It died on the way to that attempt, which is to fail with its output.
    Died(RunId),
}

impl Worker {
    pub(super) fn start(run: &Run, task: &LaravelTask, slot: DateTime<Utc>) -> io::Result<Self> {
        let (run_id, policy) = (run.attempt.id.to_string(), &run.job.policy);
        let options = ProcessOptions {
            run_id: Some(&run_id),
            child: ChildOptions { nice: policy.nice, ..ChildOptions::marked(run.attempt.id.command_mark()) },
            ..ProcessOptions::of_helper(STEP_LIMIT)
        };
        let php = Php::start(run.context(), &task.app, &[], options)?;
        Ok(Self {
            php,
            app: task.app.clone(),
            context: run.context().clone(),
            slot,
            pid: None,
            stage: Stage::Idle,
        })
    }

    /// `false` if the run needs a process of its own.
    pub(super) fn pass_to(&mut self, run: &Run, task: &LaravelTask, slot: DateTime<Utc>) -> bool {
        let id = run.attempt.id;
        let is_fit = (self.stage, self.slot, &self.app) == (Stage::Idle, slot, &task.app)
            && self.context.is_like(run.context())
            // What earlier tasks have left in memory must not count against it.
            && run.job.policy.memory_limit.is_none()
            && self.php.process.is_running();
        let pid = self.pid.filter(|_| is_fit);
        let is_passed =
            pid.is_some_and(|pid| self.php.process.pass_to(id.command_mark(), &id.to_string(), pid).is_ok());
        if is_passed {
            (self.context, self.php.printed) = (run.context().clone(), Tail::default());
        }
        is_passed
    }

    /// `Some` if Laravel holds the task back.
    pub(super) fn await_step(&mut self, run: &Run) -> Result<Option<Declined>, NotStarted> {
        let (id, limit) = (
            run.attempt.id,
            run.job.policy.timeout.map_or(STEP_LIMIT, |timeout| timeout.max(LEAST_STEP_LIMIT)),
        );
        let began = Instant::now();
        loop {
            self.stage = match self.php.listen(Duration::from_millis(250))? {
                Received::Nothing if began.elapsed() > limit => {
                    return Err(NotStarted::Failed(Reason::LaravelSilent(limit)));
                }
                Received::Nothing => {
                    run.wait_cancellable(Duration::ZERO)?;
                    continue;
                }
                Received::Reply(Reply::Held { run: holder }) => {
                    let has_ended = holder.parse().is_ok_and(|holder| has_ended(run, holder));
                    self.php.send(&Request::Tell { has_ended });
                    continue;
                }
                Received::Reply(Reply::Declined { declined, pid }) => {
                    (self.stage, self.pid) = (Stage::Idle, Some(pid));
                    return Ok(Some(declined));
                }
                Received::Reply(Reply::Ready { pid }) => {
                    self.pid = Some(pid);
                    Stage::Ready(id)
                }
                Received::Reply(Reply::Locked) => Stage::Locked(id),
                Received::Reply(_) => return Err(io::Error::other("PHP answered out of turn").into()),
                Received::Ended(_) => Stage::Died(id),
            };
            return Ok(None);
        }
    }

    /// Starts the task, and gives what PHP printed on the way to it.
    pub fn go(&mut self, run: &Run, limits: Limits) -> Tail {
        self.php.process.set_limits(limits);
        self.php.send(&Request::Go { variables: variables_of(run) });
        std::mem::take(&mut self.php.printed)
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.php.process
    }

    /// Once the wait for the task is over.
    pub(in crate::run) fn task_end(&mut self, run: &Run, end: &ProcessEnd) -> ActionEnd {
        let Ok(Some(Reply::Done { code, error, cpu_us, peak_memory_bytes })) = self.php.take_reply() else {
            return ActionEnd { exit: end.exit, usage: None, failure: Some(Reason::PhpEnded(end.exit)) };
        };
        self.stage = Stage::Idle;
        let failure = error.map(|error| start_of(&one_line(&run.context().masker.mask(&error)), 500));
        let usage = Usage { cpu: Duration::from_micros(cpu_us), peak_memory: peak_memory_bytes };
        ActionEnd { exit: Exit::Code(code), usage: Some(usage), failure: failure.map(Reason::TaskFailed) }
    }

    /// Work that a task has deferred is done only now, so a failure is worth a warning.
    pub(super) fn close(self, supervisor: &Supervisor) {
        let was_running = self.php.process.is_running();
        let how = match self.php.close(STEP_LIMIT, Some(&supervisor.stop)) {
            Ok((end, _)) if !was_running || (end.exit, end.stopped_by) == (Exit::Code(0), None) => return,
            Ok((ProcessEnd { stopped_by: Some(StopCause::Stop(_)), .. }, _)) => return,
            Ok((end, printed)) => self.context.masked(&printed).after(end.exit.to_string()),
            Err(error) => error.to_string(),
        };
        supervisor.warn(
            &self.context.job.id,
            format!("the application failed as it shut down after this task: {how}"),
        );
    }
}

pub(super) fn variables_of(run: &Run) -> Variables {
    run.context().run_variables(Some(&run.attempt)).into_iter().collect()
}
