//! Which schedules `install` has installed. It notes that in the usual state folder, whichever one it was given.

use std::path::{Path, PathBuf};

use super::caller::is_same_schedule;
use super::invocation::Invocation;
use crate::cli::flags::Named;
use crate::cli::output::{print_error, warn};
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

/// Where no schedule is named or found, this takes the flags of the one that `install` recorded, if there is just
/// one, and says so.
pub fn as_fallback(named: Named) -> Named {
    if !named.sources.is_empty() || UsualFolders::Own.schedules().any(|path| path.exists()) {
        return named;
    }
    let is_same = |one: &Path, other: &Path| {
        one == other
            || one.canonicalize().is_ok_and(|real| other.canonicalize().is_ok_and(|other| other == real))
    };
    let has_state = |installed: &Named| {
        named.state_dir.iter().zip(&installed.state_dir).all(|(own, its)| is_same(own, its))
    };
    let mut installed: Vec<Named> =
        all().into_iter().map(|(_, installed)| installed).filter(has_state).collect();
    installed.dedup_by(|one, other| one.typed == other.typed);
    let Ok([installed]) = <[Named; 1]>::try_from(installed) else { return named };
    print_error(format_args!(
        "sched: no schedule here; using the installed one: {}",
        installed.typed.join(" ")
    ));
    // A flag may be given only once.
    let flag = |typed: &String| typed.split(' ').next().map(String::from);
    let mut typed = installed.typed;
    typed.retain(|one| named.typed.iter().all(|own| flag(own) != flag(one)));
    typed.extend(named.typed);
    Named { environment: named.environment.or(installed.environment), redis: named.redis, typed, ..installed }
}
