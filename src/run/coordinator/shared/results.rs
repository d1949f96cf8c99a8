//! Telling Redis how a shared run ended, and following up the ends that Redis tells of.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Lease;
use crate::cluster::{EndReply, SharedRun};
use crate::model::event::Schedule;
use crate::model::name::Name;
use crate::model::record::Outcome;
use crate::run::finalize::End;
use crate::run::{Report, Run, Scope, Supervisor};
use crate::state::{KeptOutput, LogReader, Result};
use crate::sys::process::Tail;

impl Supervisor {
    /// Leaves in `end` only what Redis agrees to. If it stays silent, the result waits in the outbox.
    pub(in crate::run) fn deliver(self: &Arc<Self>, run: &Run, lease: &Lease, end: &mut End) {
        let (app, id) = (&lease.app, end.record.id);
        let result = SharedRun::of(&end.record, run.job.retention, lease.token);
        let output = self.state.kept_log(id).ok().filter(|kept| !kept.is_empty());
        let output = output.unwrap_or_else(|| KeptOutput::whole(end.tail.bytes()));
        let send = || self.cluster.record_end(app, &result, end.retry.as_ref(), output.clone());
        let receipt = send().or_else(|mut error| {
            let posted = self.report_if_err(self.state.add_to_outbox(
                app,
                id,
                &serde_json::to_vec(&result).unwrap_or_default(),
            ));
            let deadline = Instant::now() + self.renewer.term() / 2;
            while Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(250));
                match send() {
                    // Whoever takes it out of the outbox starts its followers.
                    Ok(receipt) if posted.is_none() || self.state.remove_from_outbox(app, id)? => {
                        return Ok(receipt);
                    }
                    Ok(receipt) => return Ok(EndReply { completes: false, ..receipt }),
                    Err(latest) => error = latest,
                }
            }
            Err(error)
        });
        let receipt = receipt.unwrap_or_else(|error| {
            self.report(Report::Error(format!(
                "{}: the result of run {id} will be sent later: {error}",
                run.job.id
            )));
            EndReply::default()
        });
        end.completes = receipt.completes;
        end.retry.take_if(|retry| receipt.retry != Some(retry.id));
        lease.terms().attempt = end.retry.as_ref().map(|retry| retry.id);
        receipt.ended.iter().for_each(|ended| self.finalize_remote(run, ended));
    }

    /// Closes the app's runs whose lease has run out, on any host, and returns how many there were.
    pub fn sweep(self: &Arc<Self>, schedule: &Schedule, app: &Name) -> Result<usize> {
        self.flush_outbox(schedule, app)?;
        let ended = self.cluster.sweep(app)?;
        let count = ended.len();
        self.finalize_swept(schedule, app, ended);
        Ok(count)
    }

    /// Sends the results that have been waiting for Redis. It goes before a sweep, which would
    /// take their runs for lost.
    pub fn flush_outbox(self: &Arc<Self>, schedule: &Schedule, app: &Name) -> Result<()> {
        for (id, bytes) in self.state.outbox_entries(app) {
            let Ok(result) = serde_json::from_slice::<SharedRun>(&bytes) else { continue };
            let receipt =
                self.cluster.record_end(app, &result, None, self.state.kept_log(id).unwrap_or_default())?;
            let attempt = result.attempt(app);
            if self.state.remove_from_outbox(app, id)?
                && let Some(event) = schedule.get(&attempt.event)
            {
                if receipt.completes {
                    self.start_followers(&Run::new(attempt, &event.job, &schedule.followers));
                }
                self.alert_if_changed(&event.job, None);
            }
            self.finalize_swept(schedule, app, receipt.ended);
        }
        Ok(())
    }

    /// For a run that has not started and will not here. Redis passes it on if it can.
    pub(in crate::run) fn give_back(self: &Arc<Self>, run: &Run, lease: &Lease, reason: &str) {
        self.let_go(run);
        match self.cluster.give_back(&run.attempt, lease.token, reason) {
            Ok(ended) if ended.is_empty() => {
                self.report(Report::Waiting {
                    attempt: run.attempt.clone(),
                    reason: "passed to another executor".to_owned(),
                });
            }
            Ok(ended) => ended.iter().for_each(|ended| self.finalize_remote(run, ended)),
            Err(error) => self.decline_run(run, &error.to_string()),
        }
    }

    pub(in crate::run) fn forfeit(&self, run: &Run, reason: &str) {
        self.let_go(run);
        self.decline_run(run, reason);
    }

    fn let_go(&self, run: &Run) {
        run.lease().inspect(|lease| lease.terms().attempt = None);
        if run.recorded {
            self.report_if_err(self.state.store().and_then(|store| store.dequeue(run.attempt.id)));
        }
    }

    /// Follows up the runs that a call to Redis has ended, whichever host they were on.
    pub fn finalize_swept(self: &Arc<Self>, schedule: &Schedule, app: &Name, ended: Vec<SharedRun>) {
        for ended in ended {
            let attempt = ended.attempt(app);
            match schedule.get(&attempt.event) {
                Some(event) => {
                    self.finalize_remote(&Run::new(attempt, &event.job, &schedule.followers), &ended)
                }
                None => self.report(Report::Ended {
                    record: ended.record(app).into(),
                    excerpt: String::new(),
                    retry_in: None,
                }),
            }
        }
    }

    /// The hooks and notifications of a run of the same event as `like`, which no supervisor has.
    pub(super) fn finalize_remote(self: &Arc<Self>, like: &Run, ended: &SharedRun) {
        let record = ended.record(&like.job.id.app);
        if ended.abandoned {
            self.warn(&like.job.id, record.summary());
        }
        if ended.abandoned || ended.retry.is_some() {
            let retry_in = ended.retry.map(|_| Duration::ZERO);
            return self.report(Report::Ended { record: record.into(), excerpt: String::new(), retry_in });
        }
        let run = Run { attempt: record.attempt(), recorded: false, scope: Scope::Local, ..like.clone() };
        let completes = ended.completes;
        self.spawn(move |supervisor| {
            let mut tail = Tail::default();
            if record.outcome == Outcome::Lost {
                let output = supervisor.cluster.output(&record.app, record.id).unwrap_or_default();
                tail.push(&LogReader::new(record.id).advance(output));
            }
            supervisor.finalize(&run, None, End { completes, ..End::new(record, tail) }, None);
        });
    }
}
