//! A Laravel application and its tasks.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::job::any_path;
use super::name::Name;

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct LaravelApp {
    /// With its links kept, so that it follows a deploy.
    #[serde(with = "any_path")]
    pub folder: PathBuf,
    /// The program and its flags.
    pub php: Vec<String>,
}

impl LaravelApp {
    pub const DEFAULT_PHP: &str = "php";

    pub fn at(folder: PathBuf) -> Self {
        Self { folder, php: vec![Self::DEFAULT_PHP.to_owned()] }
    }
}

/// What a run needs to know of its task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaravelTask {
    pub app: LaravelApp,
    /// By which the bridge finds it.
    pub id: String,
    /// The fingerprints in its group, by which the bridge finds it if its arguments have changed.
    pub listed: Arc<[String]>,
    pub summary: String,
    /// The name that it shares with its twins.
    pub family: Option<Name>,
    /// Its schedule is built from data, so it is no fault if the task has gone since it was listed.
    pub may_vanish: bool,
}

/// What run/laravel/bridge/Listing.php says of an application. The state keeps it as JSON.
#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub tasks: Vec<ListedTask>,
    /// What its definition depends on, from its folder.
    #[serde(default, skip_serializing)]
    pub files: Vec<String>,
    pub reads: Reads,
}

/// What a definition reads that can change while no file does. Each says where.
#[derive(Default, Serialize, Deserialize)]
pub struct Reads {
    pub data: Option<String>,
    /// The bridge sets this clock to the slot.
    pub carbon: Option<String>,
    pub system_clock: Option<String>,
}

impl Reads {
    pub fn any(&self) -> Option<&String> {
        [&self.data, &self.carbon, &self.system_clock].into_iter().flatten().next()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedTask {
    /// Given by `config::laravel`.
    pub name: Name,
    pub id: String,
    pub kind: TaskKind,
    /// The Artisan command, the shell command or the class.
    pub subject: String,
    pub summary: String,
    /// A hash of its subject, its arguments and a closure's code.
    pub fingerprint: String,
    /// Its arguments, as far as they suit a name.
    pub words: Vec<String>,
    pub description: String,
    /// The description is its `name()`.
    pub is_named: bool,
    pub expression: String,
    pub is_expression_valid: bool,
    pub repeat_seconds: Option<u32>,
    pub timezone: String,
    pub environments: Vec<String>,
    pub is_in_environment: bool,
    pub is_in_background: bool,
    /// When Laravel's lock expires, if it has `withoutOverlapping`.
    pub lock_minutes: Option<u64>,
    pub even_when_paused: bool,
    pub even_in_maintenance: bool,
    pub output: Option<String>,
    pub appends_output: bool,
    /// It is more than a command line, a timing and a local lock.
    pub needs_php: bool,
}

impl ListedTask {
    /// The start of its id, such as `job.5e1f03ab`, which no argument changes.
    pub fn group(&self) -> &str {
        self.id.split('-').next().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    Artisan,
    Exec,
    Job,
    /// An invokable, or a class and its method.
    Call,
    #[default]
    Closure,
}
