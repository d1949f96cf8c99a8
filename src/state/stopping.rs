//! What is known of the processes of a run that is being stopped. Whoever signals them notes it here,
//! so that the supervisor, a later tick and `status` wait for the same processes.

use std::path::PathBuf;
use std::time::Instant;

use super::{OpenRun, Phase, Result, State, Store, entries_in, read_json, remove};
use crate::model::name::EventId;
use crate::model::record::RunId;
use crate::model::summary::Survivors;
use crate::sys::linux;
use crate::sys::tree::{Findings, Tree, TreeId};

impl State {
    fn findings_file(&self, run: RunId) -> PathBuf {
        self.folder.join("stopping").join(run.to_string())
    }

    pub fn findings(&self, run: RunId) -> Findings {
        read_json(&self.findings_file(run)).unwrap_or_default()
    }

    pub fn tree(&self, run: RunId, id: TreeId) -> Tree {
        Tree::new(id, self.findings(run))
    }

    /// `None` for a run that can have no processes. One that has not started has none, and those
    /// of another boot or container are out of sight.
    pub fn tree_of(&self, run: &OpenRun) -> Option<Tree> {
        let id = run.attempt.id;
        let tree = || run.process.as_ref().map_or_else(|| id.tree(), |process| process.tree.clone());
        (run.phase != Phase::Queued && run.boot == linux::boot_id()).then(|| self.tree(id, tree()))
    }

    /// By a reading of /proc from `since` or later, so that one reading serves many runs.
    pub fn has_processes(&self, run: &OpenRun, since: Instant) -> bool {
        self.tree_of(run).is_some_and(|mut tree| !tree.members_since(since).is_empty())
    }

    /// Of one of the event's runs on this host.
    pub fn survivors(&self, event: &EventId) -> Result<Option<Survivors>> {
        let of_run = |run| {
            let living = self.findings(run).survivors.into_iter().filter(|process| process.is_alive());
            let pids: Vec<i32> = living.map(|process| process.pid).collect();
            (!pids.is_empty()).then_some(Survivors { run, host: None, pids })
        };
        Ok(self.query_store(|store| store.started_runs(event))?.into_iter().find_map(of_run))
    }

    pub fn note_findings(&self, run: RunId, findings: &Findings) -> Result<()> {
        self.folder.replace_file(&self.findings_file(run), &serde_json::to_vec(findings).unwrap_or_default())
    }

    pub fn forget_findings(&self, run: RunId) -> Result<()> {
        remove(&self.findings_file(run)).map(drop)
    }

    /// Removes the notes of runs that are no longer open.
    pub fn forget_old_findings(&self, store: &Store) -> Result<()> {
        for entry in entries_in(&self.folder.join("stopping")) {
            let path = entry.path();
            if let Some(run) = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok())
                && store.open_run(run)?.is_none()
            {
                remove(&path)?;
            }
        }
        Ok(())
    }
}
