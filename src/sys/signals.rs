//! Requests to stop, from signals or from the program itself.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
pub use rustix::process::Signal;

/// Once requested it stays so, and its descriptor stays readable for every waiter.
pub struct Stop {
    signal: Arc<AtomicUsize>,
    reader: UnixStream,
    writer: UnixStream,
}

impl Stop {
    pub fn new() -> io::Result<Arc<Self>> {
        let (reader, writer) = UnixStream::pair()?;
        writer.set_nonblocking(true)?;
        Ok(Arc::new(Self { signal: Arc::default(), reader, writer }))
    }

    /// Requested by INT, TERM, QUIT or, unless `nohup` has switched it off, HUP.
    pub fn on_termination() -> io::Result<Arc<Self>> {
        let stop = Self::new()?;
        stop.listen(&[Signal::INT, Signal::TERM, Signal::QUIT])?;
        if !is_ignored(libc::SIGHUP) {
            stop.listen(&[Signal::HUP])?;
        }
        Ok(stop)
    }

    pub fn listen(&self, signals: &[Signal]) -> io::Result<()> {
        for number in signals.iter().map(|signal| signal.as_raw()) {
            signal_hook::flag::register_usize(number, self.signal.clone(), number as usize)?;
            signal_hook::low_level::pipe::register(number, self.writer.try_clone()?)?;
        }
        Ok(())
    }

    pub fn request(&self, signal: Signal) {
        self.signal.store(signal.as_raw() as usize, Ordering::SeqCst);
        // A full buffer is already readable.
        let _ = (&self.writer).write(b"!");
    }

    pub fn requested(&self) -> Option<Signal> {
        Signal::from_named_raw(self.signal.load(Ordering::SeqCst) as i32)
    }

    /// Sleeps, and says whether a request cut the sleep short.
    pub fn sleep_unless_requested(&self, length: Duration) -> bool {
        let end = Instant::now() + length;
        while self.requested().is_none() {
            let Some(left) = end.checked_duration_since(Instant::now()) else { return false };
            await_readable([Some(self.as_fd())], Some(left));
        }
        true
    }
}

impl AsFd for Stop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

/// Which descriptors are readable or closed. A signal ends the wait early with none.
pub fn await_readable<const N: usize>(
    sources: [Option<BorrowedFd>; N],
    limit: Option<Duration>,
) -> [bool; N] {
    let mut polled: Vec<PollFd> =
        sources.iter().flatten().map(|source| PollFd::new(source, PollFlags::IN)).collect();
    let _ = poll(&mut polled, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref());
    let mut ready = polled.iter().map(|source| !source.revents().is_empty());
    sources.map(|source| source.is_some() && ready.next().unwrap_or(false))
}

/// "SIGTERM", or "signal 40".
pub fn name(number: i32) -> String {
    signal_hook::low_level::signal_name(number).map_or_else(|| format!("signal {number}"), String::from)
}

/// Undoes what a caller may have left that would break the program: blocked signals, an ignored
/// CHLD (which discards exit statuses), and death at a file size limit.
pub fn prepare_process() {
    unblock_all();
    // SAFETY: restoring a default disposition installs no code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let _ = signal_hook::flag::register(libc::SIGXFSZ, Arc::new(AtomicBool::new(false)));
}

/// Blocks all signals on this thread during `work`. One that woke this thread, even to be ignored, would
/// fail a read of a socket that has a time limit. A child of `work` must unblock them.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are initialised before they are read.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        before
    };
    let result = work();
    // SAFETY: the set is the one that the first call filled in.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

/// Safe between fork and exec.
pub(super) fn reset_all() {
    for number in 1..=64 {
        // SAFETY: restoring a default disposition installs no code.
        unsafe { libc::signal(number, libc::SIG_DFL) };
    }
    unblock_all();
}

fn unblock_all() {
    // SAFETY: the set is initialised before it is read.
    unsafe {
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, ptr::null_mut());
    }
}

fn is_ignored(number: i32) -> bool {
    // SAFETY: a null new action only reads the current one, into a struct that is valid when zeroed.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(number, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
