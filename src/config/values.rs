//! Readers for the values that have a shape of their own.

use std::collections::HashMap;
use std::sync::Arc;

use lettre::message::Mailboxes;

use crate::config::node::{Node, Value, ValueError};
use crate::model::alerting::{Address, Target};
use crate::model::event::CatchUp;
use crate::model::job::{Deadline, ExecOptions, Lock, OnOverlap, Scripts};
use crate::model::key::Warning;
use crate::model::params::{Param, variable_of};
use crate::model::pool::MOST_PLACES;
use crate::model::secret::Secret;
use crate::model::sharing::Route;
use crate::model::size::Size;
use crate::notify::{mail, url};
use crate::sys::account::Account;
use crate::text::{one_line, parse_duration, quoted, suggest};
use crate::timing::{Limit, Window};

/// In bytes, of an option that is repeated for each value of a list.
const LONGEST_OPTION: usize = 100;

pub fn args(node: &Node) -> Result<Arc<[String]>, String> {
    let mut words = Vec::new();
    for item in node.items() {
        if !matches!(item.value, Value::Map(_)) {
            words.push(item.text()?.to_owned());
            continue;
        }
        // As in Laravel: a list repeats a long option with `=`, a short one with a space.
        for (option, value) in item.pairs()? {
            match &value.value {
                Value::Null(_) => words.push(option.to_owned()),
                Value::List(_) if option.starts_with('-') && option.len() > LONGEST_OPTION => {
                    return Err(format!("an option that takes a list has at most {LONGEST_OPTION} bytes"));
                }
                Value::List(values) if !option.starts_with("--") => {
                    for value in values {
                        words.extend(option.starts_with('-').then(|| option.to_owned()));
                        words.push(value.text()?.to_owned());
                    }
                }
                _ => {
                    for value in value.items() {
                        words.push(format!("{option}={}", value.text()?));
                    }
                }
            }
        }
    }
    Ok(words.into())
}

pub fn params(node: &Node) -> Result<Arc<[Param]>, ValueError> {
    let (pairs, mut params) = (node.pairs()?, Vec::<Param>::new());
    if pairs.len() > Param::MAX {
        return Err(format!("it has more than {} parameters, which is the limit", Param::MAX).into());
    }
    let mut by_variable = HashMap::new();
    for (name, values) in pairs {
        let located = |message| ValueError { line: Some(values.line).filter(|line| *line > 0), message };
        let variable = variable_of(name);
        if let Some(twin) = by_variable.insert(variable.clone(), name) {
            return Err(located(format!("`{twin}` and {} would both set {variable}", quoted(name))));
        }
        params.push(param(name, values).map_err(located)?);
    }
    Ok(params.into())
}

fn param(name: &str, node: &Node) -> Result<Param, String> {
    Param::check_name(name)?;
    let text = |node: &Node| match &node.value {
        Value::Null(_) => Ok(String::new()),
        Value::Map(_) => {
            Err(format!("give `{name}` a default, or a list of allowed values such as [eu, us]"))
        }
        _ => node.text().map(String::from),
    };
    let (default, allowed) = match &node.value {
        Value::List(items) => {
            let allowed: Vec<String> = items.iter().map(text).collect::<Result<_, _>>()?;
            (allowed.first().ok_or_else(|| format!("`{name}` allows no value"))?.clone(), allowed)
        }
        _ => (text(node)?, Vec::new()),
    };
    let param = Param { name: name.to_owned(), default, allowed };
    param.check_value(&param.default).map(|()| param)
}

pub fn days(node: &Node) -> Result<Limit, String> {
    Limit::days(node.items().iter().map(Node::text).collect::<Result<Vec<_>, _>>()?)
}

pub fn window(node: &Node) -> Result<Window, String> {
    match node.items() {
        [start, end] => Window::parse(start.text()?, end.text()?),
        _ => Err("give two times, such as [\"22:00\", \"03:00\"]".to_owned()),
    }
}

pub fn environments(node: &Node) -> Result<Arc<[String]>, String> {
    node.each(|name| match name.contains(',') {
        true => Err(format!("write several names as a list: [{name}]")),
        false => Ok(name.trim().to_owned()),
    })
}

pub fn catch_up(node: &Node) -> Result<Option<CatchUp>, String> {
    match node.flag() {
        Ok(wanted) => Ok(wanted.then_some(CatchUp::Always)),
        Err(_) => Ok(Some(CatchUp::Within(node.positive_duration()?))),
    }
}

/// `None` if the event takes no lock.
pub fn lock(node: &Node) -> Result<Option<Lock>, String> {
    let age = match (node.flag(), node.count()) {
        (Ok(wanted), _) => return Ok(wanted.then(Lock::default)),
        (_, Ok(0)) => Err("0 is ambiguous; write true, false or a duration".to_owned()),
        (_, Ok(minutes)) => parse_duration(&format!("{minutes}m")),
        _ => node.positive_duration().map_err(|reason| format!("{reason}, or write true or false")),
    };
    Ok(Some(Lock { blocking_after: Some(age?), ..Lock::default() }))
}

pub fn deadline(node: &Node) -> Result<Deadline, String> {
    Ok(Deadline { length: node.positive_duration()?, written: one_line(node.text()?.trim()).into() })
}

pub fn memory_limit(node: &Node) -> Result<Size, String> {
    match Size::parse(node.text()?)? {
        Size(0) => Err("it must be more than 0; for no limit, leave the key out".to_owned()),
        size => Ok(size),
    }
}

