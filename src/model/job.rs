//! Everything needed to run an event once it is due. A detached supervisor gets this over
//! a pipe, so it never reads the schedule. Lists are shared, since `defaults` repeats them.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::alerting::Alerting;
use crate::model::callee::Callee;
use crate::model::key::{Key, Warning};
use crate::model::laravel::LaravelTask;
use crate::model::name::{EventId, MutexId, Name};
use crate::model::notification::Notifications;
use crate::model::params::Param;
use crate::model::pool::Pool;
use crate::model::reason::Reason;
use crate::model::record::Attempt;
use crate::model::retention::Retention;
use crate::model::run_kind::RunKind;
use crate::model::secret::Secret;
use crate::model::sharing::{Route, Shard, Sharing, named_labels};
use crate::model::size::Size;
use crate::output::Pattern;
use crate::sys::account::{self, Account};
use crate::timing::{Rule, Zone};

/// Shell commands, run one after another.
pub type Scripts = Arc<[String]>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: EventId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<Name>,
    pub description: Option<Arc<str>>,
    pub enabled: bool,
    /// Empty means every environment.
    pub environments: Arc<[String]>,
    pub even_when_paused: bool,
    /// Shell text. With a callee it is only shown.
    pub command: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callee: Option<Arc<Callee>>,
    pub args: Arc<[String]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub params: Arc<[Param]>,
    pub placement: Placement,
    pub lock: Option<Lock>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<Arc<Pool>>,
    /// `None` for an event that each host runs for itself.
    pub sharing: Option<Sharing>,
    pub exec: Arc<ExecOptions>,
    pub policy: Arc<RunPolicy>,
    pub hooks: Arc<Hooks>,
    pub notifications: Arc<Notifications>,
    /// `None` if it has no address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alerting: Option<Arc<Alerting>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub ignored_warnings: Arc<[Warning]>,
    pub retention: Retention,
    /// Whether its event has `catch_up`.
    pub catches_up: bool,
    /// Whether another event `needs` it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_needed: bool,
    /// Only where a run has use for it: with alerts or a calendar, and if it is needed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Arc<Rule>>,
    /// That of its event's timing.
    pub zone: Option<Zone>,
}

impl Job {
    /// What an event is before any of its keys.
    pub fn new(id: EventId, exec: Arc<ExecOptions>) -> Self {
        Self {
            id,
            renamed_from: None,
            description: None,
            enabled: true,
            environments: Arc::default(),
            even_when_paused: false,
            command: Arc::default(),
            callee: None,
            args: Arc::default(),
            params: Arc::default(),
            placement: Placement::Foreground,
            lock: None,
            pool: None,
            sharing: None,
            exec,
            policy: Arc::default(),
            hooks: Arc::default(),
            notifications: Arc::default(),
            alerting: None,
            ignored_warnings: Arc::default(),
            retention: Retention::default(),
            catches_up: false,
            is_needed: false,
            timing: None,
            zone: None,
        }
    }

