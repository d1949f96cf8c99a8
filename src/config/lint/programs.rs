//! Programs and scripts that a job would not find.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::environment::Environment;
use super::{Finding, absence, hooks, is_absent};
use crate::config::shell::{self, Simple};
use crate::model::job::{Job, shell_word};
use crate::model::key::{Key, Warning};
use crate::model::name::EventId;
use crate::sys::account::Account;
use crate::sys::find_program;

const BUILTINS: &str = ": alias break continue declare echo exit false getopts kill let local printf pwd read \
    readonly return set shift shopt time trap true typeset ulimit umask unset wait";

/// After one of these, what a name means or whether it is reached cannot be told from the text.
const OPAQUE: &str = ". source eval export command which type hash case for function test [ [[ pushd popd";

/// They start the program that follows their options.
const WRAPPERS: &str = "nice ionice nohup timeout flock chronic exec time setsid env";
/// They make no files, unless they are redirected.
const HARMLESS: &str = "sleep echo date true set umask";
const INTERPRETERS: &str = "sh bash php python node ruby perl";

fn is_in(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

/// Where each program was found on each PATH, since many events name the same ones.
#[derive(Default)]
pub struct Programs(HashMap<(String, String), Option<PathBuf>>);

/// What is known at one point of a script.
struct ShellState<'a> {
    /// `None` once the script may have gone elsewhere, or made files of its own.
    folder: Option<PathBuf>,
    home: Option<PathBuf>,
    path: Option<(&'a str, &'static str)>,
}

impl Programs {
    pub fn about(&mut self, job: &Job, environment: &Environment, ids: &HashSet<&EventId>) -> Vec<Finding> {
        // A routed job runs on another host.
        if !job.enabled || job.route().is_some() {
            return Vec::new();
        }
        let (exec, home) = (&job.exec, job.exec.home());
        let start = |folder: PathBuf| ShellState {
            folder: Some(folder).filter(|folder| folder.is_dir()),
            home: home.clone(),
            path: environment.path(),
        };
        let shell = exec.shell.first().and_then(|shell| self.missing(shell, &start(exec.base.to_path_buf())));
        let mut findings = Vec::from_iter(shell.map(|(warning, message)| (warning, Key::Shell, message)));
        let command = job.callee.is_none().then_some((Key::Command, &*job.command));
        let hooks = job.hooks.scripts().filter(|(_, script)| !hooks::names_event(job, script, ids));
        for (key, text) in command.into_iter().chain(hooks).filter(|_| shell::name_of(exec).is_some()) {
            let mut state = start(exec.folder(home.as_deref()));
            // A `before` hook may make the script.
            state.folder.take_if(|_| key == Key::Command && !job.hooks.before.is_empty());
            findings.extend(self.in_script(text, state).map(|(warning, message)| (warning, key, message)));
        }
        findings
    }

    fn in_script(&mut self, text: &str, mut state: ShellState) -> Option<(Warning, String)> {
        let script = shell::scan(text);
        if script.bare.contains("PATH=") || script.bare.contains("( )") {
            return None;
        }
        for command in script.commands.iter().take_while(|command| !is_in(OPAQUE, command.program())) {
            if command.program() == "cd" {
                state.folder = command.words.get(1).and_then(|word| state.resolve(word));
                match state.folder.take_if(|folder| is_absent(folder)) {
                    Some(folder) if command.end != "||" => return Some(absence(&folder)),
                    _ => continue,
                }
            }
            let words = without_wrappers(command);
            let mut programs = command.words.first().into_iter().chain(words.first());
            let found = programs
                .find_map(|program| self.missing(program, &state))
                .or_else(|| missing_script(words, &state))
                .or_else(|| command.outputs.iter().find_map(|file| missing_folder(file, &state)));
            if let Some((warning, message)) = found {
                let advice =
                    "; it is an account, and a crontab with a user column needs --system-crontab or --system";
                return Some((
                    warning,
                    message + if self.starts_with_account(command, &state) { advice } else { "" },
                ));
            }
            state.folder.take_if(|_| !is_in(HARMLESS, command.program_name()) || !command.outputs.is_empty());
        }
        None
    }

    /// `mail` is an account too, but no command follows it.
    fn starts_with_account(&mut self, command: &Simple, state: &ShellState) -> bool {
        let [first, second, ..] = command.words[..] else { return false };
        let is_command = second.contains('/')
            || [".", "cd", "test", "["].contains(&second)
            || state.path.is_some_and(|(path, _)| self.find(second, path).is_some());
        is_command && Account::named(first).is_ok()
    }

