//! A crontab to events. Each dialect's file reads one line as its program does, and this one makes the events.

mod busybox;
mod cron;
mod dialect;
mod line;
mod supercronic;

use std::borrow::Cow;
use std::path::Path;

use super::naming::Names;
use super::{Imported, ImportedEvent};
use crate::config::limits;
use crate::config::node::Node;
use crate::config::{shell, values};
use crate::model::diagnostic::Diagnostic;
use crate::model::job::{ExecOptions, shell_word};
use crate::model::key::{Key, Warning};
use crate::sys::account::Account;
use crate::text::quoted;
use crate::timing::Zone;
#[cfg(any(test, fuzzing))]
pub use dialect::ALL_FORMS;
pub use dialect::{Dialect, Form};
use line::BLANK;
pub use line::{JobLine, Line};

/// Each job carries every variable that applies to it; this bounds their sum.
const MAX_VARIABLE_BYTES: usize = 16 << 20;
const MAX_VARIABLES: usize = 1000;
/// Each may give a comment or a message.
const MAX_LINES: usize = 1_000_000;

struct Reader<'a> {
    file: &'a Path,
    form: Form,
    /// The account that the file is named after.
    owner: Option<&'a str>,
    /// Some bytes were not UTF-8, and U+FFFD stands for them.
    is_lossy: bool,
    imported: Imported,
    names: Names,
    /// In the order in which they were first set.
    variables: Vec<(&'a str, &'a str)>,
    variable_bytes: usize,
    /// Those of MAILTO.
    recipients: Vec<String>,
    /// Lines that no job has followed yet.
    unused_variables: Vec<&'a str>,
    comments: Vec<String>,
    /// How many of the last comments stand directly above this line, and read as prose.
    adjacent: usize,
    /// What a comment has silenced for the next line.
    ignored: Vec<Warning>,
}

pub fn read(bytes: &[u8], form: Form, file: &Path) -> Imported {
    let text = String::from_utf8_lossy(bytes);
    let mut reader = Reader {
        file,
        form,
        owner: owner_of(file, form),
        is_lossy: matches!(text, Cow::Owned(_)),
        imported: Imported::default(),
        names: Names::default(),
        variables: Vec::new(),
        variable_bytes: 0,
        recipients: Vec::new(),
        unused_variables: Vec::new(),
        comments: Vec::new(),
        adjacent: 0,
        ignored: Vec::new(),
    };
    // With the line ends of old Macs, a comment at the top would swallow every job.
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    let refusal = |line, message: &str| Imported {
        diagnostics: vec![Diagnostic::error(file, line, message)],
        ..Imported::default()
    };
    if text.len() > MAX_LINES && text.split_terminator(line_end).nth(MAX_LINES).is_some() {
        return refusal(None, "the file has more than 1,000,000 lines, which is the limit");
    }
    let lines = text.split(line_end).map(|line| Cow::Borrowed(line.trim_end_matches('\r'))).zip(1..);
    let lines = match form.dialect() {
        Dialect::Busybox => busybox::join_continued(lines, &mut |number, text| reader.warn(number, text)),
        _ => lines.collect(),
    };
    let lines = || lines.iter().map(|(line, number)| (line.trim_start_matches(BLANK), *number));
    if form.dialect() == Dialect::Supercronic {
        // Its variables hold for the whole file.
        for (name, value) in lines().filter_map(|(line, _)| supercronic::assignment(line)) {
            reader.set_variable(name, value);
        }
    }
    for (line, number) in lines() {
        reader.read_line(line, number);
        if reader.variable_bytes > MAX_VARIABLE_BYTES || reader.variables.len() > MAX_VARIABLES {
            let message = "past the limit of 1,000 variables, or of 16 MiB with each job's written out";
            return refusal(Some(number), message);
        } else if reader.imported.events.len() > limits::MAX_EVENTS {
            return refusal(Some(number), &limits::too_many_events());
        }
    }
    let unused = reader.unused_variables.iter().map(|line| format!("No job followed: {line}"));
    Imported {
        preamble: vec![form.dialect().preamble().to_owned()],
        postscript: reader.comments.into_iter().chain(unused).collect(),
        ..reader.imported
    }
}

