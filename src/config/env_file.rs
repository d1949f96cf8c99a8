//! Files of `NAME=value` lines. As in Laravel's `.env`, only `${NAME}` expands, so a `$` in a password stays.
//! `dotenvy` would cut such a password short, and expands from this process's environment even for another
//! account's job.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::limits::MAX_BYTES;
use crate::text::{one_line, quoted};

const BLANK: [char; 2] = [' ', '\t'];
const MAX_VALUE_BYTES: usize = 1 << 20;
const MAX_NESTING: usize = 16;

/// How phpdotenv, which reads a Laravel application's `.env`, takes a line otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Difference {
    ReadsOtherwise(&'static str),
    Refuses(&'static str),
}

/// It may be a pipe, whose length is not known in advance.
pub fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    match bytes.len() {
        ..=MAX_BYTES => Ok(bytes),
        _ => Err(io::Error::other("it is larger than 16 MiB, which is the limit")),
    }
}

/// Adds the file's variables, and gives each line's first difference. `inherited` gives the variables that the
/// job has anyway. An error is a line number and a cause, never the line, which may hold a secret.
pub fn read(
    bytes: &[u8],
    variables: &mut BTreeMap<String, String>,
    inherited: impl Fn(&str) -> Option<String>,
) -> Result<Vec<(usize, Difference)>, (usize, String)> {
    let text = String::from_utf8_lossy(bytes);
    let is_lossy = matches!(text, Cow::Owned(_));
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (mut rest, mut number, mut differences) = (text.as_str(), 1, Vec::new());
    let mut expanded = 0;
    while !rest.is_empty() {
        let (start, located) = (rest, |cause| (number, cause));
        let line = first_line(rest);
        if !line.trim().is_empty() && !line.trim_start().starts_with('#') {
            let (name, has_value) = name_in(line).ok_or_else(|| located("expected NAME=value".to_owned()))?;
            if let Some((_, after)) = rest.split_once('=').filter(|_| has_value) {
                let lookup = |name: &str| variables.get(name).cloned().or_else(|| inherited(name));
                let mut reader = ValueReader { lookup: &lookup, expanded: &mut expanded, difference: None };
                if name.contains(|letter: char| letter == '-' || !letter.is_ascii()) {
                    reader.note(Difference::Refuses("this name"));
                }
                let value;
                (value, rest) = reader.value(after).map_err(located)?;
                if value.contains('\0') {
                    return Err(located("the value holds a NUL byte".to_owned()));
                } else if is_lossy && value.contains(char::REPLACEMENT_CHARACTER) {
                    return Err(located(
                        "the value is in another encoding; save the file as UTF-8".to_owned(),
                    ));
                }
                differences.extend(reader.difference.map(|difference| (number, difference)));
                variables.insert(name.to_owned(), value);
            }
        }
        rest = rest.split_once('\n').map_or("", |(_, next)| next);
        number += start[..start.len() - rest.len()].matches('\n').count();
    }
    Ok(differences)
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default()
}

fn without_comment(line: &str) -> &str {
    line.split(" #").flat_map(|part| part.split("\t#")).next().unwrap_or_default()
}

/// Also whether a value follows. A name alone leaves its variable as it is.
fn name_in(line: &str) -> Option<(&str, bool)> {
    let line = without_comment(line.trim_start());
    let (name, has_value) = line.split_once('=').map_or((line, false), |(name, _)| (name, true));
    let name = name.trim_end();
    let name =
        name.strip_prefix("export").filter(|rest| rest.starts_with(BLANK)).unwrap_or(name).trim_start();
    let is_name = !name.is_empty() && name.chars().all(|letter| is_in_name(letter) || letter == '-');
    is_name.then_some((name, has_value))
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || "_.".contains(letter)
}

struct ValueReader<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    /// The bytes that the file's references have stood for so far.
    expanded: &'a mut usize,
    difference: Option<Difference>,
}

