//! Where a job's output goes: the capped log, the user's file, the tail and the observer.

use std::fs::File;
use std::io::{self, Write};

use super::{Run, Supervisor};
use crate::state::LogWriter;
use crate::sys::process::Tail;

pub(super) struct Capture<'a> {
    supervisor: &'a Supervisor,
    run: &'a Run,
    log: Option<LogWriter<'a>>,
    pub file: Option<File>,
    /// Why the user's file lacks some of the output.
    pub file_error: Option<io::Error>,
    tail: Tail,
}

impl<'a> Capture<'a> {
    pub fn new(supervisor: &'a Supervisor, run: &'a Run) -> Self {
        let log = run.recorded.then(|| LogWriter::new(&supervisor.state, run.attempt.id));
        Self { supervisor, run, log, file: None, file_error: None, tail: Tail::default() }
    }

    /// A destination that fails is dropped, and the job goes on.
    pub fn write(&mut self, bytes: &[u8]) {
        self.tail.push(bytes);
        self.log.take_if(|log| self.supervisor.report_if_err(log.write(bytes)).is_none());
        if let Some(Err(error)) = self.file.as_mut().map(|file| file.write_all(bytes)) {
            (self.file, self.file_error) = (None, Some(error));
        }
        self.run.lease().inspect(|lease| lease.note_output());
        self.supervisor.observer.output(&self.run.attempt, bytes);
    }

    pub fn close(self) -> Tail {
        if let Some(log) = self.log {
            self.supervisor.report_if_err(log.close());
        }
        self.tail
    }
}
