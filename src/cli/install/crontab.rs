//! The user's crontab, changed only through the `crontab` program.

use std::io::{self, Write};
use std::process::{Command, Output, Stdio};
use std::time::Instant;

use super::invocation::Invocation;
use crate::model::job::shell_word;
use crate::sys::procfs::{ProcessStatus, Snapshot};
use crate::sys::spawn;
use crate::text::one_line;

/// The label, in a comment at its end, marks the line as ours.
pub fn line(invocation: &Invocation, label: &str) -> String {
    let variables = invocation.variables.iter().map(|(name, value)| format!("{name}={}", word(value)));
    let command =
        [&invocation.program, "run"].into_iter().chain(invocation.arguments.iter().map(String::as_str));
    format!("* * * * * {} # {label}", variables.chain(command.map(word)).collect::<Vec<_>>().join(" "))
}

/// Cron reads `%` as a line break. Crons differ on `\\`, so no backslash is left beside another.
fn word(text: &str) -> String {
    let parts = text.split('\\').map(|part| match shell_word(part) {
        bare if bare == part => bare.into_owned(),
        quoted => quoted.replace('%', "\\%"),
    });
    parts.collect::<Vec<_>>().join("'\\'")
}

/// Puts `line` in the place of the one with this label, or removes that one. Every other byte
/// stays. Says whether anything changed.
pub fn set(label: &str, line: Option<&str>) -> io::Result<bool> {
    let old = read()?;
    let ending = format!(" # {label}");
    let mut wanted = line.map(|line| format!("{line}\n"));
    let mut new = Vec::new();
    for existing in old.split_inclusive(|byte| *byte == b'\n') {
        let text = existing.trim_ascii();
        if text.ends_with(ending.as_bytes()) && !text.starts_with(b"#") {
            new.extend(wanted.take().unwrap_or_default().bytes());
        } else {
            new.extend(existing);
        }
    }
    if let Some(line) = wanted {
        new.extend(new.last().filter(|last| **last != b'\n').map(|_| b'\n'));
        new.extend(line.bytes());
    }
    if new == old {
        return Ok(false);
    }
    let output = crontab("-", &new)?;
    if output.status.success() { Ok(true) } else { Err(refusal(&output)) }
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
