//! `sched install` and `sched uninstall`

mod crontab;
mod invocation;
mod schedule_run;
mod systemd;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, print_error, print_line};
use crate::config::source::{self, Source, as_typed};
use crate::run::Purpose;
use crate::sys::{account, find_program};
use invocation::Invocation;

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
        let place = if arguments.target.systemd {
            "with `systemctl edit`"
        } else {
            "above the line, with `crontab -e`"
        };
        print_error(format_args!(
            "sched: warning: set SCHED_REDIS_URL {place}; it may hold a password, so it is not written"
        ));
    }
    schedule_run::check(&schedule, arguments.print)?;
    let (invocation, label) = (invocation(options, &sources)?, label(&sources));
    if arguments.target.systemd {
        return install_unit(&arguments, &systemd::unit(&invocation, &label), &label);
    }
    let line = crontab::line(&invocation, &label);
    if arguments.print {
        print_line(line)?;
        return Ok(CommandStatus::Fine);
    }
    let changed = crontab::set(&label, Some(&line))?;
    if !crontab::daemon_is_running() {
        print_error("sched: warning: no cron daemon is running, so nothing will call this line yet");
    }
    print_line(format_args!("{} your crontab:\n{line}", if changed { "Now in" } else { "Already in" }))?;
    Ok(CommandStatus::Fine)
}

fn install_unit(arguments: &Arguments, unit: &str, label: &str) -> CommandResult {
    if arguments.print {
        print_line(unit.trim_end())?;
        return Ok(CommandStatus::Fine);
    }
    let file = arguments.target.unit_file(label)?;
    let changed = !fs::read(&file).is_ok_and(|old| old == unit.as_bytes());
    if changed {
        let written = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&file, unit));
        written.map_err(|error| CommandError::Other(format!("cannot write {}: {error}", file.display())))?;
    }
    print_line(format_args!("{} {}", if changed { "Wrote" } else { "Unchanged:" }, file.display()))?;
    if arguments.target.is_managed() {
        systemd::systemctl(&["daemon-reload"])?;
        systemd::systemctl(&["enable", label])?;
        systemd::systemctl(&[if changed { "restart" } else { "start" }, label])?;
        if !account::is_root() {
            print_line("To keep it running while you are logged out: loginctl enable-linger")?;
        }
    } else if arguments.target.unit_dir.is_none() {
        print_error("sched: warning: systemd is not running, so the unit was not enabled");
    }
    Ok(CommandStatus::Fine)
}

pub fn uninstall(options: &GlobalOptions, target: Target) -> CommandResult {
    // The schedule may be gone already.
    let sources = options
        .lasting_sources()
        .or_else(|_| as_typed(Path::new("schedules")).map(|path| vec![Source::yaml(&path)]))?;
    let label = label(&sources);
    if !target.systemd {
        let removed = crontab::set(&label, None)?;
        print_line(if removed {
            "Removed the line from your crontab."
        } else {
            "Your crontab has no line that `sched install` wrote for this schedule."
        })?;
        return Ok(CommandStatus::Fine);
    }
    let file = target.unit_file(&label)?;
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
    fn unit_file(&self, label: &str) -> Result<PathBuf, CommandError> {
        let folder = self.unit_dir.clone().or_else(systemd::unit_folder);
        Ok(folder
            .ok_or_else(|| CommandError::Usage("there is no home folder; give --unit-dir".to_owned()))?
            .join(format!("{label}.service")))
    }

    fn is_managed(&self) -> bool {
        self.unit_dir.is_none() && systemd::is_running()
    }
}

fn label(sources: &[Source]) -> String {
    invocation::label(&sources.iter().map(|source| source.path.clone()).collect::<Vec<_>>())
}

fn invocation(options: &GlobalOptions, sources: &[Source]) -> Result<Invocation, CommandError> {
    let text = |path: &Path| {
        let text = path.to_str().filter(|text| !text.contains(char::is_control)).map(String::from);
        text.ok_or_else(|| CommandError::Usage(format!("{path:?} cannot be written on one line of text")))
    };
    let mut arguments = Vec::new();
    for source in sources {
        if let Some(flag) = source.format.flag() {
            arguments.extend([flag.to_owned(), text(&source.path)?]);
        }
    }
    arguments.extend(["--state-dir".to_owned(), text(&as_typed(&options.state_folder()?)?)?]);
    arguments.extend(["--env".to_owned(), text(Path::new(&options.environment))?]);

    let path = env::var("PATH").unwrap_or_default();
    let mut seen = HashSet::new();
    // Cron allows a command only 1,000 bytes.
    let folders: Vec<&str> =
        path.split(':').filter(|folder| folder.starts_with('/') && seen.insert(*folder)).collect();
    let mut variables = Vec::new();
    // TZ is the default zone of every event.
    for (name, value) in [("PATH", folders.join(":")), ("TZ", env::var("TZ").unwrap_or_default())] {
        variables.extend(Some((name, text(Path::new(&value))?)).filter(|_| !value.is_empty()));
    }
    Ok(Invocation { program: text(&own_path()?)?, arguments, variables })
}

/// The path by which we were called, so that a link that upgrades move stays in it.
pub fn own_path() -> std::io::Result<PathBuf> {
    let (real, path) = (env::current_exe()?, env::var("PATH").unwrap_or_default());
    let called = env::args_os().next().and_then(|called| called.into_string().ok()).unwrap_or_default();
    let found =
        if called.contains('/') { as_typed(Path::new(&called)).ok() } else { find_program(&called, &path) };
    Ok(found.filter(|found| found.canonicalize().is_ok_and(|target| target == real)).unwrap_or(real))
}
