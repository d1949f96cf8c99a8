//! A crontab as Vixie cron and cronie read it. Where their manuals are unclear, this follows what
//! Debian's cron does.

use std::path::Path;

use super::crontab_time::{self, Translation};
use super::naming::Names;
use super::{Imported, ImportedEvent};
use crate::config::node::Node;
use crate::model::diagnostic::Diagnostic;
use crate::model::job::ExecOptions;
use crate::model::key::Key;
use crate::sys::account::Account;
use crate::text::quoted;
use crate::timing::Zone;

const BLANK: [char; 2] = [' ', '\t'];
const DESCRIPTORS: [&str; 8] =
    ["@reboot", "@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

/// Each job carries every variable above it; this bounds their sum.
const MAX_VARIABLE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    User,
    /// /etc/crontab and /etc/cron.d, with a user after the time.
    System,
}

struct Reader<'a> {
    file: &'a Path,
    form: Form,
    imported: Imported,
    names: Names,
    /// In the order in which they were first set.
    variables: Vec<(&'a str, &'a str)>,
    variable_bytes: usize,
    /// Lines that no job has followed yet.
    unused_variables: Vec<&'a str>,
    comments: Vec<String>,
    /// How many of the last comments stand directly above this line, and read as prose.
    adjacent: usize,
}

pub fn read(text: &str, form: Form, file: &Path) -> Imported {
    let mut reader = Reader {
        file,
        form,
        imported: Imported::default(),
        names: Names::default(),
        variables: Vec::new(),
        variable_bytes: 0,
        unused_variables: Vec::new(),
        comments: Vec::new(),
        adjacent: 0,
    };
    // With the line ends of old Macs, a comment at the top would swallow every job.
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    for (line, number) in text.split(line_end).zip(1..) {
        reader.read_line(line.trim_start_matches(BLANK).trim_end_matches('\r'), number);
        if reader.variable_bytes > MAX_VARIABLE_BYTES || reader.variables.len() > 1000 {
            let message = "past the limit of 1,000 variables, or of 16 MiB with each job's written out";
            return Imported {
                diagnostics: vec![Diagnostic::error(file, Some(number), message)],
                ..Imported::default()
            };
        }
    }
    let unused = reader.unused_variables.iter().map(|line| format!("No job followed: {line}"));
    let preamble = [
        "Cron mails any output to the crontab's owner. Here it is kept for `sched logs`, and only the jobs under a MAILTO mail it.",
    ];
    Imported {
        preamble: preamble.map(String::from).into(),
        postscript: reader.comments.into_iter().chain(unused).collect(),
        ..reader.imported
    }
}

impl<'a> Reader<'a> {
    fn read_line(&mut self, line: &'a str, number: u32) {
        let adjacent = std::mem::take(&mut self.adjacent);
        if let Some(comment) = line.strip_prefix('#') {
            let comment = comment.strip_prefix(' ').unwrap_or(comment).trim_end();
            self.adjacent = if is_prose(comment) { adjacent + 1 } else { 0 };
            self.comments.push(comment.replace('\0', " "));
        } else if line.trim().is_empty() {
        } else if let Some((name, value)) = assignment(line) {
            self.unused_variables.push(line);
            self.assign(name, value, number);
        } else if let Err(cause) = self.read_job(line, number, adjacent) {
            self.comments.extend([format!("NOT IMPORTED, line {number}: {cause}"), format!("  {line}")]);
            self.imported.diagnostics.push(Diagnostic::error(self.file, Some(number), cause));
        }
    }

    fn warn(&mut self, number: u32, message: impl Into<String>) {
        let warning = Diagnostic::warning(self.file, Some(number), message);
        self.comments.push(format!("Note: {}", warning.message));
        self.imported.diagnostics.push(warning);
    }

