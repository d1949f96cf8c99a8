//! An output file that is `sched`'s own standard output or error, such as /dev/stdout.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use crate::model::job::Job;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum OwnStream {
    Out,
    Err,
}

impl OwnStream {
    pub fn at(path: &Path) -> Option<Self> {
        links_from(path).find_map(|path| match path.to_str()? {
            "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1" => Some(Self::Out),
            "/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2" => Some(Self::Err),
            _ => None,
        })
    }

    pub fn of(Job { exec, .. }: &Job) -> Option<Self> {
        Self::at(&exec.resolve(exec.output.as_ref()?.path(), exec.home().as_deref()))
    }

    /// Opening it by its path would fail for a socket, such as the journal's, and for another account.
    pub fn duplicate(self) -> io::Result<File> {
        let descriptor = match self {
            Self::Out => io::stdout().as_fd().try_clone_to_owned(),
            Self::Err => io::stderr().as_fd().try_clone_to_owned(),
        };
        descriptor.map(File::from)
    }
}

/// Whether the path stands for a stream of this process or of another, as /proc/1/fd/1 does in a container.
pub fn is_descriptor(path: &Path) -> bool {
    OwnStream::at(path).is_some()
        || links_from(path).any(|path| path.starts_with("/proc") || path.starts_with("/dev/fd"))
}

/// The path and where it leads, since images often link a log file to /dev/stdout.
fn links_from(path: &Path) -> impl Iterator<Item = PathBuf> {
    let target = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(8)
}
