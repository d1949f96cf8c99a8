//! All the processes that one command has started, wherever they have gone.
//!
//! A process belongs to the tree if it carries the tree's [`Mark`], and never if it carries another.
//! `su` and `sudo` remove the mark, so a process without one is judged by other signs: its parent, its
//! group or session, its `SCHED_RUN_ID`, and whether it holds the job's pipe or lock.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags, fcntl_setfl, fstat, open};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, kill_process, kill_process_group, pidfd_send_signal, test_kill_process,
    test_kill_process_group,
};
use serde::{Deserialize, Serialize};

use super::linux;
use super::mark::Mark;
use super::procfs::{self, Entry, ProcessId, ProcessStatus, Snapshot};

/// What tells a tree's processes from all others. Any process can find the tree by it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TreeId {
    /// The process that was started. Nothing older belongs to the tree.
    pub leader: Option<ProcessId>,
    pub marks: Vec<Mark>,
    /// The value of `SCHED_RUN_ID`, which the lock's file also names.
    pub run_id: Option<String>,
    /// The inode of the pipe for its output.
    pub pipe: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_memory: u64,
}

impl Usage {
    pub fn max(self, other: Self) -> Self {
        Self { cpu: self.cpu.max(other.cpu), peak_memory: self.peak_memory.max(other.peak_memory) }
    }
}

/// What one who stops a tree has learnt, and others could not learn afterwards.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    /// The members without a mark. The end of their parent may leave no other sign.
    unmarked: HashSet<ProcessId>,
    /// The members that have outlived KILL.
    pub survivors: Vec<ProcessId>,
    pub usage: Usage,
}

pub struct Tree {
    id: TreeId,
    pub findings: Findings,
    /// The groups and sessions that members have founded, for as long as a member is in them.
    groups: HashSet<i32>,
    /// Processes that have shown none of the costly signs, and are not asked again.
    strangers: HashSet<ProcessId>,
    /// The processor time of the leader, once its parent has waited for it.
    reaped_cpu: Duration,
}

/// The living members of a tree at one moment, oldest first.
pub struct Members {
    statuses: Vec<ProcessStatus>,
    /// The process groups that also hold a process which is no member.
    mixed_groups: HashSet<i32>,
    /// Where /proc cannot be used, the leader's group is all that can be reached.
    unseen_group: Option<Pid>,
}

impl Tree {
    pub fn new(id: TreeId, findings: Findings) -> Self {
        Self { id, findings, groups: HashSet::new(), strangers: HashSet::new(), reaped_cpu: Duration::ZERO }
    }

    /// For the leader's parent, which knows that the leader's group is the tree's.
    pub(super) fn of_child(id: TreeId, leader: Pid) -> Self {
        Self { groups: [leader.as_raw_pid()].into(), ..Self::new(id, Findings::default()) }
    }

    pub fn id(&self) -> &TreeId {
        &self.id
    }

    pub fn learn(&mut self, findings: Findings) {
        self.findings.unmarked.extend(findings.unmarked);
        self.findings.usage = self.findings.usage.max(findings.usage);
    }

    pub(super) fn note_reaped(&mut self, usage: Usage) {
        (self.reaped_cpu, self.findings.usage) = (usage.cpu, self.findings.usage.max(usage));
    }

    pub fn members(&mut self) -> Members {
        self.members_since(Instant::now())
    }

    /// As they were at `since` or later.
    pub fn members_since(&mut self, since: Instant) -> Members {
        self.members_in(&Snapshot::since(since))
    }

    /// For those who ask often: a process that was seen a moment ago counts as alive.
    pub fn was_just_alive(&mut self) -> bool {
        let recently = Instant::now().checked_sub(Duration::from_millis(100));
        recently.is_some_and(|since| !self.members_since(since).is_empty()) || !self.members().is_empty()
    }

    /// Notes the members' memory, and says whether it is more than `limit`.
    pub(super) fn exceeds(&mut self, limit: u64, snapshot: &Snapshot) -> bool {
        let members = self.members_in(snapshot).statuses;
        let peak = &mut self.findings.usage.peak_memory;
        // The resident size is free to read, and never less than the proportional one.
        if members.iter().map(|status| status.resident_bytes).sum::<u64>() <= limit.min(*peak) {
            return false;
        }
        // Another account's process shows only its resident size.
        let size = |status: &ProcessStatus| {
            procfs::proportional_bytes(status.id.pid)
                .or_else(|| Some(procfs::process_status(status.id.pid)?.resident_bytes))
        };
        let total: u64 = members.iter().filter_map(size).sum();
        *peak = total.max(*peak);
        total > limit
    }

    fn members_in(&mut self, snapshot: &Snapshot) -> Members {
        let first = self.id.leader.map_or(0, |leader| {
            snapshot.entries.partition_point(|entry| entry.status.id.is_older_than(leader))
        });
        let members = self.select(&snapshot.entries[first..]);
        let pids: HashSet<i32> = members.iter().map(|entry| entry.status.id.pid).collect();
        let usage = Usage {
            cpu: self.reaped_cpu + members.iter().map(|entry| entry.status.cpu).sum::<Duration>(),
            peak_memory: members.iter().map(|entry| entry.status.resident_bytes).max().unwrap_or(0),
        };
        self.findings.usage = self.findings.usage.max(usage);
        let unmarked = members.iter().filter(|entry| entry.mark().is_none());
        self.findings.unmarked = unmarked.map(|entry| entry.status.id).collect();

        let only_group = self.groups.iter().next().filter(|_| !procfs::can_see_processes());
        let unseen_group = only_group.and_then(|group| Pid::from_raw(*group));
        if unseen_group.is_none() {
            let used = members.iter().flat_map(|entry| [entry.status.group, entry.status.session]);
            self.groups = used.filter(|group| self.groups.contains(group)).collect();
        }
        let own_groups: HashSet<i32> = members.iter().map(|entry| entry.status.group).collect();
        let others = snapshot.entries.iter().map(|entry| &entry.status);
        let others =
            others.filter(|status| own_groups.contains(&status.group) && !pids.contains(&status.id.pid));
        Members {
            mixed_groups: others.map(|status| status.group).collect(),
            statuses: members
                .iter()
                .map(|entry| &entry.status)
                .filter(|status| !status.is_zombie)
                .cloned()
                .collect(),
            unseen_group: unseen_group.filter(|group| test_kill_process_group(*group) != Err(Errno::SRCH)),
        }
    }

