//! How long each address has asked to be left alone, for all the events that share it.

use std::path::PathBuf;

use super::{Result, State, read_json};
use crate::model::alert_log::LastFailure;
use crate::model::alerting::AddressId;

impl State {
    fn rate_limit_file(&self, address: AddressId) -> PathBuf {
        self.folder.join("alerts").join(format!("limit-{}", address.file_name()))
    }

    /// The last one, which may be over.
    pub fn rate_limit(&self, address: AddressId) -> Option<LastFailure> {
        read_json(&self.rate_limit_file(address))
    }

    pub fn note_rate_limit(&self, address: AddressId, limit: &LastFailure) -> Result<()> {
        self.prepare()?;
        self.folder.write_file(&self.rate_limit_file(address), &serde_json::to_vec(limit).unwrap_or_default())
    }
}