    fn missing(&mut self, word: &str, state: &ShellState) -> Option<(Warning, String)> {
        if word.contains('/') {
            return unstartable(&state.resolve(word)?);
        }
        let is_name = word.chars().all(|letter| letter.is_alphanumeric() || "._-+".contains(letter));
        let (path, label) = state.path.filter(|_| is_name && !is_in(BUILTINS, word) && word != "exec")?;
        // A relative folder is looked in from wherever the job is.
        if path.split(':').any(|folder| !folder.starts_with('/') && !folder.is_empty())
            || self.find(word, path).is_some()
        {
            return None;
        }
        let advice = match self.find(word, &std::env::var("PATH").unwrap_or_default()) {
            Some(found) => format!("; write {}, or let `sched install` pass your PATH on", found.display()),
            None if state.resolve(word).is_some_and(|file| file.is_file()) => {
                format!("; for the file here, write ./{word}")
            }
            None => String::new(),
        };
        Some((Warning::NotOnPath, format!("`{word}` is not on {label}{advice}")))
    }

    fn find(&mut self, name: &str, path: &str) -> Option<PathBuf> {
        self.0.entry((name.to_owned(), path.to_owned())).or_insert_with(|| find_program(name, path)).clone()
    }
}

impl ShellState<'_> {
    /// `None` unless the word is a plain path.
    fn resolve(&self, word: &str) -> Option<PathBuf> {
        let folder = self.folder.as_ref().filter(|_| !word.contains(['$', '`', '*', '?', '[', '{']))?;
        let text = shlex::split(word)?.pop().filter(|text| !text.starts_with('-'))?;
        let path = match word.starts_with('~') {
            true => self.home.as_ref()?.join(Path::new(&text).strip_prefix("~").ok()?),
            false => folder.join(text),
        };
        Some(path.components().collect())
    }
}

fn unstartable(file: &Path) -> Option<(Warning, String)> {
    let Ok(metadata) = file.metadata() else { return is_absent(file).then(|| absence(file)) };
    let (name, mut start) = (shell_word(&file.to_string_lossy()).into_owned(), Vec::new());
    let _ = metadata.is_file().then(|| File::open(file)?.take(256).read_to_end(&mut start));
    let first_line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let message = if metadata.is_file() && metadata.mode() & 0o111 == 0 {
        format!("{name} is not executable; run `chmod +x {name}`")
    } else if first_line.starts_with(b"#!") && first_line.ends_with(b"\r") {
        format!("{name} has Windows line ends, so it cannot start; save it with Unix ones")
    } else {
        return None;
    };
    Some((Warning::MissingPath, message))
}

fn missing_folder(file: &str, state: &ShellState) -> Option<(Warning, String)> {
    // The file's own name often holds a date.
    let folder = file.split(['$', '`']).next()?.rsplit_once('/')?.0;
    state.resolve(folder).filter(|folder| is_absent(folder)).map(|folder| absence(&folder))
}

/// The words from the wrapped program on, or none if an option's value could be taken for it.
fn without_wrappers<'a>(command: &'a Simple<'a>) -> &'a [&'a str] {
    let mut words = &command.words[..];
    while let [first, rest @ ..] = words {
        let name = first.rsplit('/').next().unwrap_or(first);
        if !is_in(WRAPPERS, name) {
            break;
        }
        let is_option = |word: &&&str| {
            word.starts_with(|first: char| first == '-' || first.is_ascii_digit()) || word.contains('=')
        };
        let options = rest.iter().take_while(is_option).count();
        let takes_text = |option: &&str| {
            ["-s", "-o", "-f", "-a", "-c", "-u", "-C", "-S"].contains(option) || option.starts_with("--")
        };
        // `flock` names its lock file first.
        let rest = rest.get(options + usize::from(name == "flock")..).unwrap_or_default();
        if words.get(options).is_some_and(takes_text)
            || rest.first().is_some_and(|word| word.starts_with('-'))
        {
            return &[];
        }
        words = rest;
    }
    words
}

/// As in `php artisan`.
fn missing_script(words: &[&str], state: &ShellState) -> Option<(Warning, String)> {
    let [program, script, ..] = words else { return None };
    let name =
        program.rsplit('/').next()?.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    // Node adds an ending of its own.
    let is_exact = is_in(INTERPRETERS, name) && (name != "node" || Path::new(script).extension().is_some());
    state.resolve(script).filter(|file| is_exact && is_absent(file)).map(|file| absence(&file))
}
