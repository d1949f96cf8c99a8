//! What the library refuses, and why.

use std::io;

use super::scheduler::EntryId;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A job was given a rule that cannot be read.
    #[error("job `{job}`: invalid rule `{rule}`: {reason}")]
    Rule {
        /// The job's name.
        job: String,
        /// The rule as it was given.
        rule: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A zone, a rule without a job, or a shell event is wrong or unknown.
    #[error("{0}")]
    Invalid(String),
    /// The entry was removed, or belongs to another scheduler.
    #[error("there is no entry {0:?}")]
    UnknownEntry(EntryId),
    /// The system refused a thread, or the state could not be used.
    #[error(transparent)]
    Io(#[from] io::Error),
}
