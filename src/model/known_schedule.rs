//! What the state keeps of the last sound version of each schedule file, so that alerts can still be sent
//! when the file breaks. It is stored as JSON.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::alerting::{Address, Alerting, Target};
use super::job::{ExecOptions, Job};
use super::name::{EventId, Name};
use super::notification::MAIL_VARIABLES;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownSchedule {
    pub files: Vec<KnownFile>,
    /// Of apps that have no address any more, until they have had their recovery.
    pub former: Vec<Contact>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KnownFile {
    pub file: ScheduleFile,
    /// If not, its contacts are those that could be read.
    pub was_sound: bool,
    pub contacts: Vec<Contact>,
}

impl KnownSchedule {
    pub fn contacts(&self) -> impl Iterator<Item = &Contact> {
        self.files.iter().flat_map(|known| &known.contacts).chain(&self.former)
    }

    /// What was at this file's place, or in this folder.
    pub fn before<'a>(&'a self, file: &'a ScheduleFile) -> impl Iterator<Item = &'a KnownFile> {
        self.files.iter().filter(|known| file.succeeds(&known.file))
    }

    pub fn without_contacts(&self) -> Self {
        let files = self.files.iter().map(|known| KnownFile { contacts: Vec::new(), ..known.clone() });
        Self { files: files.collect(), former: Vec::new() }
    }
}

/// A file of a schedule, or a folder that has none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScheduleFile {
    /// What messages call it.
    #[serde(skip)]
    pub label: String,
    #[serde(skip)]
    pub is_crontab: bool,
    /// Absolute, and with its links kept, so that it stays the same after a deploy.
    pub path: String,
    /// Its project's real folder, which stays the same however the file is reached.
    pub base: Option<String>,
    pub app: Option<Name>,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Events,
    /// It has none on purpose.
    NoEvents,
    /// It has nothing, or stops before its first event.
    Blank,
    EmptyFolder,
    /// It has errors, and no valid event.
    Unreadable,
}

impl ScheduleFile {
    /// What to do if it is meant to have no events.
    pub fn advice(&self) -> &'static str {
        match (self.is_crontab, self.content == Content::EmptyFolder) {
            (false, false) => "if that is meant, write `events: []` in it",
            (false, true) => "if that is meant, leave a file with `events: []` in it",
            (true, false) => "if that is meant, write a comment in it",
            (true, true) => "if that is meant, leave a file with a comment in it",
        }
    }

    /// Whether `earlier` was this file, or lay in this folder.
    pub fn succeeds(&self, earlier: &Self) -> bool {
        let (own, file) = (Path::new(&self.path), Path::new(&earlier.path));
        let is_same_project = self.base.is_some() && self.base == earlier.base;
        let is_same =
            |other: &Path| other == own || (is_same_project && other.file_name() == own.file_name());
        is_same(file) || file.parent().is_some_and(is_same)
    }
}

/// An address of one of an app's events, and as much of that event as it needs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contact {
    pub app: Name,
    exec: Arc<ExecOptions>,
    pub alerting: Arc<Alerting>,
}

impl Contact {
    /// Those of these jobs, each once.
    pub fn all_of<'a>(jobs: impl Iterator<Item = &'a Job>) -> Vec<Self> {
        let (mut last, mut seen, mut contacts) = (None, HashSet::new(), Vec::new());
        for (job, alerting) in jobs.filter_map(|job| Some((job, job.alerting.as_ref()?))) {
            // Most events have the same as the one before.
            let settings = (alerting, Arc::as_ptr(&job.exec));
            if last.replace(settings) != Some(settings) {
                let own = alerting.addresses.iter().map(|address| Self::new(job, alerting, address));
                contacts.extend(own.filter(|contact| seen.insert(serde_json::to_string(contact).ok())));
            }
        }
        contacts
    }

    /// It is written to disk, so it keeps no variable that the address does not use.
    fn new(job: &Job, alerting: &Alerting, address: &Arc<Address>) -> Self {
        let written = serde_json::to_string(&address.target).unwrap_or_default();
        let is_needed = |name: &String| match address.target {
            Target::Webhook(_) => written.contains(&format!("${{{name}}}")),
            Target::Mail(_) => MAIL_VARIABLES.contains(&name.as_str()),
            Target::Hook(_) => written.contains(name) || !job.exec.secrets.contains(name),
        };
        let env = job.exec.env.iter().flat_map(|layer| layer.iter()).filter(|(name, _)| is_needed(name));
        let exec = ExecOptions {
            env: vec![env.cloned().collect()],
            stdin: Arc::default(),
            output: None,
            ..ExecOptions::clone(&job.exec)
        };
        let alerting = Alerting {
            addresses: vec![address.clone()],
            remind_every: alerting.remind_every,
            ..Alerting::default()
        };
        Self { app: job.id.app.clone(), exec: exec.into(), alerting: alerting.into() }
    }

    /// After a deploy has removed the release that it came from, its `env_file` is in the present one. With
    /// none, only a hook can still work.
    pub fn move_if_gone(&mut self, present: Option<&str>) {
        let is_hook = self.alerting.addresses.iter().any(|address| matches!(address.target, Target::Hook(_)));
        if let Some(base) = present.or(is_hook.then_some("/")).filter(|_| !self.exec.base.exists()) {
            Arc::make_mut(&mut self.exec).base = Path::new(base).into();
        }
    }

    /// A job with this address and no command, to send an alert about `app`.
    pub fn as_job(&self, app: &Name) -> Job {
        let job = Job::new(EventId::whole_app(app.clone()), self.exec.clone());
        Job { alerting: Some(self.alerting.clone()), ..job }
    }
}
