//! The ping protocol of healthchecks.io: `/start`, and then the exit status with the end of the output.

use super::http::{self, Body};
use super::{Message, Subject, url};
use crate::model::record::Outcome;
use crate::model::secret::Secret;

pub fn send(message: &Message, template: &Secret) -> Result<(), String> {
    let url = url::resolve(template, message.variable)?;
    let Subject::Ended { record, tail, .. } = message.subject else {
        return http::send(url, "start", Body::None);
    };
    // The service takes 0 for success and any other code for failure.
    let status = match record.shell_status() {
        _ if record.outcome == Outcome::Succeeded => "0".to_owned(),
        Some(status @ 1..=255) => status.to_string(),
        _ => "fail".to_owned(),
    };
    let log = match record.reason.as_deref() {
        Some(reason) if tail.bytes().is_empty() => reason.into(),
        _ => String::from_utf8_lossy(tail.bytes()),
    };
    http::send(url, &status, Body::Text(&log))
}
