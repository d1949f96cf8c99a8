//! An `alert_webhook` with its variables filled in, and sending alerts to it.

use ureq::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};

use super::format::{custom, discord, google_chat, ntfy, slack, teams};
use super::template::{any_variable, fill_variables};
use super::{Failure, Variables, http, url};
use crate::model::alert::Alert;
use crate::model::alerting::{AddressId, Format, Payload, Webhook};
use crate::model::secret::Secret;

pub struct Endpoint {
    pub url: Uri,
    headers: HeaderMap,
    payload: Payload,
    /// The same for two webhooks that would make the same request.
    pub id: AddressId,
}

impl Endpoint {
    pub fn resolve(webhook: &Webhook, variable: Variables) -> Result<Self, String> {
        let url = url::resolve(&webhook.url, variable)?;
        let headers = webhook.headers.iter().map(|(name, value)| header(name, value, variable));
        let headers: HeaderMap = headers.collect::<Result<_, _>>()?;
        let mut identity = match &webhook.payload {
            Payload::Body(body) => custom::render(body, &Alert::default(), variable)?.body,
            other => serde_json::to_string(other).unwrap_or_default(),
        };
        identity += &url.to_string();
        for (name, value) in &headers {
            identity.extend([name.as_str(), &String::from_utf8_lossy(value.as_bytes())]);
        }
        Ok(Self { url, headers, payload: webhook.payload.clone(), id: AddressId::of(&identity) })
    }

    /// One request. Only a `format` takes more than one alert in it.
    pub fn send(&self, alerts: &[Alert], variable: Variables) -> Result<StatusCode, Failure> {
        let mut url = self.url.clone();
        let format = match &self.payload {
            Payload::Format(format) => *format,
            _ if discord::is_webhook(&url) && !discord::is_for_slack(&url) => Format::Discord,
            _ if google_chat::is_webhook(&url) => Format::GoogleChat,
            _ => Format::Slack,
        };
        let mut post = match (&self.payload, format) {
            (Payload::Body(body), _) => {
                custom::render(body, alerts.first().unwrap_or(&Alert::default()), variable)?
            }
            (_, Format::Slack) if discord::is_webhook(&url) => slack::render(alerts, discord::CHARACTERS),
            (_, Format::Slack) => slack::render(alerts, slack::CHARACTERS),
            (_, Format::Discord) => {
                url = discord::with_confirmation(url);
                discord::render(alerts)
            }
            (_, Format::Teams) => teams::render(alerts),
            (_, Format::GoogleChat) => google_chat::render(alerts),
            (_, Format::Ntfy) => ntfy::render(alerts),
        };
        post.headers.extend(self.headers.clone());
        let answer = http::post(&url, &post)?;
        teams::failure_in(&answer.body).map_or(Ok(answer.status), Err)
    }
}

/// Checks as much of a header as can be known before its variables are.
pub fn check_header(name: &str, value: &Secret) -> Result<(), String> {
    header(name, value, &any_variable).map(drop)
}

fn header(name: &str, value: &Secret, variable: Variables) -> Result<(HeaderName, HeaderValue), String> {
    let name: HeaderName =
        name.parse().map_err(|_| "a header's name may have only letters, digits and dashes")?;
    let value = fill_variables(value.reveal(), &format!("the header {name}"), variable)?;
    let value = value
        .trim()
        .parse()
        .map_err(|_| format!("the header {name} holds a line break or a control character"))?;
    Ok((name, value))
}
