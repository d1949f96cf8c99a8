//! What `sched install` has set up, so that other commands can find it from any folder.

use std::fs::File;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Result, State, entries_in, is_own, remove};

/// It is stored as JSON, under its label.
#[derive(Serialize, Deserialize)]
pub struct Install {
    #[serde(skip)]
    pub label: String,
    #[serde(skip)]
    pub written_at: Option<SystemTime>,
    /// What follows `run` or `work`.
    pub arguments: Vec<String>,
    /// `None` for a crontab line.
    pub unit: Option<PathBuf>,
}

impl State {
    fn install_file(&self, install: &Install) -> PathBuf {
        let kind = if install.unit.is_some() { "unit" } else { "cron" };
        self.folder.join("installed").join(format!("{}.{kind}", install.label))
    }

    pub fn note_install(&self, install: &Install) -> Result<()> {
        self.folder
            .replace_file(&self.install_file(install), &serde_json::to_vec(install).unwrap_or_default())
    }

    pub fn forget_install(&self, install: &Install) -> Result<()> {
        remove(&self.install_file(install)).map(drop)
    }

    /// Only this account's, since a schedule may have a generator that looking at it would run.
    pub fn installs(&self) -> Vec<Install> {
        let read = |path: PathBuf| {
            let file = File::open(&path).ok()?;
            let metadata = file.metadata().ok().filter(is_own)?;
            let install = serde_json::from_reader(std::io::BufReader::new(file)).ok()?;
            let label = path.file_stem()?.to_str()?.to_owned();
            Some(Install { label, written_at: metadata.modified().ok(), ..install })
        };
        let files = entries_in(&self.folder.join("installed"));
        let mut installs: Vec<Install> = files.filter_map(|entry| read(entry.path())).collect();
        installs.sort_by(|a, b| a.label.cmp(&b.label));
        installs
    }
}
