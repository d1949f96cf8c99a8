//! What `sched` contributes to Laravel's own locks: `onOneServer` and `withoutOverlapping`.

use std::time::Duration;

use chrono::{TimeDelta, Utc};

use super::php::Php;
use super::protocol::{Claim, Request};
use crate::model::laravel::LaravelTask;
use crate::model::name::stable_hash;
use crate::model::record::{Outcome, RunId};
use crate::model::run_kind::RunKind;
use crate::run::Run;
use crate::sys::linux;
use crate::sys::process::ProcessOptions;

const UNLOCK_LIMIT: Duration = Duration::from_secs(30);

/// How long Laravel keeps the claim of `onOneServer`, under a key that names only the time of day.
const CLAIM_LIFE: TimeDelta = TimeDelta::hours(1);

/// A past slot must not be mistaken for the same time on another day, nor a rehearsal for the real thing.
pub fn claim_of(Run { attempt, supervisor, .. }: &Run) -> Claim {
    let slot = attempt.slot_or_now();
    let suffix = match attempt.kind {
        RunKind::Rehearsal => format!("-rehearsal-{}", slot.timestamp() / 60),
        _ if Utc::now() - slot >= CLAIM_LIFE => format!("-{}", slot.timestamp() / 60),
        _ => String::new(),
    };
    let server = stable_hash(format!("{} {}", linux::boot_id(), supervisor.state.folder().display()));
    Claim { suffix, server: format!("{server:016x}") }
}

/// Whether that run is on record as over, with no process left.
pub fn has_ended(Run { supervisor, job, .. }: &Run, holder: RunId) -> bool {
    let store = supervisor.state.store();
    let in_redis = || job.sharing.and_then(|_| supervisor.cluster.record(&job.id.app, holder).ok()?);
    let record = store.record(holder).ok().flatten().or_else(in_redis);
    record.is_some_and(|record| record.outcome != Outcome::Running)
        && matches!(store.open_run(holder), Ok(None))
}

/// Frees Laravel's lock for a PHP that may have had no time to. If this fails, the task's next run does it.
pub fn unlock(run: &Run, task: &LaravelTask) {
    if let Ok(mut php) = Php::start(run.context(), &task.app, &[], ProcessOptions::of_helper(UNLOCK_LIMIT)) {
        php.send(&Request::Unlock {
            slot: run.attempt.slot_or_now().timestamp(),
            task: &task.id,
            listed: &task.listed,
            run: run.attempt.id,
        });
        let _ = php.close(UNLOCK_LIMIT, None);
    }
}
