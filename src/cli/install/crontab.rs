//! The user's crontab, changed only through the `crontab` program.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::Instant;

use super::caller::Caller;
use super::cron_line;
use super::invocation::Invocation;
use crate::config::import::crontab::Form;
use crate::config::source::{Format, Source};
use crate::model::job::shell_word;
use crate::sys::procfs::{ProcessStatus, Snapshot};
use crate::sys::spawn;
use crate::text::one_line;

const SYSTEM_CRONTABS: [&str; 2] = ["/etc/crontab", "/etc/cron.d"];

/// Debian's cron refuses the whole crontab for a longer command.
const MAX_COMMAND_BYTES: usize = 998;

pub fn line(invocation: &Invocation, label: &str) -> String {
    format!("* * * * * {}", command(invocation, label))
}

pub fn fits(invocation: &Invocation, label: &str) -> bool {
    command(invocation, label).len() <= MAX_COMMAND_BYTES
}

/// The label, in a comment at its end, marks the line as ours.
fn command(invocation: &Invocation, label: &str) -> String {
    let folder = invocation.folder.iter().map(|folder| format!("cd {} &&", word(folder)));
    let variables = invocation.variables().map(|(name, value)| format!("{name}={}", word(&value)));
    let command =
        [&invocation.program, "run"].into_iter().chain(invocation.arguments.iter().map(String::as_str));
    format!("{} # {label}", folder.chain(variables).chain(command.map(word)).collect::<Vec<_>>().join(" "))
}

pub fn label_in(line: &str) -> Option<&str> {
    let label = line.trim_end().rsplit_once(" # ")?.1;
    Some(label).filter(|label| label.starts_with("sched-") && !label.contains(' '))
}

/// Cron reads `%` as a line break. Crons differ on `\\`, so no backslash is left beside another.
fn word(text: &str) -> String {
    let parts = text.split('\\').map(|part| match shell_word(part) {
        bare if bare == part => bare.into_owned(),
        quoted => quoted.replace('%', "\\%"),
    });
    parts.collect::<Vec<_>>().join("'\\'")
}

pub struct Update {
    pub has_changed: bool,
    /// The lines for the same schedule under another label, which are gone.
    pub replaced: Vec<Caller>,
    /// The crontab as it is now.
    pub text: String,
}

/// Puts `line` in the place of those that `install` wrote for this schedule, or removes them. Every other byte
/// stays.
pub fn set(label: &str, sources: &[Source], line: Option<&str>) -> io::Result<Update> {
    let old = read()?;
    let mut wanted = line.map(|line| format!("{line}\n"));
    let (mut new, mut replaced) = (Vec::new(), Vec::new());
    for existing in old.split_inclusive(|byte| *byte == b'\n') {
        let text = String::from_utf8_lossy(existing.trim_ascii());
        let own_label = label_in(&text).filter(|_| !text.starts_with('#'));
        let other =
            own_label.filter(|own| *own != label).and_then(|_| cron_line::in_crontab(&text, None).pop());
        let other = other.filter(|other| other.has_same_schedule(sources));
        if own_label == Some(label) || other.is_some() {
            new.extend(wanted.take().unwrap_or_default().bytes());
            replaced.extend(other);
        } else {
            new.extend(existing);
        }
    }
    if let Some(line) = wanted {
        new.extend(new.last().filter(|last| **last != b'\n').map(|_| b'\n'));
        new.extend(line.bytes());
    }
    if new != old {
        let output = crontab("-", &new)?;
        output.status.success().then_some(()).ok_or_else(|| refusal(&output))?;
    }
    Ok(Update { has_changed: new != old, replaced, text: String::from_utf8_lossy(&new).into_owned() })
}

/// This account's crontab, whose bytes are given, and then each of the system's with its file.
pub fn with_systems(own: &[u8]) -> impl Iterator<Item = (Option<PathBuf>, String)> {
    let files = SYSTEM_CRONTABS.iter().flat_map(|path| {
        Source { path: path.into(), format: Format::Crontab(Form::System) }.files().unwrap_or_default()
    });
    let systems = files.filter_map(|file| Some((std::fs::read(&file).ok()?, Some(file))));
    [(own.to_owned(), None)]
        .into_iter()
        .chain(systems)
        .map(|(bytes, file)| (file, String::from_utf8_lossy(&bytes).into_owned()))
}

/// Any failure but the absence of a crontab is an error, since taking it for an empty one would
/// wipe the real one.
pub fn read() -> io::Result<Vec<u8>> {
    let output = crontab("-l", b"")?;
    let error_text = String::from_utf8_lossy(&output.stderr);
    let absent = error_text.contains("no crontab")
        || (error_text.contains("can't open") && error_text.contains("No such file"));
    if output.status.success() || absent { Ok(output.stdout) } else { Err(refusal(&output)) }
}

fn crontab(argument: &str, input: &[u8]) -> io::Result<Output> {
    let mut command = Command::new("crontab");
    command
        .arg(argument)
        .env("LC_ALL", "C")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = spawn::plain(&mut command).map_err(|error| {
        io::Error::other(format!(
            "cannot run crontab: {error}; install cron, or use --systemd or `sched work`"
        ))
    })?;
    // If it stops reading, its own error says why.
    if let Some(mut stdin) = child.stdin.take() {
        let _ = stdin.write_all(input);
    }
    child.wait_with_output()
}

fn refusal(output: &Output) -> io::Error {
    io::Error::other(format!(
        "crontab failed, and nothing was changed: {}",
        one_line(&String::from_utf8_lossy(&output.stderr))
    ))
}

pub fn daemon_is_running() -> bool {
    let is_cron =
        |status: &ProcessStatus| ["cron", "crond", "fcron"].contains(&&*status.name) && !status.is_zombie;
    Snapshot::since(Instant::now()).entries.iter().any(|entry| is_cron(&entry.status))
}
