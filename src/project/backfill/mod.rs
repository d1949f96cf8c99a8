//! A backfill: which past slots it is for, and running them one at a time.

mod serve;

use chrono::{DateTime, Utc};

use super::{Project, Refusal, Wording};
use crate::health::audit::{SlotHistory, Tally};
use crate::model::claim::Seen;
use crate::model::event::Event;
use crate::model::params::Params;
use crate::model::slot_status::{SlotResult, SlotStatus};
use crate::state;
use crate::text::counted;
use crate::timing::{Slot, Span};
pub use serve::{Counts, Turn, TurnReports};

/// More slots than this need a confirmation.
const MOST_UNCONFIRMED: u64 = 10_000;

#[derive(Clone)]
pub struct BackfillOptions {
    pub span: Span,
    /// Every slot, not only the gaps.
    pub again: bool,
    pub keep_going: bool,
    pub followers: bool,
    pub params: Params,
    /// As in [`crate::model::record::Attempt`].
    pub requested_by: Option<String>,
}

impl BackfillOptions {
    pub fn span(
        since: DateTime<Utc>,
        until: Option<Span>,
        now: DateTime<Utc>,
        wording: &Wording,
    ) -> Result<Span, Refusal> {
        let until = until.unwrap_or(Span::at(now));
        wording.check_past("since", since, now)?;
        wording.check_past("until", until.first, now)?;
        wording.check_order(since, until.last)?;
        Ok(Span { first: since, last: until.last })
    }

    fn wants(&self, status: SlotStatus) -> bool {
        if self.again { status != SlotStatus::Running } else { status.is_gap() }
    }
}

pub struct Backfill {
    project: Project,
    event: Event,
    pub options: BackfillOptions,
    history: SlotHistory,
    planned_at: DateTime<Utc>,
    /// How many slots it is for.
    pub total: u64,
}

impl Backfill {
    /// It changes nothing. If it is to be served, call [`Project::close_lost_runs`] first.
    pub fn plan(project: &Project, event: &Event, options: BackfillOptions) -> Result<Self, Refusal> {
        if let Some(reason) = event.job.inactive_reason(&project.environment) {
            return Err(Refusal::Invalid(format!("{} cannot be backfilled: {reason}", event.id())));
        }
        let (planned_at, history) = (Utc::now(), project.complete_history(event, options.span)?);
        let history = if options.again { history.with_fallback(&event.rule) } else { history };
        let wanted = history.parts().filter(|(_, status)| options.wants(*status));
        let total = wanted.map(|(series, _)| series.count()).sum();
        Ok(Self { project: project.clone(), event: event.clone(), options, history, planned_at, total })
    }

    /// Oldest first.
    pub fn slots(&self) -> impl Iterator<Item = (Slot, Seen)> {
        self.history.to_claim(|status| self.options.wants(status))
    }

    pub fn last_slot(&self) -> Option<Slot> {
        let (last, _) = self.history.parts().filter(|(_, status)| self.options.wants(*status)).last()?;
        DateTime::from_timestamp_secs(last.last)
    }

    pub fn needs_confirmation(&self) -> bool {
        self.total > MOST_UNCONFIRMED
    }

    pub fn check_size(&self, is_confirmed: bool, wording: &Wording) -> Result<(), Refusal> {
        let (total, yes) = (self.total, (wording.option)("yes"));
        let message =
            format!("that is {total} slots; narrow the range, or add {yes} to run more than 10,000");
        if self.needs_confirmation() && !is_confirmed { Err(Refusal::Invalid(message)) } else { Ok(()) }
    }

    pub fn warnings(&self, wording: &Wording) -> Vec<String> {
        let tests = (self.total > 0 && self.event.job.hooks.has_tests()).then(|| {
            "`when` and `skip` are asked now, not as of each slot, and a slot that they decline is no longer a gap".to_owned()
        });
        let unknown = Tally::of(&self.history).count(SlotResult::Unknown);
        let left_out = (unknown > 0 && !self.options.again).then(|| {
            let (slots, again) = (counted(unknown, "slot"), (wording.option)("again"));
            format!("it leaves out {slots} with an unknown result, which only {again} runs")
        });
        tests.into_iter().chain(left_out).collect()
    }

    /// A slot that came while the backfill held the lock was skipped.
    pub fn notes_on_new_gaps(&self) -> state::Result<Vec<String>> {
        let meanwhile = Span { first: self.planned_at, last: Utc::now() };
        let tally = Tally::of(&self.project.complete_history(&self.event, meanwhile)?);
        let note = |(status, found): (SlotStatus, &str)| {
            let skipped: u64 = tally.gaps().filter(|gap| gap.status == status).map(|gap| gap.slots).sum();
            let slots = counted(skipped, "new slot");
            (skipped > 0).then(|| format!("{slots} found {found} meanwhile; `sched audit` has the gaps"))
        };
        let causes = [(SlotStatus::Locked, "the lock held"), (SlotStatus::PoolFull, "the pool full")];
        Ok(causes.into_iter().filter_map(note).collect())
    }
}
