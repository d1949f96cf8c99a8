//! Cron's five fields to a timing that means the same here. The dialects differ in the day rule,
//! in ranges that run backwards and in steps beyond the field.

use crate::text::quoted;
use crate::timing::Field;

const FIELDS: [Field; 5] = [Field::Minute, Field::Hour, Field::Day, Field::Month, Field::Weekday];
const DAY_NAMES: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

#[derive(Default)]
pub struct Translation {
    pub cron: String,
    /// Weekdays that must match as well.
    pub days: Vec<&'static str>,
    /// Cron accepts the line, but never runs it.
    pub never: bool,
    pub warnings: Vec<String>,
}

pub fn translate(written: [&str; 5]) -> Result<Translation, String> {
    let mut translation = Translation::default();
    let mut fields = Vec::new();
    for (field, text) in FIELDS.into_iter().zip(written) {
        let items = text.split(',').map(|item| translate_item(field, item, &mut translation.warnings));
        fields.push(items.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?.join(","));
    }
    // Cron requires both day fields if either starts with `*`, and else takes either.
    let both = written[2].starts_with('*') || written[4].starts_with('*');
    if !both && fields[2].is_empty() != fields[4].is_empty() {
        fields[2..].iter_mut().step_by(2).filter(|field| field.is_empty()).for_each(|field| field.push('*'));
    }
    if fields.iter().any(String::is_empty) {
        return Ok(Translation { cron: written.join(" "), never: true, ..translation });
    }
    if both && fields[2] != "*" && fields[4] != "*" {
        let days = Field::Weekday.values(&std::mem::replace(&mut fields[4], "*".to_owned()))?;
        translation.days = days.into_iter().map(|day| DAY_NAMES[day as usize % 7]).collect();
    } else if !both && [2, 4].iter().any(|index| fields[*index] == "*" && written[*index].contains('*')) {
        // What is left of a list such as `5-1,*` takes every day, so the other field adds nothing.
        (fields[2], fields[4]) = ("*".to_owned(), "*".to_owned());
    }
    Ok(Translation { cron: fields.join(" "), ..translation })
}

/// `None` for an item that cron accepts and never matches.
fn translate_item(field: Field, item: &str, warnings: &mut Vec<String>) -> Result<Option<String>, String> {
    let (min, max) = field.bounds();
    let size = max - min + 1;
    let value = |text: &str| match field.value(text) {
        Ok(_) if text.len() > 3 && text.starts_with(char::is_alphabetic) => {
            Err(format!("cron knows {} only by its first three letters", quoted(text)))
        }
        Err(_) if text.contains(['L', 'W', '#', '?']) => {
            Err(format!("cron has no {}; a schedule file does", quoted(text)))
        }
        other => other,
    };
    if let Some((first, _)) = item.split_once('~') {
        let first = if first.is_empty() { min } else { value(first)? };
        warnings.push(format!(
            "cronie picks {} at random and Debian's cron takes {first}, as this does; see `jitter`",
            quoted(item)
        ));
        return Ok(Some(first.to_string()));
    }
    let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
    let first = match range.split_once('-') {
        Some((first, last)) if value(first)? > value(last)? => {
            warnings.push(format!(
                "the range {} runs backwards, so cron never matches it, and neither does this",
                quoted(item)
            ));
            return Ok(None);
        }
        Some((first, _)) => first.to_owned(),
        None if range == "*" => format!("*/{size}"),
        None if step.is_some() => {
            return Err(format!("cron refuses {}; write {}-{max}/…", quoted(item), value(range)?));
        }
        None => return value(range).map(|_| Some(item.to_owned())),
    };
    if step.and_then(|step| step.parse::<u32>().ok()).is_some_and(|step| step > size) {
        warnings.push(format!("the step in {} is larger than its field, so cron takes only the first value; for a true interval use @every", quoted(item)));
        return Ok(Some(first));
    }
    field.bits(item).map(|_| Some(item.to_owned()))
}
