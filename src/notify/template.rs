//! `${VAR}` in a URL, a header or a body, and fields such as `{text}` in a body. What is filled in is never
//! read again, so a job's output cannot ask for a variable.

use super::Variables;

/// Stands in for the job's environment while a template is checked. A digit fits anywhere, even as a port.
pub fn any_variable(_name: &str) -> Option<String> {
    Some("1".to_owned())
}

/// `place` is what errors call the text, which they do not repeat.
pub fn fill_variables(template: &str, place: &str, variable: Variables) -> Result<String, String> {
    fill(template, place, variable, |text| Ok(text.to_owned()))
}

/// The same, and `field` gives what each `{name}` stands for. Other braces are text.
pub fn fill_body(
    template: &str,
    variable: Variables,
    field: &dyn Fn(&str) -> Result<String, String>,
) -> Result<String, String> {
    fill(template, "the body", variable, |text| {
        let mut parts = text.split('{');
        let mut filled = parts.next().unwrap_or_default().to_owned();
        let mut follows_brace = false;
        for part in parts {
            match part.split_once('}').filter(|(name, _)| is_field_name(name) && !follows_brace) {
                Some((name, rest)) => filled.extend([&field(name)?, rest]),
                None => filled.extend(["{", part]),
            }
            follows_brace = part.is_empty();
        }
        Ok(filled)
    })
}

fn is_field_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|letter| letter.is_ascii_lowercase() || letter == '_')
}

fn fill(
    mut rest: &str,
    place: &str,
    variable: Variables,
    between: impl Fn(&str) -> Result<String, String>,
) -> Result<String, String> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mut filled = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        let (name, after) = after
            .split_once('}')
            .filter(|(name, _)| is_name(name))
            .ok_or_else(|| format!("a variable in {place} is not written as ${{NAME}}"))?;
        let value = variable(name).filter(|value| !value.is_empty());
        filled += &between(before)?;
        filled += &value.ok_or_else(|| format!("the variable {name} in {place} is not set"))?;
        rest = after;
    }
    Ok(filled + &between(rest)?)
}
