//! Starting children. Every child must start here, or it could inherit another job's lock or mark.

use std::ffi::CString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, PoisonError, RwLock};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::account::Account;
use super::mark::{self, Mark};
use super::{linux, signals};

/// Scripts reuse low descriptors, which would close the lock.
const LOCK_DESCRIPTOR_FLOOR: i32 = 100;

/// Held exclusively while this process has a job's lock or mark to pass on. Doing that in `pre_exec`
/// instead would make `Command` fork, which copies the page tables for every job.
static INHERITANCE: RwLock<()> = RwLock::new(());

#[derive(Clone, Copy)]
pub struct ChildOptions<'a> {
    pub mark: Mark,
    /// Its lock, and its place in a pool.
    pub locks: [Option<BorrowedFd<'a>>; 2],
    pub account: Option<&'a Account>,
    pub nice: Option<i8>,
}

impl ChildOptions<'_> {
    pub fn marked(mark: Mark) -> Self {
        Self { mark, locks: [None; 2], account: None, nice: None }
    }
}

/// Starts a child in a process group of its own, with default signal handling and no terminal.
pub fn in_own_group(command: &mut Command, options: ChildOptions) -> io::Result<Child> {
    let ChildOptions { mark, locks, account, nice } = options;
    static SIGNALS_LEAK: LazyLock<bool> = LazyLock::new(signals::would_leak);
    static ON_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::fs::File::open("/dev/tty").is_ok());
    if *ON_TERMINAL {
        // A group that prompts on our terminal would be stopped for good. In a session of its own
        // it finds none, as under cron. That costs a fork, so it is not done elsewhere.
        // SAFETY: `setsid` is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    } else {
        command.process_group(0);
    }
    if *SIGNALS_LEAK {
        // SAFETY: `reset_all` is safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                signals::reset_all();
                Ok(())
            })
        };
    }
    let high =
        |lock| fcntl_dupfd_cloexec(lock, LOCK_DESCRIPTOR_FLOOR).or_else(|_| fcntl_dupfd_cloexec(lock, 10));
    let inherited = locks.into_iter().flatten().map(high).collect::<Result<Vec<_>, _>>()?;
    if let Some(nice) = nice {
        set_priority(command, nice);
    }
    let lends_mark = mark::may_lend_self() && account.is_none();
    if !lends_mark {
        // SAFETY: `put_on_self` is safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                mark.put_on_self();
                Ok(())
            })
        };
    }
    if let Some(account) = account {
        drop_privileges(command, account, inherited)?;
        return plain(command);
    }
    mark::declare_supervisor();
    let _exclusive = INHERITANCE.write().unwrap_or_else(PoisonError::into_inner);
    // Declared after the guard, so that it is closed while the guard is still held.
    let inherited = inherited;
    inherited.iter().try_for_each(|lock| fcntl_setfd(lock, FdFlags::empty()))?;
    if !lends_mark {
        return command.spawn();
    }
    mark.put_on_self();
    let child = command.spawn();
    mark::restore_supervisor();
    child
}

fn set_priority(command: &mut Command, nice: i8) {
    // SAFETY: the closure makes one system call.
    unsafe {
        command.pre_exec(move || match rustix::process::setpriority_process(None, nice.into()) {
            // `sched` itself runs at a lower priority than that, which the job then keeps.
            Err(_) if nice >= 0 => Ok(()),
            result => Ok(result?),
        })
    };
}

pub fn plain(command: &mut Command) -> io::Result<Child> {
    mark::declare_supervisor();
    let _shared = INHERITANCE.read().unwrap_or_else(PoisonError::into_inner);
    command.spawn()
}

/// Starts a child in a session of its own. It gets none of the caller's other descriptors, since
/// cron waits for the last holder of the tick's output.
pub fn detached(command: &mut Command) -> io::Result<Child> {
    // SAFETY: each of these calls is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            signals::reset_all();
            // At worst cron waits for this child, which is better than not starting it.
            let _ = linux::withhold_descriptors();
            Ok(())
        })
    };
    plain(command)
}

/// This program, to be started under one of its hidden commands.
pub fn own_program(hidden_command: &str) -> Command {
    let mut command = Command::new(linux::OWN_PROGRAM);
    command.arg0("sched").arg(hidden_command).stdin(Stdio::piped()).stderr(Stdio::null());
    command
}

/// Of root's descriptors, the child keeps only the locks.
fn drop_privileges(command: &mut Command, account: &Account, locks: Vec<OwnedFd>) -> io::Result<()> {
    let (user, group, groups) = (account.user, account.group, account.groups()?);
    // `Command` enters the folder before the drop, with root's rights, so enter it again after.
    let folder =
        command.get_current_dir().map(|folder| CString::new(folder.as_os_str().as_bytes())).transpose()?;
    // SAFETY: the closure allocates nothing and makes only system calls.
    unsafe {
        command.pre_exec(move || {
            linux::withhold_descriptors()?;
            locks.iter().try_for_each(|lock| fcntl_setfd(lock, FdFlags::empty()))?;
            linux::assume_identity(user, group, &groups)?;
            folder.as_deref().map_or(Ok(()), |folder| Ok(rustix::process::chdir(folder)?))
        })
    };
    Ok(())
}

/// Takes standard input and output for private use. /dev/null and standard error take their places.
pub fn take_standard_streams() -> io::Result<(OwnedFd, OwnedFd)> {
    let streams = (fcntl_dupfd_cloexec(io::stdin(), 3)?, fcntl_dupfd_cloexec(io::stdout(), 3)?);
    let null = std::fs::File::open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(streams)
}

pub fn descriptor_limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// Raises the limit on open files only as far as needed, because jobs inherit it.
pub fn allow_descriptors(needed: usize) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < needed as u64) {
        let current = Some((2 * needed as u64).min(maximum.unwrap_or(u64::MAX)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}
