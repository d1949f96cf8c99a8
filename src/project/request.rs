//! Checking what someone asks to run, on the command line or over HTTP.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::Project;
use crate::health::audit::SlotHistory;
use crate::model::claim::{ClaimKind, Seen};
use crate::model::event::Event;
use crate::model::slot_status::SlotStatus;
use crate::run::{self, Request, Supervisor};
use crate::state;
use crate::text::rfc3339;
use crate::timing::{Slot, Span};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    /// The name is that of no event, or of several.
    #[error("{0}")]
    NotFound(String),
    /// The slot is being served, or is no gap.
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    State(#[from] state::Error),
}

/// How a message writes what differs between the command line and HTTP.
pub struct Wording {
    pub option: fn(&str) -> String,
    pub time: fn(DateTime<Utc>) -> String,
    pub slot: fn(Slot) -> String,
}

impl Wording {
    pub fn check_past(&self, option: &str, time: DateTime<Utc>, now: DateTime<Utc>) -> Result<(), Refusal> {
        let (option, shown) = ((self.option)(option), (self.time)(time));
        let message = format!("{option} {shown} is in the future; only slots that have come have a result");
        if time <= now { Ok(()) } else { Err(Refusal::Invalid(message)) }
    }

    pub fn check_order(&self, first: DateTime<Utc>, last: DateTime<Utc>) -> Result<(), Refusal> {
        let show = |option, time| format!("{} {}", (self.option)(option), (self.time)(time));
        let message =
            format!("the range is reversed: {} is later than {}", show("since", first), show("until", last));
        if first <= last { Ok(()) } else { Err(Refusal::Invalid(message)) }
    }
}

/// `--slot` and `--again`.
#[derive(Clone, Copy)]
pub struct SlotChoice {
    pub span: Span,
    pub again: bool,
}

impl Project {
    /// Makes a manual run one for a past slot. Call [`Project::close_lost_runs`] first.
    pub fn for_slot(
        &self,
        event: &Event,
        mut request: Request,
        choice: SlotChoice,
        wording: &Wording,
    ) -> Result<Request, Refusal> {
        wording.check_past("slot", choice.span.first, Utc::now())?;
        let (slot, seen) = self.only_slot(event, choice.span, wording)?;
        request.attempt.slot = Some(slot);
        if !request.attempt.kind.keeps_record() {
            return Ok(request);
        }
        let (shown, reason, again) = ((wording.slot)(slot), seen.status.reason(), (wording.option)("again"));
        if seen.status == SlotStatus::Running {
            return Err(Refusal::Conflict(format!("the slot {shown} is being served: {reason}")));
        } else if !seen.status.is_gap() && !choice.again {
            let message = format!("the slot {shown} is no gap: {reason}; add {again} to run it all the same");
            return Err(Refusal::Conflict(message));
        }
        Ok(Request { claim: ClaimKind::PastSlot(seen), ..request })
    }

    fn only_slot(&self, event: &Event, span: Span, wording: &Wording) -> Result<(Slot, Seen), Refusal> {
        let history = self.complete_history(event, span)?.with_fallback(&event.rule);
        Err(Refusal::Invalid(match history.to_claim(|_| true).take(2).collect::<Vec<_>>()[..] {
            [only] => return Ok(only),
            [] => {
                let before = event.rule.latest(Slot::UNIX_EPOCH, span.first).map(rfc3339);
                let hint = before.map(|slot| format!("; the one before is {slot}")).unwrap_or_default();
                format!("{} has no past slot at {}{hint}", event.id(), (wording.time)(span.first))
            }
            [(first, _), ..] => {
                format!(
                    "{} has several slots on that day; give a time, such as {}",
                    event.id(),
                    rfc3339(first)
                )
            }
        }))
    }

    /// Nothing may be run on what this host alone knows of a shared event.
    pub fn complete_history(&self, event: &Event, span: Span) -> state::Result<SlotHistory> {
        let history = self.slot_history(event, span.range(), Utc::now())?;
        self.refuse_outage().map(|()| history)
    }

    /// Does now what the next tick would, or that might close a lost run after its slot has been claimed again.
    pub fn close_lost_runs(&self, supervisor: &Arc<Supervisor>, event: &Event) -> state::Result<()> {
        let app = &event.id().app;
        match event.job.sharing {
            Some(_) => run::sweep(supervisor, &self.schedule, app).map(drop),
            None => run::close_lost_runs(supervisor, &self.schedule, |other| other == app).map(drop),
        }
    }
}
