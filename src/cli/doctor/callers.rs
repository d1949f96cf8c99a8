//! Is the schedule installed once, with this binary and this state?

use std::path::{Path, PathBuf};

use chrono::{TimeDelta, Utc};

use super::finding::{Check, Finding};
use super::fix::{as_root, bare_command, edit_command, edit_line, own_command, reinstall, word};
use super::{Installation, daemon};
use crate::cli::install::{
    self, Caller, Location, caller, crontab, installed, leftovers, other_callers, systemd,
};
use crate::cli::options::GlobalOptions;
use crate::config::source::{Format, Source};
use crate::health::app;
use crate::sys::{find_program, procfs};
use crate::text::{listed, quoted};
use crate::timing::{Draft, Zone};

pub struct Callers {
    sources: Vec<Source>,
    /// Those of this schedule, the lasting ones first.
    ours: Vec<Caller>,
    others: Vec<Caller>,
    /// Some other line runs each minute, and may be a script that calls `sched`.
    has_other_line: bool,
    /// Why this account's crontab could not be read.
    crontab_error: Option<String>,
}

impl Callers {
    pub fn find(options: &GlobalOptions) -> Self {
        let sources = options.lasting_sources().unwrap_or_default();
        let own = crontab::read();
        let bytes = own.as_deref().unwrap_or_default();
        let is_other =
            |line: &str| line.split_whitespace().take(5).eq(["*"; 5]) && crontab::label_in(line).is_none();
        let has_other_line = crontab::with_systems(bytes).any(|(_, text)| text.lines().any(is_other));
        let (mut ours, others): (Vec<_>, Vec<_>) =
            caller::installed(bytes).into_iter().partition(|caller| serves(caller, &sources));
        // A unit's daemon is among the processes too.
        if !ours.iter().any(|caller| caller.is_daemon) {
            ours.extend(caller::in_processes().into_iter().filter(|caller| serves(caller, &sources)));
        }
        Self {
            sources,
            ours,
            others,
            has_other_line,
            crontab_error: own.err().map(|error| error.to_string()),
        }
    }

    pub fn main(&self) -> Option<&Caller> {
        self.ours.first()
    }

    pub fn findings(&self, installation: &Installation) -> Vec<Finding> {
        let refused = self.others.iter().filter_map(|caller| {
            let message = format!(
                "{} has a command that sched refuses: {}",
                caller.location,
                caller.named.as_ref().err()?
            );
            Some(Check::Install.fault(message, edit_command(caller)))
        });
        let mut findings: Vec<Finding> = refused.collect();
        findings.extend(self.of_doubles(installation));
        let Some(main) = self.main() else {
            findings.push(self.absence(installation));
            return findings;
        };
        if let [.., _, last] = &self.ours[..] {
            let places: Vec<String> = self.ours.iter().map(|caller| caller.location.to_string()).collect();
            let message =
                format!("the schedule is served more than once, by {}; remove all but one", listed(&places));
            findings.push(Check::Install.fault(message, edit_command(last)));
        }
        findings.extend(main.obstacle.iter().map(|cause| {
            Check::Install.fault(format!("{} never starts sched: {cause}", main.location), edit_command(main))
        }));
        findings.extend(of_timing(main).into_iter().chain(of_program(main, installation)));
        findings
            .extend(self.of_sources(main, installation).into_iter().chain(of_settings(main, installation)));
        let mut findings = Check::Install
            .or_ok(findings, format!("{} names this binary, schedule and state", main.location));
        findings.push(daemon::check(main, installation));
        findings
    }

