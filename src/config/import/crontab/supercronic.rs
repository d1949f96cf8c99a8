//! A line as supercronic reads it. Its time has five fields, six with a year, or seven with seconds and a year.

use super::line::{self, BLANK, FIELDS, JobLine, Line, Translation, next_word};
use crate::text::quoted;
use crate::timing::{Draft, Field, WEEKDAY_NAMES};

const PROGRAM: &str = "supercronic";

pub fn read<'a>(line: &'a str, warnings: &mut Vec<String>) -> Result<Line<'a>, String> {
    let Some((name, value)) = assignment(line) else { return job(line, warnings).map(Line::Job) };
    let warning = match name {
        "USER" => Some("supercronic does not change to the account in USER, and neither does this"),
        "MAILTO" if !value.is_empty() => Some("supercronic sends no mail to MAILTO, and neither does this"),
        _ => None,
    };
    warnings.extend(warning.map(String::from));
    Ok(Line::Variable(name, value))
}

/// `NAME = value`. The value loses one pair of quotes, and keeps any blanks at its end.
pub fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=').filter(|_| !line.starts_with('#') && !line.contains('\0'))?;
    let (name, value) = (name.trim_end_matches(BLANK), value.trim_start_matches(BLANK));
    let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    (!name.is_empty() && !name.contains(BLANK)).then_some((name, unquoted.unwrap_or(value)))
}

fn job<'a>(line: &'a str, warnings: &mut Vec<String>) -> Result<JobLine<'a>, String> {
    let mut rest = line;
    let timing = if rest.starts_with('@') {
        Translation::of_descriptor(next_word(&mut rest), PROGRAM, &[])?
    } else {
        let mut fields = line::five_fields(&mut rest)?.to_vec();
        while fields.len() < 7 && line::extra_field(rest).is_some() {
            fields.push(next_word(&mut rest));
        }
        Translation::of(translate(&fields, warnings)?)
    };
    if let Some(word) = line::extra_field(rest) {
        return Err(format!("{} looks like one field too many; {PROGRAM} has at most seven", quoted(word)));
    }
    warnings.extend(line::warning_on_continuation(rest, PROGRAM));
    JobLine::new(timing, rest)
}

fn translate(written: &[&str], warnings: &mut Vec<String>) -> Result<String, String> {
    const SIX: &str = "supercronic reads six fields as minute, hour, day, month, weekday and year";
    const FOR_SECONDS: &str = "for seconds, write seven, the last of them `*`";
    let second = (written.len() == 7).then_some(Field::Second);
    let kinds = second.into_iter().chain(FIELDS).chain([Field::Year]);
    let fields = kinds.zip(written).map(|(field, text)| translate_field(field, text, warnings));
    let mut fields: Vec<String> = fields.collect::<Result<_, _>>().map_err(|cause| match written.len() {
        6 => format!("{cause}. Note that {SIX}; {FOR_SECONDS}"),
        _ => cause,
    })?;
    let has_year = written.len() > 5 && fields.pop_if(|year| year == "*").is_none();
    if written.len() == 6 && has_year {
        fields.insert(0, "0".to_owned());
    } else if written.len() == 6 {
        let rule = Draft::cron(&fields.join(" "))?.in_zone(Some(crate::timing::Zone::utc()))?;
        warnings.push(format!("{SIX}, so this runs {}; {FOR_SECONDS}", rule.describe()));
    }
    if has_year {
        // Beside a year, we take a weekday only by its name.
        fields[5] = with_weekday_names(&fields[5])?;
    }
    let expression = fields.join(" ");
    Draft::cron(&expression).map(|_| expression)
}

fn translate_field(field: Field, text: &str, warnings: &mut Vec<String>) -> Result<String, String> {
    let mut items = Vec::new();
    for item in text.split(',').filter(|item| !item.is_empty()) {
        let (range, step) = line::split_step(item);
        let largest = field.bounds().1.min(59);
        if step.and_then(|step| step.parse::<u32>().ok()).is_some_and(|step| step > largest) {
            return Err(format!("{PROGRAM} refuses the step in {}; the largest is {largest}", quoted(item)));
        }
        // To it, 7 is only another name for 0.
        let value =
            |text| field.value(text).map(|value| if field == Field::Weekday { value % 7 } else { value });
        let ends = range.split_once('-').map(|(first, last)| Ok::<_, String>((value(first)?, value(last)?)));
        match ends.transpose()? {
            Some((first, last)) if first > last => {
                let advice =
                    if field == Field::Weekday { "; to it Sunday is first, so write it apart" } else { "" };
                return Err(format!("{PROGRAM} refuses {}, which runs backwards{advice}", quoted(item)));
            }
            Some((0, 0)) if field == Field::Weekday && range.ends_with('7') => {
                warnings.push(format!(
                    "{PROGRAM} reads {} as Sunday alone, as this does; write `*`",
                    quoted(item)
                ));
                items.push("0");
            }
            _ => items.push(item),
        }
    }
    let is_every = items.iter().any(|item| matches!(*item, "*" | "?"));
    let text = if is_every {
        "*".to_owned()
    } else if items.is_empty() {
        text.to_owned()
    } else {
        items.join(",")
    };
    // The day fields have forms of their own, and are checked with the whole.
    if !matches!(field, Field::Day | Field::Weekday) {
        field.values(&text)?;
    }
    Ok(text)
}

fn with_weekday_names(field: &str) -> Result<String, String> {
    let name = |day: u32| WEEKDAY_NAMES[day as usize % 7];
    let item = |item: &str| match item.find('#').or(item.ends_with(['L', 'l']).then(|| item.len() - 1)) {
        Some(end) => Ok(format!("{}{}", name(Field::Weekday.value(&item[..end])?), &item[end..])),
        None if !item.contains(|letter: char| letter.is_ascii_digit()) => Ok(item.to_owned()),
        None => Ok(Field::Weekday.values(item)?.into_iter().map(name).collect::<Vec<_>>().join(",")),
    };
    Ok(field.split(',').map(item).collect::<Result<Vec<_>, String>>()?.join(","))
}
