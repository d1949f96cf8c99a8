//! tests/programs/released_api.rs, built against the last release and against this tree.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::RELEASED;
use crate::functions::build_example;
use crate::world::{Ran, World};

/// It is linked with what `tests/build-release` has built already, which takes a second.
fn build_against_release(folder: &World) -> String {
    let deps = Path::new(&*RELEASED).with_file_name("deps");
    let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
    rustc.args(["--edition", "2024", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/released_api.rs")]);
    for name in ["sched", "serde", "serde_json"] {
        let is_its_library = |file: &PathBuf| {
            let file = file.file_name().unwrap().to_str().unwrap();
            file.starts_with(&format!("lib{name}-")) && file.ends_with(".rlib")
        };
        let libraries =
            fs::read_dir(&deps).unwrap().map(|entry| entry.unwrap().path()).filter(is_its_library);
        // An earlier compiler may have left others.
        let library = libraries.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap();
        rustc.arg("--extern").arg(format!("{name}={}", library.display()));
    }
    Ran::of(rustc.arg("-L").arg(deps).arg("-o").arg(folder.path("program"))).ok();
    folder.path("program").to_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs git"]
fn a_program_of_the_release_compiles_and_behaves_as_before() {
    let folder = World::empty();
    let programs = [build_against_release(&folder), build_example("released_api")];
    let worlds = [World::empty(), World::empty()];
    let [before, now] = [0, 1].map(|which| Ran::of(&mut worlds[which].program(&programs[which])).ok());
    let before =
        before.says("trait Send for Schedule").hides("trait Clone for Error").says("a tick with 19").out;
    // A type may gain a trait.
    let now =
        now.out.lines().filter(|line| !line.starts_with("trait ") || before.lines().any(|old| old == *line));
    let now: Vec<&str> = now.collect();
    before.lines().zip(&now).for_each(|(before, now)| assert_eq!(*now, before));
    assert_eq!(now.len(), before.lines().count());

    // Each finds the slots served that the other has left in its state.
    for (world, other) in worlds.iter().zip(programs.iter().rev()) {
        let out = Ran::of(world.program(other).arg("frequencies")).ok().out;
        assert_eq!(out.matches(": []\n").count(), 3, "{out}");
    }
}

#[test]
#[ignore = "needs git"]
fn the_program_names_every_method_of_the_release() {
    let program = include_str!("../../programs/released_api.rs");
    let folder = Path::new(&*RELEASED).ancestors().nth(3).unwrap().join("src/library");
    let files = ["clock.rs", "error.rs", "event.rs", "schedule.rs", "scheduler.rs", "spec.rs"];
    let sources = files.map(|file| fs::read_to_string(folder.join(file)).unwrap()).concat();
    // Macros declare the others, each on a line that ends with its description.
    let declarations = sources.lines().filter_map(|line| {
        let in_macro = line.strip_prefix("        ").filter(|line| line.ends_with(".\","));
        line.strip_prefix("    pub fn ").or(in_macro)
    });
    let names: Vec<&str> = declarations.filter_map(|rest| rest.split(['(', '<', ' ']).next()).collect();
    assert!(names.contains(&"wait_timeout") && names.contains(&"on_failure"), "{names:?}");
    let is_used =
        |name: &str| [format!(".{name}("), format!("::{name}")].iter().any(|call| program.contains(call));
    assert_eq!(Vec::from_iter(names.into_iter().filter(|name| !is_used(name))), [""; 0]);
}
