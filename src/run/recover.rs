//! Closing the runs of supervisors that have died, by a tick or by `sched finish`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::finalize::End;
use super::{Report, Run, Supervisor};
use crate::model::event::Schedule;
use crate::model::job::Job;
use crate::model::name::{MutexId, Name};
use crate::model::record::{Outcome, Record, RunId};
use crate::state::{LogReader, OpenRun, Phase, Released, Result, Store, UnsupervisedRuns};
use crate::sys::linux;
use crate::sys::process::{Exit, Tail};
use crate::sys::signals::Signal;

/// What `finish` found and did.
pub struct Finished {
    pub released: Released,
    pub closed: Vec<Record>,
}

impl Supervisor {
    /// Records the lost runs of the apps that `ours` accepts, whose hooks the schedule has, and
    /// stops any app's orphans that are past their timeout. Returns how many it closed.
    pub fn recover(self: &Arc<Self>, schedule: &Schedule, ours: impl Fn(&Name) -> bool) -> usize {
        let recover = || {
            let dead = self.state.dead_owners();
            let mut closed = 0;
            let mut overdue = Vec::new();
            for run in self.unattended_runs()? {
                if ours(&run.attempt.event.app) {
                    closed += usize::from(self.close_unattended(&run, schedule, None)?.is_some());
                }
                match run.group().zip(run.process) {
                    None => self.state.store()?.forget_orphan(run.attempt.id)?,
                    Some((group, process))
                        if process.deadline.is_some_and(|deadline| deadline <= Utc::now()) =>
                    {
                        group.signal(Signal::TERM);
                        self.warn(
                            &run.attempt.event,
                            format!("stopping the lost run {}: it is past its timeout", run.attempt.id),
                        );
                        self.spawn(move |_| group.end_by(Instant::now() + process.kill_after));
                        overdue.push(group);
                    }
                    Some(_) => {}
                }
            }
            for (run, event, owner) in
                self.state.existing_store()?.map_or(Ok(Vec::new()), Store::finalizing_runs)?
            {
                if ours(&event.app)
                    && !self.state.is_alive(owner)
                    && self.state.store()?.end_finalizing(run)?
                {
                    let lost = "its hooks, `then_run` and notifications may not all have run";
                    self.warn(
                        &event,
                        format!("the supervisor of run {run} died after the run had ended; {lost}"),
                    );
                }
            }
            // One that ends promptly frees its lock in time for this tick.
            let deadline = Instant::now() + Duration::from_secs(1);
            overdue.into_iter().for_each(|group| _ = group.await_end(deadline));
            dead.into_iter().try_for_each(|owner| self.state.forget_owner(owner))?;
            Ok(closed)
        };
        self.report_if_err(recover()).unwrap_or(0)
    }

    /// Releases a lock, and closes the runs under it whose supervisor has died. With `only`, it
    /// touches no other run.
    pub fn finish_lock(
        self: &Arc<Self>,
        mutex: &MutexId,
        code: Option<u8>,
        only: Option<RunId>,
        schedule: &Schedule,
    ) -> Result<Finished> {
        let mut released = self.state.release_lock(mutex, only)?;
        let mut closed = Vec::new();
        let jobs = schedule.events.iter().map(|event| &event.job);
        let jobs: Vec<_> =
            jobs.filter(|job| job.mutex().map_or(job.id == mutex.0, |held| held == *mutex)).collect();
        let shared = jobs.iter().copied().find(|job| job.sharing.is_some());
        if shared.is_some() || (jobs.is_empty() && self.cluster.options.url.is_some()) {
            let result = code.map(|code| (code, verdict_on(code.into(), shared)));
            let (shared_upkeep, ended) = self.cluster.release_lock(mutex, only, result)?;
            if !matches!(shared_upkeep, Released::WasFree) {
                released = shared_upkeep;
            }
            closed.extend(ended.iter().map(|run| run.record(&mutex.0.app)));
            self.finalize_swept(schedule, &mutex.0.app, ended);
        }
        for run in self.unattended_runs()? {
            let named = run.mutex.as_ref().map_or(run.attempt.event == mutex.0, |held| held == mutex);
            if named && run.phase == Phase::Running && only.is_none_or(|only| only == run.attempt.id) {
                closed.extend(self.close_unattended(&run, schedule, code)?);
            }
        }
        Ok(Finished { released, closed })
    }

