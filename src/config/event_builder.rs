//! What each key of an event does.

use std::path::Path;
use std::sync::Arc;

use super::chain_keys::{self, ChainKeys};
use super::for_each::{Combination, ForEach};
use super::limits::Copied;
use super::timing_keys::{self, TimingKeys};
use super::{generator, values, webhook};
use crate::config::node::{Node, Value, ValueError};
use crate::model::alerting::Alerting;
use crate::model::callee::Callee;
use crate::model::event::{CatchUp, Event, Origin};
use crate::model::job::{ExecOptions, Hooks, Job, Lock, OnOverlap, Output, Placement, RunPolicy};
use crate::model::key::Key;
use crate::model::name::{EventId, Name};
use crate::model::notification::{Channel, When};
use crate::model::retention::Retention;
use crate::model::sharing::{Route, Sharing};
use crate::output::Pattern;
use crate::timing::{Draft, Limit, OnHoliday, Zone};

/// Gathers an event's keys. Each event starts as a copy of the one that `defaults` filled.
#[derive(Clone)]
pub struct EventBuilder {
    job: Job,
    lock: Lock,
    locked_by: LockKeys,
    on_one_server: bool,
    route: Option<Route>,
    /// The file names its app, so other hosts can have the same one.
    has_named_app: bool,
    timing: TimingKeys,
    pool: Option<Name>,
    catch_up: Option<CatchUp>,
    catch_up_all: bool,
    /// `None` until a key sets any of it.
    alerting: Option<Arc<Alerting>>,
    for_each: Option<Arc<ForEach>>,
    family: Option<Name>,
}

/// Which keys ask for a lock. A null `mutex` or `on_overlap` takes back only its own request.
#[derive(Clone, Copy, Default, PartialEq)]
struct LockKeys {
    without_overlapping: bool,
    mutex: bool,
    on_overlap: bool,
}

impl EventBuilder {
    pub fn new(app: Option<Name>, base: Arc<Path>) -> Self {
        let has_named_app = app.is_some();
        let id = EventId::whole_app(app.unwrap_or_else(|| Name::of_folder(&base)));
        Self {
            job: Job::new(id, Arc::new(ExecOptions::new(base))),
            lock: Lock::default(),
            locked_by: LockKeys::default(),
            on_one_server: false,
            route: None,
            has_named_app,
            timing: TimingKeys::default(),
            pool: None,
            catch_up: None,
            catch_up_all: false,
            alerting: None,
            for_each: None,
            family: None,
        }
    }

    pub fn set_retention(&mut self, retention: Retention) {
        self.job.retention = retention;
    }

    pub fn app(&self) -> &Name {
        &self.job.id.app
    }

    pub fn name(&self) -> &Name {
        &self.job.id.name
    }

    pub fn hooks(&self) -> &Arc<Hooks> {
        &self.job.hooks
    }

    pub fn family(&self) -> Option<&Name> {
        self.family.as_ref()
    }

    pub fn has_copies(&self) -> bool {
        self.for_each.is_some()
    }

    /// How many events it stands for.
    pub fn copies(&self) -> usize {
        self.for_each.as_ref().map_or(1, |for_each| for_each.count())
    }

    /// What each of them holds a copy of.
    pub fn copied(&self) -> Copied {
        let timing =
            self.timing.draft.iter().map(Draft::size).map(|(values, bytes)| Copied { values, bytes });
        timing.chain(self.for_each.as_deref().map(ForEach::copied)).sum()
    }

    pub fn each_copy(&self) -> impl Iterator<Item = Self> {
        let combinations =
            self.for_each.iter().flat_map(|all| (0..all.count()).map(|number| all.combination(number)));
        combinations.map(|Combination { suffix, variables }| {
            // `build` checks the length.
            let with_suffix = |name: &Name| Name::stored(&format!("{name}{suffix}"));
            let mut copy = Self { family: Some(self.name().clone()), ..self.clone() };
            copy.job.id.name = with_suffix(self.name());
            copy.job.renamed_from = self.job.renamed_from.as_ref().map(with_suffix);
            Arc::make_mut(&mut copy.job.exec).env.push(variables);
            copy
        })
    }