    fn assign(&mut self, name: &'a str, value: &'a str, number: u32) {
        match name {
            "LOGNAME" => {
                return self.warn(number, "cron does not let LOGNAME be set, so this line has no effect");
            }
            "CRON_TZ" => self.warn(
                number,
                "CRON_TZ sets the zone of the jobs below, as in cronie; Debian's cron ignores it",
            ),
            "RANDOM_DELAY" => {
                self.warn(number, "RANDOM_DELAY becomes `jitter`, as in cronie; Debian's cron ignores it")
            }
            _ if value.contains('$') || value.starts_with('~') => {
                self.warn(
                    number,
                    format!("cron does not expand `$` or `~`, so {} keeps them as written", quoted(name)),
                );
            }
            _ => {}
        }
        match self.variables.iter_mut().find(|(earlier, _)| *earlier == name) {
            Some(earlier) => earlier.1 = value,
            None => self.variables.push((name, value)),
        }
    }

    fn variable(&self, name: &str) -> Option<&'a str> {
        self.variables
            .iter()
            .find(|(set, _)| *set == name)
            .map(|(_, value)| value.trim())
            .filter(|value| !value.is_empty())
    }

    fn read_job(&mut self, line: &str, number: u32, adjacent: usize) -> Result<(), String> {
        if line.contains('\0') {
            return Err("the line holds a NUL byte, as UTF-16 does; save the file as UTF-8".to_owned());
        }
        // In cronie a leading dash only keeps the job out of syslog.
        let mut rest = line.strip_prefix('-').unwrap_or(line);
        let timing = read_timing(&mut rest)?;
        let user = (self.form == Form::System).then(|| next_word(&mut rest));
        let mail_key = if rest.starts_with("-n ") { Key::EmailOutputOnFailure } else { Key::EmailOutputTo };
        let (command, stdin) =
            split_input(rest.strip_prefix("-n ").unwrap_or(rest).trim_start_matches(BLANK));
        if command.trim().is_empty() {
            return Err(if user.is_some() {
                "expected a user and then a command after the time"
            } else {
                "there is no command"
            }
            .to_owned());
        }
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
        let texts = [
            (Key::Enabled, timing.never.then(|| "false".to_owned())),
            (Key::Timezone, zone.map(|zone| zone.name().to_owned())),
            (
                Key::Jitter,
                self.variable("RANDOM_DELAY")
                    .and_then(|minutes| Some(format!("{}m", minutes.parse::<u16>().ok()?))),
            ),
            (Key::User, user.map(String::from)),
            (Key::RunInBackground, Some("true".to_owned())),
            (Key::Cwd, Some(self.working_folder(user).to_owned())),
            (
                Key::Shell,
                self.variable("SHELL")
                    .filter(|shell| *shell != ExecOptions::DEFAULT_SHELL)
                    .map(|shell| crate::model::job::shell_word(shell).into()),
            ),
        ];
        event.keys.extend(texts.into_iter().filter_map(|(key, text)| Some((key, Node::of_text(text?)))));
        if let Some(addresses) = self.variable("MAILTO") {
            event.set_list(mail_key, addresses.split([',', ' ']).filter(|address| !address.is_empty()));
        }
        let sender = self.variable("MAILFROM").map(|sender| ("SCHED_MAIL_FROM", sender));
        // Cron always sets SHELL, and `flock -c` and `tmux` obey it.
        let implied = sender.into_iter().chain([("SHELL", ExecOptions::DEFAULT_SHELL)]);
        let variables: Vec<_> = self
            .variables
            .iter()
            .copied()
            .chain(implied.filter(|(name, _)| self.variables.iter().all(|(set, _)| set != name)))
            .map(|(name, value)| (name, Node::of_text(value)))
            .collect();
        event.keys.push((Key::Env, Node::of_map(variables)));
        self.variable_bytes +=
            self.variables.iter().map(|(name, value)| name.len() + value.len() + 8).sum::<usize>();

        timing.warnings.into_iter().for_each(|warning| self.warn(number, warning));
        self.unused_variables.clear();
        self.imported.events.push(ImportedEvent { comments: std::mem::take(&mut self.comments), ..event });
        Ok(())
    }

    /// Debian's cron also runs the jobs of an account whose home does not exist.
    fn working_folder(&self, user: Option<&str>) -> &'a str {
        let homeless =
            || user.and_then(|user| Account::named(user).ok()).is_some_and(|account| !account.home.is_dir());
        match self.variable("HOME") {
            Some(home) if home.starts_with('/') => home,
            _ if homeless() => "/",
            _ => "~",
        }
    }
}

