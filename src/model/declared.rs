//! What a file declares at its top level, for any event of its app to name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::NaiveDate;

use super::diagnostic::{Diagnostic, Severity};
use super::key::TopKey;
use super::name::Name;
use crate::timing::Calendar;

#[derive(Clone, Debug)]
pub struct Declared<T> {
    pub app: Name,
    pub name: Name,
    pub file: Arc<Path>,
    pub line: u32,
    /// `None` if it has a mistake, which has been reported.
    pub value: Option<T>,
}

impl<T> Declared<T> {
    pub fn diagnostic(&self, severity: Severity, key: TopKey, message: &str) -> Diagnostic {
        let (line, message) =
            (Some(self.line).filter(|line| *line > 0), format!("`{}`: {message}", self.name));
        Diagnostic {
            severity,
            key: Some(key.name().to_owned()),
            ..Diagnostic::error(&self.file, line, message)
        }
    }
}

#[derive(Clone, Debug)]
pub struct ReadCalendar {
    pub calendar: Calendar,
    /// That of the file which ends first or, without a file, of `dates`. `None` if they repeat for ever.
    pub last_holiday: Option<NaiveDate>,
    /// About entries that may not be meant as they are read.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Declarations {
    pub calendars: Vec<Declared<ReadCalendar>>,
    /// Whether or not they could be read.
    pub calendar_files: Vec<PathBuf>,
    /// With their limits.
    pub pools: Vec<Declared<u32>>,
}

impl Declarations {
    pub fn append(&mut self, mut more: Self) {
        self.calendars.append(&mut more.calendars);
        self.calendar_files.append(&mut more.calendar_files);
        self.pools.append(&mut more.pools);
    }
}
