//! The command line that a crontab line or a systemd unit holds.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use crate::cli::exit::CommandError;
use crate::cli::options::GlobalOptions;
use crate::config::import::crontab::Dialect;
use crate::config::source::{Source, as_typed};
use crate::model::name::stable_hash;
use crate::sys::find_program;

/// How the system is to call us. Every path is absolute.
pub struct Invocation {
    pub program: String,
    /// What follows `run` or `work`.
    pub arguments: Vec<String>,
    /// The folders of PATH.
    pub path: Vec<String>,
    /// TZ, which is the default zone of every event.
    pub zone: String,
    /// The working folder, for a dialect whose jobs run in it.
    pub folder: Option<String>,
}

impl Invocation {
    pub fn of(options: &GlobalOptions, sources: &[Source]) -> Result<Self, CommandError> {
        let text = |path: &Path| {
            let text = path.to_str().filter(|text| !text.contains(char::is_control)).map(String::from);
            text.ok_or_else(|| CommandError::Usage(format!("{path:?} cannot be written on one line of text")))
        };
        let mut arguments = Vec::new();
        for source in sources {
            if let Some(flag) = source.format.flag() {
                arguments.extend([flag.to_owned(), text(&source.path)?]);
            }
        }
        if let Some(dialect) = options.dialect {
            arguments.extend(["--dialect".to_owned(), dialect.name().to_owned()]);
        }
        arguments.extend(["--state-dir".to_owned(), text(&as_typed(&options.state_folder()?)?)?]);
        arguments.extend(["--env".to_owned(), text(Path::new(&options.environment))?]);

        let path = env::var("PATH").unwrap_or_default();
        let mut seen = HashSet::new();
        let folders = path.split(':').filter(|folder| folder.starts_with('/') && seen.insert(*folder));
        let folder =
            (options.dialect == Some(Dialect::Supercronic)).then(|| text(&as_typed(Path::new("."))?));
        Ok(Self {
            program: text(&own_path()?)?,
            arguments,
            path: folders.map(|folder| text(Path::new(folder))).collect::<Result<_, _>>()?,
            zone: text(Path::new(&env::var("TZ").unwrap_or_default()))?,
            folder: folder.transpose()?,
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        let all = [("PATH", self.path.join(":")), ("TZ", self.zone.clone())];
        all.into_iter().filter(|(_, value)| !value.is_empty())
    }
}

/// Tells one schedule's line or unit from another's: a readable folder, and a hash of all its paths.
pub fn label(sources: &[Source]) -> String {
    let paths: Vec<PathBuf> = sources.iter().map(|source| source.path.components().collect()).collect();
    let folders = paths.iter().take(1).flat_map(|path| path.ancestors()).filter_map(Path::file_stem);
    let folder =
        folders.map(|name| name.to_string_lossy()).find(|name| !["schedules", "current"].contains(&&**name));
    let readable: String =
        folder.unwrap_or_default().chars().filter(char::is_ascii_alphanumeric).take(24).collect();
    let joined: Vec<&[u8]> = paths.iter().map(|path| path.as_os_str().as_encoded_bytes()).collect();
    format!("sched-{readable}-{:08x}", stable_hash(joined.join(&0)) >> 32)
}

/// The path by which we were called, so that a link that upgrades move stays in it.
pub fn own_path() -> std::io::Result<PathBuf> {
    let (real, path) = (env::current_exe()?, env::var("PATH").unwrap_or_default());
    let called = env::args_os().next().and_then(|called| called.into_string().ok()).unwrap_or_default();
    let found =
        if called.contains('/') { as_typed(Path::new(&called)).ok() } else { find_program(&called, &path) };
    Ok(found.filter(|found| found.canonicalize().is_ok_and(|target| target == real)).unwrap_or(real))
}
