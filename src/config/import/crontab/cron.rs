//! A line as Debian's cron reads it, and what cronie adds. Their fields differ from ours in the day rule, in
//! ranges that run backwards and in steps beyond the field.

use super::Form;
use super::line::{self, BLANK, FIELDS, JobLine, Line, Translation, next_word};
use crate::config::shell;
use crate::model::key::Key;
use crate::sys::account::Account;
use crate::text::quoted;
use crate::timing::{Field, WEEKDAY_NAMES};

const PROGRAM: &str = "cron";

/// A `%` after one of these is taken to be meant as the start of its input.
const READ_INPUT: [&str; 14] = [
    "mail", "mailx", "mutt", "msmtp", "sendmail", "wall", "write", "logger", "cat", "tee", "sh", "bash",
    "mysql", "psql",
];

pub fn read<'a>(line: &'a str, form: Form, warnings: &mut Vec<String>) -> Result<Line<'a>, String> {
    let Some((name, value)) = assignment(line) else { return job(line, form, warnings).map(Line::Job) };
    let warning = match name {
        "LOGNAME" => "cron does not let LOGNAME be set, so this line has no effect",
        "CRON_TZ" => "CRON_TZ sets the zone of the jobs below, as in cronie; Debian's cron ignores it",
        "RANDOM_DELAY" => "RANDOM_DELAY becomes `jitter`, as in cronie; Debian's cron ignores it",
        _ if value.contains(" #") && line.trim_end().ends_with(value) => {
            "cron has no comments after a value, so the `#` and what follows are part of it"
        }
        _ => return Ok(Line::Variable(name, value)),
    };
    warnings.push(warning.to_owned());
    Ok(if name == "LOGNAME" { Line::Ignored } else { Line::Variable(name, value) })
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
    let name = unquoted(name).filter(|name| one_word && !name.is_empty())?;
    Some((name, unquoted(value.trim_matches(BLANK))?))
}

fn job<'a>(line: &'a str, form: Form, warnings: &mut Vec<String>) -> Result<JobLine<'a>, String> {
    // In cronie a leading dash only keeps the job out of syslog.
    let mut rest = line.strip_prefix('-').unwrap_or(line);
    let fields = (!rest.starts_with('@')).then(|| line::five_fields(&mut rest)).transpose()?;
    let descriptor = if fields.is_none() { next_word(&mut rest) } else { "" };
    match (form, line::extra_field(rest)) {
        (Form::System, Some(word)) if !is_user_column(rest) => {
            return Err(format!("{} looks like a sixth field of the time, and cron has five", quoted(word)));
        }
        (Form::System, _) => {}
        (Form::User(_), _) => line::refuse_sixth_field(rest, PROGRAM)?,
    }
    let timing = match fields {
        Some(fields) => translate(fields, warnings)?,
        None => Translation::of_descriptor(descriptor, PROGRAM, &["@reboot", "@midnight"])?,
    };
    let user = (form == Form::System).then(|| next_word(&mut rest));
    if user.is_some() && rest.is_empty() {
        return Err("expected a user and then a command after the time".to_owned());
    }
    let mail_key = if rest.starts_with("-n ") { Key::EmailOutputOnFailure } else { Key::EmailOutputTo };
    let (command, input) = split_input(rest.strip_prefix("-n ").unwrap_or(rest).trim_start_matches(BLANK));
    if input.is_some() && !is_meant_to_have_input(&command) {
        let message = "cron ends the command at the first `%` and makes the rest its input, as this does; \
                       write `\\%` for a percent sign";
        warnings.push(message.to_owned());
    }
    warnings.extend(line::warning_on_continuation(rest, PROGRAM));
    Ok(JobLine { user, mail_key, stdin: input.unwrap_or_default(), ..JobLine::new(timing, &command)? })
}

/// An account's name or number may look like a field. Then no second account follows it.
fn is_user_column(mut rest: &str) -> bool {
    [(); 2].map(|()| Account::named(next_word(&mut rest)).is_ok()) == [true, false]
}

