//! Where a job's output goes: the capped log, the user's file, the tail and the observer.

use std::fs::File;
use std::io::{self, Write};

use super::Run;
use crate::output::{Masker, Tail};
use crate::state::LogWriter;

pub(super) struct Capture<'a> {
    run: &'a Run,
    log: Option<LogWriter<'a>>,
    pub file: Option<File>,
    /// Why the user's file lacks some of the output.
    pub file_error: Option<io::Error>,
    masker: Masker,
    tail: Tail,
}

impl<'a> Capture<'a> {
    pub fn new(run: &'a Run) -> Self {
        let log =
            run.attempt.kind.keeps_record().then(|| LogWriter::new(&run.supervisor.state, run.attempt.id));
        Self {
            run,
            log,
            file: None,
            file_error: None,
            masker: run.context().masker.clone(),
            tail: Tail::default(),
        }
    }

    /// A destination that fails is dropped, and the job goes on.
    pub fn write(&mut self, bytes: &[u8]) {
        if let Some(file) = &mut self.file
            && let Err(error) = file.write_all(bytes)
        {
            (self.file, self.file_error) = (None, Some(error));
        }
        let mut masker = std::mem::take(&mut self.masker);
        masker.push(bytes, |masked| self.write_masked(masked));
        self.masker = masker;
    }

    /// To all but the user's file, which gets the secrets too.
    fn write_masked(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let Run { supervisor, attempt, coordinator, .. } = self.run;
        self.tail.push(bytes);
        if let Some(log) = &mut self.log
            && let Err(error) = log.write(bytes)
        {
            // Otherwise the state's trouble has been reported.
            if self.run.recorded {
                supervisor.report_error(error);
            }
            self.log = None;
        }
        coordinator.output_written();
        supervisor.observer.output(attempt, bytes);
    }

    pub fn close(mut self) -> Tail {
        let held = self.masker.finish();
        self.write_masked(&held);
        let Run { supervisor, attempt, job, recorded, .. } = self.run;
        if let Some(log) = self.log {
            supervisor.report_if_err(log.close());
        }
        if let Some(limit) = job.retention.output.filter(|_| *recorded) {
            supervisor.report_if_err(supervisor.state.count_output(attempt.id, limit));
        }
        self.tail
    }
}
