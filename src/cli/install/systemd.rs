//! A systemd unit for `sched work`: a system one for root, and else the user's own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use super::caller::{Launch, Location};
use super::invocation::Invocation;
use crate::config::env_file;
use crate::model::job::shell_word;
use crate::sys::account::{self, Account};
use crate::sys::spawn;
use crate::usual_folders::UsualFolders;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub const SYSTEM_FOLDER: &str = "/etc/systemd/system";

/// What a system unit has beyond a user's, whose manager has waited for these and sets HOME itself.
const SYSTEM_ORDER: &str = "Wants=network-online.target
After=network-online.target nss-user-lookup.target remote-fs.target time-sync.target
";
const SYSTEM_ACCOUNT: &str = "# Without this, systemd sets no HOME.\nUser=root\n";

pub fn unit(invocation: &Invocation, label: &str) -> String {
    let variables: String = invocation
        .variables()
        .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
        .collect();
    // systemd refuses these characters in a program's own path, though not in an argument.
    let awkward = invocation.program.contains(['"', '\'', '\\', '$']);
    let launcher = ["/bin/sh", "-c", "exec \"$0\" \"$@\""].into_iter().filter(|_| awkward);
    let words =
        launcher.chain([&invocation.program, "work"]).chain(invocation.arguments.iter().map(String::as_str));
    let command: Vec<String> = words.map(|word| quoted(&word.replace('$', "$$"))).collect();
    let (target, order, account) =
        if account::is_root() { ("multi-user", SYSTEM_ORDER, SYSTEM_ACCOUNT) } else { ("default", "", "") };
    let folder =
        invocation.folder.as_ref().map(|folder| format!("WorkingDirectory={}\n", folder.replace('%', "%%")));
    let folder = folder.unwrap_or_default();
    format!(
        "# Written by `sched install --systemd`.
[Unit]
Description={label}
{order}
[Service]
{account}{folder}{variables}ExecStart={}
ExecReload=/bin/sh -c \"kill -HUP $$MAINPID\"
# TERM goes to sched alone, so that running jobs get their grace.
KillMode=mixed
# A job that is killed for memory must not stop the others.
OOMPolicy=continue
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

/// What a unit starts, with its drop-ins.
pub fn launch_in(file: &Path) -> Option<Launch> {
    let drop_ins = fs::read_dir(file.with_added_extension("d")).into_iter().flatten().flatten();
    let mut drop_ins: Vec<PathBuf> =
        drop_ins.map(|entry| entry.path()).filter(|file| file.extension() == Some("conf".as_ref())).collect();
    drop_ins.sort();
    let texts: Vec<String> =
        [file.to_owned()].iter().chain(&drop_ins).filter_map(|file| fs::read_to_string(file).ok()).collect();
    launch_of(&texts.join("\n"), file)
}

pub fn launch_of(text: &str, file: &Path) -> Option<Launch> {
    let text = text.replace("\\\n", " ").replace("%%", "%");
    let own_home = std::env::home_dir().unwrap_or_default();
    let mut launch = Launch {
        location: Location::Unit(file.to_owned()),
        words: Vec::new(),
        variables: BTreeMap::from([("PATH".to_owned(), DEFAULT_PATH.to_owned())]),
        has_unknown_variables: false,
        user: None,
        obstacle: None,
        folder: if is_users(file) { own_home.clone() } else { "/".into() },
    };
    for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
        let (value, words) = (value.trim(), || shlex::split(value).unwrap_or_default());
        match key.trim() {
            "ExecStart" => launch.words = words().iter().map(|word| word.replace("$$", "$")).collect(),
            "WorkingDirectory" => launch.folder = value.into(),
            "User" => launch.user = Some(value.to_owned()),
            "Environment" => {
                let pair = |word: String| {
                    word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
                };
                launch.variables.extend(words().into_iter().filter_map(pair));
            }
            "EnvironmentFile" => {
                let bytes = fs::read(value.trim_start_matches('-')).ok();
                let read =
                    bytes.and_then(|bytes| env_file::read(&bytes, &mut launch.variables, |_| None).ok());
                launch.has_unknown_variables |= read.is_none();
            }
            _ => {}
        }
    }
    let home = launch
        .user
        .as_ref()
        .and_then(|user| Account::named(user).ok())
        .map_or(own_home, |account| account.home);
    launch.variables.entry("HOME".to_owned()).or_insert(home.to_string_lossy().into_owned());
    Some(launch).filter(|launch| !launch.words.is_empty())
}

fn is_users(file: &Path) -> bool {
    !account::is_root() && !file.starts_with(SYSTEM_FOLDER)
}

pub fn name_of(file: &Path) -> String {
    shell_word(&file.file_stem().unwrap_or_default().to_string_lossy()).into_owned()
}

/// The `systemctl` that manages the unit, to be pasted.
pub fn command_for(file: &Path) -> &'static str {
    match (is_users(file), account::is_root()) {
        (true, _) => "systemctl --user",
        (_, true) => "systemctl",
        _ => "sudo systemctl",
    }
}

/// Such as `is-active`.
pub fn ask(question: &str, file: &Path) -> bool {
    let mut command = Command::new("systemctl");
    command.args(is_users(file).then_some("--user")).args(["--quiet", question]).args(file.file_name());
    spawn::plain(command.stderr(Stdio::null()))
        .and_then(|mut child| child.wait())
        .is_ok_and(|status| status.success())
}

pub fn outlasts_logout(file: &Path) -> bool {
    let lingers = |account: Account| Path::new("/var/lib/systemd/linger").join(account.name).exists();
    !is_users(file) || Account::current().is_some_and(lingers)
}

pub fn unit_folder() -> Option<PathBuf> {
    match account::is_root() {
        true => Some(SYSTEM_FOLDER.into()),
        false => Some(UsualFolders::Own.config_home()?.join("systemd/user")),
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