    /// The members among these, zombies included.
    fn select<'a>(&mut self, candidates: &'a [Entry]) -> Vec<&'a Entry> {
        let known_strangers = std::mem::take(&mut self.strangers);
        let (mut members, mut others_pids) = (Vec::new(), HashSet::new());
        for entry in candidates {
            let ProcessStatus { id, parent, group, session, .. } = entry.status;
            let is_leader = self.id.leader == Some(id);
            let mark_is_own = entry.mark().map(|mark| self.id.marks.contains(&mark));
            // Another run's, or a supervisor, or what one of those has started.
            let is_others = mark_is_own
                .map_or_else(|| others_pids.contains(&parent) || entry.is_hidden_command(), |is_own| !is_own);
            if id.pid as u32 == std::process::id() || (is_others && !is_leader) {
                others_pids.insert(id.pid);
            } else if is_leader
                || mark_is_own.is_some()
                || self.findings.unmarked.contains(&id)
                || [parent, group, session].iter().any(|pid| self.groups.contains(pid))
                || (!known_strangers.contains(&id) && self.has_inherited_from_job(entry))
            {
                // Its children will name its pid as their parent, and perhaps as their group or session.
                self.groups.insert(id.pid);
                self.groups.extend(self.id.leader.map(|leader| leader.pid).filter(|leader| *leader == group));
                members.push(entry);
            } else {
                self.strangers.insert(id);
            }
        }
        members
    }

    fn has_inherited_from_job(&self, entry: &Entry) -> bool {
        let run_id = self.id.run_id.as_deref();
        if entry.run_id().is_some() {
            return entry.run_id() == run_id;
        }
        let Some(pipe) = self.id.pipe else { return false };
        entry.descriptors().iter().any(|descriptor| {
            let is_runs_lock = || {
                descriptor.held_lock().zip(run_id).is_some_and(|((_, lock), run_id)| lock.contains(run_id))
            };
            // A `sched list` that is checking the lock has it too, for an instant.
            descriptor.is_pipe(pipe) || (is_runs_lock() && descriptor.is_inheritable())
        })
    }
}

impl Members {
    pub fn is_empty(&self) -> bool {
        self.statuses.is_empty() && self.unseen_group.is_none()
    }

    pub fn ids(&self) -> Vec<ProcessId> {
        let unseen = self.unseen_group.map(|group| ProcessId { started: 0, pid: group.as_raw_pid() });
        self.statuses.iter().map(|status| status.id).chain(unseen).collect()
    }

    /// The reading end of a pipe to which one of them writes.
    pub fn open_pipe(&self, inode: u64) -> Option<OwnedFd> {
        let mut descriptors = self.statuses.iter().flat_map(|status| procfs::descriptors(status.id.pid));
        let path = descriptors.find(|descriptor| descriptor.is_pipe(inode))?.path;
        // Opening must not wait for a writer, but reading must.
        let pipe = open(path, OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY, Mode::empty()).ok()?;
        fcntl_setfl(&pipe, OFlags::empty()).ok()?;
        (fstat(&pipe).ok()?.st_ino == inode).then_some(pipe)
    }

    /// Whether this process may signal none of them.
    pub(super) fn are_out_of_reach(&self) -> bool {
        let mut pids = self.ids().into_iter().filter_map(|id| Pid::from_raw(id.pid));
        pids.all(|pid| test_kill_process(pid) == Err(Errno::PERM))
    }

    /// Parents get it first, so that none goes on to its next command because its child has ended.
    /// Sending fails only if the process has ended or is out of reach, which the next look shows.
    pub fn signal(&self, signal: Signal) {
        // A stopped process acts on nothing until it continues.
        let signals = [signal, Signal::CONT];
        let to_group = |group| signals.iter().for_each(|signal| _ = kill_process_group(group, *signal));
        self.unseen_group.into_iter().for_each(to_group);
        let mut signalled_groups = HashSet::new();
        for status in &self.statuses {
            if signalled_groups.contains(&status.group) {
                continue;
            }
            let Some(pid) = Pid::from_raw(status.id.pid) else { continue };
            // Opened before the check, so that the signal cannot reach a successor to the pid.
            let descriptor = linux::process_descriptor(pid);
            let Some(now) = procfs::process_status(status.id.pid).filter(|now| now.id == status.id) else {
                continue;
            };
            // A signal to a whole group also reaches a child that is being forked.
            let is_whole = now.group == status.group && !self.mixed_groups.contains(&status.group);
            match (Pid::from_raw(status.group).filter(|_| is_whole && status.group > 1), descriptor) {
                (Some(group), _) => {
                    signalled_groups.insert(status.group);
                    to_group(group);
                }
                (None, Some(pidfd)) => {
                    signals.iter().for_each(|signal| _ = pidfd_send_signal(&pidfd, *signal))
                }
                (None, None) => signals.iter().for_each(|signal| _ = kill_process(pid, *signal)),
            }
        }
    }
}
