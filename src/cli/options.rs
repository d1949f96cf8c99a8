//! Where the schedule, the state and Redis are.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use chrono::{DateTime, Utc};

use super::exit::CommandError;
use super::flags::Named;
use super::install::installed;
use crate::cluster::{Cluster, RedisOptions};
use crate::config;
use crate::config::import::crontab::{Dialect, Form};
use crate::config::source::{Format, Source, as_typed};
use crate::model::diagnostic::Diagnostic;
use crate::model::event::{DEFAULT_ENVIRONMENT, Schedule};
use crate::model::secret::Secret;
use crate::project::Project;
use crate::run::{Background, GeneratorRunner, Observer, Purpose, Supervisor, SupervisorOptions};
use crate::state::{ScheduleKey, State};
use crate::sys::signals::Stop;
use crate::text::parse_duration;
use crate::usual_folders::UsualFolders;

/// What a program that embeds the commands has settled. Flags still win.
#[derive(Default)]
pub struct Defaults {
    pub source: Option<Source>,
    pub state_dir: Option<PathBuf>,
    pub environment: Option<String>,
}

pub struct GlobalOptions {
    /// Empty if none was named.
    schedules: Vec<Source>,
    /// Looked for once, since that may read the user database.
    usual_source: OnceLock<Result<Source, Diagnostic>>,
    pub dialect: Option<Dialect>,
    state_dir: Option<PathBuf>,
    redis: Option<String>,
    pub environment: String,
    /// These flags as shell words, for a command that is printed to be pasted.
    pub typed: Vec<String>,
    /// Shared with every project that is made here, so that it is printed when the command ends.
    pub outage: Arc<OnceLock<String>>,
    /// One for all supervisors, so that a signal which comes between two is not lost.
    stop: OnceLock<Arc<Stop>>,
}

fn usual_source() -> Result<Source, Diagnostic> {
    let usual = || UsualFolders::Own.schedules();
    usual().find(|path| path.exists()).map(|path| Source::yaml(&path)).ok_or_else(|| {
        let others: Vec<_> = usual().skip(1).map(|path| path.display().to_string()).collect();
        let installed = installed::all().into_iter().map(|(_, named)| named.typed.join(" "));
        let installed: String = installed.map(|flags| format!("; one is installed with `{flags}`")).collect();
        let message = format!(
            "no schedule found here or in {}; name one with --schedule, or start one with `sched init`{installed}",
            others.join(" or ")
        );
        Diagnostic::error(Path::new("./schedules"), None, message)
    })
}

/// An empty variable counts as unset.
pub fn text_variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

/// Whether a command that finds no schedule may turn to the installed one.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    OnlyLooks,
    Acts,
}

impl GlobalOptions {
    pub fn new(defaults: Defaults, mut named: Named, effect: Effect) -> Self {
        named.sources.splice(..0, defaults.source);
        named.state_dir = named.state_dir.or(defaults.state_dir);
        named.environment = named.environment.or(defaults.environment);
        let named = named.or_variables(|name| env::var_os(name), Path::new(""));
        let Named { sources, dialect, state_dir, environment, redis, typed } =
            if effect == Effect::OnlyLooks { installed::as_fallback(named) } else { named };
        Self {
            schedules: sources,
            usual_source: OnceLock::new(),
            dialect,
            state_dir,
            redis,
            typed,
            outage: Arc::default(),
            stop: OnceLock::new(),
            environment: environment.unwrap_or_else(|| DEFAULT_ENVIRONMENT.to_owned()),
        }
    }

    pub fn refuse_unused_dialect(&self) -> Result<(), CommandError> {
        let has_crontab =
            self.schedules.iter().any(|source| matches!(source.format, Format::Crontab(Form::User(_))));
        match self.dialect.unwrap_or_default() {
            Dialect::Supercronic | Dialect::Busybox if !has_crontab => {
                Err(CommandError::Usage("--dialect is for --crontab and `import crontab`".to_owned()))
            }
            _ => Ok(()),
        }
    }

    pub fn named_sources(&self) -> &[Source] {
        &self.schedules
    }

    /// Those that were named, or else the first usual one that exists.
    pub fn sources(&self) -> Result<Vec<Source>, Diagnostic> {
        if !self.schedules.is_empty() {
            return Ok(self.schedules.clone());
        }
        Ok(vec![self.usual_source.get_or_init(usual_source).clone()?])
    }

