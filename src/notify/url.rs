//! The URLs that events notify. Each may hold a secret, so no error repeats one.

use ureq::http::Uri;

use crate::model::secret::Secret;

/// Checks as much of a URL as can be known before its variables are.
pub fn check(template: &Secret) -> Result<(), String> {
    let filled = fill(template, |_| Some("1".to_owned()))?;
    if template.reveal().starts_with("${") { Ok(()) } else { parse(&filled).map(drop) }
}

/// The URL with each `${VAR}` replaced.
pub fn resolve(template: &Secret, variable: impl Fn(&str) -> Option<String>) -> Result<Uri, String> {
    parse(fill(template, variable)?.trim())
}

fn fill(template: &Secret, variable: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut url = String::new();
    let mut rest = template.reveal();
    while let Some((before, after)) = rest.split_once("${") {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let (name, after) = after
            .split_once('}')
            .filter(|(name, _)| is_name(name))
            .ok_or("a variable in the URL is not written as ${NAME}")?;
        let value = variable(name).filter(|value| !value.is_empty());
        url += before;
        url += &value.ok_or_else(|| format!("the variable {name} in the URL is not set"))?;
        rest = after;
    }
    Ok(url + rest)
}

fn parse(url: &str) -> Result<Uri, String> {
    let uri = url.parse::<Uri>().ok().filter(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
    });
    uri.ok_or_else(|| {
        "not a valid URL; it must start with http:// or https://, and have no spaces".to_owned()
    })
}
