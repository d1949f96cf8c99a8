//! Files of `NAME=value` lines, read as Laravel reads its `.env`: only `${NAME}` expands, so a `$`
//! in a password stays. `dotenvy` would cut such a password short, and expands from this
//! process's environment even for another account's job.

use std::collections::BTreeMap;

/// Adds the file's variables. `inherited` gives those that the job has anyway. An error is a line
/// number and a cause, never the line, which may hold a secret.
pub fn read(
    text: &str,
    variables: &mut BTreeMap<String, String>,
    inherited: impl Fn(&str) -> Option<String>,
) -> Result<(), (usize, &'static str)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let located = |cause| (1 + text[..start].matches('\n').count(), cause);
        if !rest.starts_with('#') {
            let (name, after) =
                rest.strip_prefix("export ").unwrap_or(rest).split_once('=').unwrap_or_default();
            let name = name.trim_matches([' ', '\t']);
            if name.is_empty()
                || !name.chars().all(|letter| letter.is_alphanumeric() || "_.-".contains(letter))
            {
                return Err(located("expected NAME=value"));
            }
            let lookup = |name: &str| variables.get(name).cloned().or_else(|| inherited(name));
            let (value, after) = value(after, lookup).map_err(located)?;
            variables.insert(name.to_owned(), value);
            rest = after;
        }
        rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
    }
    Ok(())
}

/// The value, and the text from the end of its last line on.
fn value(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<(String, &str), &'static str> {
    let line = text.split('\n').next().unwrap_or_default();
    let quote = line.trim_start().chars().next().filter(|first| matches!(first, '"' | '\''));
    let mut rest = match quote {
        Some(_) => &text.trim_start()[1..],
        None => line.split(" #").flat_map(|part| part.split("\t#")).next().unwrap_or_default().trim(),
    };
    let mut value = String::new();
    loop {
        let mut letters = rest.chars();
        match (letters.next(), letters.clone().next(), quote) {
            (None, _, None) => return Ok((value, &text[line.len()..])),
            (None, ..) => return Err("a quote is never closed"),
            (letter, ..) if letter == quote => {
                let trailer = letters.as_str().split('\n').next().unwrap_or_default().trim();
                let alone = trailer.is_empty() || trailer.starts_with('#');
                return alone.then_some((value, letters.as_str())).ok_or("text follows the closing quote");
            }
            (Some('\\'), Some(escaped @ ('n' | '"' | '\\' | '$')), Some('"')) => {
                value.push(if escaped == 'n' { '\n' } else { escaped });
                letters.next();
            }
            (Some('$'), Some('{'), None | Some('"')) => {
                let (inside, after) = rest[2..].split_once('}').ok_or("a ${ is never closed")?;
                let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
                value += lookup(name).filter(|found| !found.is_empty()).as_deref().unwrap_or(default);
                letters = after.chars();
            }
            (Some(letter), ..) => value.push(letter),
        }
        if value.len() > 1 << 20 {
            return Err("a value is longer than 1 MiB");
        }
        rest = letters.as_str();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_a(text: &str) -> Result<String, (usize, &'static str)> {
        let mut variables = BTreeMap::new();
        read(text, &mut variables, |name| (name == "HOME").then(|| "/home".to_owned()))?;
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
            ("A=\"two\nlines\"\nB=1", "two\nlines"),
        ] {
            assert_eq!(read_a(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_mistake_has_a_line_and_a_cause() {
        assert_eq!(read_a("# x\n\nno value\nA=1"), Err((3, "expected NAME=value")));
        assert_eq!(read_a("B=1\nA=\"open"), Err((2, "a quote is never closed")));
        assert_eq!(read_a("A='it's'"), Err((1, "text follows the closing quote")));
    }
}
