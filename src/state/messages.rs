//! What a tick is to print: the errors that it repeats only hourly, and messages from background runs.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use chrono::{DateTime, Utc};

use super::apps::{Stamp, read_stamp};
use super::{Result, State, absent_as_none, at, file_name, remove};
use crate::model::name::Name;
use crate::model::record::RunId;

impl State {
    fn complaint_file(&self, schedule: &str) -> PathBuf {
        self.folder.join("complaints").join(file_name(schedule))
    }

    pub fn has_printed_errors(&self, schedule: &str) -> bool {
        self.complaint_file(schedule).exists()
    }

    /// Whether these errors of a schedule are new, or were last printed an hour ago or more.
    pub fn should_print_errors(&self, schedule: &str, errors: Option<u64>, now: DateTime<Utc>) -> bool {
        let path = self.complaint_file(schedule);
        let Some(fingerprint) = errors else {
            let _ = remove(&path);
            return false;
        };
        let last = read_stamp(path.clone()).filter(|last| last.fingerprint == fingerprint);
        let due = last.is_none_or(|last| (now - last.at).abs().num_hours() >= 1);
        if due {
            // If this fails the errors are only printed more often.
            let _ = self.folder.write_stamp(path, Stamp { at: now, fingerprint });
        }
        due
    }

    /// Leaves a message for the next tick to print, from a supervisor that has no output.
    pub fn leave_message(&self, app: &Name, message: &str) -> Result<()> {
        const MAX: u64 = 1 << 20;
        let path = self.app_file(app, "untold");
        let mut file = self.folder.create(&path, File::options().append(true))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > MAX) {
            return Ok(());
        }
        file.write_all(format!("{message}\n").as_bytes()).map_err(at(&path))
    }

    /// The messages left since the last call. Of several callers only one gets them.
    pub fn take_messages(&self, app: &Name) -> Option<String> {
        let taken = self.app_file(app, &format!("untold-{}", RunId::random()));
        absent_as_none(fs::rename(self.app_file(app, "untold"), &taken)).ok()??;
        let bytes = fs::read(&taken).ok()?;
        let _ = remove(&taken);
        Some(String::from_utf8_lossy(&bytes).trim_end().to_owned()).filter(|text| !text.is_empty())
    }
}
