//! The command line that a crontab line or a systemd unit holds.

use std::path::{Path, PathBuf};

use crate::model::name::stable_hash;

/// How the system is to call us. Every path is absolute.
pub struct Invocation {
    pub program: String,
    /// What follows `run` or `work`.
    pub arguments: Vec<String>,
    /// The folders of PATH.
    pub path: Vec<String>,
    /// TZ, which is the default zone of every event.
    pub zone: String,
    /// Only where the jobs run in the caller's.
    pub folder: Option<String>,
}

impl Invocation {
    pub fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        let all = [("PATH", self.path.join(":")), ("TZ", self.zone.clone())];
        all.into_iter().filter(|(_, value)| !value.is_empty())
    }
}

/// Tells one schedule's line or unit from another's: a readable folder, and a hash of all its paths.
pub fn label(schedules: &[PathBuf]) -> String {
    let paths: Vec<PathBuf> = schedules.iter().map(|path| path.components().collect()).collect();
    let folders = paths.iter().take(1).flat_map(|path| path.ancestors()).filter_map(Path::file_stem);
    let folder =
        folders.map(|name| name.to_string_lossy()).find(|name| !["schedules", "current"].contains(&&**name));
    let readable: String =
        folder.unwrap_or_default().chars().filter(char::is_ascii_alphanumeric).take(24).collect();
    let joined: Vec<&[u8]> = paths.iter().map(|path| path.as_os_str().as_encoded_bytes()).collect();
    format!("sched-{readable}-{:08x}", stable_hash(joined.join(&0)) >> 32)
}
