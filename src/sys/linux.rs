//! The calls that only Linux has.

use std::fs;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, RawDir, open};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Gid, Pid, PidfdFlags, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

/// This very program, even after an upgrade has replaced its file.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

/// Differs after a reboot and between containers, where process ids mean something else.
pub fn boot_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| {
        let kernel = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        format!("{} {}", kernel.trim(), namespace.display())
    });
    &ID
}

pub struct ProcessStatus {
    pub pid: i32,
    pub name: String,
    pub is_zombie: bool,
    pub group: i32,
    /// Clock ticks since boot.
    pub started: i64,
}

/// `false` where /proc is missing, or shows the processes of another PID namespace.
pub fn can_see_processes() -> bool {
    static OURS: LazyLock<bool> = LazyLock::new(|| {
        fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == &*std::process::id().to_string())
    });
    *OURS
}

pub fn process_status(pid: i32) -> Option<ProcessStatus> {
    if !can_see_processes() {
        return None;
    }
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<&str> = rest.split_whitespace().collect();
    Some(ProcessStatus {
        pid,
        name: name.to_owned(),
        // A process whose first thread has ended also shows as Z, but has other threads.
        is_zombie: matches!(*fields.first()?, "Z" | "X") && matches!(*fields.get(17)?, "0" | "1"),
        group: fields.get(2)?.parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
    })
}

pub fn living_processes() -> impl Iterator<Item = ProcessStatus> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| process_status(entry.file_name().to_str()?.parse().ok()?))
        .filter(|process| !process.is_zombie)
}

/// Whether the process was started with this `NAME=value`.
pub fn was_started_with(pid: i32, variable: &str) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes())
}

/// A descriptor that turns readable when the child exits, on kernels that have them.
pub fn exit_descriptor(child: Pid) -> Option<OwnedFd> {
    rustix::process::pidfd_open(child, PidfdFlags::empty()).ok()
}

/// Keeps every descriptor but the standard three from the next `exec`. Safe between fork and exec.
pub fn withhold_descriptors() -> io::Result<()> {
    // SAFETY: the call takes no pointers and only sets a flag.
    if unsafe { libc::syscall(libc::SYS_close_range, 3u32, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } == 0 {
        return Ok(());
    }
    // Linux before 5.11 lacks the flag, and some container runtimes forbid the call.
    let folder = open(c"/proc/self/fd", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(entry) = entries.next() {
        if let Some(number @ 3..) = entry?.file_name().to_str().ok().and_then(|name| name.parse().ok()) {
            // SAFETY: it was just listed as open, and a forked child has no other thread to close it.
            fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC)?;
        }
    }
    Ok(())
}

/// Gives the calling thread alone another account's access to files. Its real ids stay, so that
/// account cannot signal it.
pub fn borrow_identity(user: Uid, group: Gid, groups: &[Gid]) -> io::Result<()> {
    set_thread_groups(groups)?;
    set_thread_res_gid(None, group, None)?;
    Ok(set_thread_res_uid(None, user, None)?)
}

/// Makes a forked child another account for good. Safe between fork and exec.
pub fn assume_identity(user: Uid, group: Gid, groups: &[Gid]) -> io::Result<()> {
    set_thread_groups(groups)?;
    set_thread_res_gid(group, group, group)?;
    Ok(set_thread_res_uid(user, user, user)?)
}

/// Time since boot. Unlike `Instant` it goes on during a suspend, as other hosts' clocks do.
pub fn uptime() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Boottime).try_into().unwrap_or_default()
}
