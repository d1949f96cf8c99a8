//! What an alert says, before any format.

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};

use super::name::EventId;
use super::record::Record;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    #[default]
    Alert,
    Reminder,
    Recovery,
    Test,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Alert {
    pub kind: AlertKind,
    /// Its name is empty if the alert is about the whole app.
    pub subject: EventId,
    pub host: String,
    pub at: DateTime<Utc>,
    pub reasons: Vec<String>,
    pub last_run: Option<Record>,
    /// The last lines, without terminal codes or secrets.
    pub output: String,
    /// The command to run next.
    pub next: Option<String>,
    /// Which of the other addresses cannot be used.
    pub warnings: Vec<String>,
}

impl Alert {
    pub fn new(kind: AlertKind, subject: EventId) -> Self {
        let host = crate::sys::host_name().to_owned();
        Self { kind, subject, host, at: Utc::now().trunc_subsecs(0), ..Self::default() }
    }

    pub fn is_healthy(&self) -> bool {
        matches!(self.kind, AlertKind::Recovery | AlertKind::Test)
    }

    /// What happened and where, without the reasons.
    pub fn title(&self) -> String {
        let Self { subject, host, .. } = self;
        match self.kind {
            AlertKind::Alert => format!("{subject} on {host} is unhealthy"),
            AlertKind::Reminder => format!("{subject} on {host} is still unhealthy"),
            AlertKind::Recovery => format!("{subject} on {host} has recovered"),
            AlertKind::Test => format!("This is a test of the alerts of {subject} on {host}"),
        }
    }

    /// The title with the reasons, and a line for each warning.
    pub fn headline(&self) -> String {
        let colon = if self.reasons.is_empty() { "" } else { ": " };
        let warnings: String = self.warnings.iter().map(|warning| format!("\n{warning}")).collect();
        format!("{}{colon}{}{warnings}", self.title(), self.reasons.join("; "))
    }
}
