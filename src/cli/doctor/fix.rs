//! The shell commands that mend faults. Each can be pasted as it is.

use std::path::Path;

use super::Installation;
use crate::cli::install::{Caller, Location, own_path, systemd};
use crate::cli::options::GlobalOptions;
use crate::model::job::shell_word;
use crate::sys::find_program;

/// One of our commands. It gets those of this one's flags that `words` lack.
pub fn own_command(options: &GlobalOptions, words: &str) -> String {
    let is_lacking = |typed: &&str| !words.split(' ').any(|word| Some(word) == typed.split(' ').next());
    let flags = options.typed.iter().map(String::as_str).filter(is_lacking);
    bare_command(&[words].into_iter().chain(flags).collect::<Vec<_>>().join(" "))
}

/// One of our commands, with no further flags.
pub fn bare_command(words: &str) -> String {
    let own = own_path().unwrap_or_default();
    let name = own.file_name().unwrap_or_default().to_string_lossy();
    let is_on_path =
        find_program(&name, &std::env::var("PATH").unwrap_or_default()).is_some_and(|found| found == own);
    let program = if is_on_path { name } else { own.to_string_lossy() };
    format!("{} {words}", shell_word(&program))
}

/// `file` is `None` for this account's crontab.
pub fn edit_line(file: Option<&Path>, number: u32) -> String {
    file.map_or_else(|| "crontab -e".to_owned(), |file| format!("{}{}", as_root(), edit(file, Some(number))))
}

pub fn edit_command(caller: &Caller) -> String {
    match &caller.location {
        Location::Crontab { file: None, .. } => "crontab -e".to_owned(),
        Location::Crontab { file: Some(file), line, .. } => {
            format!("{}{}", as_root(), edit(file, u32::try_from(*line).ok()))
        }
        Location::Unit(file) => {
            format!("{} edit --full {}", systemd::command_for(file), systemd::name_of(file))
        }
        Location::Process(pid) => format!("kill {pid}"),
    }
}

/// `install` rewrites only what it has written, and keeps the caller's state and environment name.
pub fn reinstall(caller: &Caller, installation: &Installation) -> String {
    let mut words = match &caller.location {
        _ if !caller.is_labelled => return edit_command(caller),
        Location::Crontab { file: None, .. } => "install".to_owned(),
        Location::Unit(file) if file.parent() == systemd::unit_folder().as_deref() => {
            "install --systemd".to_owned()
        }
        Location::Unit(file) => {
            format!("install --systemd --unit-dir {}", word(file.parent().unwrap_or(file)))
        }
        _ => return edit_command(caller),
    };
    if !installation.has_own_state() {
        words += &format!(" --state-dir {}", word(installation.state.folder()));
    }
    if installation.environment != installation.options.environment {
        words += &format!(" --env {}", word(installation.environment.as_ref()));
    }
    own_command(installation.options, &words)
}

/// `action` is `start` or `restart`.
pub fn cron_command(action: &str) -> String {
    let service = if find_program("crond", "/usr/sbin:/sbin").is_some() { "crond" } else { "cron" };
    match (systemd::is_running(), action) {
        (true, "start") => format!("{}systemctl enable --now {service}", as_root()),
        (true, _) => format!("{}systemctl {action} {service}", as_root()),
        (false, _) => format!("{}service {service} {action}", as_root()),
    }
}

pub fn set_clock_command() -> String {
    format!("{}timedatectl set-ntp true", as_root())
}

pub fn word(path: &Path) -> String {
    shell_word(&path.to_string_lossy()).into_owned()
}

/// For what only an edit can mend.
pub fn edit(file: &Path, line: Option<u32>) -> String {
    format!("${{EDITOR:-vi}} {}{}", line.map(|line| format!("+{line} ")).unwrap_or_default(), word(file))
}

/// What goes before a command that only root may run.
pub fn as_root() -> &'static str {
    if crate::sys::account::is_root() { "" } else { "sudo " }
}
