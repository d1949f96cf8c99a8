//! Crontab lines that already run a Laravel application's tasks, with which `sched` would run each twice.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use super::crontab;
use crate::model::event::Schedule;
use crate::model::generator::GeneratorKind;
use crate::text::one_line;

pub struct LaravelLine {
    /// `None` for this account's crontab.
    pub file: Option<PathBuf>,
    pub number: u32,
    /// The rest of the line may hold a secret.
    command: &'static str,
    /// It names one of the schedule's applications, rather than none that can be told.
    pub is_sure: bool,
}

impl fmt::Display for LaravelLine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, number, command, is_sure } = self;
        let location = file.as_ref().map_or("your crontab".into(), |file| file.to_string_lossy());
        let how = if file.is_some() { "" } else { " with `crontab -e`" };
        let verb = if *is_sure { "runs" } else { "may run" };
        write!(
            formatter,
            "line {number} of {} has `artisan {command}`, which {verb} the same tasks, so each would run twice. \
             Remove that line, or put `#` before it{how}",
            one_line(&location)
        )
    }
}

pub fn doubled_by_laravel(schedule: &Schedule) -> Vec<LaravelLine> {
    let (folders, mut found) = (folders_of(schedule), Vec::new());
    if folders.is_empty() {
        return found;
    }
    for (file, text) in crontab::with_systems(&crontab::read().unwrap_or_default()) {
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| runs_schedule(line)) {
            let named = applications_in(line);
            let is_sure = !named.is_disjoint(&folders);
            if is_sure || (named.is_empty() && file.is_none()) {
                let command = if line.contains("schedule:work") { "schedule:work" } else { "schedule:run" };
                found.push(LaravelLine { file: file.clone(), number, command, is_sure });
            }
        }
    }
    found
}

/// With their links resolved.
fn folders_of(schedule: &Schedule) -> BTreeSet<PathBuf> {
    let listed = schedule.generated.generators.iter().filter_map(|generator| match &generator.kind {
        GeneratorKind::Laravel(app) => Some(app),
        GeneratorKind::Command { .. } => None,
    });
    let imported = schedule.events.iter().filter_map(|event| Some(&event.job.laravel_task()?.app));
    let folders: BTreeSet<&PathBuf> = listed.chain(imported).map(|app| &app.folder).collect();
    folders.into_iter().filter_map(|folder| folder.canonicalize().ok()).collect()
}

fn runs_schedule(line: &str) -> bool {
    let after_artisan = line.split_once("artisan").map_or("", |(_, rest)| rest);
    !line.trim_start().starts_with('#')
        && ["schedule:run", "schedule:work"].iter().any(|name| after_artisan.contains(name))
}

/// The applications whose folder or `artisan` the line names. Cron starts in the home folder.
fn applications_in(line: &str) -> BTreeSet<PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    let quoted = shlex::split(line).unwrap_or_default();
    let bare = line.split(|letter: char| letter.is_whitespace() || ";&|()'\"".contains(letter));
    let words =
        quoted.iter().map(|word| word.trim_end_matches(';')).chain(bare).filter(|word| !word.is_empty());
    let folder = |word: &str| {
        let from_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start));
        let path = home.join(from_home.unwrap_or(word.trim_start_matches("./")));
        // A bare `artisan` is that of the folder which the line has entered.
        let folder =
            if word.ends_with("/artisan") && word != "./artisan" { path.parent()? } else { Path::new(&path) };
        folder.join("artisan").is_file().then(|| folder.canonicalize().ok())?
    };
    words.filter_map(folder).collect()
}