    /// The text that the shell gets.
    pub fn script(&self) -> Cow<'_, str> {
        if self.args.is_empty() {
            return Cow::Borrowed(&self.command);
        }
        let mut script = self.command.trim().to_owned();
        for argument in self.args.iter() {
            script.push(' ');
            script.push_str(&shell_word(argument));
        }
        Cow::Owned(script)
    }

    pub fn laravel_task(&self) -> Option<&LaravelTask> {
        match self.callee.as_deref()? {
            Callee::Laravel(task) => Some(task),
            Callee::Function(_) => None,
        }
    }

    pub fn is_success(&self, code: i32) -> bool {
        self.policy.success_codes.iter().any(|success| i32::from(*success) == code)
    }

    pub fn mutex(&self) -> Option<MutexId> {
        let lock = self.lock.as_ref()?;
        Some(MutexId(self.id.sibling(lock.name.as_ref().unwrap_or(self.common_name()))))
    }

    /// Whether its runs hold a lock or a place in a pool, and so keep others from starting.
    pub fn excludes_others(&self) -> bool {
        self.lock.is_some() || self.pool.is_some()
    }

    /// Whether it must not run when the state cannot be written.
    pub fn needs_state(&self) -> bool {
        self.excludes_others() || !self.policy.needs.is_empty()
    }

    /// Whether runs may be waiting for the end of one of its runs.
    pub fn is_awaited(&self) -> bool {
        self.is_needed || self.pool.is_some()
    }

    pub fn former_id(&self) -> Option<EventId> {
        self.renamed_from.as_ref().map(|name| self.id.sibling(name))
    }

    /// Its own, and that of its `renamed_from`.
    pub fn names(&self) -> impl Iterator<Item = EventId> {
        std::iter::once(self.id.clone()).chain(self.former_id())
    }

    /// The name that hosts with and without a rename both know.
    pub fn common_name(&self) -> &Name {
        self.renamed_from.as_ref().unwrap_or(&self.id.name)
    }

    /// Now or before its rename.
    pub fn is_named(&self, name: &Name) -> bool {
        *name == self.id.name || name == self.common_name()
    }

    pub fn route(&self) -> Option<Route> {
        self.sharing?.route
    }

    /// Those that its executor must have.
    pub fn labels(&self) -> &[Name] {
        if self.route().is_some() { &self.policy.labels } else { &[] }
    }

    /// "on an executor, by first, with the label gpu"
    pub fn describe_sharing(&self) -> Option<String> {
        let labels = (!self.labels().is_empty()).then(|| format!(", with {}", named_labels(self.labels())));
        Some(format!("{}{}", self.sharing?, labels.unwrap_or_default()))
    }

    /// The same job for this host to run itself, as the only shard if it is a broadcast.
    pub fn unrouted(&self) -> Self {
        let mut job =
            Self { sharing: self.sharing.map(|sharing| Sharing { route: None, ..sharing }), ..self.clone() };
        if self.route() == Some(Route::Broadcast) {
            let variables = Shard { index: 0, total: 1 }.variables();
            let variables = variables.map(|(name, value)| (name.to_owned(), Secret::new(value)));
            Arc::make_mut(&mut job.exec).env.push(variables.into());
        }
        job
    }

    /// The job less whatever this kind of run does without.
    pub fn adapted_to(self: &Arc<Self>, attempt: &Attempt) -> Arc<Self> {
        let (kind, fills_gap) = (attempt.kind, attempt.fills_gap());
        if !fills_gap && kind != RunKind::Trial {
            return self.clone();
        }
        let mut job = Self::clone(self);
        if fills_gap {
            Arc::make_mut(&mut job.policy).jitter = None;
            job.lock = job.lock.map(|lock| Lock { on_overlap: OnOverlap::Queue, ..lock });
        }
        if kind == RunKind::Trial {
            if let Some(lock) = job.lock.as_mut().filter(|lock| lock.on_overlap == OnOverlap::Replace) {
                lock.on_overlap = OnOverlap::Skip;
            }
            (job.notifications, job.alerting) = (Arc::default(), None);
            Arc::make_mut(&mut job.policy).retry_interrupted = false;
        }
        if matches!(kind, RunKind::Backfill | RunKind::Trial) {
            Arc::make_mut(&mut job.hooks).then_run = Arc::default();
        }
        job.into()
    }

    /// Why the job does not run under this environment name, if it does.
    pub fn inactive_reason(&self, environment: &str) -> Option<Reason> {
        if !self.enabled {
            return Some(Reason::Disabled);
        }
        let wanted = self.environments.is_empty() || self.environments.iter().any(|name| name == environment);
        (!wanted).then(|| Reason::OtherEnvironment {
            wanted: self.environments.clone(),
            actual: environment.to_owned(),
        })
    }
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    shell_escape::unix::escape(Cow::Borrowed(text))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    Foreground,
    Background,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lock {
    /// `None` is the event's own name.
    pub name: Option<Name>,
    /// The age at which a holder counts as blocking, if `without_overlapping` gives one.
    pub blocking_after: Option<Duration>,
    pub on_overlap: OnOverlap,
}

impl Default for Lock {
    fn default() -> Self {
        Self { name: None, blocking_after: None, on_overlap: OnOverlap::Skip }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnOverlap {
    Skip,
    Wait,
    Replace,
    /// For a backfill: it waits, and leaves the one place of `wait` to a scheduled run.
    Queue,
}

/// What a run asks of its lock.
pub struct LockRequest {
    pub mutex: MutexId,
    pub on_overlap: OnOverlap,
    pub mode: LockMode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    Take,
    /// A lock that is free stays free. One that is held is dealt with by `on_overlap`, as ever.
    Look,
}

/// Where and as whom the command, its tests and its hooks run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExecOptions {
    #[serde(with = "any_path")]
    pub base: Arc<Path>,
    pub cwd: Option<Arc<str>>,
    /// The program and its flags; `-c` and the script follow.
    pub shell: Arc<[String]>,
    /// For `test --cron-env`: what it starts from in place of this process's variables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited: Option<Arc<[(String, String)]>>,
    /// Later layers win.
    pub env: Vec<Arc<[(String, Secret)]>>,
    pub env_files: Arc<[String]>,
    /// The names of the variables whose values are masked.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub secrets: Arc<[String]>,
    pub stdin: Arc<str>,
    pub output: Option<Output>,
    pub user: Option<Arc<str>>,
}

impl ExecOptions {
    pub const DEFAULT_SHELL: &str = "/bin/sh";
    pub const CRON_PATH: &str = "/usr/bin:/bin";

    pub fn new(base: Arc<Path>) -> Self {
        Self {
            base,
            cwd: None,
            shell: [Self::DEFAULT_SHELL.to_owned()].into(),
            inherited: None,
            env: Vec::new(),
            env_files: Arc::default(),
            secrets: Arc::default(),
            stdin: Arc::default(),
            output: None,
            user: None,
        }
    }

