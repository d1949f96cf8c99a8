//! The syntax of a Laravel method chain: `weekdays()->dailyAt('13:00')` or `weekdays daily_at(13:00)`.
//! An argument may be a secret URL, so no error here repeats one.

use std::borrow::Cow;

use super::field::{Field, number};
use crate::text::quoted;

/// What to do about a method that cannot work without PHP.
pub const USE_LARAVEL: &str = "to run the application's tasks unchanged, give `--laravel DIR`";

pub struct Call<'a> {
    /// The method's name as written.
    pub method: &'a str,
    /// The whole call as written.
    pub text: &'a str,
    /// An argument is PHP code, such as a closure. No later call has been read.
    pub needs_php: bool,
    /// Those not yet taken.
    arguments: Vec<Argument<'a>>,
}

struct Argument<'a> {
    name: Option<&'a str>,
    items: Items<'a>,
}

/// One value, or those of a PHP array.
pub type Items<'a> = Vec<Item<'a>>;

pub struct Item<'a> {
    pub key: Option<Cow<'a, str>>,
    pub value: Cow<'a, str>,
    pub is_quoted: bool,
}

impl<'a> Call<'a> {
    /// In any case, and with or without underscores.
    pub fn is(&self, method: &str) -> bool {
        let letters = self.method.bytes().filter(|letter| *letter != b'_');
        letters
            .map(|letter| letter.to_ascii_lowercase())
            .eq(method.bytes().map(|letter| letter.to_ascii_lowercase()))
    }

    /// The argument for the next parameter, by its place or else by its name.
    pub fn take(&mut self, parameter: &str) -> Option<Items<'a>> {
        let place =
            self.arguments.iter().position(|argument| argument.name.is_none_or(|name| name == parameter))?;
        Some(self.arguments.remove(place).items)
    }

    pub fn require(&mut self, parameter: &str) -> Result<Items<'a>, String> {
        self.take(parameter).ok_or_else(|| self.finish().err().unwrap_or_else(|| self.lacks(parameter)))
    }

    /// For a last parameter that takes all the rest.
    pub fn require_all(&mut self, parameter: &str) -> Result<Items<'a>, String> {
        let mut all = self.require(parameter)?;
        all.extend(
            self.arguments.extract_if(.., |argument| argument.name.is_none()).flat_map(|more| more.items),
        );
        Ok(all)
    }

    fn lacks(&self, parameter: &str) -> String {
        format!("{} needs an argument for `{parameter}`", quoted(self.method))
    }

    /// Refuses any argument that is left.
    pub fn finish(&self) -> Result<(), String> {
        match self.arguments.first().map(|argument| argument.name) {
            None => Ok(()),
            Some(None) => Err(format!("{} has an argument too many", quoted(self.method))),
            Some(Some(name)) => {
                Err(format!("{} takes no argument {} here", quoted(self.method), quoted(name)))
            }
        }
    }

    /// Whether an argument is a bare name in capitals, which only PHP can look up.
    pub fn has_constant(&self) -> bool {
        let is_literal =
            |word: &str| ["true", "false", "null"].iter().any(|literal| literal.eq_ignore_ascii_case(word));
        let is_constant = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_uppercase())
                && !word.contains(char::is_lowercase)
                && !is_literal(word)
        };
        self.arguments
            .iter()
            .flat_map(|argument| &argument.items)
            .any(|item| !item.is_quoted && is_constant(&item.value))
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().flat_map(|argument| &argument.items).map(|item| &*item.value)
    }
}

/// As a cron field lists them.
pub fn joined(items: &[Item]) -> String {
    // Most arguments are one plain value, and every tick reads them all.
    if let [Item { value, .. }] = items
        && !value.contains(',')
        && !value.contains(char::is_alphabetic)
    {
        return value.trim().to_owned();
    }
    let parts =
        items.iter().flat_map(|item| item.value.split(',')).map(str::trim).filter(|part| !part.is_empty());
    // A constant such as Schedule::SUNDAY reads as the day's name.
    parts.map(|part| part.rsplit("::").next().unwrap_or(part)).collect::<Vec<_>>().join(",")
}

enum Failure {
    Syntax(&'static str),
    Php,
}

const UNCLOSED: Failure = Failure::Syntax("a quote or bracket is never closed");

pub fn calls(text: &str) -> Result<Vec<Call<'_>>, String> {
    let (mut calls, text) = (Vec::new(), text.trim());
    let mut rest = skip_comments(text);
    let after_variable = rest
        .strip_prefix('$')
        .map(|rest| rest.trim_start_matches(|letter: char| letter.is_alphanumeric() || letter == '_'));
    rest =
        after_variable.or_else(|| rest.trim_start_matches('\\').strip_prefix("Schedule::")).unwrap_or(rest);
    loop {
        let before = rest.trim_start();
        rest = skip_comments(before);
        if rest.is_empty()
            && !text.contains('\n')
            && before.trim_start_matches(['/', '#', ' ', '-']).contains("->")
        {
            return Err("methods follow a comment on its line; remove the comment, or write `frequency: |`"
                .to_owned());
        } else if skip_comments(rest.trim_start_matches(';')).is_empty() {
            return Ok(calls);
        } else if rest.starts_with(';') {
            return Err("more follows the `;`; give each of Laravel's tasks an event of its own".to_owned());
        }
        let start = rest.strip_prefix("->").unwrap_or(rest).trim_start();
        let end = start.find(|letter: char| !letter.is_ascii_alphabetic() && letter != '_');
        let (method, after) = start.split_at(end.unwrap_or(start.len()));
        if start.is_empty() {
            return Ok(calls);
        } else if method.is_empty() {
            let place = start
                .split(['(', '\'', '"'])
                .next()
                .filter(|place| !place.is_empty())
                .unwrap_or(&start[..start.ceil_char_boundary(1)]);
            return Err(format!("expected a method such as dailyAt('13:00') at {}", quoted(place)));
        }
        rest = after;
        let arguments = match after.trim_start().strip_prefix('(') {
            Some(inside) => {
                rest = inside;
                read_arguments(&mut rest, method == "cron")
            }
            None => Ok(Vec::new()),
        };
        let call = Call {
            method,
            text: &start[..start.len() - rest.len()],
            needs_php: false,
            arguments: Vec::new(),
        };
        match arguments {
            Ok(arguments) => calls.push(Call { arguments, ..call }),
            Err(Failure::Syntax(cause)) => return Err(format!("{cause} after {}", quoted(method))),
            Err(Failure::Php) => {
                calls.push(Call { needs_php: true, ..call });
                return Ok(calls);
            }
        }
    }
}

