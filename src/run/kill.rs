//! Stopping a run that another process, or another thread, supervises.

use std::time::{Duration, Instant};

use crate::model::reason::Reason;
use crate::model::record::RunId;
use crate::state::{Phase, Result, State};
use crate::sys::signals::Signal;

/// Sends TERM to the run's group and KILL after its `kill_after`, and waits until the run is
/// closed. A run that has not started is cancelled when its supervisor next looks at it.
pub fn kill_run(state: &State, id: RunId, reason: &Reason) -> Result<()> {
    let store = state.store()?;
    store.request_stop(id, reason)?;
    let mut deadline = Instant::now() + Duration::from_secs(2);
    while let Some(run) = store.open_run(id)? {
        if let Some((group, process)) = run.group().zip(run.process) {
            group.signal(Signal::TERM);
            group.end_by(Instant::now() + process.kill_after);
            if group.is_alive() {
                break;
            }
            deadline = Instant::now() + Duration::from_secs(2);
        } else if run.phase == Phase::Orphaned || !state.is_alive(run.owner) || Instant::now() > deadline {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
