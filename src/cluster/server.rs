//! What the Redis server says of itself, and of an app's keys as a whole.

use std::collections::HashMap;

use chrono::serde::ts_milliseconds_option;
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::json;

use super::{Cluster, FULL, key};
use crate::model::name::Name;
use crate::state::Result;
use crate::text::one_line;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// When a tick first found the keys absent.
    #[serde(with = "ts_milliseconds_option")]
    pub created_at: Option<DateTime<Utc>>,
    /// The same, if a host has known earlier ones.
    #[serde(with = "ts_milliseconds_option")]
    pub lost_at: Option<DateTime<Utc>>,
    /// When output was last removed for lack of memory.
    #[serde(with = "ts_milliseconds_option")]
    pub output_removed_at: Option<DateTime<Utc>>,
    /// The names that two executors have.
    pub twins: Vec<Name>,
    is_full: bool,
    /// Of all writes, in its own words.
    refusal: Option<String>,
}

impl Condition {
    /// Why no run can start.
    pub fn fault(&self) -> Option<String> {
        let cause = self.refusal.as_deref().or(self.is_full.then_some(FULL))?;
        Some(format!("cannot use Redis: {}", one_line(cause)))
    }
}

impl Cluster {
    pub fn condition(&self, app: &Name) -> Result<Condition> {
        self.call(app, "condition", json!({}))
    }

    /// The same for a tick. `created_at` is what this host has had from its last one.
    pub fn check_in(&self, app: &Name, created_at: Option<DateTime<Utc>>) -> Result<Condition> {
        self.call(app, "check_in", json!({ "created_at": created_at.map(|at| at.timestamp_millis()) }))
    }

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
