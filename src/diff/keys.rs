//! The keys in which two versions of an event differ. It goes by their effect, so it does not matter whether
//! a value comes from `defaults`, or how a duration is spelled.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use chrono::DateTime;
use serde::Serialize;
use serde_json::Value;

use crate::model::callee::Callee;
use crate::model::event::{CatchUp, Event};
use crate::model::job::{Job, OnOverlap, Output, Placement};
use crate::model::key::{Key, TopKey};
use crate::model::sharing::Route;
use crate::text::quoted;
use crate::timing::{Limit, OnHoliday};

#[derive(PartialEq)]
enum Setting {
    Unset,
    Shown(String),
    /// Commands, variables and addresses may hold secrets.
    Hidden(Value),
}

pub struct KeyChange {
    pub key: &'static str,
    old: Setting,
    new: Setting,
}

impl KeyChange {
    pub(super) fn unexplained(key: &'static str) -> Self {
        Self { key, old: Setting::Hidden(Value::Null), new: Setting::Hidden(Value::Null) }
    }

    pub fn is(&self, key: Key) -> bool {
        self.key == key.name()
    }
}

impl fmt::Display for KeyChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let key = self.key;
        match (&self.old, &self.new) {
            // The name of a calendar stands for its days.
            (Setting::Shown(old), Setting::Shown(new)) if old == new => {
                write!(f, "the closed days of its `{key}` {} change", quoted(new))
            }
            (Setting::Shown(old), Setting::Shown(new)) => {
                write!(f, "`{key}` changes from {} to {}", quoted(old), quoted(new))
            }
            (Setting::Unset, Setting::Shown(new)) => write!(f, "`{key}` is set to {}", quoted(new)),
            (Setting::Shown(old), Setting::Unset) => write!(f, "`{key}` is removed; it was {}", quoted(old)),
            (Setting::Unset, _) => write!(f, "`{key}` is added"),
            (_, Setting::Unset) => write!(f, "`{key}` is removed"),
            _ => write!(f, "`{key}` changes"),
        }
    }
}

pub fn changes(old: &Event, new: &Event) -> Vec<KeyChange> {
    let has_other_days = old.rule.calendar() != new.rule.calendar();
    let is_rename = old.id().name != new.id().name;
    let of_event = Key::ALL.iter().filter(|key| !(is_rename && **key == Key::RenamedFrom));
    let of_event = of_event.map(|key| (key.name(), [old, new].map(|event| setting(event, *key))));
    let of_file =
        TopKey::ALL.iter().map(|key| (key.name(), [old, new].map(|event| retention(&event.job, *key))));
    let change_of = |(key, [old, new]): (&'static str, [Setting; 2])| {
        (old != new || key == Key::Calendar.name() && has_other_days).then_some(KeyChange { key, old, new })
    };
    of_event.chain(of_file).filter_map(change_of).collect()
}

fn retention(job: &Job, key: TopKey) -> Setting {
    match key {
        TopKey::KeepDays => shown(Some(job.retention.days)),
        TopKey::KeepRuns => shown(Some(job.retention.runs)),
        TopKey::KeepOutput => shown(job.retention.output.map(|limit| limit.bytes)),
        _ => Setting::Unset,
    }
}

