//! One entry of `calendars`, with its files.

mod dates;
mod icalendar;

use std::io;
use std::path::{Path, PathBuf};

use super::node::{Node, Value, ValueError};
use super::source;
use crate::model::declared::ReadCalendar;
use crate::model::job::ExecOptions;
use crate::model::key::CalendarKey;
use crate::model::name::Name;
use crate::text::{quoted, suggest};
use crate::timing::{self, Calendar, Holidays};

/// Every tick reads the files, and each event's timing is stored with its holidays.
const MOST_BYTES: u64 = 4 << 20;
const MOST_FILES: usize = 20;
const MOST_DATED: usize = 10_000;
const MOST_REPEATING: usize = 500;

/// What a file holds.
#[derive(Default)]
pub struct Contents {
    pub holidays: Holidays,
    /// Each with its line.
    pub remarks: Vec<(u32, String)>,
}

/// `files` gets each path that it names.
pub fn read(
    name: &Name,
    node: &Node,
    base: &Path,
    files: &mut Vec<PathBuf>,
) -> Result<ReadCalendar, ValueError> {
    let (mut weekend, mut holidays, mut paths) = (Calendar::USUAL_WEEKEND, Holidays::default(), Vec::new());
    if !matches!(node.value, Value::Map(_)) {
        return Err("write it like {file: holidays.ics} or {dates: [2027-12-24]}".to_owned().into());
    }
    let parse = |written: &str| {
        CalendarKey::parse(written).ok_or_else(|| {
            format!("unknown key {}{}", quoted(written), suggest(written, CalendarKey::names()))
        })
    };
    node.read_keys(parse, |key, value| {
        let texts: Vec<&str> = value.items().iter().map(Node::filled_text).collect::<Result<_, _>>()?;
        match key {
            CalendarKey::File => paths.extend(texts.iter().map(|text| (value.line, (*text).to_owned()))),
            CalendarKey::Dates => texts.iter().try_for_each(|text| dates::add(text, &mut holidays))?,
            CalendarKey::Weekend => weekend = timing::weekdays(texts)?,
        }
        if weekend.count() == 7 { Err("no day would be open".to_owned()) } else { Ok(()) }
    })?;
    // A template that has lost its value must not leave a calendar without holidays.
    if let Some((_, value)) =
        node.pairs()?.iter().find(|(key, _)| paths.is_empty() && *key == CalendarKey::File.name())
    {
        return Err(ValueError::at(value.line.max(node.line))("`file` names no file".to_owned()));
    } else if paths.len() > MOST_FILES {
        return Err(format!("it has more than {MOST_FILES} files, which is the limit").into());
    }
    let (exec, home) = (ExecOptions::new(base.into()), std::env::home_dir());
    let paths: Vec<_> =
        paths.iter().map(|(line, path)| (*line, exec.resolve(path, home.as_deref()))).collect();
    files.extend(paths.iter().map(|(_, path)| path.clone()));
    let (mut ends, mut remarks) = (Vec::from_iter(holidays.last().filter(|_| paths.is_empty())), Vec::new());
    for (line, path) in &paths {
        let contents = read_file(path).map_err(ValueError::at(*line))?;
        ends.extend(contents.holidays.last());
        remarks.extend(
            contents.remarks.iter().map(|(line, remark)| format!("{}:{line}: {remark}", path.display())),
        );
        holidays.append(contents.holidays);
    }
    check_size(&holidays)?;
    let calendar = Calendar::new(name.as_str(), weekend, holidays);
    Ok(ReadCalendar { calendar, last_holiday: ends.into_iter().min(), remarks })
}

fn check_size(holidays: &Holidays) -> Result<(), String> {
    let is_within = holidays.dated.len() <= MOST_DATED && holidays.repeating.len() <= MOST_REPEATING;
    is_within
        .then_some(())
        .ok_or_else(|| "it has more than 10,000 holidays, or 500 that repeat, which is the limit".to_owned())
}

fn read_file(path: &Path) -> Result<Contents, String> {
    let read = |found: std::fs::Metadata| match found.len() {
        // A pipe could hang the tick.
        _ if !found.is_file() => Err(io::Error::other("it is not a file")),
        ..=MOST_BYTES => source::read_bytes(path),
        _ => Err(io::Error::other("it is larger than 4 MiB, which is the limit")),
    };
    let bytes =
        path.metadata().and_then(read).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    // Only the dates matter, so the names of holidays may be in any encoding.
    let contents = parse(&String::from_utf8_lossy(&bytes));
    match contents.map_err(|(line, cause)| format!("{}:{line}: {cause}", path.display()))? {
        contents if contents.holidays.is_empty() => Err(format!(
            "{}:1: it has no whole day as a holiday; if that is meant, remove `file`",
            path.display()
        )),
        contents => Ok(contents),
    }
}

/// An error has its line.
pub fn parse(text: &str) -> Result<Contents, (u32, String)> {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains('\0') {
        return Err((1, "it is in another encoding or is no text; save it as UTF-8".to_owned()));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.trim_start().get(..6).is_some_and(|start| start.eq_ignore_ascii_case("BEGIN:")) {
        true => icalendar::read(&text),
        false => Ok(Contents { holidays: dates::read(&text)?, remarks: Vec::new() }),
    }
}
