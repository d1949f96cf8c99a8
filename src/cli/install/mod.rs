//! `sched install` and `sched uninstall`

pub mod caller;
pub mod cron_line;
pub mod crontab;
mod failure_reports;
pub mod installed;
mod invocation;
pub mod leftovers;
pub mod other_callers;
mod path;
mod schedule_run;
pub mod systemd;
mod warnings;

use std::fs;
use std::path::{Path, PathBuf};

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, print_line, warn};
use crate::config::source::{self, Source, as_typed};
use crate::model::event::Schedule;
use crate::run::Purpose;
use crate::sys::account;
use crate::text::listed_up_to;
pub use caller::{Caller, Location};
pub use failure_reports::{CronMail, advice_on_alerts, names_of, unreported};
pub use invocation::own_path;
use invocation::{Invocation, label};
pub use schedule_run::doubled_by_laravel;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only print the line or the unit
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Target {
    /// A systemd unit for `sched work`, in place of a crontab line
    #[arg(long)]
    systemd: bool,
    /// Keep the unit in this folder, and leave enabling it to you
    #[arg(long, value_name = "DIR", requires = "systemd")]
    unit_dir: Option<PathBuf>,
}

pub fn install(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let sources = options.lasting_sources()?;
    if sources.iter().any(|source| source.path == Path::new(source::STDIN)) {
        return Err(CommandError::Usage("a schedule from stdin cannot be installed".to_owned()));
    }
    let schedule = options.schedule(Purpose::Check);
    if output::schedule_errors(&schedule) != CommandStatus::Fine {
        return Err(CommandError::Usage("the schedule is invalid, so nothing was installed".to_owned()));
    }
    if !schedule.shared_apps().is_empty() {
        let location = if arguments.target.systemd {
            "with `systemctl edit`"
        } else {
            "above the line, with `crontab -e`"
        };
        warn(format_args!("set SCHED_REDIS_URL {location}; it may hold a password, so it is not written"));
    }
    let doubles = doubled_by_laravel(&schedule);
    doubles.iter().for_each(warn);
    let mut callers = caller::installed(&crontab::read().unwrap_or_default());
    callers.retain(|caller| !caller.has_same_schedule(&sources));
    let others = other_callers::of_same_tasks(&callers, &schedule, &options.state_folder()?);
    others.iter().for_each(warn);
    let runs_twice = doubles.iter().any(|line| line.is_sure) || others.iter().any(|other| other.runs_twice);
    if runs_twice && !arguments.print {
        return Err(CommandError::Other(
            "nothing was installed; run this again once that is gone".to_owned(),
        ));
    }
    let invocation = Invocation::of(options, &sources)?;
    warnings::of_release_folders(&invocation, &sources, &as_typed(&options.state_folder()?)?);
    let installed = match arguments.target.systemd {
        true => install_unit(&arguments, &invocation, &sources)?,
        false => install_line(&arguments, invocation, &sources, &schedule)?,
    };
    if !arguments.target.systemd || crontab::daemon_is_running() {
        leftovers::in_crontabs(&schedule, &options.environment).iter().for_each(warn);
    }
    if let Some(caller) = installed {
        warnings::if_unreported(&caller, &schedule, &options.environment);
    }
    Ok(CommandStatus::Fine)
}

/// Gives what it has installed or printed, as read back.
fn install_line(
    arguments: &Arguments,
    mut invocation: Invocation,
    sources: &[Source],
    schedule: &Schedule,
) -> Result<Option<Caller>, CommandError> {
    let label = label(sources);
    let lost = path::shorten(&mut invocation, &label, schedule);
    if !crontab::fits(&invocation, &label) {
        let message = "the line would be too long for cron; use shorter paths or links to them, or --systemd";
        return Err(CommandError::Other(message.to_owned()));
    } else if !lost.is_empty() {
        let folders = listed_up_to(5, lost.into_iter());
        warn(format_args!(
            "your PATH is too long for a crontab line, so it goes without {folders}; if a script needs one of these, \
             set PATH in the event's `env`"
        ));
    }
    let line = crontab::line(&invocation, &label);
    if arguments.print {
        print_line(&line)?;
        return Ok(cron_line::in_crontab(&line, None).pop());
    }
    let update = crontab::set(&label, sources, Some(&line))?;
    installed::add(&invocation, &label, sources, None);
    update.replaced.iter().for_each(warnings::of_replaced);
    if !crontab::daemon_is_running() {
        warn("no cron daemon is running, so nothing will call this line yet");
    }
    print_line(format_args!(
        "{} your crontab:\n{line}",
        if update.has_changed { "Now in" } else { "Already in" }
    ))?;
    let (own, by_hand): (Vec<_>, Vec<_>) = cron_line::in_crontabs(update.text.as_bytes())
        .into_iter()
        .filter(|caller| caller.has_same_schedule(sources))
        .partition(|caller| {
            caller.is_labelled && matches!(caller.location, Location::Crontab { file: None, .. })
        });
    by_hand
        .iter()
        .for_each(|other| warn(format_args!("{} serves this schedule too; remove it", other.location)));
    Ok(own.into_iter().next())
}

