//! Starting the children that are no job's processes, and the descriptors of this process.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{linux, mark, signals};

/// Starts a child that does not count among the processes of a job that has called `sched`.
pub fn plain(command: &mut Command) -> io::Result<Child> {
    mark::declare_supervisor();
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

/// Grows the table of descriptors. Once there is a second thread, Linux takes milliseconds for each doubling.
pub fn reserve_descriptors(count: usize) {
    let _ = fcntl_dupfd_cloexec(io::stderr(), count.min(descriptor_limit().saturating_sub(1)) as i32);
}

/// Raises the limit on open files only as far as needed, because jobs inherit it.
pub fn allow_descriptors(needed: usize) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < needed as u64) {
        let current = Some((2 * needed as u64).min(maximum.unwrap_or(u64::MAX)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}