/// For a file in a folder of crontabs that is passed over for its name. A backup is meant to be.
pub fn warning_on_skipped(file: &Path) -> Option<Diagnostic> {
    const BACKUPS: [&str; 9] = ["dpkg-", "ucf-", "rpm", "apk-", "bak", "old", "orig", "swp", "disabled"];
    let end = file.extension().unwrap_or_default().to_string_lossy();
    let is_backup =
        file.to_string_lossy().ends_with('~') || BACKUPS.iter().any(|start| end.starts_with(start));
    let message = "cron skips a file whose name has anything but letters, digits, `_` and `-`, and so does this; \
                   rename it, or name the file itself with the flag";
    (!is_backup).then(|| Diagnostic::warning(file, None, message))
}

/// In a daemon's own folder, a file's jobs run as the account that it is named after.
fn owner_of(file: &Path, form: Form) -> Option<&str> {
    let is_spooled = match form {
        Form::User(Dialect::Cron) => file.starts_with("/var/spool/cron"),
        Form::User(Dialect::Busybox) => file.parent()?.ends_with("crontabs"),
        _ => false,
    };
    file.file_name()?.to_str().filter(|name| is_spooled && Account::named(name).is_ok())
}

impl<'a> Reader<'a> {
    fn read_line(&mut self, line: &'a str, number: u32) {
        if let Some(comment) = line.strip_prefix('#') {
            return self.read_comment(comment.strip_prefix(' ').unwrap_or(comment).trim_end(), number);
        }
        let adjacent = std::mem::take(&mut self.adjacent);
        if line.trim().is_empty() {
            return;
        }
        let mut warnings = Vec::new();
        let read = self.form.read_line(line, &mut warnings).and_then(|read| self.refuse_lost_bytes(read));
        let event = read.and_then(|read| match read {
            Line::Job(job) => self.event_of(job, number, adjacent).map(Some),
            Line::Variable(name, value) => {
                self.assign(line, (name, value), &mut warnings);
                Ok(None)
            }
            Line::Ignored => Ok(None),
        });
        match event {
            Ok(event) => {
                warnings.iter().for_each(|warning| self.warn(number, warning));
                if let Some(event) = event {
                    self.unused_variables.clear();
                    let comments = std::mem::take(&mut self.comments);
                    self.imported.events.push(ImportedEvent { comments, ..event });
                }
            }
            Err(cause) => {
                self.comments.extend([format!("NOT IMPORTED, line {number}: {cause}"), format!("  {line}")]);
                self.imported.diagnostics.push(Diagnostic::error(self.file, Some(number), cause));
            }
        }
        self.ignored.clear();
    }

    fn read_comment(&mut self, comment: &str, number: u32) {
        let Some(names) = comment.strip_prefix("ignore_warnings:") else {
            self.adjacent = if is_prose(comment) { self.adjacent + 1 } else { 0 };
            return self.comments.push(comment.replace('\0', " "));
        };
        for name in names.split([',', ' ', '\t', '[', ']']).filter(|name| !name.is_empty()) {
            match values::warning(name) {
                Ok(warning) if self.ignored.contains(&warning) => {}
                Ok(warning) => self.ignored.push(warning),
                Err(cause) => {
                    return self.imported.diagnostics.push(Diagnostic::warning(
                        self.file,
                        Some(number),
                        cause,
                    ));
                }
            }
        }
    }

    fn warn(&mut self, number: u32, message: &str) {
        if !self.ignored.contains(&Warning::Dialect) {
            self.comments.push(format!("Note: {message}"));
            let message = Warning::Dialect.with_hint(message);
            self.imported.diagnostics.push(Diagnostic::warning(self.file, Some(number), message));
        }
    }

