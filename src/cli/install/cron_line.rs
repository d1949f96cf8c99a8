//! Finding the call of `sched` in a crontab's lines, also in those that were written by hand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::caller::{Caller, Launch, Location};
use super::crontab;
use crate::config::env_file;
use crate::config::import::crontab::{Dialect, Form, JobLine, Line};
use crate::config::shell::{self, Simple};
use crate::model::job::ExecOptions;
use crate::sys::account::Account;
use crate::sys::find_program;
use crate::text::quoted;

/// Of `sh -c` within `flock -c`, and the like.
const MOST_NESTED: usize = 3;

/// Those of this account's crontab, whose text is given, and of the system's.
pub fn in_crontabs(own: &[u8]) -> Vec<Caller> {
    crontab::with_systems(own).flat_map(|(file, text)| in_crontab(&text, file)).collect()
}

pub fn in_crontab(text: &str, file: Option<PathBuf>) -> Vec<Caller> {
    let form = if file.is_some() { Form::System } else { Form::User(Dialect::Cron) };
    let mut variables = BTreeMap::from([("PATH".to_owned(), ExecOptions::CRON_PATH.to_owned())]);
    // Cron has PAM read this. A mistake in it only leaves some variables out.
    let _ = env_file::read(&std::fs::read("/etc/environment").unwrap_or_default(), &mut variables, |_| None);
    let mut callers = Vec::new();
    for (line, number) in
        text.lines().map(str::trim_start).zip(1..).filter(|(line, _)| !line.starts_with('#'))
    {
        match form.read_line(line, &mut Vec::new()) {
            Ok(Line::Variable(name, value)) => _ = variables.insert(name.to_owned(), value.to_owned()),
            Ok(Line::Job(job)) => callers.extend(in_job(job, (file.clone(), number), variables.clone())),
            _ => {}
        }
    }
    callers
}

fn in_job(
    job: JobLine,
    (file, line): (Option<PathBuf>, usize),
    mut variables: BTreeMap<String, String>,
) -> Option<Caller> {
    let home = job.user.map_or_else(std::env::home_dir, |user| Some(Account::named(user).ok()?.home));
    let home =
        variables.entry("HOME".to_owned()).or_insert(home.unwrap_or_default().to_string_lossy().into_owned());
    let keeps_errors = !job.command.contains("2>") && !job.command.contains("&>");
    let is_cut = !job.stdin.is_empty() && shell::scan(&job.command).is_unclosed;
    let launch = Launch {
        location: Location::Crontab { file, line, timing: job.timing.cron, keeps_errors },
        words: Vec::new(),
        folder: PathBuf::from(&*home),
        variables,
        has_unknown_variables: false,
        user: job.user.map(String::from),
        obstacle: is_cut.then(|| "cron cuts it at its `%`; write `\\%`".to_owned()),
    };
    in_script(&job.command, launch, crontab::label_in(&job.command).is_some(), MOST_NESTED)
}

/// `launch` is what holds at the script's start.
fn in_script(text: &str, mut launch: Launch, is_labelled: bool, depth: usize) -> Option<Caller> {
    for command in &shell::scan(text).commands {
        let words =
            command.assignments.iter().chain(&command.words).map(|word| expanded(word, &launch.variables));
        let words: Vec<String> = words.collect();
        match (command.program(), words.last()) {
            ("cd", Some(target)) => {
                launch.folder.push(target);
                let is_in_vain = command.end == "&&" && is_plain(target) && !launch.folder.is_dir();
                launch.obstacle = launch
                    .obstacle
                    .or(is_in_vain.then(|| format!("{} does not exist", launch.folder.display())));
            }
            ("export", _) => launch.assign(&words),
            ("." | "source" | "eval", _) => launch.has_unknown_variables = true,
            _ => {}
        }
        let mut own = Launch { words, ..launch.clone() };
        own.obstacle = own.obstacle.take().or_else(|| obstacle_to(command, &own));
        let is_script_flag = |word: &String| word.starts_with('-') && word.ends_with('c') && word.len() < 5;
        let caller = match own.words.windows(2).find(|pair| is_script_flag(&pair[0]) && depth > 0) {
            Some([flag, script]) => {
                // A login shell reads the profile.
                let has_unknown_variables =
                    own.has_unknown_variables || flag.contains('l') || command.words.contains(&"-l");
                in_script(script, Launch { has_unknown_variables, ..own.clone() }, is_labelled, depth - 1)
            }
            _ => None,
        };
        if let Some(caller) = caller.or_else(|| Caller::of(own, is_labelled)) {
            // What only the shell can work out may name any schedule.
            return Some(caller).filter(|caller| {
                is_labelled || caller.sources().iter().all(|source| is_plain(&source.path.to_string_lossy()))
            });
        }
    }
    None
}

/// Why the shell would not get as far as `sched`, whose own absence is checked elsewhere.
fn obstacle_to(command: &Simple, launch: &Launch) -> Option<String> {
    let outputs =
        command.outputs.iter().map(|word| expanded(word, &launch.variables)).filter(|path| is_plain(path));
    let mut folders = outputs.filter_map(|path| Some(launch.folder.join(path).parent()?.to_owned()));
    if let Some(folder) = folders.find(|folder| !folder.is_dir()) {
        return Some(format!("its output goes into {}, which does not exist", folder.display()));
    }
    let first = command.program();
    let is_program =
        find_program(first, launch.variables.get("PATH")?).is_some() || Path::new(first).ends_with("sched");
    (!is_program && Account::named(first).is_ok()).then(|| {
        format!(
            "it starts with the account {}, and only /etc/crontab and /etc/cron.d have that column",
            quoted(first)
        )
    })
}

fn is_plain(text: &str) -> bool {
    !text.contains(['$', '`', '*'])
}

/// As the shell would pass it on, as far as `~` and plain variables go.
fn expanded(word: &str, variables: &BTreeMap<String, String>) -> String {
    let mut text = shlex::split(word).and_then(|mut words| words.pop()).unwrap_or_else(|| word.to_owned());
    if let (Some(rest), Some(home)) =
        (text.strip_prefix('~').filter(|_| word.starts_with('~')), variables.get("HOME"))
    {
        text = format!("{home}{rest}");
    }
    if !word.contains('\'') {
        // The longest name first, so that $HOME does not match in $HOMEDIR.
        for (name, value) in variables.iter().rev() {
            text = text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value);
        }
    }
    text
}
