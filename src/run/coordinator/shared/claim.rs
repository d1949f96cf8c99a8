//! Coming by a shared run: by winning its slot, or from an executor's queue.

use std::sync::Arc;

use chrono::Utc;

use crate::cluster::{ClaimRequest, ClaimResult, SharedRun};
use crate::model::event::{Event, Schedule};
use crate::model::job::Job;
use crate::model::name::Name;
use crate::model::record::{Outcome, Record};
use crate::run::{Report, Run, Scope, Supervisor};
use crate::state::{KeptOutput, Result};

/// Bids for each call, since Redis does nothing else while a script runs.
const BATCH: usize = 100;

impl Supervisor {
    /// Bids for runs with a `route`. Redis queues those that it grants.
    pub(in crate::run) fn dispatch(self: &Arc<Self>, runs: Vec<Run>) {
        if runs.is_empty() {
            return;
        }
        self.spawn(move |supervisor| {
            let of_one_app = runs.chunk_by(|run, next| run.job.id.app == next.job.id.app);
            of_one_app.flat_map(|runs| runs.chunks(BATCH)).for_each(|batch| _ = supervisor.request(batch));
        });
    }

    /// The run whose turn has come, unless it is shared and not this host's to start.
    pub(in crate::run) fn enter(self: &Arc<Self>, run: Run) -> Option<Run> {
        let run = match run.scope {
            Scope::Local => return Some(run),
            Scope::Leased(_) => run,
            Scope::Unclaimed(_) => match self.unfitness(&run) {
                None => self.request(&[run]).pop()?,
                Some(reason) => {
                    self.decline_run(&run, &reason);
                    return None;
                }
            },
        };
        Some(Run { recorded: self.report_if_err(self.enqueue(&run)).is_some(), ..run })
    }

    /// Why the slot is better left to another host.
    fn unfitness(&self, run: &Run) -> Option<String> {
        if run.scope.mode().is_none() {
            // No other host would come for it, so it is claimed and gets a record.
            return None;
        } else if self.closing.requested().is_some() {
            return Some("sched was interrupted".to_owned());
        }
        run.job
            .lock
            .as_ref()
            .and_then(|_| self.owner().and(self.state.store()).err())
            .map(|error| error.to_string())
    }

    pub(super) fn decline_run(&self, run: &Run, reason: &str) {
        self.report(Report::Error(format!("{} did not run here: {reason}", run.job.id)));
        self.report(Report::Elsewhere {
            attempt: run.attempt.clone(),
            reason: "left to other hosts".to_owned(),
        });
    }

    /// Takes runs of one app, and returns those that this supervisor now holds.
    fn request(self: &Arc<Self>, runs: &[Run]) -> Vec<Run> {
        let Some(app) = runs.first().map(|run| &run.job.id.app) else { return Vec::new() };
        let requests: Vec<ClaimRequest> = runs
            .iter()
            .map(|run| ClaimRequest { attempt: &run.attempt, job: &run.job, mode: run.scope.mode() })
            .collect();
        let results = self.cluster.claim(app, &requests).unwrap_or_else(|error| {
            runs.iter().for_each(|run| self.decline_run(run, &error.to_string()));
            Vec::new()
        });
        let mut held = Vec::new();
        for (run, result) in runs.iter().zip(results) {
            match result {
                ClaimResult::Won(parts) => {
                    held.extend(parts.iter().filter_map(|part| self.accept(run, part)))
                }
                ClaimResult::Served => {
                    let reason = "its slot has been served already".to_owned();
                    self.report(Report::Elsewhere { attempt: run.attempt.clone(), reason });
                }
                ClaimResult::OtherZone(zone) => self.decline_run(
                    run,
                    &format!(
                        "this host's zone differs from the other hosts' ({zone}); give the event a `timezone`"
                    ),
                ),
            }
        }
        held
    }

    fn accept(self: &Arc<Self>, run: &Run, won: &SharedRun) -> Option<Run> {
        let attempt = won.attempt(&run.job.id.app);
        match (won.outcome, &won.node) {
            (None, None) => return self.leased(Run { attempt, ..run.clone() }, won),
            (None | Some(Outcome::Running), node) => {
                let reason = format!("queued for the executor {}", node.clone().unwrap_or_default());
                self.report(Report::Waiting { attempt, reason });
            }
            (Some(_), _) => self.finalize_remote(run, won),
        }
        None
    }

    fn leased(self: &Arc<Self>, run: Run, held: &SharedRun) -> Option<Run> {
        let lease = self.keep(&run, held.token()?, run.job.lock.is_some() || held.may_reroute());
        Some(Run { scope: Scope::Leased(lease), ..run })
    }

    /// Starts a run from an executor's queue as this schedule declares it, or else refuses it.
    pub fn execute(self: &Arc<Self>, schedule: &Schedule, app: &Name, taken: &SharedRun) -> Result<()> {
        let attempt = taken.attempt(app);
        let declared = schedule.get(&attempt.event).ok_or("declares no valid event of this name".to_owned());
        let inactive_reason = |event: &Event| {
            event.job.inactive_reason(&self.environment).filter(|_| attempt.trigger.is_timed())
        };
        let refusal = match declared.map(|event| (event, inactive_reason(event))) {
            Ok((event, None)) => {
                let job =
                    Job { sharing: Some(event.job.sharing.unwrap_or_default()), ..Job::clone(&event.job) };
                let run = Run::new(attempt, &Arc::new(job), &schedule.followers);
                self.start_lane(self.leased(run, taken).into_iter().collect());
                return Ok(());
            }
            Ok((_, Some(reason))) => format!("says that {reason}"),
            Err(lack) => lack,
        };
        if let Some(token) = taken.token() {
            let reason =
                format!("refused: the executor {} {refusal}", taken.node.clone().unwrap_or_default());
            let record = taken.record(app);
            let record = Record { started_at: Utc::now(), ..record }.ended(Outcome::Failed, Some(reason));
            self.cluster.record_end(
                app,
                &SharedRun::of(&record, taken.retention(), token),
                None,
                KeptOutput::default(),
            )?;
            self.report(Report::Ended { record: record.into(), excerpt: String::new(), retry_in: None });
        }
        Ok(())
    }
}
