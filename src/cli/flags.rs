//! The flags that every command has, and what a command line names with them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{ArgMatches, FromArgMatches};

use crate::config::import::crontab::{Dialect, Form};
use crate::config::source::{Format, Source};
use crate::model::job::shell_word;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Finding things")]
pub struct Flags {
    /// A schedule file, a folder of them, or - for stdin; repeatable [env: SCHED_SCHEDULE]
    /// [default: ./schedules, ~/.config/sched or /etc/sched]
    #[arg(short, long, value_name = "PATH")]
    schedule: Vec<PathBuf>,
    /// A crontab to run in place; repeatable
    #[arg(long, value_name = "FILE")]
    crontab: Vec<PathBuf>,
    /// Whose rules that crontab follows [default: cron]
    #[arg(long, value_name = "NAME")]
    dialect: Option<Dialect>,
    /// A crontab with a user column: /etc/crontab, or the folder /etc/cron.d
    #[arg(long, value_name = "FILE")]
    system_crontab: Vec<PathBuf>,
    /// A Laravel application whose tasks to run; repeatable
    #[arg(long, value_name = "DIR")]
    laravel: Vec<PathBuf>,
    /// The folder of locks, run records and logs [env: SCHED_STATE_DIR] [default: ~/.local/state/sched]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// The name that `environments` is matched against [env: SCHED_ENV] [default: production]
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
    /// The Redis of events with `on_one_server` or `route` [env: SCHED_REDIS_URL]
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
}

impl Flags {
    /// A Redis URL that may hold a password is left out.
    fn as_words(&self) -> impl Iterator<Item = String> {
        let paths = [
            ("schedule", &self.schedule[..]),
            ("crontab", &self.crontab),
            ("system-crontab", &self.system_crontab),
            ("laravel", &self.laravel),
            ("state-dir", self.state_dir.as_slice()),
        ];
        let paths = paths
            .into_iter()
            .flat_map(|(flag, paths)| paths.iter().map(move |path| (flag, path.to_string_lossy())));
        let redis =
            self.redis.iter().filter(|url| !url.contains(['@', '?'])).map(|url| ("redis", url.into()));
        let dialect = self.dialect.map(|dialect| ("dialect", dialect.name().into()));
        let all = paths.chain(dialect).chain(self.env.iter().map(|name| ("env", name.into()))).chain(redis);
        all.map(|(flag, value)| format!("--{flag} {}", shell_word(&value)))
    }
}

/// What a command line says, with no defaults.
#[derive(Default)]
pub struct Named {
    pub sources: Vec<Source>,
    pub dialect: Option<Dialect>,
    pub state_dir: Option<PathBuf>,
    pub environment: Option<String>,
    pub redis: Option<String>,
    /// The flags as shell words, for a command that is printed to be pasted.
    pub typed: Vec<String>,
}

impl Named {
    /// Takes the flags from before the command and then those from after it. Relative paths start in `folder`.
    pub fn in_matches(matches: &ArgMatches, folder: &Path) -> Result<Self, clap::Error> {
        let levels = std::iter::successors(Some(matches), |level| Some(level.subcommand()?.1));
        let levels: Vec<Flags> = levels.map(Flags::from_arg_matches).collect::<Result<_, _>>()?;
        let mut named =
            Self { dialect: levels.iter().rev().find_map(|flags| flags.dialect), ..Self::default() };
        for flags in levels {
            named.typed.extend(flags.as_words());
            for (paths, format) in [
                (flags.schedule, Format::Yaml),
                (flags.crontab, Format::Crontab(Form::User(named.dialect.unwrap_or_default()))),
                (flags.system_crontab, Format::Crontab(Form::System)),
            ] {
                named.sources.extend(paths.iter().map(|path| Source { path: folder.join(path), format }));
            }
            named.sources.extend(flags.laravel.iter().map(|path| Source::laravel(&folder.join(path))));
            named.state_dir = flags.state_dir.map(|path| folder.join(path)).or(named.state_dir);
            named.environment = flags.env.or(named.environment);
            named.redis = flags.redis.or(named.redis);
        }
        Ok(named)
    }

    /// Another command line than this process's own, without its program.
    pub fn in_words(words: &[String], folder: &Path) -> Result<Self, clap::Error> {
        let line = std::iter::once("sched").chain(words.iter().map(String::as_str));
        Self::in_matches(&super::definition().try_get_matches_from(line)?, folder)
    }

    /// Fills in what no flag has said. An empty variable counts as unset.
    pub fn or_variables(mut self, variable: impl Fn(&str) -> Option<OsString>, folder: &Path) -> Self {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let text = |name| variable(name).map(|value| value.to_string_lossy().into_owned());
        if self.sources.is_empty() {
            self.sources.extend(variable("SCHED_SCHEDULE").map(|path| Source::yaml(&folder.join(path))));
        }
        Self {
            state_dir: self.state_dir.or_else(|| variable("SCHED_STATE_DIR").map(|path| folder.join(path))),
            environment: self.environment.or_else(|| text("SCHED_ENV")),
            redis: self.redis.or_else(|| text("SCHED_REDIS_URL")),
            ..self
        }
    }
}
