//! Running a program at another time, with libfaketime.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::world::{Ran, World};

/// The value of `LD_PRELOAD`.
pub static PRELOAD: LazyLock<String> = LazyLock::new(|| {
    let folders = fs::read_dir("/usr/lib").unwrap().flatten().map(|entry| entry.path());
    let library = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1")).find(|file| file.exists());
    format!("{}:{}", build_no_semaphores(), library.expect("libfaketime is missing").display())
});

fn build_no_semaphores() -> &'static str {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/no_semaphores.c");
    let library = concat!(env!("CARGO_TARGET_TMPDIR"), "/no_semaphores.so");
    // The tests that run in namespaces of their own build and load it at the same time.
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let partial = folder.path().join("library");
    Ran::of(Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&partial)).ok();
    fs::rename(partial, library).unwrap();
    library
}

/// Sets the program's clock off by the seconds in this file, such as `+120`, at each reading.
pub fn with_clock<'a>(command: &'a mut Command, file: &Path) -> &'a mut Command {
    command.env("LD_PRELOAD", &*PRELOAD).env("FAKETIME_TIMESTAMP_FILE", file);
    command.env("FAKETIME_NO_CACHE", "1").env("DONT_FAKE_MONOTONIC", "1").env("NO_FAKE_STAT", "1")
}

#[test]
#[ignore = "needs libfaketime"]
fn a_program_under_another_clock_has_no_file_in_shared_memory() {
    let world = World::empty();
    world.set_clock("2031-03-04T12:00:00Z");
    let ran = world.run_with_clock("sh", &["-c", "date +%F; cat /proc/$$/maps"]);
    ran.ok().says("2031-03-04").says("libfaketime").hides("/dev/shm");
}
