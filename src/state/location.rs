//! Where the state folder is by default.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::is_own;
use crate::sys::account;

/// Where the state is kept unless someone says otherwise.
pub fn default_folder() -> Option<PathBuf> {
    let folder = user_folder("XDG_STATE_HOME", ".local/state");
    // What an account without a home has for one. A home that is only missing may come back, with its state.
    let is_homeless = |folder: &PathBuf| {
        let is_under = |home| folder.starts_with(Path::new(home).join(".local"));
        (is_under("/") || is_under("/nonexistent")) && !account::is_root() && !folder.exists()
    };
    if folder.as_ref().is_none_or(is_homeless) { temporary_folder() } else { folder }
}

/// `None` if another account has made it first.
fn temporary_folder() -> Option<PathBuf> {
    let folder = std::env::temp_dir().join(format!("sched-{}", account::own_id()));
    // If it cannot be made, it is not found below.
    let _ = fs::DirBuilder::new().mode(0o700).create(&folder);
    let found = fs::symlink_metadata(&folder).ok()?;
    (found.is_dir() && is_own(&found)).then_some(folder)
}

/// Our folder under an XDG base directory.
pub fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let base = std::env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(std::env::home_dir()?.join(under_home)))?.join("sched"))
}