    fn unattended_runs(&self) -> Result<Vec<OpenRun>> {
        let Some(store) = self.state.existing_store()? else { return Ok(Vec::new()) };
        let mut alive = HashMap::new();
        for run in store.open_runs()? {
            alive.entry(run.owner).or_insert_with(|| self.state.is_alive(run.owner));
        }
        // Read again: before it went, an owner may have started a run or handed it on.
        Ok(store.open_runs()?.into_iter().filter(|run| alive.get(&run.owner) == Some(&false)).collect())
    }

    /// The record, if this call was the one to close the run.
    fn close_unattended(
        self: &Arc<Self>,
        open: &OpenRun,
        schedule: &Schedule,
        code: Option<u8>,
    ) -> Result<Option<Record>> {
        let store = self.state.store()?;
        let attempt = &open.attempt;
        // After a power cut, the record of a start may be missing although the job did start.
        let never_started = open.phase == Phase::Queued
            && attempt.number == 1
            && open.boot == linux::boot_id()
            && self.state.was_reliable(open.owner);
        if open.phase == Phase::Orphaned {
            return Ok(None);
        } else if attempt.shared && open.phase == Phase::Queued {
            return store.dequeue(attempt.id).map(|()| None);
        } else if never_started {
            let reason = "never started: its tick died first".to_owned();
            let record = Record::begin(attempt).ended(Outcome::Skipped, Some(reason));
            let closed = store.abandon(&record)?.then_some(record);
            return Ok(closed.inspect(|record| self.warn(&attempt.event, record.summary())));
        }

        let job = schedule.get(&attempt.event).map(|event| &event.job);
        let group = open.group();
        let mut record = store.record(attempt.id)?.unwrap_or_else(|| Record::begin(attempt));
        let (outcome, reason) = match code.map(i32::from) {
            Some(code) => {
                record.set_exit(Exit::Code(code));
                verdict_on(code, job)
            }
            None if group.is_some() => {
                (Outcome::Lost, format!("{}; the job itself went on", UnsupervisedRuns::REASON))
            }
            None => (Outcome::Lost, UnsupervisedRuns::REASON.to_owned()),
        };
        let record = record.ended(outcome, Some(reason));
        let closed = if group.is_some() { store.orphan(&record)? } else { store.close(&record, None)? };
        if !closed {
            return Ok(None);
        }
        self.report_if_err(self.state.seal_log(record.id));
        if attempt.shared {
            // This is only a copy. Whoever finds its lease run out tells of the loss.
            return Ok(None);
        }
        let mut tail = Tail::default();
        tail.push(&LogReader::new(record.id).read(&self.state).unwrap_or_default());
        match job.map(|job| Run::new(attempt.clone(), job, &schedule.followers)) {
            Some(run) => {
                let record = record.clone();
                self.spawn(move |supervisor| supervisor.finalize(&run, None, End::new(record, tail), None));
            }
            None => self.report(Report::Ended {
                record: record.clone().into(),
                excerpt: tail.excerpt(),
                retry_in: None,
            }),
        }
        Ok(Some(record))
    }
}

/// What a code that was given to `finish` means for this job.
fn verdict_on(code: i32, job: Option<&Arc<Job>>) -> (Outcome, String) {
    let succeeded = job.map_or(code == 0, |job| job.is_success(code));
    (
        if succeeded { Outcome::Succeeded } else { Outcome::Failed },
        format!("closed by `finish` with exit code {code}"),
    )
}
