//! The variables that a job would get, as far as they can be known here.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Finding;
use crate::config::env_file::{self, Difference};
use crate::model::job::{ExecOptions, Job};
use crate::model::key::{Key, Warning};

/// For each file.
const MOST_DIFFERENCES: usize = 10;

/// What jobs get from whoever starts them.
pub struct Inherited {
    pub variables: BTreeMap<String, String>,
    /// What messages call its PATH.
    pub path_label: &'static str,
}

impl Inherited {
    pub fn from_this_process() -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        Self { variables: variables.collect(), path_label: "your PATH" }
    }

    pub fn with_path_of_ticks(mut self, path: Option<String>) -> Self {
        if let Some(path) = path.filter(|path| self.variables.get("PATH") != Some(path)) {
            self.variables.insert("PATH".to_owned(), path);
            self.path_label = "the last tick's PATH";
        }
        self
    }
}

/// What a list of `env_file`s gave.
#[derive(Default)]
struct EnvFiles {
    variables: BTreeMap<String, String>,
    /// One could not be read, and may set anything.
    is_partial: bool,
    findings: Vec<Finding>,
}

/// Reads each list of files once, since many events name the same.
pub struct Environments<'a> {
    inherited: &'a Inherited,
    files: HashMap<Vec<PathBuf>, Arc<EnvFiles>>,
}

pub struct Environment<'a> {
    exec: &'a ExecOptions,
    files: Arc<EnvFiles>,
    inherited: &'a Inherited,
}

impl<'a> Environments<'a> {
    pub fn new(inherited: &'a Inherited) -> Self {
        Self { inherited, files: HashMap::new() }
    }

    pub fn of(&mut self, Job { exec, .. }: &'a Job) -> Environment<'a> {
        let paths = exec.env_files.iter().map(|file| exec.resolve(file, exec.home().as_deref())).collect();
        let files = self.files.entry(paths).or_insert_with_key(|paths| {
            let mut files = EnvFiles::default();
            paths.iter().for_each(|path| files.add(path, self.inherited));
            files.into()
        });
        Environment { exec, files: files.clone(), inherited: self.inherited }
    }
}

impl EnvFiles {
    fn add(&mut self, path: &Path, inherited: &Inherited) {
        let Some(bytes) = path.is_file().then(|| env_file::contents(path).ok()).flatten() else {
            return self.is_partial = true;
        };
        let mut warn = |warning, line, text: String| {
            self.findings.push((warning, Key::EnvFile, format!("{}:{line}: {text}", path.display())));
        };
        let differences = match env_file::read(&bytes, &mut self.variables, |name| {
            inherited.variables.get(name).cloned()
        }) {
            Ok(differences) => differences,
            Err((line, cause)) => {
                warn(Warning::BadEnvFile, line, format!("{cause}, so a run would fail"));
                return self.is_partial = true;
            }
        };
        // Elsewhere, a file that phpdotenv refuses is plainly not meant for it.
        let is_phps = ["artisan", "composer.json"].iter().any(|name| path.with_file_name(name).exists());
        let texts = differences.into_iter().filter_map(|(line, difference)| match difference {
            Difference::ReadsOtherwise(how) => {
                Some((line, format!("Laravel's phpdotenv reads this otherwise: it {how}")))
            }
            Difference::Refuses(what) => {
                is_phps.then(|| (line, format!("Laravel's phpdotenv refuses {what}")))
            }
        });
        texts.take(MOST_DIFFERENCES).for_each(|(line, text)| warn(Warning::LaravelReading, line, text));
    }
}

impl Environment<'_> {
    /// From `env` or an `env_file`.
    fn own(&self, wanted: &str) -> Option<&str> {
        let in_env = self.exec.variables().filter(|(name, _)| *name == wanted).last();
        in_env.map(|(_, value)| value).or_else(|| self.files.variables.get(wanted).map(String::as_str))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.own(name).map(String::from).or_else(|| self.inherited.variables.get(name).cloned())
    }

    pub fn is_known(&self) -> bool {
        !self.files.is_partial
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let others = self.files.variables.keys().chain(self.inherited.variables.keys());
        self.exec.variables().map(|(name, _)| name).chain(others.map(String::as_str))
    }

    /// The PATH and what to call it, unless it cannot be known.
    pub(super) fn path(&self) -> Option<(&str, &'static str)> {
        let inherited = self.inherited.variables.get("PATH").map_or(ExecOptions::CRON_PATH, String::as_str);
        let path =
            self.own("PATH").map_or((inherited, self.inherited.path_label), |own| (own, "the event's PATH"));
        self.is_known().then_some(path)
    }

    pub(super) fn findings(&self) -> &[Finding] {
        &self.files.findings
    }
}