    fn set_callee(&mut self, callee: Option<Arc<Callee>>) {
        self.job.command = callee.as_ref().map(|callee| callee.summary().into()).unwrap_or_default();
        self.family = self.family.take().or_else(|| callee.as_ref()?.family().cloned());
        self.job.callee = callee;
    }

    /// Gives the further keys that the value stands for, which the caller must set.
    pub fn set(&mut self, key: Key, node: &Node) -> Result<ChainKeys, ValueError> {
        let job = &mut self.job;
        let shared_text = || node.optional(|node| Ok(Arc::from(node.filled_text()?)));
        let flag = |default| Ok::<_, String>(node.optional(Node::flag)?.unwrap_or(default));
        macro_rules! part {
            ($part:ident . $field:ident = $value:expr) => {
                Arc::make_mut(&mut job.$part).$field = $value
            };
        }
        macro_rules! notify {
            ([$($when:ident),+], $channel:ident, $targets:expr) => {
                Arc::make_mut(&mut job.notifications).set(key, &[$(When::$when),+], Channel::$channel, $targets)
            };
        }
        macro_rules! alerting {
            () => {
                Arc::make_mut(self.alerting.get_or_insert_default())
            };
        }
        match key {
            Key::Name => job.id.name = node.optional(|node| Name::parse(node.text()?))?.unwrap_or_default(),
            Key::RenamedFrom => job.renamed_from = node.optional(|node| Name::parse(node.text()?))?,
            Key::Description => job.description = node.optional(|node| Ok(node.text()?.trim().into()))?,
            Key::Enabled => job.enabled = flag(true)?,
            Key::Command => match &node.value {
                Value::Callee(callee) => self.set_callee(Some(callee.clone())),
                _ => (job.command, job.callee) = (shared_text()?.unwrap_or_default(), None),
            },
            Key::LaravelTask if node.is_null() => self.set_callee(None),
            Key::LaravelTask => {
                let task = generator::laravel_task(node, &job.exec)?;
                self.set_callee(Some(Callee::Laravel(task).into()));
            }
            Key::ForEach => self.for_each = node.optional(ForEach::read)?.map(Arc::new),
            Key::Args => job.args = values::args(node)?,
            Key::Params => job.params = values::params(node)?,
            Key::Cron => self.timing.draft = timing_keys::drafts(node, Draft::cron)?,
            Key::Frequency => {
                let (draft, keys) = chain_keys::read(node)?;
                self.timing.draft = draft;
                return Ok(keys);
            }
            Key::Once => self.timing.draft = node.optional(|node| Draft::once(node.text()?))?,
            Key::StartsAt => self.timing.starts_at = node.optional(timing_keys::time)?,
            Key::EndsAt => self.timing.ends_at = node.optional(timing_keys::time)?,
            Key::Calendar => self.timing.calendar = node.optional(|node| Name::parse(node.text()?))?,
            Key::OnHoliday => {
                self.timing.on_holiday = node.optional(|node| values::choice(node, &OnHoliday::NAMED))?
            }
            Key::Timezone => self.timing.zone = node.optional(|node| Zone::named(node.text()?))?,
            Key::Days => self.timing.days = node.optional(values::days)?,
            Key::Between => self.timing.between = node.optional(values::window)?.map(Limit::Between),
            Key::UnlessBetween => {
                self.timing.unless_between = node.optional(values::window)?.map(Limit::UnlessBetween)
            }
            Key::Environments => job.environments = values::environments(node)?,
            Key::CatchUp => self.catch_up = node.optional(values::catch_up)?.flatten(),
            Key::CatchUpAll => self.catch_up_all = flag(false)?,
            Key::IgnoreWarnings => job.ignored_warnings = node.each(values::warning)?,
            Key::EvenWhenPaused => job.even_when_paused = flag(false)?,
            Key::OnOneServer => self.on_one_server = flag(false)?,
            Key::Route => self.route = node.optional(values::route)?,
            Key::RunInBackground => {
                job.placement = if flag(false)? { Placement::Background } else { Placement::Foreground };
            }

            Key::WithoutOverlapping => {
                let lock = node.optional(values::lock)?.flatten();
                self.locked_by = match lock {
                    Some(_) => LockKeys { without_overlapping: true, ..self.locked_by },
                    // This key is the switch for the lock, so it also overrules the other two.
                    None => LockKeys::default(),
                };
                self.lock.blocking_after = lock.and_then(|lock| lock.blocking_after);
            }
            Key::Mutex => {
                self.lock.name = node.optional(|node| Name::parse(node.text()?))?;
                self.locked_by.mutex = !node.is_null();
            }
            Key::OnOverlap => {
                self.lock.on_overlap = node.optional(values::on_overlap)?.unwrap_or(OnOverlap::Skip);
                self.locked_by.on_overlap = !node.is_null();
            }

            Key::SendOutputTo => part!(exec.output = shared_text()?.map(Output::Replace)),
            Key::AppendOutputTo => part!(exec.output = shared_text()?.map(Output::Append)),
            Key::Cwd if node.text() == Ok("~") => part!(exec.cwd = Some("~".into())),
            Key::Cwd => part!(exec.cwd = shared_text()?),
            Key::Shell => part!(exec.shell = values::shell(node)?),
            Key::Env => Arc::make_mut(&mut job.exec).env.push(values::variables(node)?),
            Key::EnvFile => part!(exec.env_files = node.each(|path| Ok(path.to_owned()))?),
            Key::Secrets => part!(exec.secrets = node.each(values::variable_name)?),
            Key::Stdin => {
                part!(exec.stdin = node.optional(|node| Ok(node.text()?.into()))?.unwrap_or_default())
            }
            Key::User => part!(exec.user = node.optional(values::user)?),

            Key::Jitter => part!(policy.jitter = node.optional(Node::duration)?),
            Key::Timeout => part!(policy.timeout = node.optional(Node::positive_duration)?),
            Key::MemoryLimit => part!(policy.memory_limit = node.optional(values::memory_limit)?),
            Key::Nice => part!(policy.nice = node.optional(values::nice)?),
            Key::KillAfter => {
                part!(
                    policy.kill_after =
                        node.optional(Node::duration)?.unwrap_or(RunPolicy::default().kill_after)
                );
            }
            Key::Retries => part!(policy.retries = node.optional(Node::count)?.unwrap_or(0)),
            Key::RetryDelay => {
                part!(
                    policy.retry_delay =
                        node.optional(Node::duration)?.unwrap_or(RunPolicy::default().retry_delay)
                );
            }
            Key::RetryInterrupted => part!(policy.retry_interrupted = flag(false)?),
            Key::WarnAfter => part!(policy.warn_after = node.optional(Node::positive_duration)?),
            Key::ExpectSuccessWithin => {
                part!(policy.expect_success_within = node.optional(values::deadline)?)
            }
            Key::SuccessCodes => part!(policy.success_codes = values::success_codes(node)?),
            Key::FailOnOutput => {
                part!(policy.fail_on_output = node.optional(|node| Pattern::parse(node.filled_text()?))?);
            }

            Key::When => part!(hooks.when = values::scripts(node)?),
            Key::Skip => part!(hooks.skip = values::scripts(node)?),
            Key::Before => part!(hooks.before = values::scripts(node)?),
            Key::After => part!(hooks.after = values::scripts(node)?),
            Key::OnSuccess => part!(hooks.on_success = values::scripts(node)?),
            Key::OnFailure => part!(hooks.on_failure = values::scripts(node)?),
            Key::Needs => part!(policy.needs = node.each(Name::parse)?),
            Key::Labels => part!(policy.labels = node.each(Name::parse)?),
            Key::NeedsTimeout => part!(policy.needs_timeout = node.optional(Node::positive_duration)?),
            Key::Pool => self.pool = node.optional(|node| Name::parse(node.text()?))?,
            Key::ThenRun => part!(hooks.then_run = node.each(Name::parse)?),

            Key::PingBefore => notify!([Start], Ping, node.each(values::url)?),
            Key::ThenPing => notify!([End], Ping, node.each(values::url)?),
            Key::PingOnSuccess => notify!([Success], Ping, node.each(values::url)?),
            Key::PingOnFailure => notify!([Failure], Ping, node.each(values::url)?),
            Key::Healthcheck => notify!([Start, End], Healthcheck, node.each(values::url)?),
            Key::EmailOutputTo => notify!([Output], Mail, values::addresses(node)?),
            Key::EmailOutputOnFailure => notify!([Failure], Mail, values::addresses(node)?),

            Key::AlertWebhook => alerting!().set(key, values::limited(webhook::read_all(node)?)?),
            Key::AlertEmail => alerting!().set(key, values::limited(values::alert_mailboxes(node)?)?),
            Key::OnAlert => alerting!().set(key, values::limited(values::alert_hooks(node)?)?),
            Key::AlertAfter => alerting!().alert_after = node.optional(values::runs)?.unwrap_or(1),
            Key::RecoverAfter => alerting!().recover_after = node.optional(values::runs)?.unwrap_or(1),
            Key::RemindEvery => alerting!().remind_every = node.optional(Node::positive_duration)?,
        }
        Ok(ChainKeys::default())
    }

