//! What gives a file further events: `events_from` or `laravel`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::diagnostic::Diagnostic;
use super::job::Job;
use super::key::TopKey;
use super::laravel::LaravelApp;

#[derive(Clone, Debug)]
pub struct Generator {
    /// Tells it from its app's others, and stays the same through edits and deploys.
    pub key: String,
    pub kind: GeneratorKind,
    /// How long an answer serves. Without it, the generator is asked at every tick.
    pub refresh: Option<Duration>,
    /// The app, and the account, shell and variables of the file's `defaults`.
    pub job: Arc<Job>,
}

#[derive(Clone, Debug, Hash)]
pub enum GeneratorKind {
    Command { script: String, watch: Vec<PathBuf> },
    Laravel(LaravelApp),
}

/// What a generator has said. The state keeps the last good one as JSON.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// A command's output, or a Laravel application's listing.
    pub text: String,
    /// The files that a Laravel application has named, from its folder.
    pub files: Vec<String>,
    /// `None` if it serves only the tick that asked.
    pub basis: Option<Basis>,
    /// If some of its events have mistakes, the text of the last answer in which none had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<String>,
}

/// What tells whether an answer still holds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Basis {
    pub asked_at: DateTime<Utc>,
    /// A hash of the generator and of its watched files.
    pub stamp: u64,
    /// A person's shell may have other variables than cron, so a tick trusts only a tick's answer.
    pub is_of_tick: bool,
}

/// An answer, or why there is none.
pub type Reply = Result<Arc<Answer>, String>;

/// What there is to read of a generator now.
pub struct Answers {
    /// `None` if the kept one still holds.
    pub new: Option<Reply>,
    /// The last good one.
    pub kept: Option<Arc<Answer>>,
}

/// Runs generators and remembers their answers, for a loader that itself only reads.
pub trait Generators: Sync {
    fn ask(&self, generator: &Generator) -> Answers;

    /// Its new answer is a good one, though single events may have mistakes.
    fn keep(&self, generator: &Generator, answer: &Arc<Answer>);

    fn note_failure(&self, generator: &Generator, reply: &Reply);
}

/// What a schedule's generators have contributed to it.
#[derive(Clone, Debug, Default)]
pub struct Generated {
    pub generators: Vec<Generator>,
    /// How many of the schedule's errors are theirs.
    pub errors: usize,
    /// Those of the generators whose last good answer serves in place of the new one.
    pub errors_with_fallback: HashSet<Diagnostic>,
    /// Changes when their answers or their errors do.
    pub hash: u64,
    /// For `check`: why an application is listed at every tick.
    pub notes: Vec<String>,
    /// An answer depends on the real clock, so a daemon cannot ask for it ahead of its minute.
    pub is_for_present_minute: bool,
    pub unasked: Vec<Unasked>,
}

/// A file whose generators have not been run, so that its app may have more events.
#[derive(Clone, Debug)]
pub struct Unasked {
    /// As [`Generator::job`].
    pub job: Arc<Job>,
    pub inputs: GeneratorInputs,
}

/// A hash of each key of a file that shapes its generated events.
pub type GeneratorInputs = Vec<(TopKey, u64)>;
