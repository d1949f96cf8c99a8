//! An error or a warning about a schedule.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::text::one_line;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: String,
    pub line: Option<u32>,
    pub event: Option<String>,
    pub key: Option<String>,
    pub message: String,
}

impl Diagnostic {
    pub fn error(file: &Path, line: Option<u32>, message: impl Into<String>) -> Self {
        let file = file.to_string_lossy().into_owned();
        Self { severity: Severity::Error, file, line, event: None, key: None, message: message.into() }
    }

    pub fn warning(file: &Path, line: Option<u32>, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(file, line, message) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", one_line(&self.file))?;
        if let Some(line) = self.line {
            write!(formatter, ":{line}")?;
        }
        formatter.write_str(match self.severity {
            Severity::Error => ": error: ",
            Severity::Warning => ": warning: ",
        })?;
        match (self.event.as_deref().map(one_line), self.key.as_deref().map(one_line)) {
            (Some(event), Some(key)) => write!(formatter, "event `{event}`, key `{key}`: ")?,
            (Some(event), None) => write!(formatter, "event `{event}`: ")?,
            (None, Some(key)) => write!(formatter, "key `{key}`: ")?,
            (None, None) => {}
        }
        formatter.write_str(&one_line(&self.message))
    }
}
