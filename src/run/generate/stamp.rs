//! A number that changes when a generator, or a file that it watches, does.

use std::fs::{self, Metadata};
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};

use crate::model::generator::{Generator, GeneratorKind};

/// A watched folder with more than this below it is not read to its end.
const MOST_FILES: usize = 10_000;

#[derive(Default)]
pub struct Stamp {
    hasher: fnv::FnvHasher,
    changes: Vec<DateTime<Utc>>,
}

impl Stamp {
    /// `files` are those that a Laravel application has named.
    pub fn of(generator: &Generator, files: &[String]) -> Self {
        let (mut stamp, exec) = (Self::default(), &generator.job.exec);
        (&generator.kind, &exec.base, &exec.shell, &exec.user).hash(&mut stamp.hasher);
        exec.variables().for_each(|variable| variable.hash(&mut stamp.hasher));
        exec.env_files.iter().for_each(|file| _ = stamp.add(&exec.resolve(file, exec.home().as_deref())));
        match &generator.kind {
            GeneratorKind::Command { watch, .. } => stamp.add_trees(watch.clone()),
            GeneratorKind::Laravel(app) => {
                // The variable chooses Laravel's `.env` file.
                (std::env::var_os("APP_ENV"), app.folder.canonicalize().ok()).hash(&mut stamp.hasher);
                files.iter().for_each(|file| _ = stamp.add(&app.folder.join(file)));
            }
        }
        stamp
    }

    pub fn value(&self) -> u64 {
        self.hasher.finish()
    }

    /// Whether it covers all the files, and none of them changed at such a time.
    pub fn is_reliable_for(&self, asking: RangeInclusive<DateTime<Utc>>) -> bool {
        self.changes.len() <= MOST_FILES && !self.changes.iter().any(|change| asking.contains(change))
    }

    fn add(&mut self, path: &Path) -> Option<Metadata> {
        let found = path.metadata().ok();
        let facts =
            found.as_ref().map(|found| (found.ino(), found.size(), found.ctime(), found.ctime_nsec()));
        facts.hash(&mut self.hasher);
        let change = facts.and_then(|(.., seconds, nanos)| DateTime::from_timestamp(seconds, nanos as u32));
        self.changes.extend(change);
        found
    }

    fn add_trees(&mut self, mut left: Vec<PathBuf>) {
        while let Some(path) = left.pop().filter(|_| self.changes.len() <= MOST_FILES) {
            if self.add(&path).is_some_and(|found| found.is_dir()) {
                let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                let mut entries: Vec<_> = entries.take(MOST_FILES).map(|entry| entry.path()).collect();
                entries.sort();
                left.append(&mut entries);
            }
        }
    }
}