fn skip_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let end = match text.as_bytes() {
            [b'/', b'/', ..] | [b'#', ..] => "\n",
            [b'/', b'*', ..] if text.contains("*/") => "*/",
            _ => return text,
        };
        text = text.split_once(end).map_or("", |(_, after)| after);
    }
}

fn skip(rest: &mut &str, token: &str) -> bool {
    *rest = skip_comments(rest);
    let after = rest.strip_prefix(token);
    *rest = after.unwrap_or(rest);
    after.is_some()
}

/// Reads up to and including `closer`.
fn read_list<'a, T>(
    rest: &mut &'a str,
    closer: &str,
    read: impl Fn(&mut &'a str) -> Result<T, Failure>,
) -> Result<Vec<T>, Failure> {
    let mut all = Vec::new();
    while !skip(rest, closer) {
        all.push(read(rest)?);
        if !skip(rest, ",") && !rest.starts_with(closer) {
            return Err(match rest.chars().next() {
                None | Some(')' | ']') => UNCLOSED,
                Some('.' | '?' | '=') => Failure::Php,
                Some(_) => Failure::Syntax("a comma is missing"),
            });
        }
    }
    Ok(all)
}

/// A cron expression has commas of its own, even without quotes.
fn read_arguments<'a>(rest: &mut &'a str, is_expression: bool) -> Result<Vec<Argument<'a>>, Failure> {
    let ends: &[char] = if is_expression { &[')'] } else { &[',', ')', ']', '=', '\n'] };
    let item = |rest: &mut &'a str| {
        let read = |rest: &mut &'a str, key| {
            let is_quoted = skip_comments(rest).starts_with(['\'', '"']);
            Ok(Item { key, is_quoted, value: read_value(rest, ends)? })
        };
        let first = read(rest, None)?;
        if skip(rest, "=>") { read(rest, Some(first.value)) } else { Ok(first) }
    };
    read_list(rest, ")", |rest| {
        let length = rest.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(0);
        let (name, after) = rest.split_at(length);
        let after =
            after.trim_start().strip_prefix(':').filter(|after| length > 0 && !after.starts_with([':', '/']));
        *rest = after.unwrap_or(rest);
        let items = if skip(rest, "[") { read_list(rest, "]", item)? } else { vec![item(rest)?] };
        Ok(Argument { name: after.map(|_| name), items })
    })
}

fn read_value<'a>(rest: &mut &'a str, ends: &[char]) -> Result<Cow<'a, str>, Failure> {
    *rest = skip_comments(rest);
    if let Some(quote @ ('\'' | '"')) = rest.chars().next() {
        return read_string(rest, quote);
    }
    let (word, after) = rest.split_at(rest.find(ends).ok_or(UNCLOSED)?);
    *rest = after;
    if number(word).is_some() {
        return Ok(word.into());
    }
    let word = word.split(" //").next().unwrap_or(word).trim();
    let is_name = |name| [Field::Weekday, Field::Month].iter().any(|field| field.value(name).is_ok());
    let is_constant = word.rsplit_once("::").is_some_and(|(_, name)| !is_name(name));
    if word.is_empty() {
        Err(Failure::Syntax("a value is missing"))
    } else if is_constant || word.contains(['(', '[', '$', '{', '\'', '"']) || word.starts_with("new ") {
        Err(Failure::Php)
    } else {
        // As in `withoutOverlapping(60 * 24)`.
        let product =
            word.split('*').try_fold(1u32, |product, factor| product.checked_mul(number(factor.trim())?));
        Ok(product.filter(|_| word.contains('*')).map_or(word.into(), |product| product.to_string().into()))
    }
}

/// In double quotes PHP would fill in `$name`. `${NAME}` is left for the job's environment.
fn read_string<'a>(rest: &mut &'a str, quote: char) -> Result<Cow<'a, str>, Failure> {
    let (mut text, mut letters) = (String::new(), rest[1..].chars());
    loop {
        match (letters.next().ok_or(UNCLOSED)?, letters.clone().next(), quote) {
            (letter, ..) if letter == quote => break,
            ('\\', Some(next), _) if next == quote || next == '\\' => text.extend(letters.next()),
            ('\\', Some('$'), '"') => text.extend(letters.next()),
            ('\\', Some('n' | 'r' | 't'), '"') => return Err(Failure::Php),
            ('$', Some(next), '"') if next.is_alphabetic() || next == '_' => return Err(Failure::Php),
            (letter, ..) => text.push(letter),
        }
    }
    *rest = letters.as_str();
    Ok(text.into())
}
