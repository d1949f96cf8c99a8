//! The value of `alert_webhook`: URLs, or maps that also say what to send.

use serde_json::Value as Json;

use super::node::{Node, Value, ValueError};
use super::values;
use crate::model::alerting::{Format, Payload, Target, Webhook};
use crate::model::key::WebhookKey;
use crate::model::secret::Secret;
use crate::notify::format::custom;
use crate::notify::webhook::check_header;
use crate::text::{quoted, suggest};

pub fn read_all(node: &Node) -> Result<Vec<Target>, ValueError> {
    node.items().iter().map(|item| read(item).map(Target::Webhook)).collect()
}

fn read(node: &Node) -> Result<Webhook, ValueError> {
    let (mut url, mut headers, mut payload) = (None, Vec::new(), Payload::ByUrl);
    if !matches!(node.value, Value::Map(_)) {
        let url = node.filled_text().and_then(values::url).map_err(ValueError::at(node.line))?;
        return Ok(Webhook { url, headers, payload });
    }
    let parse = |written: &str| WebhookKey::parse(written).ok_or_else(|| unknown_key(written));
    node.read_keys(parse, |key, value| {
        match key {
            WebhookKey::Url => url = Some(values::url(value.filled_text()?)?),
            WebhookKey::Headers => {
                headers = value.pairs()?.into_iter().map(header).collect::<Result<_, _>>()?
            }
            _ if payload != Payload::ByUrl => {
                return Err("give either `format` or `body`, not both".to_owned());
            }
            WebhookKey::Format => payload = Payload::Format(values::choice(value, &Format::NAMED)?),
            WebhookKey::Body => payload = Payload::Body(body(value)?),
        }
        Ok(())
    })?;
    let url = url.ok_or_else(|| "it has no `url`".to_owned()).map_err(ValueError::at(node.line))?;
    Ok(Webhook { url, headers, payload })
}

/// What looks like a key may be a URL with a stray `: `, so only a plain word is repeated.
fn unknown_key(written: &str) -> String {
    let is_word = written.len() < 20 && written.chars().all(|letter| letter.is_alphabetic() || letter == '_');
    let which = if is_word { format!(" {}", quoted(written)) } else { String::new() };
    let hint = suggest(written, WebhookKey::names());
    format!("unknown key{which}; a webhook takes url, headers, and format or body{hint}")
}

fn header((name, value): (&str, &Node)) -> Result<(String, Secret), String> {
    let value = Secret::new(value.text()?.trim());
    check_header(name, &value)?;
    Ok((name.to_owned(), value))
}

/// JSON, written as YAML or as text.
fn body(node: &Node) -> Result<Secret, String> {
    let json = match node.text() {
        Ok(text) => serde_json::from_str(text).map_err(|error| {
            format!("not valid JSON, in its line {}, column {}", error.line(), error.column())
        })?,
        Err(_) => as_json(node)?,
    };
    let body = Secret::new(json.to_string());
    custom::check(&body)?;
    Ok(body)
}

fn as_json(node: &Node) -> Result<Json, String> {
    Ok(match &node.value {
        Value::Null(_) => Json::Null,
        Value::List(items) => items.iter().map(as_json).collect::<Result<_, _>>()?,
        Value::Map(_) => match node.pairs()?[..] {
            [(name, value)] if value.is_null() && custom::FIELDS.contains(&name) => {
                return Err(format!("YAML reads {{{name}}} as a map; put it in quotes"));
            }
            ref pairs => {
                pairs.iter().map(|(key, value)| Ok((*key, as_json(value)?))).collect::<Result<_, String>>()?
            }
        },
        _ if node.is_literal => {
            serde_yaml::from_str(node.text()?).map_err(|_| "a number does not fit JSON")?
        }
        _ => node.text()?.into(),
    })
}
