//! Processes, signals, descriptors and accounts. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

pub mod account;
mod child;
pub mod exec;
pub mod heap;
pub mod init;
pub mod linux;
pub mod mark;
pub mod process;
pub mod procfs;
pub mod program;
pub mod signals;
pub mod spawn;
mod streams;
pub mod termination;
pub mod tree;
pub mod yaml;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub fn host_name() -> &'static str {
    static NAME: LazyLock<String> =
        LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
    &NAME
}

/// The first executable file of this name in the folders of a PATH.
pub fn find_program(name: &str, path: &str) -> Option<PathBuf> {
    let is_executable =
        |file: &PathBuf| file.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0);
    std::env::split_paths(path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(is_executable)
}

/// The width of the terminal on standard output.
pub fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok()?;
    Some(usize::from(size.ws_col)).filter(|width| *width > 0)
}

/// Locks a mutex whose data stays valid even if an earlier holder panicked.
pub fn lock_unpoisoned<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
