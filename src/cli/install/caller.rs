//! Whatever calls `sched run` or `sched work` on this host: crontab lines, systemd units and processes.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::error::ContextKind;

use super::{cron_line, installed, own_path, systemd};
use crate::cli::flags::Named;
use crate::config::lint::Inherited;
use crate::config::source::Source;
use crate::config::{releases, shell};
use crate::sys::procfs::{self, Snapshot};
use crate::text::quoted;
use crate::usual_folders::UsualFolders;

const COMMANDS: [&str; 4] = ["run", "work", "schedule:run", "schedule:work"];

pub struct Caller {
    pub location: Location,
    /// As it is written.
    pub program: String,
    /// With its variables, and with the usual schedule and state if it names none. An error is why `sched` would
    /// refuse its flags.
    pub named: Result<Named, String>,
    /// `install` wrote it.
    pub is_labelled: bool,
    /// Its command is `work`.
    pub is_daemon: bool,
    pub variables: BTreeMap<String, String>,
    /// It may get more variables, as from a profile that it reads.
    pub has_unknown_variables: bool,
    pub user: Option<String>,
    pub folder: PathBuf,
    /// Why it never gets as far as starting `sched`.
    pub obstacle: Option<String>,
}

#[derive(Clone)]
pub enum Location {
    Crontab {
        /// `None` for this account's own.
        file: Option<PathBuf>,
        line: usize,
        timing: String,
        /// Cron gets what it prints on standard error.
        keeps_errors: bool,
    },
    Unit(PathBuf),
    Process(i32),
}

impl Location {
    pub fn path_label(&self) -> &'static str {
        match self {
            Self::Crontab { .. } => "cron's PATH",
            Self::Unit(_) => "the unit's PATH",
            Self::Process(_) => "the daemon's PATH",
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Crontab { file: None, line, .. } => write!(formatter, "line {line} of your crontab"),
            Self::Crontab { file: Some(file), line, .. } => {
                write!(formatter, "line {line} of {}", file.display())
            }
            Self::Unit(file) => write!(formatter, "the unit {}", file.display()),
            Self::Process(pid) => write!(formatter, "`sched work` (pid {pid})"),
        }
    }
}

/// A command line, and all that it is started with.
#[derive(Clone)]
pub struct Launch {
    pub location: Location,
    pub words: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub has_unknown_variables: bool,
    pub user: Option<String>,
    pub folder: PathBuf,
    /// Why it never gets as far as starting `sched`.
    pub obstacle: Option<String>,
}

impl Launch {
    /// Takes each `NAME=value` among the words.
    pub fn assign(&mut self, words: &[String]) {
        let pairs =
            words.iter().filter_map(|word| word.split_once('=').filter(|(name, _)| shell::is_name(name)));
        self.variables.extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
}

impl Caller {
    /// `None` unless it has this program serve slots. Wrappers such as `flock` may come first.
    pub fn of(mut launch: Launch, is_labelled: bool) -> Option<Self> {
        let (words, own) = (std::mem::take(&mut launch.words), own_path().unwrap_or_default());
        let is_command = |word: &String| COMMANDS.contains(&word.as_str());
        let is_call = |pair: &[String]| {
            let name = Path::new(&pair[0]).file_name();
            let is_ours = name == Some("sched".as_ref()) || name == own.file_name();
            (is_command(&pair[1]) && (is_ours || is_labelled)) || (is_ours && pair[1].starts_with('-'))
        };
        let (wrappers, call) = words.split_at(words.windows(2).position(is_call)?);
        let (program, arguments) =
            call.split_first().filter(|_| !call.iter().any(|word| word == "--dry-run"))?;
        let is_daemon = arguments.iter().find(|word| is_command(word))?.ends_with("work");
        launch.assign(wrappers);
        let Launch { location, variables, has_unknown_variables, user, folder, obstacle, .. } = launch;
        let named = Named::in_words(arguments, &folder).map(|mut named| {
            // `install` names no schedule only for a program that holds its own.
            if is_labelled && named.sources.is_empty() {
                named.sources.push(Source::yaml(program.as_ref()));
            }
            with_defaults(named, &variables, &folder)
        });
        // Only a flag is repeated, since any other word may be a secret.
        let named = named.map_err(|error| {
            let word = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
            let flag = word.split([' ', '=']).next().filter(|flag| flag.starts_with('-'));
            format!("{}{}", error.kind(), flag.map(|flag| format!(", {}", quoted(flag))).unwrap_or_default())
        });
        Some(Self {
            location,
            program: program.clone(),
            obstacle,
            named,
            is_labelled,
            is_daemon,
            variables,
            has_unknown_variables,
            user,
            folder,
        })
    }

