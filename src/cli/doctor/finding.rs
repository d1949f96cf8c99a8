//! One line of the report.

use anstyle::Style;
use serde::Serialize;

use crate::cli::output::{GREEN, RED, YELLOW};

#[derive(Serialize)]
pub struct Finding {
    pub check: Check,
    pub verdict: Verdict,
    pub message: String,
    /// A shell command. Every fault has one.
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(into = "&str")]
pub enum Check {
    Schedule,
    Install,
    Daemon,
    Ticks,
    Commands,
    State,
    Clock,
    Zones,
    Redis,
    Alerts,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(into = "&str")]
pub enum Verdict {
    Ok,
    /// It works for now.
    Warning,
    Unknown,
    Fault,
}

impl Check {
    pub fn word(self) -> &'static str {
        ["schedule", "install", "daemon", "ticks", "commands", "state", "clock", "zones", "redis", "alerts"]
            [self as usize]
    }

    fn finding(self, verdict: Verdict, message: impl Into<String>, fix: Option<String>) -> Finding {
        Finding { check: self, verdict, message: message.into(), fix }
    }

    pub fn ok(self, message: impl Into<String>) -> Finding {
        self.finding(Verdict::Ok, message, None)
    }

    pub fn unknown(self, message: impl Into<String>) -> Finding {
        self.finding(Verdict::Unknown, message, None)
    }

    pub fn warning(self, message: impl Into<String>, fix: impl Into<String>) -> Finding {
        self.finding(Verdict::Warning, message, Some(fix.into()))
    }

    pub fn fault(self, message: impl Into<String>, fix: impl Into<String>) -> Finding {
        self.finding(Verdict::Fault, message, Some(fix.into()))
    }

    /// The findings or, if there are none, that all is well.
    pub fn or_ok(self, findings: Vec<Finding>, message: impl Into<String>) -> Vec<Finding> {
        if findings.is_empty() { vec![self.ok(message)] } else { findings }
    }
}

impl Verdict {
    pub fn word(self) -> &'static str {
        ["ok", "warning", "unknown", "fault"][self as usize]
    }

    pub fn style(self) -> Style {
        [GREEN, YELLOW, YELLOW, RED.bold()][self as usize]
    }
}

impl From<Check> for &str {
    fn from(check: Check) -> Self {
        check.word()
    }
}

impl From<Verdict> for &str {
    fn from(verdict: Verdict) -> Self {
        verdict.word()
    }
}
