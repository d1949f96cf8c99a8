//! Where a run's claim, lock and record are kept: on this host alone, or also in Redis.
//!
//! [`claim()`] chooses a run's [`Coordinator`] once, and the pipeline then calls that.

mod claim;
mod local;
mod local_pool;
pub(super) mod shared;

use std::io;
use std::time::Duration;

use super::finalize::End;
use super::gate::{Decision, PlaceRequest};
use super::{Cancel, NotStarted, Run};
use crate::model::job::LockRequest;
use crate::model::pause::PauseScope;
use crate::model::reason::Reason;
use crate::model::record::{LastSuccess, Record};
use crate::model::summary::Holder;
use crate::state::{self, ProcessInfo};
use crate::sys::procfs::ProcessId;
pub(super) use claim::{ClaimState, WantedRun, admit, claim, note_queued_parents, send_to_executors};
pub(super) use local::{Local, enqueue};
pub(super) use shared::form_sets;

/// The methods are in the order in which a run comes to them.
pub(super) trait Coordinator: Send {
    /// Why someone has asked for the run to be stopped, if anyone has.
    fn stop_reason(&self, run: &Run) -> Option<Reason>;

    /// Whether that was asked for through Redis. It costs no query.
    fn is_stopped_remotely(&self) -> bool;

    /// The pause that holds the run back at its gates.
    fn pause(&self, run: &Run) -> Option<PauseScope>;

    /// Stores what the run waits for, which `ps` and `status` show.
    fn note_wait(&self, run: &Run, reason: &Reason);

    /// Takes the lock among hosts, which comes before this host's file lock.
    fn lock(&self, run: &Run, request: &LockRequest) -> Result<Decision, Cancel>;

    /// Whether the lock among hosts entitles the run to take the file lock from this holder.
    fn overrides_holder(&self, run: &Run, holder: &Holder) -> state::Result<bool>;

    /// Takes a place in the run's pool, or else joins its queue.
    fn take_place(&self, run: &Run, request: &mut PlaceRequest) -> Result<Decision, Cancel>;

    /// Leaves the queue, and gives back a place that is not in [`Decision::Go`].
    fn leave_pool(&self, run: &Run) -> Result<(), Cancel>;

    /// The attempt may start only if this succeeds. It gives the last success as of now, which saves Redis a call.
    fn record_start(&self, run: &Run, record: &Record) -> Result<LastSuccess, NotStarted>;

    /// The command or a `before` hook may start only if this succeeds.
    fn process_starting(&self, run: &Run) -> io::Result<()>;

    fn process_started(&self, run: &Run, process: &ProcessInfo);

    fn output_written(&self);

    /// If the run's lease has expired, how long its processes have to end.
    fn grace_if_expired(&self, run: &Run) -> Option<Duration>;

    /// These processes have outlived KILL.
    fn note_survivors(&self, survivors: &[ProcessId]);

    fn process_ended(&self, run: &Run);

    /// Records the end, and withdraws from `end` a retry or followers that may not go ahead. Says
    /// whether this host's state now has the end and the retry.
    fn record_end(&self, run: &Run, end: &mut End) -> bool;

    /// Whether the store from which the event's health is read has this run.
    fn has_record(&self, run: &Run) -> bool;

    /// Offers a run that will not start here to `catch_up` or to another executor. `false` if
    /// nobody could take it, so that its end must still be recorded.
    fn give_back(&self, run: &Run, reason: &Reason) -> bool;
}