    /// A path from the schedule, where `~` is `home` and a relative one starts in the base.
    pub fn resolve(&self, path: &str, home: Option<&Path>) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.base.join(path),
        }
    }

    /// What `~` stands for.
    pub fn home(&self) -> Option<PathBuf> {
        self.user.as_deref().map_or_else(account::own_home, |user| Some(Account::named(user).ok()?.home))
    }

    pub fn folder(&self, home: Option<&Path>) -> PathBuf {
        self.cwd.as_ref().map_or_else(|| self.base.to_path_buf(), |cwd| self.resolve(cwd, home))
    }

    /// A variable of whoever starts the job.
    pub fn inherited_variable(&self, name: &str) -> Option<OsString> {
        match &self.inherited {
            Some(variables) => variables.iter().find(|(own, _)| own == name).map(|(_, value)| value.into()),
            None => std::env::var_os(name),
        }
    }

    /// What `env` sets, in order.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env.iter().flat_map(|layer| layer.iter()).map(|(name, value)| (name.as_str(), value.reveal()))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Output {
    Replace(Arc<str>),
    Append(Arc<str>),
}

impl Output {
    pub fn path(&self) -> &str {
        let (Self::Replace(path) | Self::Append(path)) = self;
        path
    }
}

/// How a run is started, limited, repeated and judged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunPolicy {
    pub jitter: Option<Duration>,
    pub timeout: Option<Duration>,
    pub memory_limit: Option<Size>,
    pub nice: Option<i8>,
    pub kill_after: Duration,
    pub retries: u32,
    pub retry_delay: Duration,
    pub success_codes: Arc<[u8]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fail_on_output: Option<Pattern>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retry_interrupted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warn_after: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect_success_within: Option<Deadline>,
    /// Its parents. A family stands here as its copies.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub needs: Arc<[Name]>,
    /// As written. [`Job::labels`] has those that count.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub labels: Arc<[Name]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_timeout: Option<Duration>,
}

/// A duration that messages quote as it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deadline {
    pub length: Duration,
    pub written: Arc<str>,
}

impl Default for RunPolicy {
    fn default() -> Self {
        Self {
            jitter: None,
            timeout: None,
            memory_limit: None,
            nice: None,
            kill_after: Duration::from_secs(10),
            retries: 0,
            retry_delay: Duration::from_secs(10),
            success_codes: [0].into(),
            fail_on_output: None,
            retry_interrupted: false,
            warn_after: None,
            expect_success_within: None,
            needs: Arc::default(),
            labels: Arc::default(),
            needs_timeout: None,
        }
    }
}

impl RunPolicy {
    pub fn needs_timeout(&self) -> Duration {
        self.needs_timeout.unwrap_or(Duration::from_secs(86_400))
    }

    /// The pause after this attempt. It doubles each time, up to an hour or the first delay.
    pub fn delay_after(&self, attempt: u32) -> Duration {
        let doubled = self.retry_delay.saturating_mul(2u32.saturating_pow(attempt.saturating_sub(1)));
        doubled.min(self.retry_delay.max(Duration::from_secs(3600)))
    }
}

/// What runs around the command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hooks {
    pub when: Scripts,
    pub skip: Scripts,
    pub before: Scripts,
    pub after: Scripts,
    pub on_success: Scripts,
    pub on_failure: Scripts,
    pub then_run: Arc<[Name]>,
}

impl Hooks {
    /// Every test and hook, with its key.
    pub fn scripts(&self) -> impl Iterator<Item = (Key, &str)> {
        let lists = [
            (Key::When, &self.when),
            (Key::Skip, &self.skip),
            (Key::Before, &self.before),
            (Key::After, &self.after),
            (Key::OnSuccess, &self.on_success),
            (Key::OnFailure, &self.on_failure),
        ];
        lists.into_iter().flat_map(|(key, scripts)| scripts.iter().map(move |script| (key, script.as_str())))
    }

    pub fn has_tests(&self) -> bool {
        !self.when.is_empty() || !self.skip.is_empty()
    }

    /// Whether the end of a run may start a hook or a follower.
    pub fn any_after_end(&self) -> bool {
        [&self.on_success, &self.on_failure, &self.after].iter().any(|scripts| !scripts.is_empty())
            || !self.then_run.is_empty()
    }
}

/// Serde's own form of a path refuses one that is not UTF-8.
pub mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'a, D: Deserializer<'a>, P: From<PathBuf>>(deserializer: D) -> Result<P, D::Error> {
        Ok(PathBuf::from(OsString::deserialize(deserializer)?).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_retry_delay_doubles_up_to_an_hour() {
        let delays =
            [1, 2, 3, 9, 10, u32::MAX].map(|attempt| RunPolicy::default().delay_after(attempt).as_secs());
        assert_eq!(delays, [10, 20, 40, 2560, 3600, 3600]);
    }
}
