//! What /proc says of processes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::lock_unpoisoned;
use super::mark::Mark;

/// Names one process for a whole boot, which a pid alone does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    /// Clock ticks since boot.
    pub started: i64,
    pub pid: i32,
}

impl ProcessId {
    pub fn is_alive(self) -> bool {
        process_status(self.pid).is_some_and(|status| status.id == self && !status.is_zombie)
    }

    /// Within one clock tick the lower pid is the older, unless the pids wrapped around between the two.
    pub fn is_older_than(self, other: Self) -> bool {
        if self.started != other.started {
            return self.started < other.started;
        }
        if self.pid.abs_diff(other.pid) > pid_max() / 2 { self.pid > other.pid } else { self.pid < other.pid }
    }
}

fn pid_max() -> u32 {
    static PID_MAX: LazyLock<Option<u32>> =
        LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/pid_max").ok()?.trim().parse().ok());
    PID_MAX.unwrap_or(32_768)
}

#[derive(Clone, Debug)]
pub struct ProcessStatus {
    pub id: ProcessId,
    pub name: String,
    pub is_zombie: bool,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// With that of the children that it has waited for.
    pub cpu: Duration,
    pub resident_bytes: u64,
}

/// `false` where /proc is missing, or shows the processes of another PID namespace.
pub fn can_see_processes() -> bool {
    static OURS: LazyLock<bool> = LazyLock::new(|| {
        fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == &*std::process::id().to_string())
    });
    *OURS
}

pub fn process_status(pid: i32) -> Option<ProcessStatus> {
    can_see_processes().then(|| read_status(pid))?
}

/// When PID 1 of this namespace started, even if /proc is an outer namespace's.
pub(super) fn start_of_init() -> Option<i64> {
    let outer_pid = || {
        let init = super::linux::process_descriptor(rustix::process::Pid::INIT)?;
        labelled_number(&fs::read_to_string(format!("/proc/self/fdinfo/{}", init.as_raw_fd())).ok()?, "Pid:")
    };
    Some(read_status(if can_see_processes() { 1 } else { outer_pid()? as i32 })?.id.started)
}

/// By the pid that /proc itself uses.
pub(super) fn read_status(pid: i32) -> Option<ProcessStatus> {
    let text = read_short(pid, "stat")?;
    let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<&str> = rest.split_ascii_whitespace().take(22).collect();
    let number = |index: usize| fields.get(index)?.parse::<i64>().ok();
    let ticks = (11..=14).map(number).sum::<Option<i64>>()?.unsigned_abs();
    Some(ProcessStatus {
        id: ProcessId { started: number(19)?, pid },
        name: name.to_owned(),
        // A process whose first thread has ended also shows as Z, but has other threads.
        is_zombie: matches!(*fields.first()?, "Z" | "X") && number(17)? <= 1,
        parent: number(1)? as i32,
        group: number(2)? as i32,
        session: number(3)? as i32,
        cpu: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
        resident_bytes: number(21)?.unsigned_abs() * rustix::param::page_size() as u64,
    })
}

/// One read is enough for these files, and a snapshot reads thousands.
fn read_short(pid: i32, name: &str) -> Option<String> {
    let mut buffer = [MaybeUninit::uninit(); 2048];
    let (bytes, _) = rustix::io::read(File::open(format!("/proc/{pid}/{name}")).ok()?, &mut buffer).ok()?;
    Some(String::from_utf8_lossy(bytes).into_owned())
}

