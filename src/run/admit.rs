//! Claiming: which of the wanted runs are this process's to start.

use std::sync::Arc;

use super::{Report, Run, Supervisor};
use crate::event::Followers;
use crate::job::Job;
use crate::record::{RunId, Ticket, Trigger};
use crate::state::{Claim, Error, Mode};
use crate::timing::Slot;

impl Supervisor {
    /// The runs whose claims were won, each with the tag that it came with.
    ///
    /// If claims cannot be written, the runs that take no lock go ahead unrecorded: the job that
    /// frees the disk is the one needed most.
    pub fn admit<T>(&self, wanted: Vec<(Run, Claim, T)>, mode: Mode) -> Vec<(Run, T)> {
        if wanted.is_empty() {
            return Vec::new();
        }
        let claims: Vec<_> = wanted.iter().map(|(run, claim, _)| (&run.ticket, *claim)).collect();
        let mut lost = vec![false; wanted.len()];
        let result =
            self.state.store().and_then(|store| store.claim(&claims, &mut lost, mode, self.owner()?));
        // A newer release may be serving these slots.
        let refused = matches!(result, Err(Error::Newer { .. }));
        let recorded = self.check(result).is_some();
        let mut admitted = Vec::new();
        for ((run, claim, tag), _) in wanted.into_iter().zip(lost).filter(|(_, lost)| !lost && !refused) {
            // Without a record, these two would be served again at every tick.
            let repeats = claim == Claim::Boot || run.ticket.trigger == Trigger::CatchUp;
            if recorded || (run.job.lock.is_none() && !repeats) {
                admitted.push((Run { recorded, ..run }, tag));
            } else if !repeats {
                self.report(Report::Error(format!("{} did not run: its lock needs the state", run.job.id)));
            }
        }
        admitted
    }

    /// Starts a run that no slot of its own calls for.
    pub fn start(
        self: &Arc<Self>,
        job: &Arc<Job>,
        followers: &Followers,
        trigger: Trigger,
        slot: Option<Slot>,
    ) -> RunId {
        let run = Run::new(Ticket::new(job.id.clone(), slot, trigger), job, followers);
        let id = run.ticket.id;
        let admitted = self.admit(vec![(run, Claim::Granted, ())], Mode::Live);
        self.launch(admitted.into_iter().map(|(run, ())| [run].into()).collect());
        id
    }
}
