//! Warnings about an event's shell text.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Finding;
use crate::config::shell::{self, Script};
use crate::model::job::{ExecOptions, Job};
use crate::model::key::{Key, Warning};
use crate::sys::find_program;

const CRON_PATH: &str = ExecOptions::CRON_PATH;

const BUILTINS: &str = ": [ [[ alias break cd continue declare echo exit false getopts hash kill let local printf pushd popd pwd \
    read readonly return set shift shopt test time trap true type typeset ulimit umask unset wait";

/// After one of these, what a name means cannot be told from the text.
const OPAQUE: &str = ". source eval exec export command which case for function";

/// Where each program was found on each PATH, since many events name the same ones.
#[derive(Default)]
pub struct Programs(HashMap<(String, String), Option<PathBuf>>);

impl Programs {
    fn find(&mut self, name: &str, path: &str) -> Option<PathBuf> {
        self.0.entry((name.to_owned(), path.to_owned())).or_insert_with(|| find_program(name, path)).clone()
    }
}

pub fn about(job: &Job, programs: &mut Programs) -> Vec<Finding> {
    let shell = &job.exec.shell;
    let shell_name =
        shell.first().and_then(|program| Path::new(program).file_name()?.to_str()).unwrap_or_default();
    if job.callee.is_some() || !["sh", "dash", "ash", "bash", "ksh", "zsh"].contains(&shell_name) {
        return Vec::new();
    }
    let script = shell::scan(&job.command);
    let mut findings = Vec::new();
    findings.extend(
        missing_program(job, &script, programs).map(|message| (Warning::NotOnPath, Key::Command, message)),
    );
    if let Some(syntax) = bash_syntax(&job.command, &script).filter(|_| matches!(shell_name, "sh" | "dash")) {
        let effect =
            if syntax.starts_with("&>") { ", where dash reads it as running in the background" } else { "" };
        findings.push((
            Warning::BashSyntax,
            Key::Command,
            format!("`{syntax}` is bash syntax, but this runs under /bin/sh{effect}; set `shell: bash`"),
        ));
    }
    let guarded = job.command.contains("pipefail") || shell.iter().any(|word| word.contains("pipefail"));
    if !guarded
        && !script.commands.iter().any(|command| command.program() == "case")
        && script.operators.iter().any(|operator| matches!(*operator, "|" | "|&"))
    {
        let message =
            "a pipeline hides the failure of all but its last command; set `shell: bash -o pipefail`";
        findings.push((Warning::Pipeline, Key::Command, message.to_owned()));
    }
    if !job.args.is_empty() && script.ends_in_comment() {
        findings.push((
            Warning::ArgsAfterComment,
            Key::Args,
            "the command ends in a comment, which swallows `args`".to_owned(),
        ));
    }
    findings
}

fn missing_program(job: &Job, script: &Script, programs: &mut Programs) -> Option<String> {
    let exec = &job.exec;
    let sets_path = |file: &String| {
        std::fs::read_to_string(exec.resolve(file, exec.home().as_deref()))
            .is_ok_and(|text| text.contains("PATH="))
    };
    if script.bare.contains("PATH=") || script.bare.contains("( )") || exec.env_files.iter().any(sets_path) {
        return None;
    }
    let own_path = exec.variables().filter(|(name, _)| *name == "PATH").last().map(|(_, path)| path);
    let is_in = |list: &str, name: &str| list.split_whitespace().any(|listed| listed == name);
    let names = script.commands.iter().map(shell::Simple::program).take_while(|name| !is_in(OPAQUE, name));
    let mut names = names.filter(|name| {
        !is_in(BUILTINS, name)
            && name.chars().all(|letter| letter.is_alphanumeric() || "._-+".contains(letter))
    });
    let name = names.find(|name| programs.find(name, own_path.unwrap_or(CRON_PATH)).is_none())?;
    let place =
        if own_path.is_some() { "the event's PATH".to_owned() } else { format!("cron's PATH ({CRON_PATH})") };
    Some(match programs.find(name, &std::env::var("PATH").unwrap_or_default()) {
        Some(found) => format!(
            "`{name}` is not on {place}; write {}, or let `sched install` pass your PATH on",
            found.display()
        ),
        None => format!("`{name}` is not on {place}, nor on yours"),
    })
}

fn bash_syntax<'a>(text: &str, script: &Script<'a>) -> Option<&'a str> {
    let operator = script
        .operators
        .iter()
        .copied()
        .find(|operator| ["&>", "&>>", "|&", "<<<", "<(", ">("].contains(operator));
    let word = script.commands.iter().find_map(|shell::Simple { words, .. }| match words[..] {
        [name @ ("[[" | "source" | "function" | "pushd" | "declare" | "shopt" | "let"), ..] => Some(name),
        ["[" | "test", ..] if words.contains(&"==") => Some("=="),
        ["set", ..] if words.contains(&"pipefail") => Some("pipefail"),
        _ => None,
    });
    let has_braces = script.bare.split(' ').any(|word| {
        let inside = word
            .split_once('{')
            .filter(|(before, _)| !before.ends_with('$'))
            .and_then(|(_, rest)| rest.split_once('}'));
        inside.is_some_and(|(inside, _)| inside.contains(',') || inside.contains(".."))
    });
    let other = [
        (script.bare.contains("$'"), "$'…'"),
        (has_braces, "{a,b}"),
        (text.contains("$RANDOM") || text.contains("((RANDOM"), "$RANDOM"),
    ];
    operator.or(word).or(other.into_iter().find_map(|(present, syntax)| present.then_some(syntax)))
}