    /// What else runs this schedule's jobs.
    fn of_doubles(&self, installation: &Installation) -> Vec<Finding> {
        let Installation { schedule, state, environment, .. } = installation;
        let finding = |is_fault, message: String, fix: String| match is_fault {
            true => Check::Install.fault(message, fix),
            false => Check::Install.warning(message, fix),
        };
        let mut findings = Vec::new();
        for line in install::doubled_by_laravel(schedule) {
            findings.push(finding(
                line.is_sure,
                line.to_string(),
                edit_line(line.file.as_deref(), line.number),
            ));
        }
        for other in other_callers::of_same_tasks(&self.others, schedule, state.folder()) {
            let fix = other
                .uninstall_words()
                .map_or_else(|| edit_command(other.caller), |words| bare_command(&words));
            findings.push(finding(other.runs_twice, other.to_string(), fix));
        }
        // Where `sched work` has taken cron's place, nothing else reads the crontabs.
        let is_under_cron = self.main().is_some_and(|main| matches!(main.location, Location::Crontab { .. }));
        if is_under_cron || crontab::daemon_is_running() {
            for line in leftovers::in_crontabs(schedule, environment) {
                findings.push(
                    Check::Install.warning(line.to_string(), edit_line(line.file.as_deref(), line.number)),
                );
            }
        }
        findings
    }

    fn absence(&self, installation: &Installation) -> Finding {
        let is_fresh = |app| {
            installation.last_tick().is_some_and(|tick| app::of_ticks(app, tick, installation.now).is_none())
        };
        let was_installed =
            installed::all().iter().any(|(_, named)| caller::is_same_schedule(&named.sources, &self.sources));
        let mut message = "no crontab line, systemd unit or `sched work` serves this schedule".to_owned();
        if let Some((other, source)) =
            self.others.iter().find_map(|other| Some((other, other.sources().first()?)))
        {
            let state = if source.path.exists() { "" } else { ", which does not exist" };
            message += &format!("; {} is for {}{state}", other.location, source.path.display());
        }
        message.extend(self.crontab_error.iter().map(|error| format!("; {error}")));
        if self.has_other_line && installation.schedule.apps.iter().any(is_fresh) && !was_installed {
            return Check::Install
                .unknown("ticks come, though no line names this schedule; a script may be calling it");
        }
        let flag = if self.crontab_error.is_some() && systemd::is_running() { " --systemd" } else { "" };
        let has_cron = find_program("crontab", &std::env::var("PATH").unwrap_or_default()).is_some();
        let start = if has_cron || !flag.is_empty() {
            String::new()
        } else {
            format!("{}apt-get install cron && ", as_root())
        };
        Check::Install.fault(message, start + &own_command(installation.options, &format!("install{flag}")))
    }

    fn of_sources(&self, caller: &Caller, installation: &Installation) -> Option<Finding> {
        let real = |source: &Source| source.path.canonicalize().ok();
        let theirs: Vec<PathBuf> = caller.sources().iter().filter_map(real).collect();
        let is_served = |source: &&Source| {
            real(source).is_none_or(|ours| theirs.iter().any(|theirs| ours.starts_with(theirs)))
        };
        let unserved = self
            .sources
            .iter()
            .filter(|source| !matches!(source.format, Format::Program(_)))
            .find(|source| !is_served(source));
        let named = listed(
            &caller.sources().iter().map(|source| source.path.display().to_string()).collect::<Vec<_>>(),
        );
        let dialect = |sources: &[Source]| {
            sources.iter().find_map(|source| match source.format {
                Format::Crontab(form) => Some(form.dialect().name()),
                _ => None,
            })
        };
        let message = match (unserved, dialect(caller.sources()).zip(dialect(&self.sources))) {
            (Some(source), _) if !names_all_files(source, &theirs) => {
                format!("{} names {named}, not {}", caller.location, source.path.display())
            }
            (_, Some((theirs, ours))) if theirs != ours => {
                format!("{} reads the crontab as {theirs}'s, and this command as {ours}'s", caller.location)
            }
            _ => return None,
        };
        Some(Check::Install.fault(message, reinstall(caller, installation)))
    }
}

