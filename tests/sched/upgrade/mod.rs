//! The last release beside this build.

mod library;
mod load;
mod new_keys;
mod shared_state;
mod turns;

use std::process::Command;
use std::sync::LazyLock;

use crate::world::Ran;

pub static RELEASED: LazyLock<String> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/build-release");
    Ran::of(&mut Command::new(script)).ok().out.trim().to_owned()
});
