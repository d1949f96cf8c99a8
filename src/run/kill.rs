//! Stopping a run that another process, or another thread, supervises.

use std::time::{Duration, Instant};

use crate::model::reason::Reason;
use crate::model::record::RunId;
use crate::state::{Phase, Result, State};
use crate::sys::procfs::ProcessId;
use crate::sys::signals::Signal;
use crate::sys::termination::Termination;
use crate::sys::tree::Tree;

/// Sends TERM to the run's processes and KILL after its `kill_after`, and waits until the run is
/// closed. A run that has not started is cancelled when its supervisor next looks at it.
pub fn kill_run(state: &State, id: RunId, reason: &Reason) -> Result<()> {
    let store = state.store();
    store.request_stop(id, reason)?;
    let mut deadline = Instant::now() + Duration::from_secs(2);
    while let Some(run) = store.open_run(id)? {
        let is_supervised = run.phase != Phase::Orphaned && state.is_alive(run.owner);
        // A supervisor that has not noted its process yet is about to.
        let tree = state.tree_of(&run).filter(|_| run.process.is_some() || !is_supervised);
        if let Some(stopping) = tree.and_then(|tree| Stopping::begin(state, id, tree)) {
            if !stopping.finish(state, run.kill_after()).is_empty() {
                break;
            }
            deadline = Instant::now() + Duration::from_secs(2);
        } else if !is_supervised || Instant::now() > deadline {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// A run's processes that have been sent TERM by someone other than their parent.
pub(super) struct Stopping {
    run: RunId,
    tree: Tree,
}

impl Stopping {
    /// `None` if none of them lives.
    pub fn begin(state: &State, run: RunId, mut tree: Tree) -> Option<Self> {
        let members = Some(tree.members()).filter(|members| !members.is_empty())?;
        // Noted first, since the signal may end the parent by which a process was found. Stopping
        // them matters more than the note.
        let _ = state.note_findings(run, &tree.findings);
        members.signal(Signal::TERM);
        Some(Self { run, tree })
    }

    /// Sends KILL after the grace, and gives the processes that outlive it.
    pub fn finish(mut self, state: &State, grace: Duration) -> Vec<ProcessId> {
        Termination::after(grace).finish(&mut self.tree);
        if !self.tree.findings.survivors.is_empty() {
            let _ = state.note_findings(self.run, &self.tree.findings);
        }
        self.tree.findings.survivors
    }
}
