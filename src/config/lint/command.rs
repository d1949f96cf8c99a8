//! Warnings about an event's shell text.

use std::path::Path;
use std::sync::LazyLock;

use super::{Finding, Written};
use crate::config::shell::{self, Script, Simple};
use crate::model::event::Event;
use crate::model::job::{ExecOptions, Job};
use crate::model::key::{Key, Warning};

pub fn about(Event { job, rule, .. }: &Event, written: Written) -> Vec<Finding> {
    let Some(shell_name) = shell::name_of(&job.exec).filter(|_| job.callee.is_none()) else {
        return Vec::new();
    };
    let (script, mut findings) = (shell::scan(&job.command), Vec::new());
    let mut warn = |warning, message: &str| findings.push((warning, Key::Command, message.to_owned()));
    if let Some(syntax) = bash_syntax(&job.command, &script).filter(|syntax| lacks(shell_name, syntax)) {
        let effect =
            if syntax.starts_with("&>") { ", where dash reads it as running in the background" } else { "" };
        let advice =
            if written == Written::Crontab { "put `SHELL=/bin/bash` above it" } else { "set `shell: bash`" };
        warn(
            Warning::BashSyntax,
            &format!("`{syntax}` is bash syntax, but this runs under /bin/sh{effect}; {advice}"),
        );
    }
    if let Some(name) = closing_grep(job, &script) {
        let advice = if written == Written::Crontab {
            "end it in `|| [ $? = 1 ]`"
        } else {
            "set `success_codes: [0, 1]`"
        };
        let message = format!(
            "it ends in `{name}`, which exits 1 when it prints nothing, so a quiet run would count as failed"
        );
        warn(Warning::QuietGrep, &format!("{message}; {advice}"));
    } else if hides_failure(job, &script) {
        let advice = match written {
            Written::Crontab => "put `SHELL=/bin/bash` above it and `set -o pipefail;` before it",
            Written::Yaml | Written::Converted => "set `shell: bash -o pipefail`",
        };
        warn(
            Warning::Pipeline,
            &format!("a pipeline hides the failure of all but its last command; {advice}"),
        );
    }
    // In a longer script the scan may lose its way.
    if script.is_unclosed
        && !job.command.trim().contains('\n')
        && !job.command.contains("$'")
        && job.args.is_empty()
    {
        let cause = if written == Written::Yaml {
            "; if it holds ` #`, YAML needs the whole command in quotes"
        } else {
            ""
        };
        warn(
            Warning::UnclosedQuote,
            &format!("a quote or a `$(` is never closed, so the shell would refuse it{cause}"),
        );
    }
    if ["+\"\\%", "\"+\\%", "+'\\%", "'+\\%"].iter().any(|start| job.command.contains(start)) {
        warn(
            Warning::EscapedPercent,
            "only cron needs `\\%`; here the backslash stays in the text, so write `%`",
        );
    }
    if script.without_closing_comment.trim_end().ends_with('&')
        && script.operators.last() == Some(&"&")
        && !rule.is_reboot()
    {
        let message = "it ends in `&`, so each run succeeds at once, and no lock or timeout covers the work; remove that";
        warn(Warning::Ampersand, message);
    }
    if let Some(option) = script.commands.iter().find_map(terminal_option) {
        warn(Warning::NeedsTerminal, &format!("`{option}` needs a terminal, and a job has none; remove it"));
    }
    if !job.args.is_empty() && script.ends_in_comment() {
        let message = "the command ends in a comment, which swallows `args`";
        findings.push((Warning::ArgsAfterComment, Key::Args, message.to_owned()));
    }
    findings
}

/// Where /bin/sh is BusyBox's, it knows some of bash's syntax.
fn lacks(shell_name: &str, syntax: &str) -> bool {
    const IN_BUSYBOX: [&str; 10] =
        ["&>", "[[", "source", "function", "let", "==", "pipefail", "$'…'", "$RANDOM", "<("];
    static IS_BUSYBOX: LazyLock<bool> = LazyLock::new(|| {
        Path::new(ExecOptions::DEFAULT_SHELL).canonicalize().is_ok_and(|shell| shell.ends_with("busybox"))
    });
    shell_name == "dash" || (shell_name == "sh" && !(*IS_BUSYBOX && IN_BUSYBOX.contains(&syntax)))
}

fn is_piped(command: &Simple) -> bool {
    matches!(command.end, "|" | "|&")
}

fn is_grep(command: &Simple) -> bool {
    ["grep", "egrep", "fgrep"].contains(&command.program_name())
}

/// With `-q` it is meant as the job's verdict.
fn is_quiet_grep(command: &Simple) -> bool {
    is_grep(command) && (command.has_flag('q') || command.words.contains(&"--quiet"))
}

fn closing_grep<'a>(job: &Job, script: &Script<'a>) -> Option<&'a str> {
    let [.., before, last] = &script.commands[..] else { return None };
    (is_piped(before) && is_grep(last) && !is_quiet_grep(last) && !job.is_success(1))
        .then(|| last.program_name())
}

fn hides_failure(job: &Job, script: &Script) -> bool {
    let has_pipefail =
        job.command.contains("pipefail") || job.exec.shell.iter().any(|word| word.contains("pipefail"));
    let mut pipelines =
        script.commands.split_inclusive(|command| !is_piped(command)).filter_map(<[_]>::split_last);
    let hides = |(last, before): (&Simple, &[Simple])| {
        let may_fail =
            |command: &Simple| !["echo", "printf", "yes", "true", "date"].contains(&command.program());
        // With pipefail, these would fail when all is well.
        let trips_pipefail = |command: &Simple| is_grep(command) || command.program_name() == "head";
        last.end != "||" && before.iter().any(may_fail) && !before.iter().chain([last]).any(trips_pipefail)
    };
    !has_pipefail && script.commands.iter().all(|command| command.program() != "case") && pipelines.any(hides)
}

/// As in `docker exec -it`.
fn terminal_option<'a>(command: &Simple<'a>) -> Option<&'a str> {
    let start = command.words.iter().take(2).position(|word| word.rsplit('/').next() == Some("docker"))?;
    let ["exec" | "run", rest @ ..] = &command.words[start + 1..] else { return None };
    let options: Vec<&str> = rest.iter().copied().take_while(|word| word.starts_with('-')).collect();
    options.iter().copied().find(|option| ["-it", "-ti"].contains(option) && !options.contains(&"-d"))
}

fn bash_syntax<'a>(text: &str, script: &Script<'a>) -> Option<&'a str> {
    let operator = script
        .operators
        .iter()
        .copied()
        .find(|operator| ["&>", "&>>", "|&", "<<<", "<(", ">("].contains(operator));
    let word = script.commands.iter().find_map(|Simple { words, .. }| match words[..] {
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
    let goes_on = |rest: &str| rest.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_');
    let has_random =
        ["$RANDOM", "((RANDOM"].iter().any(|start| text.split(start).skip(1).any(|rest| !goes_on(rest)));
    let other = [(script.bare.contains("$'"), "$'…'"), (has_braces, "{a,b}"), (has_random, "$RANDOM")];
    operator.or(word).or(other.into_iter().find_map(|(present, syntax)| present.then_some(syntax)))
}
