//! How much of an event's history is kept.

use serde::{Deserialize, Serialize};

use super::size::Size;

#[derive(Clone, Copy, Debug, Hash, Serialize, Deserialize)]
pub struct Retention {
    pub days: u32,
    pub runs: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<OutputLimit>,
}

/// `keep_output`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OutputLimit {
    pub bytes: Size,
    /// Names the events that share it: a hash of their app and of their file's name.
    pub group: u32,
}

impl Retention {
    /// For when the schedule's wish is unknown.
    pub const FOREVER: Self = Self { days: u32::MAX, runs: u32::MAX, output: None };

    /// Skips get the room that real runs leave, and at least a tenth besides.
    pub fn skips_beside(self, real_runs: i64) -> i64 {
        let runs = i64::from(self.runs);
        (runs - real_runs).max(runs / 10).max(1)
    }
}

impl Default for Retention {
    fn default() -> Self {
        Self { days: 30, runs: 1000, output: None }
    }
}