    pub fn generators(&self, purpose: Purpose, at: Option<DateTime<Utc>>) -> GeneratorRunner {
        GeneratorRunner::new(purpose, self.state().ok(), &self.environment, at)
    }

    pub fn schedule(&self, purpose: Purpose) -> Schedule {
        self.schedule_at(purpose, None)
    }

    /// A Laravel application defines its schedule as of that time.
    pub fn schedule_at(&self, purpose: Purpose, at: Option<DateTime<Utc>>) -> Schedule {
        match self.sources() {
            Ok(sources) => config::read(&sources).with_generated(&self.generators(purpose, at)),
            Err(error) => {
                Schedule { errors: vec![error], sources: self.vanished_folder(), ..Schedule::default() }
            }
        }
    }

    /// The usual folder that the schedule was last found in, so that its addresses hear that it has gone.
    fn vanished_folder(&self) -> Vec<String> {
        let mut sources =
            UsualFolders::Own.schedules().map(|folder| Vec::from_iter(Source::yaml(&folder).lasting_path()));
        let state = self.state().ok();
        let is_known = |sources: &Vec<String>| {
            state
                .as_ref()
                .is_some_and(|state| state.knows_schedule(&ScheduleKey::new(sources, &[], &self.environment)))
        };
        sources.find(is_known).unwrap_or_default()
    }

    /// The sources by paths that work from any folder, and after a deploy.
    pub fn lasting_sources(&self) -> Result<Vec<Source>, CommandError> {
        let sources = self.sources().map_err(|error| CommandError::Usage(error.to_string()))?;
        sources.into_iter().map(|source| Ok(Source { path: as_typed(&source.path)?, ..source })).collect()
    }

    pub fn state_folder(&self) -> Result<PathBuf, CommandError> {
        let folder = self.state_dir.clone().or_else(|| UsualFolders::Own.state());
        folder.ok_or_else(|| CommandError::Usage("there is no home folder; give --state-dir".to_owned()))
    }

    pub fn state(&self) -> Result<State, CommandError> {
        Ok(State::at(&self.state_folder()?))
    }

    pub fn redis(&self) -> Result<RedisOptions, CommandError> {
        let url = self.redis.clone().map(Secret::new);
        let Some(text) = text_variable("SCHED_REDIS_LEASE") else {
            return Ok(RedisOptions { url, ..RedisOptions::default() });
        };
        let lease = parse_duration(&text).ok().filter(|lease| RedisOptions::LEASES.contains(lease));
        let wrong = || CommandError::Usage("SCHED_REDIS_LEASE must be a duration from 3s to 1h".to_owned());
        Ok(RedisOptions { url, lease: lease.ok_or_else(wrong)? })
    }

    /// For a command that is of no use without Redis.
    pub fn require_redis(&self, command: &str) -> Result<(), CommandError> {
        if self.redis.is_none() {
            return Err(CommandError::Usage(format!(
                "{command} needs Redis; set SCHED_REDIS_URL or give --redis"
            )));
        }
        Cluster::new(&self.redis()?).check_url().map_err(|error| CommandError::Usage(error.to_string()))
    }

    pub fn project(&self, purpose: Purpose) -> Result<Project, CommandError> {
        self.project_of(Arc::new(self.schedule(purpose)))
    }

    pub fn project_of(&self, schedule: Arc<Schedule>) -> Result<Project, CommandError> {
        Ok(Project {
            schedule,
            state: Arc::new(self.state()?),
            cluster: Arc::new(Cluster::new(&self.redis()?)),
            outage: self.outage.clone(),
            environment: self.environment.clone(),
        })
    }

    /// A supervisor that passes this process's signals on.
    pub fn supervisor(
        &self,
        background: Background,
        observer: impl Observer + 'static,
    ) -> Result<Arc<Supervisor>, CommandError> {
        let stop = self.stop.get().cloned().map_or_else(Stop::on_termination, Ok)?;
        let stop = self.stop.get_or_init(|| stop).clone();
        Ok(Supervisor::new(
            self.state()?,
            SupervisorOptions::new(&self.environment, background, self.redis()?, stop),
            observer,
        ))
    }
}
