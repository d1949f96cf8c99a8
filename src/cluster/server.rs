//! What the Redis server says of itself.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde_json::json;

use super::{Cluster, key};
use crate::model::name::Name;
use crate::state::Result;

impl Cluster {
    /// It goes through the script, and so also shows that the account may use the app's keys.
    pub fn clock(&self, app: &Name) -> Result<DateTime<Utc>> {
        Ok(DateTime::from_timestamp_millis(self.call(app, "clock", json!({}))?).unwrap_or_default())
    }

    /// The fields of INFO. `None` if the account may not ask.
    pub fn info(&self, app: &Name) -> Option<HashMap<String, String>> {
        let text = self.client().ok()?.info(&key(app, "format")).ok()?;
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        Some(fields.map(|(name, value)| (name.to_owned(), value.trim().to_owned())).collect())
    }
}
