//! Results of shared runs that could not be sent to Redis yet.

use std::fs;
use std::path::PathBuf;

use super::{Result, State, entries_in, remove};
use crate::model::name::Name;
use crate::model::record::RunId;

impl State {
    fn outbox(&self, app: &Name) -> PathBuf {
        self.app_file(app, "outbox")
    }

    pub fn add_to_outbox(&self, app: &Name, run: RunId, result: &[u8]) -> Result<()> {
        self.folder.replace_file(&self.outbox(app).join(run.to_string()), result)
    }

    pub fn outbox_entries(&self, app: &Name) -> impl Iterator<Item = (RunId, Vec<u8>)> {
        let entries = entries_in(&self.outbox(app));
        entries.filter_map(|entry| {
            Some((entry.file_name().to_str()?.parse().ok()?, fs::read(entry.path()).ok()?))
        })
    }

    /// Of several callers only one gets `true`.
    pub fn remove_from_outbox(&self, app: &Name, run: RunId) -> Result<bool> {
        remove(&self.outbox(app).join(run.to_string()))
    }
}
