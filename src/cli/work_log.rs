//! What `sched work` prints: each start, end and skip, and every line of each job's output.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use super::buffer::{LogBuffer, Stream};
use super::output::{BOLD, DIM, paint};
use crate::model::name::EventId;
use crate::model::record::{Attempt, Outcome, RunId};
use crate::output::Cleaner;
use crate::run::{Observer, Report};
use crate::scheduler::daemon::WatchedSchedule;
use crate::sys::lock_unpoisoned;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone)]
pub struct Log {
    format: LogFormat,
    watched: Arc<WatchedSchedule>,
    buffer: Arc<LogBuffer>,
    /// For each running job, with its last line while that lacks its end.
    cleaners: Arc<Mutex<HashMap<RunId, Cleaner>>>,
}

impl Log {
    pub fn start(format: LogFormat, watched: Arc<WatchedSchedule>) -> io::Result<Self> {
        Ok(Self { format, watched, buffer: LogBuffer::start()?, cleaners: Arc::default() })
    }

    pub fn flush(&self) {
        self.buffer.flush();
    }

    fn line(
        &self,
        kind: &str,
        subject: (Option<&EventId>, Option<RunId>),
        message: &str,
        details: Option<Value>,
    ) -> String {
        let (event, run) = subject;
        let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        match self.format {
            LogFormat::Text => {
                let name =
                    event.map_or_else(|| "sched".to_owned(), |event| self.watched.current().label(event));
                let separator = if kind == "output" { " |" } else { ":" };
                format!("{} {}{separator} {message}\n", paint(DIM, time), paint(BOLD, name))
            }
            LogFormat::Json => {
                let (app, event) = event.map(|event| (&event.app, &event.name)).unzip();
                let mut object = json!({ "time": time, "type": kind, "app": app, "event": event, "run_id": run, "message": message });
                if let (Some(object), Some(Value::Object(details))) = (object.as_object_mut(), details) {
                    object.extend(details);
                }
                format!("{object}\n")
            }
        }
    }

    fn output_line(&self, attempt: &Attempt, text: &str) -> String {
        self.line("output", (Some(&attempt.event), Some(attempt.id)), text.trim_end_matches('\n'), None)
    }

    fn send(&self, stream: Stream, text: String) {
        let dropped = self.buffer.send(stream, text);
        if dropped > 0 {
            let message = format!("{dropped} lines of this log were dropped, because nothing read it");
            self.buffer.send(Stream::Err, self.line("warning", (None, None), &message, None));
        }
    }
}

impl Observer for Log {
    fn report(&self, report: &Report) {
        let (kind, stream, details) = match report {
            // With many hosts, nearly every slot is another's.
            Report::Elsewhere { .. } => return,
            Report::Waiting { .. } => ("wait", Stream::Out, None),
            Report::Started { attempt, pid } => (
                "start",
                Stream::Out,
                Some(json!({ "slot": attempt.slot, "attempt": attempt.number, "pid": pid })),
            ),
            Report::Ended { record, .. } => {
                let rest = lock_unpoisoned(&self.cleaners).remove(&record.id).map(Cleaner::finish);
                if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
                    self.send(Stream::Out, self.output_line(&record.attempt(), &rest));
                }
                (
                    if record.outcome == Outcome::Skipped { "skip" } else { "end" },
                    Stream::Out,
                    Some(json!(record)),
                )
            }
            Report::Notice(_) => ("notice", Stream::Out, None),
            Report::Warning { .. } | Report::Earlier(_) | Report::ScheduleWarning(_) => {
                ("warning", Stream::Err, None)
            }
            Report::Error(_) => ("error", Stream::Err, None),
        };
        self.send(
            stream,
            self.line(kind, (report.event().as_ref(), report.run()), &report.headline(), details),
        );
    }

    fn output(&self, attempt: &Attempt, bytes: &[u8]) {
        let mut cleaner = lock_unpoisoned(&self.cleaners).remove(&attempt.id).unwrap_or_default();
        let mut lines = String::new();
        cleaner.push(bytes, |text| lines += &self.output_line(attempt, text));
        lock_unpoisoned(&self.cleaners).insert(attempt.id, cleaner);
        self.send(Stream::Out, lines);
    }
}
