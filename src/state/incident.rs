//! What has happened to the state folder, for the tick to print and for `status` to tell.

use std::fs::{self, File};
use std::io::Write;

use chrono::{DateTime, TimeDelta, Utc};

use super::State;
use super::folder::Folder;
use crate::sys::lock_unpoisoned;

/// How long `status` mentions one.
pub const REMEMBERED: TimeDelta = TimeDelta::days(1);

/// Each has been dealt with by the time that it is noted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Incident {
    Damaged,
    Deleted,
    Restored,
    Copied,
    Unrecorded,
    OutputRemoved,
}

impl Incident {
    const ALL: &[Self] =
        &[Self::Damaged, Self::Deleted, Self::Restored, Self::Copied, Self::Unrecorded, Self::OutputRemoved];

    /// Its word in the file, and what to tell.
    fn text(self) -> (&'static str, &'static str) {
        match self {
            Self::Damaged => (
                "damaged",
                "state.db was damaged, and has been rebuilt from what could be read; no slot runs twice, but history may have gaps",
            ),
            Self::Deleted => (
                "deleted",
                "state.db was deleted, and has been made anew without its history; if its whole folder was, set any pauses again",
            ),
            Self::Restored => (
                "restored",
                "state.db was replaced by an older copy; no slot runs twice, but history lacks the runs since that copy",
            ),
            Self::Copied => (
                "copied",
                "the state folder is a copy, which may not know of the latest runs, so no earlier slot is caught up; `sched run --at` serves one",
            ),
            Self::Unrecorded => (
                "unrecorded",
                "jobs ran while state.db could not be written; their slots do not run again, but history may lack them",
            ),
            Self::OutputRemoved => (
                "output-removed",
                "the state's volume was full, so the oldest output was removed; free some space, or set `keep_output`",
            ),
        }
    }

    /// Whether the process that meets it prints it too. The others may recur each minute.
    fn is_printed(self) -> bool {
        !matches!(self, Self::Unrecorded | Self::OutputRemoved)
    }
}

impl Folder {
    /// The file has the latest time of each kind.
    pub(super) fn note_incident(&self, incident: Incident) {
        let mut noted = self.incidents();
        noted.retain(|(_, other)| *other != incident);
        noted.push((Utc::now(), incident));
        let text: String = noted
            .iter()
            .map(|(at, incident)| format!("{} {}\n", at.timestamp(), incident.text().0))
            .collect();
        let path = self.join("incidents");
        // The note is not worth failing for, nor removing more output.
        let _ = self.create_if_room(&path, File::options().write(true)).and_then(|mut file| {
            file.write_all(text.as_bytes())?;
            file.set_len(text.len() as u64)
        });
        if incident.is_printed() {
            lock_unpoisoned(&self.unreported).push(format!("in {}, {}", self.display(), incident.text().1));
        }
    }

    pub(super) fn has_had_incident(&self) -> bool {
        !self.incidents().is_empty()
    }

    fn incidents(&self) -> Vec<(DateTime<Utc>, Incident)> {
        let parse = |line: &str| {
            let (at, word) = line.split_once(' ')?;
            let incident = Incident::ALL.iter().find(|incident| incident.text().0 == word)?;
            Some((DateTime::from_timestamp_secs(at.parse().ok()?)?, *incident))
        };
        fs::read_to_string(self.join("incidents")).unwrap_or_default().lines().filter_map(parse).collect()
    }
}

impl State {
    /// What has happened in the last day, and when.
    pub fn recent_incidents(&self, now: DateTime<Utc>) -> Vec<(DateTime<Utc>, &'static str)> {
        let recent = self.folder.incidents().into_iter().filter(|(at, _)| (now - *at).abs() < REMEMBERED);
        recent.map(|(at, incident)| (at, incident.text().1)).collect()
    }

    /// What this process has met since the last call.
    pub fn take_unreported_incidents(&self) -> Vec<String> {
        std::mem::take(&mut lock_unpoisoned(&self.folder.unreported))
    }
}
