//! Who would hear of a failure.

use std::fmt;
use std::path::Path;

use super::caller::{Caller, Location};
use crate::config::lint::{Environments, Inherited};
use crate::model::alerting::Target;
use crate::model::event::{Event, Schedule};
use crate::model::notification::{Channel, When};
use crate::notify::mail::Mailer;
use crate::notify::url;
use crate::notify::webhook::Endpoint;
use crate::sys::account::Account;
use crate::text::listed_up_to;

/// What becomes of the failures that a tick prints.
pub enum CronMail {
    To(String),
    NotCron,
    NoMailProgram,
    SwitchedOff,
    Redirected,
}

/// The end of a sentence that says that nobody would hear.
impl fmt::Display for CronMail {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::To(_) | Self::NotCron => "",
            Self::NoMailProgram => ", since this host has no mail program for cron",
            Self::SwitchedOff => ", since MAILTO is empty",
            Self::Redirected => ", since the crontab line redirects what cron would mail",
        })
    }
}

impl Caller {
    pub fn mail(&self) -> CronMail {
        let account =
            || self.user.clone().or(Account::current().map(|account| account.name)).unwrap_or_default();
        match (&self.location, self.variables.get("MAILTO")) {
            (Location::Unit(_) | Location::Process(_), _) => CronMail::NotCron,
            _ if Mailer::new(&|name| self.variables.get(name).cloned()).sendmail().is_none() => {
                CronMail::NoMailProgram
            }
            (Location::Crontab { keeps_errors: false, .. }, _) => CronMail::Redirected,
            (_, Some(address)) if address.is_empty() => CronMail::SwitchedOff,
            (_, address) => CronMail::To(address.cloned().unwrap_or_else(account)),
        }
    }
}

/// The events with no alert, ping, mail or hook that could tell of a failure.
pub fn unreported<'a>(events: impl Iterator<Item = &'a Event>, inherited: &'a Inherited) -> Vec<&'a Event> {
    let mut environments = Environments::new(inherited);
    let is_reported = |Event { job, .. }: &'a Event, environments: &mut Environments<'a>| {
        let environment = environments.of(job);
        let variable = &|name: &str| environment.variable(name);
        let can_mail = || Mailer::new(variable).can_send();
        let alerts =
            job.alerting.iter().flat_map(|alerting| &alerting.addresses).any(|address| {
                match &address.target {
                    Target::Webhook(webhook) => Endpoint::resolve(webhook, variable).is_ok(),
                    Target::Mail(_) => can_mail(),
                    Target::Hook(_) => true,
                }
            });
        // A monitor notices a ping for success that stays away.
        let notifies =
            job.notifications.iter().any(|notification| match (notification.channel, notification.when) {
                (_, When::Start) | (Channel::Ping, When::End) => false,
                (Channel::Mail, _) => can_mail(),
                _ => notification.targets.iter().any(|target| url::resolve(target, variable).is_ok()),
            });
        alerts || notifies || !job.hooks.on_failure.is_empty()
    };
    events.filter(|event| !is_reported(event, &mut environments)).collect()
}

pub fn names_of(events: &[&Event]) -> String {
    listed_up_to(3, events.iter().map(|event| format!("`{}`", event.id().name)))
}

/// How to give the event an address. A crontab and a Laravel application have no place for keys.
pub fn advice_on_alerts(schedule: &Schedule, event: &Event) -> String {
    let origin = &*event.origin.file;
    let first = if schedule.files.iter().any(|file| file.is_crontab && Path::new(&file.label) == origin) {
        "make a schedule file with `sched import crontab`, and ".to_owned()
    } else if origin.is_dir() {
        format!("make a schedule file with `laravel: {}`, and ", origin.display())
    } else {
        String::new()
    };
    format!("{first}put `alert_webhook` or `alert_email` under `defaults`")
}
