//! The process that does an attempt's work: a shell, this program for a function, or PHP for a Laravel task.

use std::fs::File;
use std::io;

use super::Run;
use super::lane::Lane;
use super::laravel::Worker;
use crate::model::callee::Callee;
use crate::model::reason::Reason;
use crate::model::record::Outcome;
use crate::sys::linux;
use crate::sys::process::{Exit, Process, ProcessEnd, ProcessOptions};
use crate::sys::tree::Usage;

/// The hidden command that runs one of a program's functions.
pub const CALL_COMMAND: &str = "__call";

pub(super) enum Action {
    Own(Box<Process>),
    Task(Box<Worker>),
}

pub(super) struct ActionEnd {
    pub exit: Exit,
    /// Only of a process that goes on to other work.
    pub usage: Option<Usage>,
    /// It has failed whatever its exit code.
    pub failure: Option<Reason>,
}

impl Action {
    /// `sink` gets what the process has printed before.
    pub fn start(
        run: &Run,
        lane: &mut Lane,
        options: ProcessOptions,
        sink: &mut dyn FnMut(&[u8]),
    ) -> io::Result<Self> {
        let context = run.context();
        let command = match run.job.callee.as_deref() {
            None => context.shell_command(&run.job.script())?,
            Some(Callee::Function(name)) => {
                let mut command = context.command(linux::OWN_PROGRAM);
                command.name = std::env::args_os().next().unwrap_or_default();
                command.args([CALL_COMMAND, name]);
                command
            }
            Some(Callee::Laravel(_)) => {
                let mut worker = lane.worker.take().ok_or(io::ErrorKind::NotConnected)?;
                sink(worker.go(run, options.limits).bytes());
                return Ok(Self::Task(worker));
            }
        };
        Ok(Self::Own(context.start_for(command, Some(&run.attempt), options)?.into()))
    }

    pub fn process(&mut self) -> &mut Process {
        match self {
            Self::Own(process) => process,
            Self::Task(worker) => worker.process(),
        }
    }

    /// Once the wait for its process is over.
    pub fn result(&mut self, run: &Run, end: &ProcessEnd) -> ActionEnd {
        match self {
            Self::Own(_) => ActionEnd { exit: end.exit, usage: None, failure: None },
            Self::Task(worker) => worker.task_end(run, end),
        }
    }

    /// `file` gets the further output of any daemon that a command has left.
    pub fn release(self, run: &Run, lane: &mut Lane, outcome: Outcome, file: Option<File>) -> io::Result<()> {
        match self {
            Self::Own(process) => return process.release(file),
            Self::Task(worker) => lane.worker.give_back(worker, run, outcome),
        }
        Ok(())
    }
}
