//! `calendar`

use std::sync::Arc;

use super::Refusals;
use crate::config::declarations::Lookup;
use crate::model::declared::ReadCalendar;
use crate::model::event::Schedule;
use crate::model::key::{Key, TopKey};

pub(super) fn resolve(Schedule { events, declarations, .. }: &mut Schedule, refusals: &mut Refusals) {
    let agree = |one: &ReadCalendar, other: &ReadCalendar| one.calendar == other.calendar;
    let calendars = Lookup::new(TopKey::Calendars, &declarations.calendars, agree, &mut refusals.errors);
    for (position, event) in events.iter_mut().enumerate() {
        let Some((name, on_holiday)) = &event.calendar else { continue };
        match calendars.get(&event.job.id.app, name) {
            Ok(found) => {
                event.rule.set_calendar(&found.calendar, *on_holiday);
                Arc::make_mut(&mut event.job).timing = Some(event.rule.clone().into());
            }
            Err(message) => refusals.add((position, event), Key::Calendar, message),
        }
    }
}
