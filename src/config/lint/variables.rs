//! Variables that are used and not set, or that look as if they would be expanded.

use super::Finding;
use super::environment::Environment;
use crate::config::shell;
use crate::model::alerting::Target;
use crate::model::job::Job;
use crate::model::key::{Key, Warning};
use crate::model::notification::Channel;
use crate::notify::url;
use crate::notify::webhook::Endpoint;
use crate::text::quoted;

/// Each unset name is compared with all that are set.
const MOST_COMPARED: usize = 5;

pub fn about(job: &Job, environment: &Environment) -> Vec<Finding> {
    if !environment.is_known() {
        return Vec::new();
    }
    let variable = &|name: &str| environment.variable(name);
    let pings = job.notifications.iter().filter(|notification| notification.channel != Channel::Mail);
    let pings = pings.filter_map(|ping| {
        Some((ping.key, ping.targets.iter().find_map(|url| url::resolve(url, variable).err())?))
    });
    let addresses = job.alerting.iter().flat_map(|alerting| &alerting.addresses);
    let webhooks = addresses.filter_map(|address| match &address.target {
        Target::Webhook(webhook) => Some((Key::AlertWebhook, Endpoint::resolve(webhook, variable).err()?)),
        _ => None,
    });
    let unsent = pings.chain(webhooks).map(|(key, cause)| {
        (
            Warning::UnknownVariable,
            key,
            format!("{cause}, so nothing would be sent; set it in `env` or an `env_file`"),
        )
    });
    let mut findings: Vec<Finding> = unsent.collect();
    findings.dedup();
    findings.extend(about_command(job, environment).into_iter().chain(about_secrets(job, environment)));
    findings
}

/// A command may get its variables in many ways, so only a near miss counts.
fn about_command(job: &Job, environment: &Environment) -> Option<Finding> {
    let used = job.command.split('$').skip(1).filter_map(|rest| {
        let rest = rest.strip_prefix('{').unwrap_or(rest);
        let (name, after) = rest.split_at(
            rest.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(rest.len()),
        );
        Some(name).filter(|name| name.len() > 4 && !after.starts_with([':', '-', '+']))
    });
    let is_unset = |name: &&str| environment.variable(name).is_none() && !name.starts_with("SCHED_");
    // Otherwise the command may set it, as `for` and `read` do.
    let is_only_read = |name: &&str| {
        job.command.match_indices(name).all(|(start, _)| job.command[..start].ends_with(['$', '{']))
    };
    let unset = used.filter(is_unset).take(MOST_COMPARED);
    let (name, meant) = unset.filter(is_only_read).find_map(|name| {
        // DB_HOST2 is no slip for DB_HOST.
        let digits = |name: &str| name.matches(char::is_numeric).collect::<String>();
        let is_near = |set: &&str| {
            set.len().abs_diff(name.len()) < 2
                && set.len() < 100
                && digits(set) == digits(name)
                && strsim::osa_distance(set, name) == 1
        };
        Some((name, environment.names().find(is_near)?))
    })?;
    Some((
        Warning::UnknownVariable,
        Key::Command,
        format!("nothing sets {}; did you mean {}?", quoted(name), quoted(meant)),
    ))
}

/// A mistyped name hides nothing.
fn about_secrets(job: &Job, environment: &Environment) -> Option<Finding> {
    // Not the name, which may be the value itself.
    let position = job.exec.secrets.iter().position(|name| environment.variable(name).is_none())? + 1;
    let message = format!(
        "no `env`, `env_file` or variable here sets name {position} in this list, so it may hide nothing"
    );
    Some((Warning::UnknownSecret, Key::Secrets, message))
}

pub fn about_literal(job: &Job) -> Option<Finding> {
    let (name, _) = job.exec.variables().find(|(_, value)| shell::seems_to_expand(value))?;
    let message = format!(
        "`env` does not expand `$` or `~`, so {} keeps them as written; an `env_file` expands `${{NAME}}`",
        quoted(name)
    );
    Some((Warning::LiteralVariable, Key::Env, message))
}
