//! The event that a page is about, which the schedule may no longer have.

use maud::{Markup, html};

use crate::health::app::invalid_events;
use crate::health::audit::SlotHistory;
use crate::model::diagnostic::Diagnostic;
use crate::model::event::{Event, Schedule};
use crate::model::name::EventId;
use crate::project::Refusal;
use crate::timing::{Span, Zone};
use crate::web::pages::Context;
use crate::web::pages::components::badge::{Badge, Tone};
use crate::web::pages::components::links::event_link;
use crate::web::pages::components::text::prose;
use crate::web::{HttpError, WebResult};

const NAMED_ERRORS: usize = 5;

pub struct Subject<'a> {
    pub id: EventId,
    pub declared: Option<&'a Event>,
    /// Its calendar's days are in this.
    pub zone: Zone,
}

pub fn zone_of(declared: Option<&Event>) -> Zone {
    declared.map_or_else(Zone::host_or_utc, |event| event.rule.zone().clone())
}

impl<'a> Subject<'a> {
    pub fn find(context: &Context<'a>, typed: &str) -> WebResult<Self> {
        let (project, schedule) = (context.project, &context.project.schedule);
        let id = match project.identify(typed) {
            Err(Refusal::NotFound(message)) => match Self::without_runs(context, typed)? {
                Some(id) => id,
                None => {
                    project.refuse_outage()?;
                    return Err(HttpError::not_found(message));
                }
            },
            found => found?,
        };
        let declared = schedule.get(&id);
        Ok(Self { id, declared, zone: zone_of(declared) })
    }

    /// An event that has never run, and has a mistake or has been removed.
    fn without_runs(Context { project, site, .. }: &Context, typed: &str) -> WebResult<Option<EventId>> {
        let id = EventId::parse(typed).filter(|_| project.schedule.matching(typed).next().is_none());
        let Some(id) = id else { return Ok(None) };
        let is_known = !errors_of(&id, &site.watched.in_files()).is_empty() || project.was_declared(&id)?;
        Ok(is_known.then_some(id))
    }

    /// Whether what is known of it is in a Redis that could not be read.
    pub fn is_unknown(&self, context: &Context) -> bool {
        context.project.has_outage() && context.project.is_shared(&self.id)
    }

    pub fn slot_history(&self, context: &Context, span: Span) -> WebResult<SlotHistory> {
        let events = [(self.id.clone(), self.declared)];
        let mut histories =
            context.project.map_slot_histories(&events, span.range(), context.now, |history| history)?;
        context.project.refuse_outage()?;
        Ok(histories.remove(0))
    }

    /// What the files say against it, if anything.
    pub fn fault(&self, context: &Context) -> Option<(Badge, Markup)> {
        let (schedule, invalid) = (&context.project.schedule, Badge::new(Tone::Bad, "✕", "invalid"));
        let with_errors = |lead: &str, errors: &[&Diagnostic]| {
            html! {
                p.finding.bad { (lead) }
                @for error in errors.iter().take(NAMED_ERRORS) { p.finding.bad { (prose(&error.to_string())) } }
                @if errors.len() > NAMED_ERRORS { p.finding.bad { "and " (errors.len() - NAMED_ERRORS) " more" } }
            }
        };
        if self.declared.is_some() {
            let refused = context.site.watched.refused()?;
            let errors = Some(errors_of(&self.id, &refused)).filter(|errors| !errors.is_empty())?;
            return Some((
                invalid,
                with_errors("Its last edit has a mistake, so it goes on as it was before:", &errors),
            ));
        }
        let in_files = context.site.watched.in_files();
        let own = errors_of(&self.id, &in_files);
        Some(if !own.is_empty() {
            (invalid, with_errors("It has a mistake, so it does not run:", &own))
        } else if let Some(successor) = schedule.successor(&self.id) {
            let target =
                html! { a.output href=(event_link(successor.id())) { (schedule.label(successor.id())) } };
            (
                Badge::new(Tone::Quiet, "→", "renamed"),
                html! { p.finding { "It has been renamed to " (target) "." } },
            )
        } else if invalid_events(schedule).is_none() && !context.project.schedule_problems().is_empty() {
            let errors = Vec::from_iter(schedule.errors.iter().filter(|error| error.event.is_none()));
            (
                invalid,
                with_errors("It does not run. It may be in a file that is empty or cannot be read.", &errors),
            )
        } else {
            let text = html! { p.finding { "It has been removed from the schedule, and no longer runs. Its records stay until they are pruned." } };
            (Badge::new(Tone::Quiet, "–", "removed"), text)
        })
    }
}

/// The error of an event with `for_each` is that of each copy.
fn errors_of<'a>(id: &EventId, schedule: &'a Schedule) -> Vec<&'a Diagnostic> {
    let is_own = |name: &str| {
        id.name.as_str().strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
    };
    let errors = schedule.errors.iter().filter(|error| error.event.as_deref().is_some_and(is_own));
    errors.filter(|error| may_concern(id, schedule, error)).collect()
}

/// Unless its file is known to be another app's.
fn may_concern(id: &EventId, schedule: &Schedule, error: &Diagnostic) -> bool {
    let app = schedule.files.iter().find(|file| file.label == error.file).and_then(|file| file.app.as_ref());
    app.is_none_or(|app| *app == id.app)
}
