//! Starting a job's process: in a group of its own, with its mark and its locks, default signal handling
//! and no terminal.
//!
//! `std::process::Command` can do these things only after a `fork`, which copies the page tables of the
//! supervisor for every job. Here the child uses its parent's memory until its `exec`, as in `posix_spawn`.

use std::convert::Infallible;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use std::{env, io, ptr};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Gid, Pid, WaitOptions, waitpid};

use super::account::Account;
use super::mark::{self, Mark};
use super::program::Program;
use super::{linux, signals};

/// Scripts reuse low descriptors, which would close the lock.
const LOCK_DESCRIPTOR_FLOOR: i32 = 100;

/// For the child's calls, besides the copy of the arguments that `execvpe` may make there.
const STACK_BYTES: usize = 64 << 10;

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

/// All that the child needs, since it may neither allocate nor take a lock.
struct Prepared<'a> {
    /// Where the program may be.
    paths: Vec<CString>,
    arguments: CStrings,
    variables: CStrings,
    folder: Option<CString>,
    streams: [BorrowedFd<'a>; 3],
    options: ChildOptions<'a>,
    groups: Vec<Gid>,
    is_on_terminal: bool,
    /// For the number of the error, if it cannot start.
    failure: BorrowedFd<'a>,
}

/// `streams` become its standard input, output and error.
pub(super) fn start(program: &Program, streams: [BorrowedFd; 3], options: ChildOptions) -> io::Result<Pid> {
    static IS_ON_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::fs::File::open("/dev/tty").is_ok());
    mark::declare_supervisor();
    let (failure, failure_writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    let arguments = [&program.name].into_iter().chain(&program.arguments);
    let variables = program.variables.iter();
    let prepared = Prepared {
        paths: paths_of(program)?,
        arguments: CStrings::new(arguments.map(|argument| c_string(&[argument])))?,
        variables: CStrings::new(variables.map(|(name, value)| c_string(&[name, "=".as_ref(), value])))?,
        folder: program.folder.as_ref().map(|folder| c_string(&[folder.as_ref()])).transpose()?,
        streams,
        options,
        groups: options.account.map(Account::groups).transpose()?.unwrap_or_default(),
        is_on_terminal: *IS_ON_TERMINAL,
        failure: failure_writer.as_fd(),
    };
    let pid = start_child(&prepared)?;
    let mut number = [0; 4];
    if rustix::io::read(&failure, &mut number) != Ok(number.len()) {
        return Ok(pid);
    }
    let _ = waitpid(Some(pid), WaitOptions::empty());
    Err(io::Error::from_raw_os_error(i32::from_ne_bytes(number)))
}

/// Returns once the child has made its `exec`, or has ended.
fn start_child(prepared: &Prepared) -> io::Result<Pid> {
    extern "C" fn in_child(prepared: *mut c_void) -> c_int {
        // SAFETY: it is the pointer given below, and the thread that owns its target is suspended.
        let prepared = unsafe { &*prepared.cast::<Prepared>() };
        let Err(error) = prepared.set_up_and_exec();
        let _ = rustix::io::write(prepared.failure, &error.raw_os_error().unwrap_or(0).to_ne_bytes());
        127
    }
    // Another account's process must never share root's memory.
    let memory = if prepared.options.account.is_none() { libc::CLONE_VM } else { 0 };
    let mut stack: Vec<u128> = Vec::with_capacity(STACK_BYTES / 16 + prepared.arguments.pointers.len());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end.cast();
    // No handler of ours may run in the child, which unblocks the signals once it has reset them.
    signals::with_signals_blocked(|| {
        let flags = memory | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the stack is aligned and outlives the call, which waits for the child to be done with it.
        // The child only reads `prepared` and makes system calls.
        let pid = unsafe { libc::clone(in_child, top, flags, ptr::from_ref(prepared).cast_mut().cast()) };
        Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
    })
}

impl Prepared<'_> {
    fn set_up_and_exec(&self) -> io::Result<Infallible> {
        let (ChildOptions { mark, locks, account, nice }, [input, output, errors]) =
            (self.options, self.streams);
        mark.put_on_self();
        if self.is_on_terminal {
            // A group that prompts on our terminal would be stopped for good. In a session of its own it
            // finds none, as under cron.
            rustix::process::setsid()?;
        } else {
            rustix::process::setpgid(None, None)?;
        }
        rustix::stdio::dup2_stdin(input)?;
        rustix::stdio::dup2_stdout(output)?;
        rustix::stdio::dup2_stderr(errors)?;
        if let Some(nice) = nice {
            // If `sched` itself runs at a lower priority than that, the job keeps it.
            let set = rustix::process::setpriority_process(None, nice.into());
            set.or_else(|error| if nice >= 0 { Ok(()) } else { Err(error) })?;
        }
        if let Some(account) = account {
            // Of root's descriptors, it keeps only the locks.
            linux::withhold_descriptors()?;
            linux::assume_identity(account.user, account.group, &self.groups)?;
        }
        for lock in locks.into_iter().flatten() {
            let copy = fcntl_dupfd_cloexec(lock, LOCK_DESCRIPTOR_FLOOR)
                .or_else(|_| fcntl_dupfd_cloexec(lock, 10))?;
            fcntl_setfd(&copy, FdFlags::empty())?;
            std::mem::forget(copy);
        }
        if let Some(folder) = &self.folder {
            rustix::process::chdir(folder)?;
        }
        signals::reset_all();
        let mut error = io::Error::from_raw_os_error(libc::ENOENT);
        for path in &self.paths {
            let next = self.exec(path);
            if error.kind() == io::ErrorKind::NotFound {
                error = next;
            }
        }
        Err(error)
    }

    /// Unlike `execve`, this gives a script that has no `#!` line to /bin/sh.
    fn exec(&self, path: &CStr) -> io::Error {
        // SAFETY: both lists end in a null pointer, and their strings live as long as they do.
        unsafe {
            libc::execvpe(path.as_ptr(), self.arguments.pointers.as_ptr(), self.variables.pointers.as_ptr())
        };
        io::Error::last_os_error()
    }
}

/// Each has a slash, or `execvpe` would search our `PATH` rather than the job's.
fn paths_of(program: &Program) -> io::Result<Vec<CString>> {
    if program.path.as_bytes().contains(&b'/') {
        return Ok(vec![c_string(&[&program.path])?]);
    }
    let folders = program.variables.get(OsStr::new("PATH")).map_or("/bin:/usr/bin".as_ref(), |path| &**path);
    env::split_paths(folders)
        .map(|folder| c_string(&[folder.join(".").join(&program.path).as_ref()]))
        .collect()
}

fn c_string(parts: &[&OsStr]) -> io::Result<CString> {
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.len()).sum::<usize>() + 1);
    parts.iter().for_each(|part| bytes.extend_from_slice(part.as_bytes()));
    Ok(CString::new(bytes)?)
}

/// A list as `exec` takes it.
struct CStrings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new(strings: impl Iterator<Item = io::Result<CString>>) -> io::Result<Self> {
        let strings = strings.collect::<io::Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { pointers, _strings: strings })
    }
}