/// Whether it names any of these files, in this release folder or in another.
fn serves(caller: &Caller, sources: &[Source]) -> bool {
    let overlaps = |one: &Path, other: &Path| {
        caller::lasting_paths(one).any(|one| {
            caller::lasting_paths(other)
                .any(|other| one == other || one.parent() == Some(&other) || other.parent() == Some(&one))
        })
    };
    sources.iter().any(|ours| match ours.format {
        Format::Program(_) => {
            Path::new(&caller.program).file_name() == ours.path.file_name() && caller.named.is_ok()
        }
        format => caller
            .sources()
            .iter()
            .any(|theirs| theirs.format.is_text() == format.is_text() && overlaps(&ours.path, &theirs.path)),
    })
}

fn names_all_files(folder: &Source, named: &[PathBuf]) -> bool {
    let is_named = |file: &PathBuf| file.canonicalize().is_ok_and(|file| named.contains(&file));
    folder.files().is_ok_and(|files| files.iter().all(is_named))
}

fn of_timing(caller: &Caller) -> Option<Finding> {
    let Location::Crontab { timing, .. } = &caller.location else { return None };
    let rule = Draft::cron(timing).ok()?.in_zone(Some(Zone::utc())).ok()?;
    let (now, week) = (Utc::now(), TimeDelta::weeks(1));
    let message = match caller.is_daemon {
        true if !rule.is_reboot() => {
            "starts another `sched work` each time; for cron the command is `run`".to_owned()
        }
        false if (rule.slots(now, now + week).count() as i64) < week.num_minutes() => {
            format!("runs at {}, so the slots in between are missed; it must be `* * * * *`", quoted(timing))
        }
        _ => return None,
    };
    Some(Check::Install.fault(format!("{} {message}", caller.location), edit_command(caller)))
}

fn of_program(caller: &Caller, installation: &Installation) -> Option<Finding> {
    let (location, program) = (&caller.location, &caller.program);
    let file = match location {
        Location::Process(pid) => procfs::program(*pid),
        _ if program.contains('/') => Some(caller.folder.join(program)),
        _ => find_program(program, installation.inherited.variables.get("PATH")?),
    };
    let (real, own) = (file.and_then(|file| file.canonicalize().ok()), std::env::current_exe().ok()?);
    let message = match (real, location) {
        (Some(real), _) if real == own => return None,
        (_, Location::Process(_)) => {
            let message =
                format!("{location} runs another binary than this one, as after an upgrade; restart it");
            return Some(Check::Install.warning(message, edit_command(caller)));
        }
        (Some(real), _) => {
            format!("{location} runs {}, and this binary is {}", real.display(), own.display())
        }
        (None, _) if program.contains('/') => format!("{location} runs {program}, which does not exist"),
        (None, _) => format!("{location} runs `{program}`, which is not on {}", location.path_label()),
    };
    Some(Check::Install.fault(message, reinstall(caller, installation)))
}

fn of_settings(caller: &Caller, installation: &Installation) -> Vec<Finding> {
    let (mut findings, location) = (Vec::new(), &caller.location);
    if !installation.has_own_state() {
        let (theirs, ours) =
            (installation.state.folder(), installation.options.state_folder().unwrap_or_default());
        let message = format!(
            "{location} keeps its state in {}, but your commands use {}, so they see no runs and pause nothing",
            theirs.display(),
            ours.display()
        );
        findings.push(Check::Install.fault(message, format!("export SCHED_STATE_DIR={}", word(theirs))));
    }
    let (theirs, ours) = (installation.environment, &installation.options.environment);
    if installation.schedule.events.iter().any(|event| event.is_active(theirs) != event.is_active(ours)) {
        let message = format!(
            "{location} runs the events of the environment {}, but your commands show those of {}",
            quoted(theirs),
            quoted(ours)
        );
        findings.push(Check::Install.warning(message, format!("export SCHED_ENV={}", word(theirs.as_ref()))));
    }
    findings
}
