//! Where the schedule and the state are if no flag or variable names them.

use std::collections::BTreeMap;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::sys::account;

#[derive(Clone, Copy)]
pub enum UsualFolders<'a> {
    /// Those of this process.
    Own,
    /// Those of a `sched` that is started with these variables, as by cron.
    Of(&'a BTreeMap<String, String>),
}

impl UsualFolders<'_> {
    /// In the order in which they are tried. The first is relative to the working folder.
    pub fn schedules(self) -> impl Iterator<Item = PathBuf> {
        // Finding the home may read the user database.
        let personal = std::iter::once_with(move || Some(self.config_home()?.join("sched"))).flatten();
        ["schedules".into()].into_iter().chain(personal).chain(["/etc/sched".into()])
    }

    pub fn state(self) -> Option<PathBuf> {
        let in_home = self.xdg_home("XDG_STATE_HOME", ".local/state").map(|home| home.join("sched"));
        match self {
            Self::Own if in_home.as_deref().is_none_or(lacks_home) => made_private(self.temporary_state()),
            Self::Of(_) if in_home.as_deref().is_some_and(lacks_home) => Some(self.temporary_state()),
            _ => in_home,
        }
    }

    pub fn config_home(self) -> Option<PathBuf> {
        self.xdg_home("XDG_CONFIG_HOME", ".config")
    }

    fn xdg_home(self, variable: &str, under_home: &str) -> Option<PathBuf> {
        let home = || match self {
            Self::Own => env::home_dir(),
            Self::Of(_) => self.variable("HOME"),
        };
        self.variable(variable).filter(|base| base.is_absolute()).or_else(|| Some(home()?.join(under_home)))
    }

    fn temporary_state(self) -> PathBuf {
        let parent = match self {
            Self::Own => env::temp_dir(),
            Self::Of(_) => self.variable("TMPDIR").unwrap_or("/tmp".into()),
        };
        parent.join(format!("sched-{}", account::own_id()))
    }

    fn variable(self, name: &str) -> Option<PathBuf> {
        match self {
            Self::Own => env::var_os(name).map(PathBuf::from),
            Self::Of(variables) => variables.get(name).map(PathBuf::from),
        }
    }
}

/// An account without a home has `/` or `/nonexistent` for one. A home that is only missing may come back, with its
/// state.
fn lacks_home(state: &Path) -> bool {
    let is_under = |home| state.starts_with(Path::new(home).join(".local"));
    (is_under("/") || is_under("/nonexistent")) && !account::is_root() && !state.exists()
}

/// `None` if another account has made it first.
fn made_private(folder: PathBuf) -> Option<PathBuf> {
    // If it cannot be made, it is not found below.
    let _ = fs::DirBuilder::new().mode(0o700).create(&folder);
    let found = fs::symlink_metadata(&folder).ok()?;
    (found.is_dir() && found.uid() == account::own_id()).then_some(folder)
}
