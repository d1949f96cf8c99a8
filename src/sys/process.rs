//! One child process: its output, its time limit and its end.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crate::sys::account::Account;
use crate::sys::group::Group;
use crate::sys::signals::{self, Signal, Stop, await_readable};
use crate::sys::{linux, spawn};

/// How long output is awaited after the exit, for a command that ends in `&` or a slow `tee`.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signal(status.signal().unwrap_or(0)), Self::Code)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exit code {code}"),
            Self::Signal(number) => write!(formatter, "killed by {}", signals::name(*number)),
        }
    }
}

/// Why a process was told to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    Timeout,
    Stop(Signal),
}

pub struct ProcessEnd {
    pub exit: Exit,
    pub stopped_by: Option<StopCause>,
    pub at: Instant,
}

#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub timeout: Option<Duration>,
    pub kill_after: Duration,
    pub stop: Option<&'a Stop>,
}

pub struct Process {
    child: Child,
    /// `None` once every writer has closed it.
    output: Option<PipeReader>,
}

impl Process {
    /// Standard output and error share one pipe, which keeps their order. A file in its place
    /// would be truncated by `echo >/dev/stderr`.
    pub fn start(
        mut command: Command,
        input: &[u8],
        lock: Option<BorrowedFd>,
        account: Option<&Account>,
    ) -> io::Result<Self> {
        let own_pipe = || {
            let (reader, writer) = io::pipe()?;
            if let Some(account) = account {
                // Opening /dev/stderr opens the pipe anew, which only its owner may do.
                rustix::fs::fchown(&writer, Some(account.user), None)?;
            }
            io::Result::Ok((reader, writer))
        };
        let (output, writer) = own_pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        if !input.is_empty() {
            let (reader, mut writer) = own_pipe()?;
            let input = input.to_owned();
            // A child need not read its input, so a failed write is no error.
            thread::Builder::new().spawn(move || writer.write_all(&input))?;
            command.stdin(reader);
        }
        Ok(Self { child: spawn::in_own_group(&mut command, lock, account)?, output: Some(output) })
    }

    pub fn group(&self) -> Group {
        Group::of(&self.child)
    }

    /// Waits for the exit, not for end-of-file, which a daemon that it left would put off for ever.
    /// Once it has been told to end, the wait is for its whole group.
    pub fn wait(&mut self, limits: Limits, sink: &mut dyn FnMut(&[u8])) -> io::Result<ProcessEnd> {
        let Some(timeout) = limits.timeout else { return self.wait_with_limits(limits, sink) };
        // A sink that blocks, as a pager does, keeps `wait_with_limits` from seeing the time.
        let last_moment = timeout + limits.kill_after + LINGER;
        let (group, (done, ended)) = (self.group(), mpsc::channel::<()>());
        let killer = thread::Builder::new().spawn(move || {
            let overdue = ended.recv_timeout(last_moment) == Err(mpsc::RecvTimeoutError::Timeout);
            if overdue {
                group.signal(Signal::KILL);
            }
            overdue.then_some(StopCause::Timeout)
        });
        let end = self.wait_with_limits(limits, sink);
        drop(done);
        let killed = killer.ok().and_then(|killer| killer.join().ok()?);
        end.map(|end| ProcessEnd {
            stopped_by: end.stopped_by.or(killed.filter(|_| matches!(end.exit, Exit::Signal(_)))),
            ..end
        })
    }