    /// Bytes of another encoding do no harm in a comment.
    fn refuse_lost_bytes(&self, line: Line<'a>) -> Result<Line<'a>, String> {
        let used = match &line {
            Line::Job(job) if self.is_lossy => {
                [shell::scan(&job.command).without_closing_comment, &job.stdin]
            }
            Line::Variable(name, value) if self.is_lossy => [*name, *value],
            _ => return Ok(line),
        };
        match used.iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            true => Err("the line is in another encoding; save the file as UTF-8".to_owned()),
            false => Ok(line),
        }
    }

    fn assign(&mut self, line: &'a str, (name, value): (&'a str, &'a str), warnings: &mut Vec<String>) {
        let dialect = self.form.dialect();
        if shell::seems_to_expand(value) {
            warnings.push(format!(
                "{} does not expand `$` or `~`, so {} keeps them as written",
                dialect.name(),
                quoted(name)
            ));
        }
        if dialect == Dialect::Supercronic {
            return;
        }
        if name == "MAILTO" {
            self.recipients = recipients(value, warnings);
        }
        self.unused_variables.push(line);
        self.set_variable(name, value);
    }

    fn set_variable(&mut self, name: &'a str, value: &'a str) {
        let has_room = self.variables.len() <= MAX_VARIABLES;
        match self.variables.iter_mut().find(|(earlier, _)| *earlier == name) {
            Some(earlier) => earlier.1 = value,
            None => self.variables.extend(has_room.then_some((name, value))),
        }
    }

    fn variable(&self, name: &str) -> Option<&'a str> {
        self.variables
            .iter()
            .find(|(set, _)| *set == name)
            .map(|(_, value)| value.trim())
            .filter(|value| !value.is_empty())
    }

    fn event_of(&mut self, job: JobLine<'a>, number: u32, adjacent: usize) -> Result<ImportedEvent, String> {
        let JobLine { timing, user, command, stdin, mail_key } = job;
        let (dialect, user) = (self.form.dialect(), user.or(self.owner));
        let zone = self
            .variable("CRON_TZ")
            .map(|name| Zone::named(name).map_err(|reason| format!("CRON_TZ: {reason}")))
            .transpose()?;

        let mut event = ImportedEvent { line: number, ..ImportedEvent::default() };
        event.set(Key::Name, self.names.for_command(&command));
        // A longer block is a manual rather than a description.
        if (1..=4).contains(&adjacent) {
            let lines = self.comments.split_off(self.comments.len() - adjacent);
            event.set(Key::Description, lines.iter().map(|line| line.trim()).collect::<Vec<_>>().join(" "));
        }
        event.set(Key::Command, command);
        event.keys.extend((!stdin.is_empty()).then(|| (Key::Stdin, Node::of_text(stdin))));
        event.set(Key::Cron, timing.cron);
        if !timing.days.is_empty() {
            event.set_list(Key::Days, timing.days);
        }
        let delay = self.variable("RANDOM_DELAY").filter(|_| dialect == Dialect::Cron);
        let shell = self.variable("SHELL").filter(|shell| *shell != ExecOptions::DEFAULT_SHELL);
        let texts = [
            (Key::Enabled, timing.never.then(|| "false".to_owned())),
            (Key::Timezone, zone.map(|zone| zone.name().to_owned())),
            (Key::Jitter, delay.and_then(|minutes| Some(format!("{}m", minutes.parse::<u16>().ok()?)))),
            (Key::User, user.map(String::from)),
            (Key::RunInBackground, Some("true".to_owned())),
            (Key::WithoutOverlapping, (dialect != Dialect::Cron).then(|| "true".to_owned())),
            (Key::Cwd, (dialect != Dialect::Supercronic).then(|| self.working_folder(user).to_owned())),
            (Key::Shell, shell.map(|shell| shell_word(shell).into())),
        ];
        event.keys.extend(texts.into_iter().filter_map(|(key, text)| Some((key, Node::of_text(text?)))));
        if !self.recipients.is_empty() {
            event.set_list(mail_key, &self.recipients);
        }
        let ignored: Vec<_> = self.ignored.iter().filter(|warning| **warning != Warning::Dialect).collect();
        if !ignored.is_empty() {
            event.set_list(Key::IgnoreWarnings, ignored.iter().map(|warning| warning.name()));
        }
        event.keys.extend(self.environment().map(|variables| (Key::Env, variables)));
        self.variable_bytes +=
            self.variables.iter().map(|(name, value)| name.len() + value.len() + 8).sum::<usize>();
        Ok(event)
    }

    fn environment(&self) -> Option<Node<'static>> {
        let sender = self.variable("MAILFROM").map(|sender| ("SCHED_MAIL_FROM", sender));
        // Cron and BusyBox always set SHELL, and `flock -c` and `tmux` obey it.
        let implied =
            sender.into_iter().chain([("SHELL", ExecOptions::DEFAULT_SHELL)]).filter(|(name, _)| {
                self.form.dialect() != Dialect::Supercronic
                    && self.variables.iter().all(|(set, _)| set != name)
            });
        let all = self.variables.iter().copied().chain(implied);
        let all: Vec<_> = all.map(|(name, value)| (name, Node::of_text(value))).collect();
        (!all.is_empty()).then(|| Node::of_map(all))
    }

    /// Debian's cron and BusyBox also run the jobs of an account that has no home.
    fn working_folder(&self, user: Option<&str>) -> &'a str {
        let is_homeless = || match user {
            Some(user) => Account::named(user).is_ok_and(|account| !account.home.is_dir()),
            None => !std::env::home_dir().is_some_and(|home| home.is_dir()),
        };
        match self.variable("HOME") {
            Some(home) if home.starts_with('/') => home,
            _ if is_homeless() => "/",
            _ => "~",
        }
    }
}