impl ValueReader<'_> {
    fn note(&mut self, difference: Difference) {
        self.difference.get_or_insert(difference);
    }

    /// The value, and the text from the end of its last line on.
    fn value<'t>(&mut self, text: &'t str) -> Result<(String, &'t str), String> {
        let line = first_line(text);
        let Some(quote) = line.trim_start().chars().next().filter(|first| matches!(first, '"' | '\'')) else {
            let written = without_comment(line).trim();
            if written.contains('#') {
                self.note(Difference::ReadsOtherwise("ends the value at its `#`; put it in quotes"));
            } else if written.contains(BLANK) {
                self.note(Difference::Refuses("a value with spaces and no quotes"));
            }
            return Ok((self.expand(written, None)?.0, &text[line.len()..]));
        };
        let (value, after) = self.expand(&text.trim_start()[1..], Some(quote))?;
        if quote == '\'' && value.contains('\n') {
            self.note(Difference::Refuses("several lines in single quotes"));
        }
        let trailer = first_line(after).trim();
        let is_alone = trailer.is_empty() || trailer.starts_with('#');
        is_alone.then_some((value, after)).ok_or_else(|| "text follows the closing quote".to_owned())
    }

    /// Reads up to the closing quote, or else to the end.
    fn expand<'t>(&mut self, mut rest: &'t str, quote: Option<char>) -> Result<(String, &'t str), String> {
        let mut value = String::new();
        loop {
            let mut letters = rest.chars();
            match (letters.next(), letters.clone().next(), quote) {
                (None, _, Some(_)) => return Err("a quote is never closed".to_owned()),
                (letter, ..) if letter == quote => return Ok((value, letters.as_str())),
                (Some('\\'), Some(escaped @ ('n' | '"' | '\\' | '$')), Some('"')) => {
                    value.push(if escaped == 'n' { '\n' } else { escaped });
                    letters.next();
                }
                (Some('\\'), Some(other), Some('"')) => {
                    self.note(match other {
                        't' | 'r' | 'f' | 'v' => {
                            Difference::ReadsOtherwise("makes a control character of its `\\`")
                        }
                        _ => Difference::Refuses("this `\\` in double quotes"),
                    });
                    value.push('\\');
                }
                (Some('$'), Some('{'), None | Some('"')) => match Reference::at(&rest[2..]) {
                    Some((reference, after)) => {
                        value += &self.resolve(reference)?;
                        letters = after.chars();
                    }
                    None => value.push('$'),
                },
                (letter, ..) => value.extend(letter),
            }
            if value.len() > MAX_VALUE_BYTES {
                return Err("a value is longer than 1 MiB".to_owned());
            }
            rest = letters.as_str();
        }
    }

    fn look_up(&mut self, name: &str) -> Result<Option<String>, String> {
        let value = (self.lookup)(name);
        *self.expanded += value.as_ref().map_or(0, String::len);
        match *self.expanded {
            ..=MAX_BYTES => Ok(value),
            _ => Err("its references expand to more than 16 MiB, which is the limit".to_owned()),
        }
    }

    /// As the shell does.
    fn resolve(&mut self, Reference { name, operator, word }: Reference) -> Result<String, String> {
        // A name in these files may have a dash.
        if operator == "-"
            && let Some(value) = self.look_up(&format!("{name}-{word}"))?
        {
            return Ok(value);
        }
        let value = self.look_up(name)?.filter(|value| !value.is_empty() || !operator.starts_with(':'));
        if !operator.is_empty() {
            self.note(Difference::ReadsOtherwise(
                "expands only a plain `${NAME}`, and keeps this one as text",
            ));
        } else if value.is_none() {
            self.note(Difference::ReadsOtherwise(
                "keeps `${NAME}` as text where nothing sets NAME; here it is empty",
            ));
        }
        match (operator.trim_start_matches(':'), value) {
            ("-", None) | ("+", Some(_)) => Ok(self.expand(word, None)?.0),
            ("?", None) if word.is_empty() => Err(format!("{} is not set", quoted(name))),
            ("?", None) => Err(format!("{} is not set: {}", quoted(name), one_line(word))),
            (_, value) => Ok(value.unwrap_or_default()),
        }
    }
}

/// `${NAME}`, or `${NAME:-word}` and its kin.
struct Reference<'t> {
    name: &'t str,
    operator: &'t str,
    word: &'t str,
}

impl<'t> Reference<'t> {
    /// With the text after it. `text` follows a `${`, which is only text if no reference ends on its line.
    fn at(text: &'t str) -> Option<(Self, &'t str)> {
        let (name, rest) =
            text.split_at(text.find(|letter| !is_in_name(letter)).filter(|length| *length > 0)?);
        if let Some(after) = rest.strip_prefix('}') {
            return Some((Self { name, operator: "", word: "" }, after));
        }
        let operator =
            [":-", ":?", ":+", "-", "?", "+"].into_iter().find(|operator| rest.starts_with(operator))?;
        let (rest, mut depth) = (&rest[operator.len()..], 0);
        for (index, letter) in rest.char_indices() {
            match letter {
                '}' if depth == 0 => {
                    return Some((Self { name, operator, word: &rest[..index] }, &rest[index + 1..]));
                }
                '}' => depth -= 1,
                '{' if rest[..index].ends_with('$') && depth == MAX_NESTING => return None,
                '{' if rest[..index].ends_with('$') => depth += 1,
                '\n' => return None,
                _ => {}
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_a(text: &str) -> Result<String, (usize, String)> {
        let mut variables = BTreeMap::new();
        read(text.as_bytes(), &mut variables, |name| (name == "HOME").then(|| "/home".to_owned()))?;
        Ok(variables.remove("A").unwrap())
    }

    #[test]
    fn values_mean_what_they_look_like() {
        for (text, expected) in [
            ("A=pa$$word#1", "pa$$word#1"),
            (" export A = two words # note\n", "two words"),
            ("A=\nB=1", ""),
            ("A= # nothing", ""),
            ("DB_HOST=db\rA=${DB_HOST}:5432", "db:5432"),
            ("A=${HOME}/bin", "/home/bin"),
            ("HOME=/srv\nA=\"${HOME}/b\"", "/srv/b"),
            ("A=${UNSET:-default}", "default"),
            ("A='${HOME} \\n' # it's", "${HOME} \\n"),
            ("A=\"C:\\dir \\\"x\\\" \\${HOME}\\n\"", "C:\\dir \"x\" ${HOME}\n"),
            ("A=\"pa${ss\"\nB=1}", "pa${ss"),
            ("A=${x y}${}${", "${x y}${}${"),
            ("A=\"\\t\"", "\\t"),
            ("A=1\nA\nexport\tA # B=2", "1"),
            ("E=\nA=${E-a},${E:-b},${U-c},${E+d},${E:+e},${U:-${V:-${HOME}}}", ",b,c,d,,/home"),
            ("x-y=1\nA=${x-y}${HOME:?}", "1/home"),
            ("A=\"two\nlines\"\nB=1", "two\nlines"),
        ] {
            assert_eq!(read_a(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_mistake_has_a_line_and_a_cause() {
        for (text, line, cause) in [
            ("# x\n\nno value\nA=1", 3, "expected NAME=value"),
            ("B=\"1\n2\"\nA=\"open", 3, "a quote is never closed"),
            ("A='it's'", 1, "text follows the closing quote"),
            ("E=\nA=${E?}${E:?ask ops}", 2, "`E` is not set: ask ops"),
        ] {
            assert_eq!(read_a(text), Err((line, cause.to_owned())));
        }
    }
}
