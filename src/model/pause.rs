//! A pause of an event or an app.

use chrono::serde::ts_seconds_option;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reason::Reason;
use crate::text::{one_line, rfc3339};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseScope {
    App,
    Event,
}

/// Stored as JSON. A pause that release 92f9112 has set has none of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PauseNote {
    pub by: Option<String>,
    #[serde(with = "ts_seconds_option")]
    pub since: Option<DateTime<Utc>>,
    /// The first instant that is no longer paused.
    #[serde(with = "ts_seconds_option", skip_serializing_if = "Option::is_none")]
    pub until: Option<DateTime<Utc>>,
    pub reason: Option<String>,
}

impl PauseNote {
    /// In bytes.
    const MAX_REASON: usize = 1000;

    /// `show` writes a time for an error.
    pub fn new(
        author: String,
        now: DateTime<Utc>,
        until: Option<DateTime<Utc>>,
        reason: Option<&str>,
        show: fn(DateTime<Utc>) -> String,
    ) -> Result<Self, String> {
        if let Some(until) = until.filter(|until| *until <= now) {
            return Err(format!("the pause would end at {}, which has passed", show(until)));
        } else if reason.is_some_and(|reason| reason.len() > Self::MAX_REASON) {
            return Err(format!("a reason has at most {} bytes", Self::MAX_REASON));
        }
        let reason = reason.map(str::trim).filter(|reason| !reason.is_empty()).map(String::from);
        Ok(Self { by: Some(author), since: Some(now), until, reason })
    }

    pub fn is_over(&self, at: DateTime<Utc>) -> bool {
        self.until.is_some_and(|until| until <= at)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Pause {
    pub scope: PauseScope,
    #[serde(default)]
    pub note: PauseNote,
}

impl Pause {
    /// "the event is paused by ann@web-1 since … until …: disk swap"
    pub fn describe(&self) -> String {
        let PauseNote { by, since, until, reason } = &self.note;
        let parts = [
            Some(Reason::Paused(self.scope).to_string()),
            by.as_ref().map(|by| format!(" by {by}")),
            since.as_ref().map(|since| format!(" since {}", rfc3339(*since))),
            until.as_ref().map(|until| format!(" until {}", rfc3339(*until))),
            reason.as_ref().map(|reason| format!(": {reason}")),
        ];
        one_line(&parts.into_iter().flatten().collect::<String>()).into_owned()
    }

    /// As `list` and `status` print it.
    pub fn to_json(&self) -> Value {
        let PauseNote { by, since, until, reason } = &self.note;
        json!({ "scope": self.scope, "by": by, "since": since, "until": until, "reason": reason })
    }
}
