//! Env files, and the small values: times, durations, sizes, names, URLs and the bodies of webhooks.

use std::collections::BTreeMap;

use chrono::DateTime;
use serde_json::Value;

use super::{assert_is_line_of, assert_one_line};
use crate::config::{env_file, shell};
use crate::model::alert::Alert;
use crate::model::name::Name;
use crate::model::params::{Param, variable_of};
use crate::model::secret::Secret;
use crate::model::size::Size;
use crate::notify::{format::custom, url};
use crate::text::{parse_duration, rfc3339};
use crate::timing::{Span, Zone, parse_since};

/// Put beside the input, where no message may repeat it.
const SECRET: &str = "hunter2";

pub fn check(text: &str) {
    env_file(text);
    time(text);
    amounts(text);
    names(text);
    body(text);
    if !text.to_lowercase().contains(SECRET) {
        let refusal = url::check(&Secret::new(format!("{text}/{SECRET}"))).err();
        assert!(refusal.is_none_or(|message| !message.contains(SECRET)));
        #[cfg(feature = "cluster")]
        redis_url(text);
    }
}

/// An error has a line. The variables are the same once they have been written out in quotes.
pub fn env_file(text: &str) {
    let read = |text: &str| {
        let mut variables = BTreeMap::new();
        env_file::read(text.as_bytes(), &mut variables, |_| None).map(|_| variables)
    };
    match read(text) {
        Ok(variables) => {
            let escaped = |value: &str| value.replace('\\', r"\\").replace('"', r#"\""#).replace('$', r"\$");
            let lines = variables.iter().map(|(name, value)| format!("{name}=\"{}\"\n", escaped(value)));
            assert_eq!(read(&lines.collect::<String>()), Ok(variables));
        }
        Err((line, message)) => {
            assert_is_line_of(text, line);
            assert_one_line(&message);
        }
    }
}

/// A time is the same once it has been shown, and a duration is never in the future.
fn time(text: &str) {
    let zone = || Zone::named("America/Santiago");
    match Span::parse_in(text, &zone) {
        Ok(span) => {
            assert!(span.first <= span.last && span.last <= span.end());
            let shown = Span::parse_in(&rfc3339(span.first), &zone);
            assert_eq!(shown.map(|shown| shown.first), Ok(span.first));
        }
        Err(message) => assert_one_line(&message),
    }
    let now = DateTime::from_timestamp_secs(1_806_804_000).unwrap_or_default();
    match parse_since(text, &zone, now) {
        Ok(since) => assert!(since <= now || parse_duration(text).is_err()),
        Err(message) => assert_one_line(&message),
    }
}

/// Each is the same once it has been written out. A size is shown to one decimal.
fn amounts(text: &str) {
    match parse_duration(text) {
        Ok(length) => {
            let written = format!("{}s {}ns", length.as_secs(), length.subsec_nanos());
            assert_eq!(parse_duration(&written), Ok(length));
        }
        Err(message) => assert_one_line(&message),
    }
    match Size::parse(text) {
        Ok(size) => {
            assert!(Size::parse(&size.to_string()).is_ok_and(|shown| shown.0.abs_diff(size.0) <= size.0 / 19))
        }
        Err(message) => assert_one_line(&message),
    }
}

/// Any text gives a valid part of a name, and any parameter a valid variable.
fn names(text: &str) {
    let part = Name::part_from(text, Name::MAX_LENGTH);
    assert!(part.is_empty() || Name::parse(&part).is_ok(), "{part:?}");
    match Param::check_name(text) {
        Ok(()) => assert!(shell::is_name(&variable_of(text))),
        Err(message) => assert_one_line(&message),
    }
}

/// No output of a job changes a body's shape, or gets a variable filled in.
fn body(text: &str) {
    fn shape(value: Value) -> Value {
        match value {
            Value::String(_) | Value::Number(_) => Value::Null,
            Value::Array(items) => items.into_iter().map(shape).collect(),
            Value::Object(pairs) => pairs.into_iter().map(|(key, value)| (key, shape(value))).collect(),
            other => other,
        }
    }
    let template = Secret::new(text);
    if let Err(message) = custom::check(&template) {
        return assert_one_line(&message);
    }
    let alert = Alert { output: "\"}], \\ ${ASKED_BY_JOB} {app}\n".to_owned(), ..Alert::default() };
    let variable = |name: &str| {
        assert!(name != "ASKED_BY_JOB" || text.contains(name));
        Some("\", {output} ${".to_owned())
    };
    let post = custom::render(&template, &alert, &variable).expect("a body that was accepted");
    assert_eq!(serde_json::from_str(&post.body).ok().map(shape), serde_json::from_str(text).ok().map(shape));
}

/// However a password begins, its end is never taken for something that messages show.
#[cfg(feature = "cluster")]
fn redis_url(text: &str) {
    use crate::cluster::Address;

    let shown = |url: &str| {
        let (servers, name) = match Address::parse(url) {
            Ok(Address::Direct(server)) => (vec![*server], String::new()),
            Ok(Address::Sentinels(sentinels)) => (sentinels.addresses, sentinels.master_name),
            Ok(Address::Cluster(nodes)) => (nodes.known(), String::new()),
            Err(message) => (Vec::new(), message),
        };
        servers.iter().fold(name, |shown, server| format!("{shown} {}", server.addr()))
    };
    assert!(!shown(text).is_empty());
    for (scheme, end) in
        [("redis", ""), ("redis+cluster", ""), ("redis+sentinel", "/main"), ("redis+sentinel", "/1")]
    {
        let shown = shown(&format!("{scheme}://{text}{SECRET}@host{end}"));
        // An escape may spell it out.
        assert!(!shown.contains(SECRET) || text.contains('%'), "{scheme}: {shown}");
    }
}