pub fn pool_limit(node: &Node) -> Result<u32, String> {
    let limit = node.count().ok().filter(|limit| (1..=MOST_PLACES).contains(limit));
    limit.ok_or_else(|| "give the most runs that may go on at once, from 1 to 1,000".to_owned())
}

pub fn nice(node: &Node) -> Result<i8, String> {
    let text = node.text()?;
    let nice = text.trim().parse().ok().filter(|nice| (-20..=19).contains(nice));
    nice.ok_or_else(|| format!("{} is not a whole number from -20 to 19", quoted(text)))
}

pub fn on_overlap(node: &Node) -> Result<OnOverlap, String> {
    choice(node, &[("skip", OnOverlap::Skip), ("wait", OnOverlap::Wait), ("replace", OnOverlap::Replace)])
}

pub fn route(node: &Node) -> Result<Route, String> {
    choice(node, &Route::NAMED)
}

pub fn choice<T: Copy>(node: &Node, choices: &[(&str, T)]) -> Result<T, String> {
    let text = node.text()?;
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        format!("{} is not one of {}{}", quoted(text), names.join(", "), suggest(text, names.iter().copied()))
    })
}

pub fn warning(name: &str) -> Result<Warning, String> {
    Warning::parse(name)
        .ok_or_else(|| format!("there is no warning {}{}", quoted(name), suggest(name, Warning::names())))
}

/// A program and its flags.
pub fn words(node: &Node) -> Result<Vec<String>, String> {
    match &node.value {
        Value::List(_) => node.each(|word| Ok(word.to_owned())),
        _ => Ok(shlex::split(node.text()?).ok_or("a quote is never closed")?),
    }
}

pub fn shell(node: &Node) -> Result<Arc<[String]>, String> {
    let mut words = node.optional(words)?.unwrap_or_else(|| vec![ExecOptions::DEFAULT_SHELL.to_owned()]);
    words.pop_if(|last| last == "-c");
    if words.is_empty() {
        return Err("name a shell, such as `bash -o pipefail`".to_owned());
    }
    Ok(words.into())
}

pub fn variables(node: &Node) -> Result<Arc<[(String, Secret)]>, String> {
    let variable = |(name, value): (&str, &Node)| {
        if name.is_empty() || name.contains('=') {
            return Err("a variable's name cannot be empty or hold `=`; write `NAME: value`".to_owned());
        }
        let value = value.text().map_err(|reason| format!("{}: {reason}", quoted(name)))?;
        Ok((name.to_owned(), Secret::new(value)))
    };
    node.pairs()?.into_iter().map(variable).collect()
}

/// The text is not repeated, since it may be the value itself.
pub fn variable_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let is_name = name.chars().all(|letter| letter.is_alphanumeric() || "_.-".contains(letter));
    let advice = "list the names of variables, such as [DB_PASSWORD, API_KEY], with no `$` and no values";
    is_name.then(|| name.to_owned()).ok_or_else(|| advice.to_owned())
}

pub fn user(node: &Node) -> Result<Arc<str>, String> {
    let name = node.filled_text()?.trim();
    Account::named(name)?;
    Ok(name.into())
}

pub fn success_codes(node: &Node) -> Result<Arc<[u8]>, String> {
    let code =
        |text: &str| text.parse().map_err(|_| format!("{} is not an exit code from 0 to 255", quoted(text)));
    match node.items() {
        [] if node.is_null() => Ok([0].into()),
        [] => Err("name at least one exit code".to_owned()),
        _ => node.each(code),
    }
}

pub fn scripts(node: &Node) -> Result<Scripts, String> {
    node.each(|script| match script.starts_with('-') {
        true => Err("YAML reads `[ … ]` as a list; put a shell test in quotes".to_owned()),
        false => Ok(script.to_owned()),
    })
}

pub fn url(text: &str) -> Result<Secret, String> {
    let template = Secret::new(text.trim());
    url::check(&template)?;
    Ok(template)
}

/// Each item may itself be a comma-separated list, as MAILTO is.
pub fn addresses(node: &Node) -> Result<Arc<[Secret]>, String> {
    node.each(|text| {
        let valid = !text.trim().contains(char::is_control)
            && text.split(',').all(|part| !part.trim().is_empty())
            && (text.trim().parse::<Mailboxes>().is_ok() || text.split(',').all(is_address_or_account));
        let invalid = || format!("{} is not a mail address, such as ops@example.com", quoted(text));
        valid.then(|| Secret::new(text.trim())).ok_or_else(invalid)
    })
}

fn is_address_or_account(text: &str) -> bool {
    text.trim().parse::<lettre::Address>().is_ok() || Account::named(text.trim()).is_ok()
}

pub fn alert_mailboxes(node: &Node) -> Result<Vec<Target>, String> {
    let lists = addresses(node)?;
    let mailboxes = lists.iter().flat_map(|list| mail::mailboxes(list.reveal()));
    Ok(mailboxes.map(|mailbox| Target::Mail(mailbox.to_string())).collect())
}

pub fn alert_hooks(node: &Node) -> Result<Vec<Target>, String> {
    Ok(scripts(node)?.iter().cloned().map(Target::Hook).collect())
}

pub fn limited(targets: Vec<Target>) -> Result<Vec<Target>, String> {
    let too_many = || format!("it has more than {} addresses, which is the limit", Address::MAX);
    Some(targets).filter(|targets| targets.len() <= Address::MAX).ok_or_else(too_many)
}

pub fn runs(node: &Node) -> Result<u32, String> {
    let text = node.text()?;
    let runs = node.count().ok().filter(|runs| *runs > 0);
    runs.ok_or_else(|| format!("{} is not a number of runs; give a whole number from 1 up", quoted(text)))
}
