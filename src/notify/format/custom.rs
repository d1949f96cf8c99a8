//! JSON of the user's own. Only its strings are filled in, so nothing can change its shape.

use serde_json::Value;

use super::{defuse, fitted, json_post, length, plain_text};
use crate::model::alert::Alert;
use crate::model::secret::Secret;
use crate::notify::Variables;
use crate::notify::http::Post;
use crate::notify::template::{any_variable, fill_body};
use crate::output::end_of;
use crate::text::suggest;

pub const FIELDS: [&str; 6] = ["text", "app", "event", "host", "healthy", "output"];

/// For `{text}` and for `{output}`. PagerDuty's summary and Pushover's message take 1,024.
const CHARACTERS: usize = 1000;

/// Checks as much of a body as can be known before its variables are.
pub fn check(template: &Secret) -> Result<(), String> {
    render(template, &Alert::default(), &any_variable).map(drop)
}

pub fn render(template: &Secret, alert: &Alert, variable: Variables) -> Result<Post, String> {
    let mut body: Value = serde_json::from_str(template.reveal()).map_err(|_| "the body is not JSON")?;
    let mut values = vec![&mut body];
    while let Some(value) = values.pop() {
        match value {
            Value::String(text) => *text = fill_body(text, variable, &|name| field(alert, name))?,
            Value::Array(items) => values.extend(items),
            Value::Object(pairs) => values.extend(pairs.values_mut()),
            _ => {}
        }
    }
    Ok(json_post(&body))
}

fn field(alert: &Alert, name: &str) -> Result<String, String> {
    Ok(match name {
        "text" => fitted(
            std::slice::from_ref(alert),
            |parts| defuse(&plain_text(parts)),
            |text| length(text) <= CHARACTERS,
        ),
        "app" => alert.subject.app.to_string(),
        "event" => alert.subject.name.to_string(),
        "host" => alert.host.clone(),
        "healthy" => alert.is_healthy().to_string(),
        "output" => end_of(&defuse(&alert.output), CHARACTERS).to_owned(),
        _ => {
            let known = FIELDS.map(|field| format!("{{{field}}}")).join(", ");
            return Err(format!("{{{name}}} is not one of {known}{}", suggest(name, FIELDS)));
        }
    })
}
