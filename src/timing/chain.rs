//! The syntax of a Laravel method chain: `weekdays()->dailyAt('13:00')` or `weekdays daily_at(13:00)`.

use crate::text::quoted;

pub struct Call<'a> {
    /// The method's name as written.
    pub method: &'a str,
    /// Each argument's values; a PHP array has several.
    pub arguments: Vec<Vec<&'a str>>,
}

pub fn calls(text: &str) -> Result<Vec<Call<'_>>, String> {
    let mut calls = Vec::new();
    let mut rest = text.trim().trim_end_matches(';');
    loop {
        rest = rest.trim_start();
        rest = rest.strip_prefix("->").unwrap_or(rest).trim_start();
        if rest.is_empty() {
            return Ok(calls);
        }
        let end = rest.find(|letter: char| !letter.is_ascii_alphabetic() && letter != '_');
        let (method, after) = rest.split_at(end.unwrap_or(rest.len()));
        if method.is_empty() {
            return Err(format!("expected a method such as dailyAt('13:00') at {}", quoted(rest)));
        }
        rest = after.trim_start();
        let mut arguments = Vec::new();
        if let Some(inside) = rest.strip_prefix('(') {
            let (inside, after) = inside
                .split_once(')')
                .ok_or_else(|| format!("the bracket after {} is never closed", quoted(method)))?;
            arguments = match method {
                // Its one argument has commas of its own.
                "cron" => vec![vec![unquote(inside)]],
                _ => split_arguments(inside)?,
            };
            rest = after;
        }
        calls.push(Call { method, arguments });
    }
}

fn split_arguments(text: &str) -> Result<Vec<Vec<&str>>, String> {
    let mut arguments = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let unclosed = || format!("a quote or bracket in {} is never closed", quoted(text));
        let (values, after) = match rest.chars().next() {
            Some('[') => rest[1..].split_once(']').ok_or_else(unclosed)?,
            Some(quote @ ('\'' | '"')) => rest[1..].split_once(quote).ok_or_else(unclosed)?,
            _ => rest.split_at(rest.find(',').unwrap_or(rest.len())),
        };
        arguments.push(values.trim().trim_end_matches(',').split(',').map(unquote).collect());
        rest = match after.trim_start() {
            "" => "",
            more => {
                more.strip_prefix(',').ok_or_else(|| format!("expected a comma before {}", quoted(more)))?
            }
        }
        .trim_start();
    }
    Ok(arguments)
}

fn unquote(value: &str) -> &str {
    let value = value.trim().trim_matches(['\'', '"']);
    // A constant such as Schedule::SUNDAY reads as the day's name.
    value.rsplit("::").next().unwrap_or(value)
}
