//! The history, one page at a time.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::Deserialize;

use crate::model::record::{Record, RunId};
use crate::project::Project;
use crate::state::{self, Filter};

/// A position in the history, as `ID-START`. The start keeps it valid after that run is pruned.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Cursor(RunId, DateTime<Utc>);

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = |(id, start): (&str, &str)| {
            Some(Self(id.parse().ok()?, DateTime::from_timestamp_millis(start.parse().ok()?)?))
        };
        text.split_once('-').and_then(read).ok_or("take it from the link to the next page")
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.0, self.1.timestamp_millis())
    }
}

pub struct RunList {
    /// Newest first.
    pub runs: Vec<Record>,
    /// Where the next page starts, if there is one.
    pub older: Option<Cursor>,
}

impl RunList {
    /// The filter's limit is the size of the page.
    pub fn read(project: &Project, filter: Filter, before: Option<Cursor>) -> state::Result<Self> {
        let (size, before) = (filter.limit, before.map(|Cursor(id, start)| (id, start)));
        Ok(Self::first_of(&project.history(&Filter { before, limit: size + 1, ..filter })?, size))
    }

    pub fn first_of(records: &[Record], size: u32) -> Self {
        let (runs, rest) = records.split_at(records.len().min(size as usize));
        let older = rest.first().and(runs.last()).map(|last| Cursor(last.id, last.started_at));
        Self { runs: runs.to_vec(), older }
    }
}