    /// Fit only for sending alerts.
    pub fn into_unfinished_job(self) -> Job {
        Job { alerting: self.alerting, ..self.job }
    }

    /// The event, or each key that it lacks or contradicts.
    pub fn build(mut self, origin: Origin) -> Result<Event, Vec<(Key, String)>> {
        let mut problems = Vec::new();
        if self.family().unwrap_or(self.name()).as_str().is_empty() {
            problems.push((Key::Name, "every event needs a `name`".to_owned()));
        }
        if self.has_copies() && Name::parse(self.name().as_str()).is_err() {
            let message =
                format!("with its values, a name would have more than {} characters", Name::MAX_LENGTH);
            problems.push((Key::ForEach, message));
        }
        if self.job.callee.is_some() {
            // Those of `defaults` are for the events that have a command.
            self.job.args = Arc::default();
            let is_unused =
                |key: &Key| *key == Key::Args || (*key == Key::Stdin && self.job.laravel_task().is_some());
            let unused = origin.keys.iter().map(|(key, _)| *key).filter(is_unused);
            problems.extend(unused.map(|key| (key, "only a shell command can take this".to_owned())));
        }
        if self.job.command.is_empty() {
            problems.push((Key::Command, "every event needs a `command`".to_owned()));
        }
        let is_own = |key| origin.has(key);
        let in_host_zone = self.timing.is_in_host_zone();
        let timing = self.timing.build(is_own, &mut problems);
        // Inherited from `defaults`, these two are for the events that have `catch_up` or a `route`.
        if self.catch_up_all && self.catch_up.is_none() && is_own(Key::CatchUpAll) {
            let message = "say how far back it goes, with `catch_up: 3d` or `catch_up: true`";
            problems.push((Key::CatchUpAll, message.to_owned()));
        }
        if self.route.is_none() && !self.job.policy.labels.is_empty() && is_own(Key::Labels) {
            let message =
                "labels choose among executors, so the event also needs a `route`, such as `round_robin`";
            problems.push((Key::Labels, message.to_owned()));
        }
        self.job.lock = (self.locked_by != LockKeys::default()).then_some(self.lock);
        let shared_by = self.route.map(|_| Key::Route).or(self.on_one_server.then_some(Key::OnOneServer));
        self.job.sharing = shared_by.map(|_| Sharing { route: self.route, in_host_zone });
        if let Some(key) = shared_by.filter(|_| !self.has_named_app) {
            let message = "hosts know each other by their app; add a line such as `app: shop` at the top";
            problems.push((key, message.to_owned()));
        }
        if let Some(key) = shared_by.filter(|_| timing.as_ref().is_some_and(|(rule, _)| rule.is_reboot())) {
            problems.push((key, "each host boots at its own time, so @reboot cannot be shared".to_owned()));
        }
        let Some((rule, calendar)) = timing.filter(|_| problems.is_empty()) else { return Err(problems) };
        let Self { pool, catch_up, catch_up_all, job, alerting, family, .. } = self;
        let alerting = alerting.filter(|alerting| !alerting.addresses.is_empty());
        let timing = (alerting.is_some() || rule.depends_on_calendar()).then(|| Arc::new(rule.clone()));
        let zone = Some(rule.zone().clone());
        let job = Job { catches_up: catch_up.is_some(), alerting, timing, zone, ..job };
        Ok(Event { rule, calendar, pool, catch_up, catch_up_all, job: Arc::new(job), family, origin })
    }
}