/// Its `cmdline` or its `environ`.
pub fn words(pid: i32, name: &str) -> Option<Vec<String>> {
    let bytes = fs::read(format!("/proc/{pid}/{name}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect())
}

pub fn working_folder(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub fn program(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

/// The first number on the line that starts with `label`.
fn labelled_number(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

/// The proportional set size, in which a page that processes share is divided among them.
pub fn proportional_bytes(pid: i32) -> Option<u64> {
    Some(labelled_number(&read_short(pid, "smaps_rollup")?, "Pss:")? * 1024)
}

pub(super) fn own_peak_bytes() -> Option<u64> {
    Some(labelled_number(&fs::read_to_string("/proc/self/status").ok()?, "VmHWM:")? * 1024)
}

fn mark_of(pid: i32) -> Option<Mark> {
    Mark::from_limit(labelled_number(&read_short(pid, "limits")?, "Max file locks")?)
}

fn pids() -> impl Iterator<Item = i32> {
    let entries = can_see_processes().then(|| fs::read_dir("/proc").ok()).flatten();
    entries.into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// A descriptor that some process has open.
pub struct Descriptor {
    pid: i32,
    /// Opening this opens the same file, even if it has been deleted.
    pub path: PathBuf,
    pub target: String,
}

impl Descriptor {
    pub fn is_pipe(&self, inode: u64) -> bool {
        self.target.strip_prefix("pipe:[").and_then(|rest| rest.strip_suffix(']')?.parse().ok())
            == Some(inode)
    }

    /// Whether it would pass an `exec`, which none that `sched` has opened for itself does.
    pub fn is_inheritable(&self) -> bool {
        let flags = || {
            i32::from_str_radix(self.info()?.lines().find_map(|line| line.strip_prefix("flags:"))?.trim(), 8)
                .ok()
        };
        flags().is_some_and(|flags| flags & libc::O_CLOEXEC == 0)
    }

    fn info(&self) -> Option<String> {
        read_short(self.pid, &format!("fdinfo/{}", self.path.file_name()?.to_str()?))
    }

    /// The inode and the content of the `.lock` file that it holds locked, if it holds one.
    pub fn held_lock(&self) -> Option<(u64, String)> {
        self.target.trim_end_matches(" (deleted)").strip_suffix(".lock")?;
        let file = self.info()?.contains("FLOCK").then(|| fs::metadata(&self.path).ok())??;
        // Reading anything but a small plain file could hang.
        let is_small = file.is_file() && file.len() < 1 << 16;
        Some((file.ino(), is_small.then(|| fs::read_to_string(&self.path).ok())??))
    }
}

pub fn descriptors(pid: i32) -> impl Iterator<Item = Descriptor> {
    fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().filter_map(move |entry| {
        let target = fs::read_link(entry.path()).ok()?.to_string_lossy().into_owned();
        Some(Descriptor { pid, path: entry.path(), target })
    })
}

/// For a file that this account cannot open. In doubt it counts as locked.
pub fn is_locked(path: &Path) -> bool {
    let (Ok(file), Ok(locks)) = (fs::metadata(path), fs::read_to_string("/proc/locks")) else { return true };
    locks.contains(&format!(":{} ", file.ino()))
}

/// Those of every process that this one may look into.
pub fn all_descriptors() -> impl Iterator<Item = Descriptor> {
    pids().flat_map(descriptors)
}

/// A process in a snapshot. What is costly to read is read once, and only if someone asks.
pub struct Entry {
    pub status: ProcessStatus,
    mark: OnceLock<Option<Mark>>,
    run_id: OnceLock<Option<String>>,
    descriptors: OnceLock<Vec<Descriptor>>,
}

impl Entry {
    pub fn mark(&self) -> Option<Mark> {
        // `su` and `sudo` copy the limits of PID 1. It has a mark if a job started this container.
        static OF_INIT: LazyLock<Option<Mark>> = LazyLock::new(|| mark_of(1));
        *self.mark.get_or_init(|| mark_of(self.status.id.pid).filter(|mark| Some(*mark) != *OF_INIT))
    }

    /// The `SCHED_RUN_ID` with which it was started.
    pub fn run_id(&self) -> Option<&str> {
        let read = || {
            let environment = fs::read(format!("/proc/{}/environ", self.status.id.pid)).ok()?;
            let mut entries = environment.split(|byte| *byte == 0);
            String::from_utf8(entries.find_map(|entry| entry.strip_prefix(b"SCHED_RUN_ID="))?.into()).ok()
        };
        self.run_id.get_or_init(read).as_deref()
    }

    pub fn descriptors(&self) -> &[Descriptor] {
        self.descriptors.get_or_init(|| descriptors(self.status.id.pid).collect())
    }

    /// Whether it is a detached supervisor or a watchdog. Those of the last release carry no mark.
    pub fn is_hidden_command(&self) -> bool {
        self.status.name == "exe"
            && read_short(self.status.id.pid, "cmdline").is_some_and(|line| line.starts_with("sched\0__"))
    }
}

/// Every process, oldest first, so that a parent comes before its children.
pub struct Snapshot {
    began: Instant,
    pub entries: Vec<Entry>,
}

impl Snapshot {
    /// One that was begun at `since` or later. Threads that ask at about the same time share it.
    pub fn since(since: Instant) -> Arc<Self> {
        static LATEST: Mutex<Option<Arc<Snapshot>>> = Mutex::new(None);
        let mut latest = lock_unpoisoned(&LATEST);
        latest.take_if(|latest| latest.began < since);
        latest.get_or_insert_with(|| Arc::new(Self::take())).clone()
    }

    fn take() -> Self {
        let (began, mut listed, mut entries) = (Instant::now(), HashSet::new(), Vec::new());
        // A process that ends while the list is being read may have left a child that is not on it.
        for _ in 0..4 {
            let new: Vec<i32> = pids().filter(|pid| listed.insert(*pid)).collect();
            if new.is_empty() {
                break;
            }
            entries.extend(new.into_iter().filter_map(read_status).map(|status| Entry {
                status,
                mark: OnceLock::new(),
                run_id: OnceLock::new(),
                descriptors: OnceLock::new(),
            }));
        }
        entries.sort_unstable_by_key(|entry| (entry.status.id.started, entry.status.id.pid));
        // Where the pids wrapped around within a clock tick, the high ones came first.
        for tick in entries.chunk_by_mut(|one, next| one.status.id.started == next.status.id.started) {
            let wrap = tick.windows(2).position(|pair| pair[1].status.id.is_older_than(pair[0].status.id));
            tick.rotate_left(wrap.map_or(0, |last_low| last_low + 1));
        }
        Self { began, entries }
    }
}