/// A MAILTO never keeps a job from running.
fn recipients(value: &str, warnings: &mut Vec<String>) -> Vec<String> {
    let mut recipients = Vec::new();
    for written in value.split([',', ';', ' ', '\t']).filter(|written| !written.is_empty()) {
        let is_alias = written.starts_with(char::is_alphanumeric)
            && written.chars().all(|letter| letter.is_ascii_alphanumeric() || "._+-".contains(letter));
        let spellings = [Some(written.to_owned()), is_alias.then(|| format!("{written}@localhost"))];
        let is_valid = |text: &String| values::addresses(&Node::of_text(text)).is_ok();
        match spellings.into_iter().flatten().find(is_valid) {
            Some(address) => recipients.push(address),
            None => warnings.push(format!("{} is not a mail address, so it gets no mail", quoted(written))),
        }
    }
    recipients
}

/// Not a job or a variable that was commented out, and not the usual column heading.
fn is_prose(comment: &str) -> bool {
    let text = comment.trim_start();
    let words: Vec<&str> = text.split_whitespace().collect();
    let heading = words.contains(&"dow")
        || words.ends_with(&["weekday", "command"])
        || text.starts_with(['|', '*', '.']);
    let is_line = |dialect| Form::User(dialect).read_line(text, &mut Vec::new()).is_ok();
    text.contains(char::is_alphabetic)
        && !heading
        && !is_line(Dialect::Cron)
        && !is_line(Dialect::Supercronic)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_imports_as_valid_yaml(text in "(?s).{0,60}|((([*0-9,~/-]{1,4} ){5,7}|@daily |#|[A-Z\"'é]{1,3} ?=)[ -~é\t]{0,20}\n){1,5}") {
            for form in ALL_FORMS {
                let yaml = read(text.as_bytes(), form, Path::new("tab")).into_yaml();
                prop_assert!(serde_yaml::from_str::<serde_yaml::Value>(&yaml).is_ok(), "{}", yaml);
            }
        }
    }
}
