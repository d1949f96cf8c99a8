//! Calendars that are about to go stale, or may not close the days that were meant.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, TimeDelta, Utc};

use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::event::{Event, Schedule};
use crate::model::key::{Key, TopKey, Warning};
use crate::model::name::Name;

const NEAR: TimeDelta = TimeDelta::days(60);

/// Once for each calendar. Any event that has it can silence them.
pub fn warnings(schedule: &Schedule, now: DateTime<Utc>) -> Vec<Diagnostic> {
    let calendars = &schedule.declarations.calendars;
    let apps: HashSet<&Name> = calendars.iter().map(|declared| &declared.app).collect();
    let (mut warnings, mut users) = (Vec::new(), HashMap::<_, Vec<&Event>>::new());
    for event in schedule.events.iter().filter(|event| apps.contains(&event.id().app)) {
        match &event.calendar {
            Some((name, _)) => users.entry((&event.id().app, name)).or_default().push(event),
            None if event.rule.counts_business_days()
                && !event.job.ignored_warnings.contains(&Warning::NoCalendar) =>
            {
                let message = "it has no `calendar`, so it counts holidays as business days";
                warnings.push(event.diagnostic(
                    Severity::Warning,
                    Key::Frequency,
                    Warning::NoCalendar.with_hint(message),
                ));
            }
            None => {}
        }
    }
    for (declared, read) in calendars.iter().filter_map(|declared| Some((declared, declared.value.as_ref()?)))
    {
        let users = users.get(&(&declared.app, &declared.name)).map_or(&[][..], Vec::as_slice);
        let stale = read.last_holiday.filter(|last| *last < (now + NEAR).date_naive()).map(|last| {
            let verb = if last < now.date_naive() { "was" } else { "is" };
            (
                Warning::StaleCalendar,
                format!(
                    "its last holiday {verb} {last}, and after that it knows of none; add the later ones"
                ),
            )
        });
        let remarks = read.remarks.iter().map(|remark| (Warning::CalendarEntries, remark.clone()));
        for (warning, message) in stale.into_iter().chain(remarks) {
            if !users.iter().any(|event| event.job.ignored_warnings.contains(&warning)) {
                warnings.push(declared.diagnostic(
                    Severity::Warning,
                    TopKey::Calendars,
                    &warning.with_hint(&message),
                ));
            }
        }
    }
    warnings
}
