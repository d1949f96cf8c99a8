//! A change of health as JSON, with a `text` that Slack can show.

use chrono::{SubsecRound, Utc};
use serde_json::json;

use super::http::{self, Body};
use super::{Message, Subject, url};
use crate::health::Problem;
use crate::model::secret::Secret;
use crate::sys::host_name;

pub fn send(message: &Message, template: &Secret) -> Result<(), String> {
    let Subject::Health { problems, last_run } = message.subject else {
        return Err("a webhook takes only changes of health".to_owned());
    };
    let id = &message.job.id;
    let reasons: Vec<String> = problems.iter().map(Problem::to_string).collect();
    let text = match &reasons[..] {
        [] => format!("{id} on {} has recovered", host_name()),
        _ => format!("{id} on {} is unhealthy: {}", host_name(), reasons.join("; ")),
    };
    let body = json!({
        // Slack reads these three characters as markup.
        "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "app": id.app,
        "event": id.name,
        "host": host_name(),
        "healthy": reasons.is_empty(),
        "reasons": reasons,
        "at": Utc::now().trunc_subsecs(0),
        "last_run": last_run,
    });
    http::send(url::resolve(template, message.variable)?, "", Body::Json(&body.to_string()))
}
