//! Sending a shared run's result to Redis, and finalizing the runs that Redis itself has ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Lease, RETRY_INTERVAL};
use crate::cluster::{EndReply, SharedRun};
use crate::model::event::{LinkedJobs, Schedule};
use crate::model::job::Job;
use crate::model::name::Name;
use crate::model::record::Outcome;
use crate::output::Tail;
use crate::run::finalize::{End, finalize};
use crate::run::start::start_followers;
use crate::run::{HealthCheck, Report, Run, Supervisor, check_health};
use crate::state::{KeptOutput, LogReader, Result};

/// Leaves in `end` only the retry and the followers that Redis agrees to. If Redis cannot be
/// reached, the result waits in the outbox.
pub(super) fn send_result(run: &Run, lease: &Lease, end: &mut End) {
    let (supervisor, state) = (&run.supervisor, &run.supervisor.state);
    let (app, id) = (&lease.app, end.record.id);
    let result = SharedRun::of(&end.record, run.job.retention, lease.token);
    let output = state.kept_log(id).ok().filter(|kept| !kept.is_empty());
    let output = output.unwrap_or_else(|| KeptOutput::whole(end.tail.bytes()));
    let send = || supervisor.cluster.record_end(app, &result, end.retry.as_ref(), output.clone());
    let reply = send().or_else(|mut error| {
        let bytes = serde_json::to_vec(&result).unwrap_or_default();
        let in_outbox = supervisor.report_if_err(state.add_to_outbox(app, id, &bytes)).is_some();
        let deadline = Instant::now() + supervisor.renewer.term() / 2;
        while Instant::now() < deadline {
            std::thread::sleep(RETRY_INTERVAL);
            match send() {
                // Whoever takes it out of the outbox starts its followers.
                Ok(reply) if !in_outbox || state.remove_from_outbox(app, id)? => return Ok(reply),
                Ok(reply) => return Ok(EndReply { completes: false, ..reply }),
                Err(latest) => error = latest,
            }
        }
        Err(error)
    });
    let reply = reply.unwrap_or_else(|error| {
        let message = format!("{}: the result of run {id} will be sent later: {error}", run.job.id);
        supervisor.report(Report::Error(message));
        EndReply::default()
    });
    end.completes = reply.completes;
    end.retry = end.retry.take().filter(|retry| reply.retry == Some(retry.id));
    lease.state().attempt = end.retry.as_ref().map(|retry| retry.id);
    for ended in &reply.ended {
        finalize_remote(supervisor, &run.job, &run.linked, ended);
    }
}

/// Closes the app's runs whose lease has expired, on any host, and returns how many there were.
pub fn sweep(supervisor: &Arc<Supervisor>, schedule: &Schedule, app: &Name) -> Result<usize> {
    flush_outbox(supervisor, schedule, app)?;
    let ended = supervisor.cluster.sweep(app)?;
    let count = ended.len();
    finalize_swept(supervisor, schedule, app, ended);
    Ok(count)
}

/// Sends the results that have been waiting for Redis. Call it before a sweep, which would record
/// their runs as lost.
pub fn flush_outbox(supervisor: &Arc<Supervisor>, schedule: &Schedule, app: &Name) -> Result<()> {
    let state = &supervisor.state;
    for (id, bytes) in state.outbox_entries(app) {
        let Ok(result) = serde_json::from_slice::<SharedRun>(&bytes) else { continue };
        let reply =
            supervisor.cluster.record_end(app, &result, None, state.kept_log(id).unwrap_or_default())?;
        let attempt = result.attempt(app);
        if state.remove_from_outbox(app, id)?
            && let Some(event) = schedule.successor(&attempt.event)
        {
            if reply.completes {
                start_followers(&Run::new(supervisor, attempt, &event.job, &schedule.linked));
            }
            check_health(
                supervisor,
                [HealthCheck::of_run_end(&event.job, &result.record(app), &Tail::default())],
            );
        }
        finalize_swept(supervisor, schedule, app, reply.ended);
    }
    Ok(())
}

/// Finalizes the runs that a call to Redis has ended, whichever host they were on.
pub fn finalize_swept(supervisor: &Arc<Supervisor>, schedule: &Schedule, app: &Name, ended: Vec<SharedRun>) {
    for ended in ended.into_iter().filter(|ended| ended.attempt(app).kind.keeps_record()) {
        match schedule.successor(&ended.attempt(app).event) {
            Some(event) => finalize_remote(supervisor, &event.job, &schedule.linked, &ended),
            None => supervisor.report(Report::ended_without_output(ended.record(app), None)),
        }
    }
}

/// The hooks and notifications of a run that Redis has ended, and that has no supervisor.
pub(super) fn finalize_remote(
    supervisor: &Arc<Supervisor>,
    job: &Arc<Job>,
    linked: &LinkedJobs,
    ended: &SharedRun,
) {
    let record = ended.record(&job.id.app);
    if ended.abandoned {
        supervisor.warn(&job.id, record.summary());
    }
    if ended.abandoned || ended.retry.is_some() {
        return supervisor.report(Report::ended_without_output(record, ended.retry.map(|_| Duration::ZERO)));
    }
    let (run, completes) = (Run::new(supervisor, record.attempt(), job, linked), ended.completes);
    supervisor.spawn(move |supervisor| {
        let mut tail = Tail::default();
        if record.outcome == Outcome::Lost {
            let output = supervisor.cluster.output(&record.app, record.id).unwrap_or_default();
            tail.push(&LogReader::new(record.id).advance(output));
        }
        finalize(&run, End { completes, ..End::new(record, tail) }, None);
    });
}
