//! The URLs that events notify. Each may hold a secret, so no error repeats one.

use ureq::http::Uri;

use super::Variables;
use super::template::{any_variable, fill_variables};
use crate::model::secret::Secret;

/// Checks as much of a URL as can be known before its variables are.
pub fn check(template: &Secret) -> Result<(), String> {
    let filled = fill_variables(template.reveal(), "the URL", &any_variable)?;
    if template.reveal().starts_with("${") { Ok(()) } else { parse(&filled).map(drop) }
}

/// The URL with each `${VAR}` replaced.
pub fn resolve(template: &Secret, variable: Variables) -> Result<Uri, String> {
    parse(fill_variables(template.reveal(), "the URL", variable)?.trim())
}

pub fn parse(url: &str) -> Result<Uri, String> {
    let uri = url.parse::<Uri>().ok().filter(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty())
            && url::Url::parse(url).err() != Some(url::ParseError::InvalidPort)
    });
    uri.ok_or_else(|| {
        "not a valid URL; it must start with http:// or https://, and have no spaces and no port above 65535"
            .to_owned()
    })
}