    fn wait_with_limits(&mut self, limits: Limits, sink: &mut dyn FnMut(&[u8])) -> io::Result<ProcessEnd> {
        let group = self.group();
        let notice = linux::exit_descriptor(group.leader());
        let mut deadline = limits.timeout.map(|timeout| Instant::now() + timeout);
        let mut stopped_by = None;
        let status = loop {
            if let Some(status) = self.child.try_wait()? {
                break status;
            }
            let overdue = deadline.is_some_and(|deadline| deadline <= Instant::now());
            let stop = limits.stop.filter(|_| stopped_by.is_none());
            let reason =
                stop.and_then(Stop::requested).map(StopCause::Stop).or(overdue.then_some(StopCause::Timeout));
            if stopped_by.is_some() && overdue {
                group.signal(Signal::KILL);
                deadline = None;
            } else if let Some(reason) = reason {
                group.signal(if let StopCause::Stop(signal) = reason { signal } else { Signal::TERM });
                (stopped_by, deadline) = (Some(reason), Some(Instant::now() + limits.kill_after));
                continue;
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let pause = if notice.is_some() { left } else { Some(Duration::from_millis(10)) };
            self.read_output([notice.as_ref().map(AsFd::as_fd), stop.map(AsFd::as_fd)], pause, sink);
        };
        if stopped_by.is_some() {
            self.end_group(deadline.unwrap_or_else(Instant::now), sink);
        }
        let at = Instant::now();
        self.drain(sink);
        Ok(ProcessEnd { exit: status.into(), stopped_by, at })
    }

    /// Gives what is left of the group until the deadline, reading on so that it can clean up.
    pub fn end_group(&mut self, deadline: Instant, sink: &mut dyn FnMut(&[u8])) {
        while self.output.is_some() && Instant::now() < deadline && self.group().is_alive() {
            let next_look = Instant::now() + Duration::from_millis(25);
            self.read_output_until(next_look, sink);
        }
        self.group().end_by(deadline);
    }

    fn drain(&mut self, sink: &mut dyn FnMut(&[u8])) {
        // All that it wrote before its exit is read, however long the sink takes.
        let mut unread =
            self.output.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok()).unwrap_or(0);
        while unread > 0 && self.output.is_some() {
            unread = unread
                .saturating_sub(self.read_output([None, None], Some(Duration::ZERO), sink).max(1) as u64);
        }
        self.read_output_until(Instant::now() + LINGER, sink);
    }

    fn read_output_until(&mut self, end: Instant, sink: &mut dyn FnMut(&[u8])) {
        while let (Some(left), Some(_)) = (end.checked_duration_since(Instant::now()), &self.output) {
            self.read_output([None, None], Some(left), sink);
        }
    }

    /// Waits for output or for either of `others`, and returns how many bytes it passed on.
    fn read_output(
        &mut self,
        others: [Option<BorrowedFd>; 2],
        limit: Option<Duration>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> usize {
        let [readable, ..] =
            await_readable([self.output.as_ref().map(AsFd::as_fd), others[0], others[1]], limit);
        let Some(pipe) = self.output.as_mut().filter(|_| readable) else { return 0 };
        let mut buffer = [0; 16 << 10];
        match pipe.read(&mut buffer) {
            Ok(length @ 1..) => {
                sink(&buffer[..length]);
                return length;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => self.output = None,
        }
        0
    }

    /// If a child that the process left still holds the pipe, hands the pipe to a `cat` that
    /// outlives us, so that the child gets no SIGPIPE.
    pub fn release(self, destination: Option<File>) -> io::Result<()> {
        let Some(pipe) = self.output else { return Ok(()) };
        let mut relay = Command::new("/bin/sh");
        relay
            .args(["-c", "exec 3<&0; { command -p cat || command -p cat >/dev/null; } <&3 &"])
            .current_dir("/");
        relay.stdin(pipe).stdout(destination.map_or_else(Stdio::null, Stdio::from)).stderr(Stdio::null());
        spawn::detached(&mut relay)?.wait().map(drop)
    }

    /// Runs to the end, keeping only the end of the output.
    pub fn run_to_end(mut self, limits: Limits) -> io::Result<(ProcessEnd, Tail)> {
        let mut tail = Tail::default();
        let end = self.wait(limits, &mut |bytes| tail.push(bytes))?;
        self.release(None)?;
        Ok((end, tail))
    }
}

/// The last few kilobytes of some output.
#[derive(Clone, Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    const BYTES: usize = 10_000;

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(Self::BYTES)..]);
        self.0.drain(..self.0.len().saturating_sub(Self::BYTES));
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The last lines, as many as suit a message.
    pub fn excerpt(&self) -> String {
        let text = String::from_utf8_lossy(&self.0[self.0.len().saturating_sub(4000)..]);
        let lines: Vec<&str> = text.trim_end().lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}
