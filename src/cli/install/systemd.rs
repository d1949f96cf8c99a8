//! A systemd unit for `sched work`: a system one for root, and else the user's own.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::invocation::Invocation;
use crate::state::user_folder;
use crate::sys::{account, spawn};

pub fn unit(invocation: &Invocation, label: &str) -> String {
    let variables: String = invocation
        .variables
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
        .collect();
    // systemd refuses these characters in a program's own path, though not in an argument.
    let awkward = invocation.program.contains(['"', '\'', '\\', '$']);
    let launcher = ["/bin/sh", "-c", "exec \"$0\" \"$@\""].into_iter().filter(|_| awkward);
    let words =
        launcher.chain([&invocation.program, "work"]).chain(invocation.arguments.iter().map(String::as_str));
    let command: Vec<String> = words.map(|word| quoted(&word.replace('$', "$$"))).collect();
    let target = if account::is_root() { "multi-user" } else { "default" };
    format!(
        "# Written by `sched install --systemd`.
[Unit]
Description={label}

[Service]
{variables}ExecStart={}
ExecReload=/bin/sh -c \"kill -HUP $$MAINPID\"
# TERM goes to sched alone, so that running jobs get their grace.
KillMode=mixed
Restart=always
RestartSec=5

[Install]
WantedBy={target}.target
",
        command.join(" ")
    )
}

fn quoted(word: &str) -> String {
    let plain = !word.is_empty()
        && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-=:".contains(letter));
    if plain {
        word.to_owned()
    } else {
        format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
    }
}

pub fn unit_folder() -> Option<PathBuf> {
    match account::is_root() {
        true => Some("/etc/systemd/system".into()),
        false => Some(user_folder("XDG_CONFIG_HOME", ".config")?.with_file_name("systemd/user")),
    }
}

/// As sd_booted(3) tells.
pub fn is_running() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

pub fn systemctl(arguments: &[&str]) -> io::Result<()> {
    let mut command = Command::new("systemctl");
    let status =
        spawn::plain(command.args((!account::is_root()).then_some("--user")).args(arguments))?.wait()?;
    status
        .success()
        .then_some(())
        .ok_or_else(|| io::Error::other(format!("`systemctl {}` failed", arguments.join(" "))))
}
