//! Fitting a long PATH into a crontab line.

use std::collections::HashSet;
use std::path::Path;

use super::crontab;
use super::invocation::Invocation;
use crate::config::shell;
use crate::model::event::Schedule;
use crate::sys::find_program;

/// Leaves folders out of its PATH until cron takes the line, and gives those of them that exist. The system's
/// folders go last, and before them those that have one of the schedule's programs.
pub fn shorten(invocation: &mut Invocation, label: &str, schedule: &Schedule) -> Vec<String> {
    if crontab::fits(invocation, label) {
        return Vec::new();
    }
    let path = invocation.path.join(":");
    let jobs = schedule.events.iter().map(|event| &event.job);
    let texts = jobs.flat_map(|job| {
        let php = job.laravel_task().into_iter().flat_map(|task| &task.app.php);
        let programs = job.exec.shell.iter().chain(php).map(String::as_str);
        job.hooks.scripts().map(|(_, script)| script).chain([&*job.command]).chain(programs)
    });
    let words: HashSet<&str> =
        texts.flat_map(|text| shell::scan(text).commands).flat_map(|command| command.words).collect();
    let found = words.iter().filter(|word| !word.contains('/')).filter_map(|word| find_program(word, &path));
    let needed: HashSet<_> = found.filter_map(|file| Some(file.parent()?.to_owned())).collect();
    let worth = |folder: &String| {
        let is_systems = ["/usr/local", "/usr", ""]
            .iter()
            .any(|root| matches!(folder.strip_prefix(root), Some("/bin" | "/sbin")));
        (Path::new(folder).is_dir(), is_systems, needed.contains(Path::new(folder)))
    };
    let mut least_first: Vec<String> = invocation.path.iter().rev().cloned().collect();
    least_first.sort_by_cached_key(worth);
    let mut lost = Vec::new();
    for folder in least_first {
        let (exists, is_systems, is_needed) = worth(&folder);
        if crontab::fits(invocation, label) || (exists && (is_systems || is_needed)) {
            break;
        }
        invocation.path.retain(|kept| *kept != folder);
        lost.extend(exists.then_some(folder));
    }
    lost
}