/// The command ends at the first bare `%`. The rest is its input, with a line break for each further one.
fn split_input(text: &str) -> (String, Option<String>) {
    let mut command = String::new();
    let mut letters = text.chars().peekable();
    loop {
        match letters.next() {
            None => return (command, None),
            Some('%') => break,
            Some('\\') => command.push(letters.next_if(|next| matches!(next, '%' | '\\')).unwrap_or('\\')),
            Some(letter) => command.push(letter),
        }
    }
    let mut input = String::new();
    while let Some(letter) = letters.next() {
        input.push(match letter {
            '%' => '\n',
            '\\' => letters.next_if_eq(&'%').unwrap_or(letter),
            _ => letter,
        });
    }
    if !input.is_empty() && !input.ends_with('\n') {
        input.push('\n');
    }
    (command, Some(input))
}

fn is_meant_to_have_input(command: &str) -> bool {
    let script = shell::scan(command);
    let last = script.commands.last().map(shell::Simple::program_name);
    script.ends_in_comment() || (!script.is_unclosed && last.is_some_and(|name| READ_INPUT.contains(&name)))
}

fn translate(written: [&str; 5], warnings: &mut Vec<String>) -> Result<Translation, String> {
    let mut fields = Vec::new();
    for (field, text) in FIELDS.into_iter().zip(written) {
        let items = text.split(',').map(|item| translate_item(field, item, warnings));
        fields.push(items.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?.join(","));
    }
    // Cron requires both day fields if either starts with `*`, and else takes either.
    let both = written[2].starts_with('*') || written[4].starts_with('*');
    if !both && fields[2].is_empty() != fields[4].is_empty() {
        fields[2..].iter_mut().step_by(2).filter(|field| field.is_empty()).for_each(|field| field.push('*'));
    }
    if fields.iter().any(String::is_empty) {
        return Ok(Translation { never: true, ..Translation::of(written.join(" ")) });
    }
    let mut days = Vec::new();
    if both && fields[2] != "*" && fields[4] != "*" {
        let numbers = Field::Weekday.values(&std::mem::replace(&mut fields[4], "*".to_owned()))?;
        days = numbers.into_iter().map(|day| WEEKDAY_NAMES[day as usize % 7]).collect();
    } else if !both && [2, 4].iter().any(|index| fields[*index] == "*" && written[*index].contains('*')) {
        // What is left of a list such as `5-1,*` takes every day, so the other field adds nothing.
        (fields[2], fields[4]) = ("*".to_owned(), "*".to_owned());
    }
    Ok(Translation { days, ..Translation::of(fields.join(" ")) })
}

/// `None` for an item that cron accepts and never matches.
fn translate_item(field: Field, item: &str, warnings: &mut Vec<String>) -> Result<Option<String>, String> {
    let (min, max) = field.bounds();
    let size = max - min + 1;
    let value = |text| line::plain_value(field, text, PROGRAM);
    if let Some((first, _)) = item.split_once('~') {
        let first = if first.is_empty() { min } else { value(first)? };
        warnings.push(format!(
            "cronie picks {} at random and Debian's cron takes {first}, as this does; see `jitter`",
            quoted(item)
        ));
        return Ok(Some(first.to_string()));
    }
    let (range, step) = line::split_step(item);
    let first = match range.split_once('-') {
        Some((first, last)) if value(first)? > value(last)? => {
            warnings.push(warning_on_backward_range(field, item, (value(first)?, value(last)?)));
            return Ok(None);
        }
        Some((first, _)) => first.to_owned(),
        None if range == "*" => format!("*/{size}"),
        None if step.is_some() => {
            let (item, first) = (quoted(item), value(range)?);
            return Err(format!(
                "cron refuses {item}; write {first}-{max}/…, or give `--dialect supercronic`"
            ));
        }
        None => return value(range).map(|_| Some(item.to_owned())),
    };
    if step.and_then(|step| step.parse::<u32>().ok()).is_some_and(|step| step > size) {
        warnings.push(line::warning_on_large_step(item, PROGRAM));
        return Ok(Some(first));
    }
    field.bits(item).map(|_| Some(item.to_owned()))
}

fn warning_on_backward_range(field: Field, item: &str, (first, last): (u32, u32)) -> String {
    let (min, max) = field.bounds();
    let advice = match (field, last) {
        (Field::Weekday, 0) => format!("; cronie would run it. Write `{first}-7`, which both take"),
        _ => format!("; write `{first}-{},{min}-{last}`", max.max(first)),
    };
    format!(
        "the range {} runs backwards, so Debian's cron never matches it, and neither does this{advice}",
        quoted(item)
    )
}
