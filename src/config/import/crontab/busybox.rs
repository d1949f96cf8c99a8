//! A line as BusyBox's crond reads it. It has only two variables, any `#` starts a comment, and its ranges wrap.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::line::{self, BLANK, FIELDS, JobLine, Line, Translation, next_word};
use crate::config::shell;
use crate::text::quoted;
use crate::timing::Field;

const PROGRAM: &str = "BusyBox";

type Numbered<'a> = (Cow<'a, str>, u32);

/// A line that ends in a backslash goes on in the next, even if it is a comment.
pub fn join_continued<'a>(
    lines: impl Iterator<Item = Numbered<'a>>,
    warn: &mut dyn FnMut(u32, &str),
) -> Vec<Numbered<'a>> {
    let (mut joined, mut is_comment) = (Vec::<Numbered>::new(), false);
    for (line, number) in lines {
        let Some((start, _)) = joined.last_mut().filter(|(start, _)| start.ends_with('\\')) else {
            is_comment = line.trim_start_matches(BLANK).starts_with('#');
            joined.push((line, number));
            continue;
        };
        if is_comment && line.starts_with(|first: char| first.is_ascii_digit() || "*@".contains(first)) {
            warn(
                number,
                "the comment above ends in `\\`, so BusyBox takes this line for a part of it, as this does",
            );
        }
        start.to_mut().pop();
        start.to_mut().push_str(&line);
    }
    joined
}

pub fn read<'a>(line: &'a str, warnings: &mut Vec<String>) -> Result<Line<'a>, String> {
    if line.starts_with('@') {
        let mut rest = line;
        let timing = Translation::of_descriptor(next_word(&mut rest), PROGRAM, &["@reboot", "@midnight"])?;
        line::refuse_sixth_field(rest, PROGRAM)?;
        return JobLine::new(timing, rest).map(Line::Job);
    }
    let (mut rest, has_comment) = line.split_once('#').map_or((line, false), |(before, _)| (before, true));
    let is_name = |name: &str| shell::is_name(name.trim_start_matches("export ").trim_end_matches(BLANK));
    if rest.split_once('=').is_some_and(|(name, _)| is_name(name)) {
        return variable(next_word(&mut rest), warnings);
    }
    let ends_within_word = has_comment && !rest.ends_with(BLANK);
    let fields = line::five_fields(&mut rest)?;
    if ends_within_word && rest.is_empty() {
        return Err("BusyBox takes any `#` for the start of a comment, which leaves no command".to_owned());
    }
    line::refuse_sixth_field(rest, PROGRAM)?;
    if ends_within_word || (has_comment && shell::scan(rest).is_unclosed) {
        let message = "BusyBox ends the command at any `#`, even within a word or quotes, as this does; \
                       move the command into a script";
        warnings.push(message.to_owned());
    }
    JobLine::new(translate(fields, warnings)?, rest).map(Line::Job)
}

/// Only the line's first word counts.
fn variable<'a>(word: &'a str, warnings: &mut Vec<String>) -> Result<Line<'a>, String> {
    match word.split_once('=') {
        Some(("SHELL", value)) if value.contains(['"', '\'']) => {
            Err("BusyBox keeps the quotes in SHELL, and then starts no job; remove them".to_owned())
        }
        Some((name @ ("SHELL" | "MAILTO"), value)) => {
            Ok(Line::Variable(name, value.trim_matches(['"', '\''])))
        }
        _ => {
            let message = "BusyBox knows only MAILTO=… and SHELL=…, so it passes over this line, as this does; \
                           set the variable in the command, or for `sched` itself";
            warnings.push(message.to_owned());
            Ok(Line::Ignored)
        }
    }
}

fn translate(written: [&str; 5], warnings: &mut Vec<String>) -> Result<Translation, String> {
    let mut fields = Vec::new();
    for (field, text) in FIELDS.into_iter().zip(written) {
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            values.extend(values_of(field, item, warnings)?);
        }
        // A day field that has every value leaves the choice to the other.
        let is_open = matches!(field, Field::Day | Field::Weekday) && values.len() as u32 == cycle(field).1;
        let values: Vec<u32> = values.into_iter().filter(|value| *value >= field.bounds().0).collect();
        fields.push(match field.values(text) {
            _ if is_open => "*".to_owned(),
            _ if values.is_empty() => return Err(format!("{} names no day of the month", quoted(text))),
            Ok(ours) if ours == values => text.to_owned(),
            _ => values.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
        });
    }
    Ok(Translation::of(fields.join(" ")))
}

/// The first of the values that BusyBox counts through, and their number. Its days start at 0, so `*/2` is the
/// even ones.
fn cycle(field: Field) -> (u32, u32) {
    let (min, max) = field.bounds();
    let first = if field == Field::Day { 0 } else { min };
    (first, max - first + 1)
}

fn values_of(field: Field, item: &str, warnings: &mut Vec<String>) -> Result<Vec<u32>, String> {
    let ((start, size), (range, step)) = (cycle(field), line::split_step(item));
    let value = |text| match line::plain_value(field, text, PROGRAM) {
        Ok(7) if field == Field::Weekday => {
            Err("BusyBox has no weekday 7, and runs such a line every day; write 0 for Sunday".to_owned())
        }
        Err(_) if field == Field::Day && text == "0" => Ok(0),
        other => other,
    };
    let (first, last) = match range.split_once('-') {
        _ if range == "*" => (start, start + size - 1),
        // Here every day is what was meant.
        _ if field == Field::Weekday && matches!(item, "0-7" | "1-7") => (0, 6),
        Some((first, last)) => (value(first)?, value(last)?),
        None => (value(range)?, value(range)?),
    };
    let step = match step.map(str::parse::<usize>) {
        None => 1,
        Some(Ok(step @ 1..)) => step,
        Some(_) => return Err(format!("the step in {} must be a number from 1 up", quoted(item))),
    };
    if step > size as usize {
        warnings.push(line::warning_on_large_step(item, PROGRAM));
    } else if step > 1 && range != "*" && !range.contains('-') {
        let (item, max) = (quoted(item), field.bounds().1);
        warnings
            .push(format!("BusyBox reads {item} as {first} alone, as this does; write {first}-{max}/{step}"));
    }
    let offsets = (0..=(last + size - first) % size).step_by(step);
    Ok(offsets.map(|offset| start + (first - start + offset) % size).collect())
}