fn setting(event @ Event { job, rule, .. }: &Event, key: Key) -> Setting {
    let Job { exec, policy, hooks, lock, alerting, .. } = &**job;
    let timing = |is_this_key: bool| shown(is_this_key.then(|| rule.text()));
    let limit = |is_this_key: fn(&&Limit) -> bool| shown(rule.added_limits().iter().find(is_this_key));
    let bound = |bound: Option<i64>| {
        shown(
            bound.and_then(DateTime::from_timestamp_secs).map(|time| rule.zone().local(time).format("%F %T")),
        )
    };
    match key {
        // They make the event, and do not describe it.
        Key::Name | Key::ForEach => Setting::Unset,
        Key::RenamedFrom => shown(job.renamed_from.as_ref()),
        Key::Description => shown(job.description.as_ref()),
        Key::Enabled => shown(Some(job.enabled)),
        Key::Command => hidden(&job.command),
        Key::LaravelTask => hidden(&job.callee.as_deref().map(|callee| match callee {
            Callee::Laravel(task) => {
                let folder = task.app.folder.strip_prefix(&exec.base).unwrap_or(&task.app.folder);
                format!("{:?}", (&task.id, &task.app.php, folder))
            }
            Callee::Function(name) => name.clone(),
        })),
        Key::Args => hidden(&job.args),
        Key::Params => hidden(&job.params),

        Key::Cron => timing(!rule.is_frequency() && !rule.is_once()),
        Key::Frequency => timing(rule.is_frequency()),
        Key::Once => timing(rule.is_once()),
        Key::StartsAt => bound(rule.bounds().first),
        Key::EndsAt => bound(rule.bounds().last),
        Key::Timezone => shown(Some(rule.zone().name())),
        Key::Days => limit(|limit| matches!(limit, Limit::Days(_))),
        Key::Between => limit(|limit| matches!(limit, Limit::Between(_))),
        Key::UnlessBetween => limit(|limit| matches!(limit, Limit::UnlessBetween(_))),
        Key::Calendar => shown(event.calendar.as_ref().map(|(name, _)| name)),
        Key::OnHoliday => {
            word(&OnHoliday::NAMED, Some(event.calendar.as_ref().map(|(_, own)| *own).unwrap_or_default()))
        }
        Key::Environments => set(job.environments.iter()),
        Key::EvenWhenPaused => shown(Some(job.even_when_paused)),
        Key::CatchUp => match event.catch_up {
            Some(CatchUp::Within(age)) => length(Some(age)),
            other => shown(Some(other.is_some())),
        },
        Key::CatchUpAll => shown(Some(event.catch_up_all && event.catch_up.is_some())),
        Key::IgnoreWarnings => set(job.ignored_warnings.iter().map(|warning| warning.name())),

        Key::WithoutOverlapping => match lock.as_ref().and_then(|lock| lock.blocking_after) {
            None => shown(Some(lock.is_some())),
            age => length(age),
        },
        Key::Mutex => shown(lock.as_ref().and_then(|lock| lock.name.as_ref())),
        Key::OnOverlap => shown(Some(match lock.as_ref().map(|lock| lock.on_overlap) {
            Some(OnOverlap::Wait | OnOverlap::Queue) => "wait",
            Some(OnOverlap::Replace) => "replace",
            Some(OnOverlap::Skip) | None => "skip",
        })),
        Key::Pool => shown(job.pool.as_ref()),
        Key::Needs => set(policy.needs.iter()),
        Key::NeedsTimeout => length(Some(policy.needs_timeout())),
        Key::ThenRun => set(hooks.then_run.iter()),
        Key::RunInBackground => shown(Some(job.placement == Placement::Background)),
        Key::OnOneServer => shown(Some(job.sharing.is_some())),
        Key::Labels => set(job.labels().iter()),
        Key::Route => word(&Route::NAMED, job.route()),

        Key::SendOutputTo => {
            shown(exec.output.iter().find(|own| matches!(own, Output::Replace(_))).map(Output::path))
        }
        Key::AppendOutputTo => {
            shown(exec.output.iter().find(|own| matches!(own, Output::Append(_))).map(Output::path))
        }
        Key::Cwd => shown(exec.cwd.as_ref()),
        Key::Shell => hidden(&exec.shell),
        Key::Env => hidden(&exec.variables().collect::<BTreeMap<_, _>>()),
        Key::EnvFile => shown(Some(exec.env_files.join(", ")).filter(|files| !files.is_empty())),
        Key::Secrets => set(exec.secrets.iter()),
        Key::Stdin => hidden(&exec.stdin),
        Key::User => shown(exec.user.as_ref()),

        Key::Timeout => length(policy.timeout),
        Key::MemoryLimit => shown(policy.memory_limit),
        Key::Nice => shown(policy.nice),
        Key::KillAfter => length(Some(policy.kill_after)),
        Key::Retries => shown(Some(policy.retries)),
        Key::RetryDelay => length(Some(policy.retry_delay)),
        Key::RetryInterrupted => shown(Some(policy.retry_interrupted)),
        Key::SuccessCodes => set(policy.success_codes.iter()),
        Key::FailOnOutput => hidden(&policy.fail_on_output),
        Key::Jitter => length(policy.jitter),
        Key::WarnAfter => length(policy.warn_after),
        Key::ExpectSuccessWithin => length(policy.expect_success_within.as_ref().map(|within| within.length)),

        Key::When => hidden(&hooks.when),
        Key::Skip => hidden(&hooks.skip),
        Key::Before => hidden(&hooks.before),
        Key::After => hidden(&hooks.after),
        Key::OnSuccess => hidden(&hooks.on_success),
        Key::OnFailure => hidden(&hooks.on_failure),
        Key::PingBefore
        | Key::ThenPing
        | Key::PingOnSuccess
        | Key::PingOnFailure
        | Key::Healthcheck
        | Key::EmailOutputTo
        | Key::EmailOutputOnFailure => hidden(&job.notifications.iter().find(|own| own.key == key)),
        Key::AlertWebhook | Key::AlertEmail | Key::OnAlert => {
            let targets =
                alerting.iter().flat_map(|alerting| &alerting.addresses).map(|address| &address.target);
            hidden(&targets.filter(|target| target.key() == key).collect::<Vec<_>>())
        }
        Key::AlertAfter => shown(Some(alerting.as_ref().map_or(1, |alerting| alerting.alert_after))),
        Key::RecoverAfter => shown(Some(alerting.as_ref().map_or(1, |alerting| alerting.recover_after))),
        Key::RemindEvery => length(alerting.as_ref().and_then(|alerting| alerting.remind_every)),
    }
}

fn shown(value: Option<impl ToString>) -> Setting {
    value.map_or(Setting::Unset, |value| Setting::Shown(value.to_string()))
}

fn length(length: Option<Duration>) -> Setting {
    shown(length.map(humantime::format_duration))
}

fn word<T: PartialEq>(named: &[(&str, T)], value: Option<T>) -> Setting {
    shown(named.iter().find(|(_, own)| Some(own) == value.as_ref()).map(|(name, _)| name))
}

/// A list whose order does not matter.
fn set(items: impl Iterator<Item = impl ToString + Ord>) -> Setting {
    let items: Vec<String> = items.collect::<BTreeSet<_>>().iter().map(ToString::to_string).collect();
    shown((!items.is_empty()).then(|| items.join(", ")))
}

fn hidden(value: &impl Serialize) -> Setting {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Null => Setting::Unset,
        Value::String(text) if text.is_empty() => Setting::Unset,
        Value::Array(items) if items.is_empty() => Setting::Unset,
        Value::Object(fields) if fields.is_empty() => Setting::Unset,
        value => Setting::Hidden(value),
    }
}
