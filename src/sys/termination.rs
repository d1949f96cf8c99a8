//! The end of a tree that has been signalled: the grace, then KILL until nothing is left.

use std::time::{Duration, Instant};

use super::procfs;
use super::signals::Signal;
use super::tree::Tree;

/// How long a process may take to die of KILL, as when it frees much memory, before it counts as a survivor.
const DYING_LIMIT: Duration = Duration::from_secs(5);

/// The same for one that cannot be signalled. It may be following the end of its parent or its pipe.
const OUT_OF_REACH_LIMIT: Duration = Duration::from_millis(200);

pub struct Termination {
    kill_at: Instant,
    pause: Duration,
    last_look: Instant,
}

impl Termination {
    pub fn after(grace: Duration) -> Self {
        let now = Instant::now();
        Self { kill_at: now + grace, pause: Duration::from_millis(1), last_look: now }
    }

    /// Looks at the tree once, and notes its survivors. Gives the time for the next look,
    /// or `None` if the tree has ended.
    pub fn step(&mut self, tree: &mut Tree) -> Option<Instant> {
        // Any snapshot since the last look will do, so that many trees that end at once share them.
        let began = Instant::now();
        let overdue = began.checked_duration_since(self.kill_at);
        let members =
            tree.members_since(overdue.map_or(self.last_look, |_| self.last_look.max(self.kill_at)));
        self.last_look = Instant::now();
        if members.is_empty() {
            tree.findings.survivors.clear();
            return None;
        }
        let Some(overdue) = overdue else {
            self.pause = (self.pause * 2).min(Duration::from_millis(100));
            // On a host with many processes, or under load, looking must leave the job time to end.
            return Some(self.kill_at.min(Instant::now() + self.pause.max(began.elapsed() * 4)));
        };
        members.signal(Signal::KILL);
        // Without /proc, a zombie that nobody reaps looks like a living process.
        if overdue > OUT_OF_REACH_LIMIT && !procfs::can_see_processes() && !members.are_out_of_reach() {
            return None;
        }
        if overdue > DYING_LIMIT || (overdue > OUT_OF_REACH_LIMIT && members.are_out_of_reach()) {
            tree.findings.survivors = members.ids();
        }
        Some(Instant::now() + (overdue / 2).clamp(Duration::from_millis(2), Duration::from_millis(500)))
    }

    /// Waits until the tree has ended, or only survivors are left.
    pub fn finish(mut self, tree: &mut Tree) {
        tree.findings.survivors.clear();
        while let Some(next) = self.step(tree).filter(|_| tree.findings.survivors.is_empty()) {
            std::thread::sleep(next.saturating_duration_since(Instant::now()));
        }
    }
}
