//! Crontab lines that already run a Laravel application's tasks, with which `sched` would run each twice.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::crontab;
use crate::cli::exit::CommandError;
use crate::cli::output::print_error;
use crate::config::import::crontab::Form;
use crate::config::source::{Format, Source};
use crate::model::event::Schedule;
use crate::model::generator::GeneratorKind;
use crate::text::one_line;

const SYSTEM_CRONTABS: [&str; 2] = ["/etc/crontab", "/etc/cron.d"];

/// Refuses if a line is surely for one of the schedule's applications, unless `only_warns`.
pub fn check(schedule: &Schedule, only_warns: bool) -> Result<(), CommandError> {
    let folders = folders_of(schedule);
    if folders.is_empty() {
        return Ok(());
    }
    let (mut is_doubled, own) =
        (false, String::from_utf8_lossy(&crontab::read().unwrap_or_default()).into_owned());
    let files = SYSTEM_CRONTABS.iter().flat_map(|path| {
        Source { path: path.into(), format: Format::Crontab(Form::System) }.files().unwrap_or_default()
    });
    let files = files
        .filter_map(|file| Some((Some(file.display().to_string()), std::fs::read_to_string(file).ok()?)));
    for (file, text) in [(None, own)].into_iter().chain(files) {
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| runs_schedule(line)) {
            let named = applications_in(line);
            let is_sure = !named.is_disjoint(&folders);
            if is_sure || (named.is_empty() && file.is_none()) {
                let place = file.as_deref().unwrap_or("your crontab");
                let how = if file.is_some() { "" } else { " with `crontab -e`" };
                let verb = if is_sure { "runs" } else { "may run" };
                // The rest of the line may hold a secret.
                let command = if line.contains("schedule:work") { "schedule:work" } else { "schedule:run" };
                print_error(format_args!(
                    "sched: warning: line {number} of {} has `artisan {command}`, which {verb} the same tasks, so each \
                     would run twice. Remove that line, or put `#` before it{how}",
                    one_line(place)
                ));
            }
            is_doubled |= is_sure;
        }
    }
    match is_doubled && !only_warns {
        true => Err(CommandError::Other(
            "nothing was installed; run this again once that line is gone".to_owned(),
        )),
        false => Ok(()),
    }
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