fn next_word<'a>(rest: &mut &'a str) -> &'a str {
    let (word, after) = rest.split_once(BLANK).unwrap_or((rest, ""));
    *rest = after.trim_start_matches(BLANK);
    word
}

fn read_timing(rest: &mut &str) -> Result<Translation, String> {
    if rest.starts_with('@') {
        let word = next_word(rest);
        let known = DESCRIPTORS
            .contains(&word)
            .then(|| Translation { cron: word.to_owned(), ..Translation::default() });
        return known.ok_or_else(|| format!("cron has no {}", quoted(word)));
    }
    if !rest.starts_with(|first: char| first.is_ascii_digit() || first == '*' || first == '~') {
        // It may be a mistyped variable, whose value must not be repeated.
        return Err("this is neither a job nor NAME=value with its quotes closed".to_owned());
    }
    let fields = [(); 5].map(|()| next_word(rest));
    if fields[4].is_empty() {
        return Err("a job needs five time fields and a command".to_owned());
    }
    crontab_time::translate(fields)
}

/// `NAME = value`, where either may be in quotes.
fn assignment(line: &str) -> Option<(&str, &str)> {
    fn unquoted(text: &str) -> Option<&str> {
        match text.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                text[1..].strip_suffix(quote).filter(|inside| !inside.contains(quote))
            }
            _ => Some(text),
        }
    }
    let (name, value) = line.split_once('=')?;
    let name = name.trim_end_matches(BLANK);
    let one_word = name.starts_with(['"', '\'']) || !name.contains(BLANK);
    let name = unquoted(name).filter(|name| one_word && !name.is_empty() && !line.contains('\0'))?;
    Some((name, unquoted(value.trim_matches(BLANK))?))
}

/// The command ends at the first bare `%`. The rest is its input, with a line break for each further one.
fn split_input(text: &str) -> (String, String) {
    let mut command = String::new();
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next().filter(|letter| *letter != '%') {
        command.push(letters.next_if(|next| letter == '\\' && matches!(next, '%' | '\\')).unwrap_or(letter));
    }
    let mut input = String::new();
    while let Some(letter) = letters.next() {
        input.push(letters.next_if(|next| letter == '\\' && *next == '%').unwrap_or(if letter == '%' {
            '\n'
        } else {
            letter
        }));
    }
    if !input.is_empty() && !input.ends_with('\n') {
        input.push('\n');
    }
    // White space at the end means something only after a backslash.
    let trimmed = command.trim_end_matches(BLANK);
    (if trimmed.ends_with('\\') { command.clone() } else { trimmed.to_owned() }, input)
}

/// Not a job or a variable that was commented out, and not the usual column heading.
fn is_prose(comment: &str) -> bool {
    let mut rest = comment.trim_start();
    let heading = rest.split_whitespace().any(|word| word == "dow") || rest.starts_with(['|', '*', '.']);
    rest.contains(char::is_alphabetic)
        && !heading
        && assignment(rest).is_none()
        && read_timing(&mut rest).is_err()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_imports_as_valid_yaml(text in "(?s).{0,60}|((([*0-9,~/-]{1,4} ){5}|@daily |#|[A-Z\"'é]{1,3} ?=)[ -~é\t]{0,20}\n){1,5}") {
            for form in [Form::User, Form::System] {
                let yaml = read(&text, form, Path::new("tab")).into_yaml();
                prop_assert!(serde_yaml::from_str::<serde_yaml::Value>(&yaml).is_ok(), "{}", yaml);
            }
        }
    }
}
