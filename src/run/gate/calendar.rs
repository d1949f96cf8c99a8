//! An edit of a calendar can move a slot whose work has been done. This keeps that from running again.

use super::{Decision, Gate};
use crate::model::reason::Reason;
use crate::model::record::Trigger;
use crate::run::lane::Lane;
use crate::run::{Cancel, Run};

pub struct NotServedBefore;

impl Gate for NotServedBefore {
    fn decide(
        &mut self,
        Run { supervisor, job, attempt, .. }: &Run,
        _: &mut Lane,
    ) -> Result<Decision, Cancel> {
        let Some((rule, slot)) = job.timing.as_ref().zip(attempt.slot) else { return Ok(Decision::GO) };
        let backend = supervisor.backend(job);
        let occurrences = supervisor.report_if_err(backend.occurrences_of(job, slot, attempt.trigger));
        let occurrences = occurrences.unwrap_or_else(|| rule.occurrences(slot));
        if occurrences.is_empty() {
            return Ok(Decision::GO);
        }
        let claimed = backend.claim_occurrences(job, slot, &occurrences, attempt.kind.claim_mode());
        // As with its slot, a job that needs no state goes ahead without it.
        let served_by = supervisor.report_if_err(claimed).flatten();
        // A run that was asked for by its slot is wanted whatever another slot has done.
        let served_by = served_by.filter(|_| attempt.trigger != Trigger::Manual);
        Ok(served_by.map_or(Decision::GO, |other| Decision::Skip(Reason::ServedBy(other))))
    }
}
