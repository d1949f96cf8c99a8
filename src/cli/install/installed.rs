//! Which schedules `install` has installed. It notes that in the usual state folder, whichever one it was given.

use std::path::{Path, PathBuf};

use super::caller::is_same_schedule;
use super::invocation::Invocation;
use crate::cli::flags::Named;
use crate::cli::output::warn;
use crate::config::source::Source;
use crate::state::{Install, State};
use crate::usual_folders::UsualFolders;

fn state() -> Option<State> {
    Some(State::at(&UsualFolders::Own.state()?))
}

/// Each with what its arguments name.
pub fn all() -> Vec<(Install, Named)> {
    let with_names = |install: Install| {
        let words = [&["run".to_owned()], &install.arguments[..]].concat();
        Some((install, Named::in_words(&words, Path::new("")).ok()?))
    };
    state().iter().flat_map(State::installs).filter_map(with_names).collect()
}

pub fn add(invocation: &Invocation, label: &str, sources: &[Source], unit: Option<PathBuf>) {
    forget(label, sources, unit.is_some());
    let install =
        Install { label: label.to_owned(), written_at: None, arguments: invocation.arguments.clone(), unit };
    if let Some(Err(error)) = state().map(|state| state.note_install(&install)) {
        warn(format_args!("other commands will not find this schedule by themselves: {error}"));
    }
}

/// Those of this schedule's units, or else of its crontab lines.
pub fn forget(label: &str, sources: &[Source], of_units: bool) {
    for (install, named) in all().iter().filter(|(install, _)| install.unit.is_some() == of_units) {
        if install.label == label || is_same_schedule(&named.sources, sources) {
            // A note that stays only names a schedule that is no longer installed.
            let _ = state().map(|state| state.forget_install(install));
        }
    }
}