    pub fn inherited(&self) -> Inherited {
        Inherited { variables: self.variables.clone(), path_label: self.location.path_label() }
    }

    pub fn sources(&self) -> &[Source] {
        self.named.as_ref().map_or(&[], |named| &named.sources)
    }

    /// In this release folder or in another.
    pub fn has_same_schedule(&self, sources: &[Source]) -> bool {
        is_same_schedule(self.sources(), sources)
    }
}

pub fn is_same_schedule(one: &[Source], other: &[Source]) -> bool {
    let covers = |all: &[Source], wanted: &Source| {
        all.iter().any(|source| {
            lasting_paths(&source.path).any(|path| lasting_paths(&wanted.path).any(|other| other == path))
        })
    };
    !one.is_empty()
        && one.iter().all(|source| covers(other, source))
        && other.iter().all(|source| covers(one, source))
}

/// What it is in every release, as typed and with its links followed.
pub fn lasting_paths(path: &Path) -> impl Iterator<Item = PathBuf> {
    [Some(path.components().collect()), path.canonicalize().ok()]
        .into_iter()
        .flatten()
        .map(|path: PathBuf| releases::lasting(&path))
}

fn with_defaults(named: Named, variables: &BTreeMap<String, String>, folder: &Path) -> Named {
    let mut named = named.or_variables(|name| variables.get(name).map(Into::into), folder);
    let usual = UsualFolders::Of(variables);
    if named.sources.is_empty() {
        let found = usual.schedules().map(|path| folder.join(path)).find(|path| path.exists());
        named.sources.extend(found.map(|path| Source::yaml(&path)));
    }
    Named { state_dir: named.state_dir.or_else(|| usual.state()), ..named }
}

/// Every crontab line and unit. The bytes are this account's crontab.
pub fn installed(own_crontab: &[u8]) -> Vec<Caller> {
    let recorded =
        installed::all().into_iter().filter_map(|(install, _)| Some(install.unit?.parent()?.to_owned()));
    let folders = recorded.chain(systemd::unit_folder()).chain([systemd::SYSTEM_FOLDER.into()]);
    let mut all = cron_line::in_crontabs(own_crontab);
    all.extend(in_units(folders.collect()));
    all
}

/// The units in these folders.
pub fn in_units(mut folders: Vec<PathBuf>) -> Vec<Caller> {
    folders.sort();
    folders.dedup();
    let files = folders.iter().flat_map(|folder| std::fs::read_dir(folder).into_iter().flatten().flatten());
    let mut files: Vec<PathBuf> = files.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension() == Some("service".as_ref()));
    files.sort();
    let is_labelled =
        |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"sched-"));
    files.iter().filter_map(|file| Caller::of(systemd::launch_in(file)?, is_labelled(file))).collect()
}

/// Each `sched work` that this account can look into.
pub fn in_processes() -> Vec<Caller> {
    let snapshot = Snapshot::since(Instant::now());
    let (mut callers, mut pids) = (Vec::new(), Vec::new());
    for status in snapshot.entries.iter().map(|entry| &entry.status) {
        let launch = || {
            let words = procfs::words(status.id.pid, "cmdline")
                .filter(|words| words.iter().any(|word| word.ends_with("work")))?;
            let pairs = procfs::words(status.id.pid, "environ")?;
            let pairs = pairs.iter().filter_map(|pair| pair.split_once('='));
            let variables = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            let (location, folder) =
                (Location::Process(status.id.pid), procfs::working_folder(status.id.pid)?);
            Some(Launch {
                location,
                words,
                variables,
                has_unknown_variables: false,
                user: None,
                folder,
                obstacle: None,
            })
        };
        if let Some(caller) =
            launch().and_then(|launch| Caller::of(launch, false)).filter(|caller| caller.is_daemon)
        {
            // A wrapper, or `sched` as PID 1, has the daemon as its child.
            if let Some(parent) = pids.iter().position(|pid| *pid == status.parent) {
                pids.remove(parent);
                callers.remove(parent);
            }
            pids.push(status.id.pid);
            callers.push(caller);
        }
    }
    callers
}
