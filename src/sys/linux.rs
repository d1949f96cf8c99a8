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

/// Tells this PID namespace from earlier ones with the same number, by when its first process started.
/// Empty outside a container.
pub fn namespace_instance() -> &'static str {
    const HOSTS_NAMESPACE: &str = "pid:[4026531836]";
    static INSTANCE: LazyLock<Option<String>> = LazyLock::new(|| {
        let start = (!boot_id().ends_with(HOSTS_NAMESPACE)).then(super::procfs::start_of_init)??;
        Some(start.to_string())
    });
    INSTANCE.as_deref().unwrap_or_default()
}

/// A pidfd, on kernels that have them. It turns readable when the process exits.
pub fn process_descriptor(pid: Pid) -> Option<OwnedFd> {
    rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok()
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

/// Whether a time service has told the kernel that the clock is right.
pub fn is_clock_synchronised() -> bool {
    // SAFETY: the struct is valid when zeroed, and with no modes set the call only fills it in.
    let state = unsafe { libc::adjtimex(&mut std::mem::zeroed()) };
    (0..libc::TIME_ERROR).contains(&state)
}