fn install_unit(
    arguments: &Arguments,
    invocation: &Invocation,
    sources: &[Source],
) -> Result<Option<Caller>, CommandError> {
    if arguments.print {
        let unit = systemd::unit(invocation, &label(sources));
        print_line(unit.trim_end())?;
        return Ok(systemd::launch_of(&unit, Path::new("")).and_then(|launch| Caller::of(launch, true)));
    }
    let (file, old) = arguments.target.unit_file(sources)?;
    let label = &*file.file_stem().unwrap_or_default().to_string_lossy();
    let unit = systemd::unit(invocation, label);
    let changed = !fs::read(&file).is_ok_and(|old| old == unit.as_bytes());
    if changed {
        let written = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&file, &unit));
        written.map_err(|error| CommandError::Other(format!("cannot write {}: {error}", file.display())))?;
    }
    installed::add(invocation, label, sources, Some(as_typed(&file)?));
    old.iter()
        .filter(|old| self::label(old.sources()) != self::label(sources))
        .for_each(warnings::of_replaced);
    print_line(format_args!("{} {}", if changed { "Wrote" } else { "Unchanged:" }, file.display()))?;
    if arguments.target.is_managed() {
        systemd::systemctl(&["daemon-reload"])?;
        systemd::systemctl(&["enable", label])?;
        systemd::systemctl(&[if changed { "restart" } else { "start" }, label])?;
        if !account::is_root() {
            print_line("To keep it running while you are logged out: loginctl enable-linger")?;
        }
    } else if arguments.target.unit_dir.is_none() {
        warn("systemd is not running, so the unit was not enabled");
    }
    Ok(systemd::launch_in(&file).and_then(|launch| Caller::of(launch, true)))
}

pub fn uninstall(options: &GlobalOptions, target: Target) -> CommandResult {
    // The schedule may be gone already.
    let sources = options
        .lasting_sources()
        .or_else(|_| as_typed(Path::new("schedules")).map(|path| vec![Source::yaml(&path)]))?;
    if target.systemd { uninstall_unit(&target, &sources) } else { uninstall_line(&sources) }
}

fn uninstall_line(sources: &[Source]) -> CommandResult {
    let label = label(sources);
    let update = crontab::set(&label, sources, None)?;
    installed::forget(&label, sources, false);
    for source in update.replaced.iter().flat_map(Caller::sources) {
        print_line(format_args!(
            "{} is the same schedule in another release folder.",
            source.path.display()
        ))?;
    }
    print_line(if update.has_changed {
        "Removed the line from your crontab."
    } else {
        "Your crontab has no line that `sched install` wrote for this schedule."
    })?;
    Ok(CommandStatus::Fine)
}

fn uninstall_unit(target: &Target, sources: &[Source]) -> CommandResult {
    let (file, _) = target.unit_file(sources)?;
    let label = file.file_stem().unwrap_or_default().to_string_lossy();
    installed::forget(&label, sources, true);
    if !file.exists() {
        print_line(format_args!("There is no {}.", file.display()))?;
        return Ok(CommandStatus::Fine);
    }
    if target.is_managed() {
        systemd::systemctl(&["disable", "--now", &label])?;
    }
    fs::remove_file(&file)?;
    if target.is_managed() {
        systemd::systemctl(&["daemon-reload"])?;
    }
    print_line(format_args!("Removed {}.", file.display()))?;
    Ok(CommandStatus::Fine)
}

impl Target {
    /// That of the same schedule, even in another release folder, with what it holds now. Otherwise a new one.
    fn unit_file(&self, sources: &[Source]) -> Result<(PathBuf, Option<Caller>), CommandError> {
        let folder = self.unit_dir.clone().or_else(systemd::unit_folder);
        let folder = folder
            .ok_or_else(|| CommandError::Usage("there is no home folder; give --unit-dir".to_owned()))?;
        let own = folder.join(format!("{}.service", label(sources)));
        let mut units = caller::in_units(vec![folder]).into_iter();
        let old = units.find(|unit| unit.is_labelled && unit.has_same_schedule(sources) && !own.exists());
        Ok(match old.as_ref().map(|old| &old.location) {
            Some(Location::Unit(file)) => (file.clone(), old),
            _ => (own, None),
        })
    }

    fn is_managed(&self) -> bool {
        self.unit_dir.is_none() && systemd::is_running()
    }
}
