//! Writing to the standard streams without a panic when they are closed.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::exit::CommandStatus;
use crate::model::event::Schedule;
use crate::model::name::Name;
use crate::model::record::Outcome;
use crate::project::Project;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Prints a line, and returns the error of a closed pipe.
pub fn print_line(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// Prints a line on standard error, in one piece. If that fails there is nobody left to tell.
pub fn print_error(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn warn(message: impl Display) {
    print_error(format_args!("sched: warning: {message}"));
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// Text for standard output, in colour if that is a terminal and NO_COLOR is not set.
pub fn paint(style: Style, text: impl Display) -> String {
    static COLOUR: LazyLock<bool> = LazyLock::new(|| {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        io::stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
    });
    if *COLOUR { format!("{style}{text}{style:#}") } else { text.to_string() }
}

pub fn style_of(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Succeeded => GREEN,
        Outcome::Running => CYAN,
        Outcome::Skipped => YELLOW,
        Outcome::Failed | Outcome::TimedOut | Outcome::Interrupted | Outcome::Lost => RED,
    }
}

/// Prints the schedule's errors, and gives the exit status that they call for.
pub fn schedule_errors(schedule: &Schedule) -> CommandStatus {
    const MAX: usize = 100;
    schedule.errors.iter().take(MAX).for_each(print_error);
    if schedule.errors.len() > MAX {
        print_error(format_args!(
            "sched: and {} more errors; `sched check` lists them all",
            schedule.errors.len() - MAX
        ));
    }
    if schedule.errors.is_empty() { CommandStatus::Fine } else { CommandStatus::Invalid }
}

/// Cron may be using another account's state folder, in which case this command has no effect on it.
pub fn warn_if_never_ticked<'a>(project: &Project, apps: impl IntoIterator<Item = &'a Name>) {
    for app in apps.into_iter().filter(|app| project.last_tick(app).is_none()) {
        warn(project.never_ticked(app));
    }
}
