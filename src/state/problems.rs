//! What is wrong with the state folder now, for `status` and for the alerts of apps.

use std::fs::File;

use super::{Error, State};
use crate::model::app_alerts::Fault;
use crate::model::name::Name;

impl State {
    /// What is wrong now, each with what to do about it.
    pub fn problems(&self) -> Vec<(Fault, String)> {
        self.problems_with(match self.is_full() {
            true => Some(Error::Full(self.folder.to_path_buf())),
            false if self.store.is_open() => self.store.write_error(),
            false => self.check_format().err(),
        })
    }

    /// As far as can be told without a write.
    pub fn looks_healthy(&self) -> bool {
        !self.is_full() && self.folder.damaged_copies().is_empty()
    }

    /// What is wrong after an error, found by trying what a tick of these apps writes.
    pub fn problems_by_writing(&self, apps: &[Name]) -> Vec<(Fault, String)> {
        let heartbeat =
            |app| self.folder.create(&self.app_file(app, "tick"), File::options().write(true)).err();
        let is_full = self.is_full() || self.folder.refuses_writes_for_space();
        let error =
            self.check_format().err().or_else(|| is_full.then(|| Error::Full(self.folder.to_path_buf())));
        let error = error.or_else(|| self.prepare().err()).or_else(|| apps.iter().find_map(heartbeat));
        self.problems_with(error.or_else(|| self.store.write_error()))
    }

    fn problems_with(&self, unwritable: Option<Error>) -> Vec<(Fault, String)> {
        let damaged = self.folder.damaged_copies().into_iter().map(|copy| {
            let pattern = shell_escape::unix::escape(copy.to_string_lossy()) + "*";
            format!(
                "the database was damaged and has been replaced; jobs go on. Check the disk, and then remove the damaged copy: rm {pattern}"
            )
        });
        let unwritable = unwritable.map(|error| match error {
            Error::Full(_) => (Fault::StateFull, error.to_string()),
            Error::Busy(_) => (Fault::StateBusy, error.to_string()),
            _ => (Fault::StateUnusable, error.to_string()),
        });
        unwritable.into_iter().chain(damaged.map(|text| (Fault::StateDamaged, text))).collect()
    }

    pub fn is_full(&self) -> bool {
        self.folder.is_full()
    }
}
