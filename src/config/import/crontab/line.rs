//! What a line of a crontab says, and the pieces that every dialect reads alike.

use crate::model::key::Key;
use crate::text::quoted;
use crate::timing::{self, Field};

pub const BLANK: [char; 2] = [' ', '\t'];
pub const FIELDS: [Field; 5] = [Field::Minute, Field::Hour, Field::Day, Field::Month, Field::Weekday];

/// Those that every dialect has.
const DESCRIPTORS: [&str; 6] = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@hourly"];

pub enum Line<'a> {
    Variable(&'a str, &'a str),
    Job(JobLine<'a>),
    /// The dialect passes over it. A warning says so.
    Ignored,
}

pub struct JobLine<'a> {
    pub timing: Translation,
    pub user: Option<&'a str>,
    pub command: String,
    pub stdin: String,
    /// The key that gets the addresses of MAILTO.
    pub mail_key: Key,
}

/// A timing that means here what the line's did there.
#[derive(Default)]
pub struct Translation {
    pub cron: String,
    /// Weekdays that must match as well.
    pub days: Vec<&'static str>,
    /// The dialect accepts the line, but never runs it.
    pub never: bool,
}

impl Translation {
    pub fn of(cron: String) -> Self {
        Self { cron, ..Self::default() }
    }

    /// `more` are the dialect's own descriptors.
    pub fn of_descriptor(word: &str, program: &str, more: &[&str]) -> Result<Self, String> {
        match DESCRIPTORS.iter().chain(more).any(|known| *known == word) {
            true => Ok(Self::of(word.to_owned())),
            false if timing::Draft::cron(word).is_ok() || word == "@every" => {
                Err(format!("{program} has no {}; a schedule file does", quoted(word)))
            }
            false => Err(format!("{program} has no {}", quoted(word))),
        }
    }
}

impl JobLine<'_> {
    pub fn new(timing: Translation, command: &str) -> Result<Self, String> {
        // White space at the end means something only after a backslash.
        let trimmed = command.trim_end_matches(BLANK);
        let command = if trimmed.ends_with('\\') { command } else { trimmed };
        if command.trim().is_empty() {
            return Err("there is no command".to_owned());
        }
        let (command, stdin) = (command.to_owned(), String::new());
        Ok(Self { timing, user: None, command, stdin, mail_key: Key::EmailOutputTo })
    }
}

pub fn next_word<'a>(rest: &mut &'a str) -> &'a str {
    let (word, after) = rest.split_once(BLANK).unwrap_or((rest, ""));
    *rest = after.trim_start_matches(BLANK);
    word
}

/// Takes the first five words.
pub fn five_fields<'a>(rest: &mut &'a str) -> Result<[&'a str; 5], String> {
    let starts_like_job = rest.starts_with(|first: char| first.is_ascii_digit() || "*?~".contains(first));
    let fields = [(); 5].map(|()| next_word(rest));
    if let Some(advice) = timing::advice_on_foreign(&fields.join(" ")) {
        return Err(advice);
    } else if fields[0] == "export" {
        return Err("a crontab has no `export`; write NAME=value".to_owned());
    } else if !starts_like_job {
        // It may be a mistyped variable, whose value must not be repeated.
        return Err("this is neither a job nor NAME=value with its quotes closed".to_owned());
    } else if fields[4].is_empty() {
        return Err("a job needs five time fields and a command".to_owned());
    }
    Ok(fields)
}

/// The first word of `rest`, if it reads as one more field of the time.
pub fn extra_field(mut rest: &str) -> Option<&str> {
    let word = next_word(&mut rest);
    let is_numeric = word.starts_with(|first: char| first.is_ascii_digit() || "*?".contains(first))
        && word.chars().all(|letter| letter.is_ascii_digit() || "*?,/-".contains(letter));
    Some(word).filter(|word| is_numeric || timing::is_weekday_field(word))
}

/// For a dialect whose time has five fields.
pub fn refuse_sixth_field(rest: &str, program: &str) -> Result<(), String> {
    extra_field(rest).map_or(Ok(()), |word| {
        Err(format!(
            "{} looks like a sixth field of the time, and {program} has five; for seconds or years, give `--dialect supercronic`",
            quoted(word)
        ))
    })
}

/// One number, or the first three letters of a name. Sunday may come back as 7.
pub fn plain_value(field: Field, text: &str, program: &str) -> Result<u32, String> {
    match field.value(text) {
        Ok(_) if text.len() > 3 && text.starts_with(char::is_alphabetic) => {
            Err(format!("{program} knows {} only by its first three letters", quoted(text)))
        }
        Err(_) if text.len() < 6 && text.contains(['L', 'W', '#', '?']) => {
            Err(format!("{program} has no {}; `--dialect supercronic` and a schedule file do", quoted(text)))
        }
        other => other,
    }
}

/// An item of a list as its range and its step.
pub fn split_step(item: &str) -> (&str, Option<&str>) {
    item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)))
}

pub fn warning_on_large_step(item: &str, program: &str) -> String {
    format!(
        "the step in {} is larger than its field, so {program} takes only the first value; for a true interval use @every",
        quoted(item)
    )
}

pub fn warning_on_continuation(command: &str, program: &str) -> Option<String> {
    let backslashes = command.len() - command.trim_end_matches('\\').len();
    (backslashes % 2 == 1).then(|| {
        format!("{program} does not continue a line after `\\`, so the command ends here; put it on one line")
    })
}
