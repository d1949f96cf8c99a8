//! One child process: starting it, and reading its output until it has ended.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::child::{Child, Step};
pub use super::child::{Exit, Limits, StopCause};
use super::exec::{self, ChildOptions};
use super::mark::Mark;
use super::program::Program;
use super::signals::{Signal, Stop};
pub use super::streams::AnswerStream;
use super::streams::{Answers, LINGER, Output};
use super::tree::{Findings, Tree, TreeId};
use super::{linux, lock_unpoisoned, procfs, spawn};

pub struct ProcessEnd {
    pub exit: Exit,
    pub stopped_by: Option<StopCause>,
    pub at: Instant,
}

#[derive(Clone, Copy)]
pub struct ProcessOptions<'a> {
    pub input: &'a [u8],
    pub limits: Limits,
    /// For a process that others may have to find: the run's id.
    pub run_id: Option<&'a str>,
    pub child: ChildOptions<'a>,
    pub answers: Option<AnswerStream>,
}

impl ProcessOptions<'_> {
    /// For a hook, a test or a mail program, which only its own parent stops.
    pub fn of_helper(timeout: Duration) -> Self {
        let child = ChildOptions::marked(Mark::from_hash(fastrand::u64(..)));
        Self { input: &[], limits: Limits::of_helper(timeout), run_id: None, child, answers: None }
    }
}

pub struct Process {
    pid: Pid,
    child: Mutex<Child>,
    output: Output,
    answers: Option<Answers>,
}

impl Process {
    /// Standard output and error share one pipe, which keeps their order. A file in its place
    /// would be truncated by `echo >/dev/stderr`.
    pub fn start(program: &Program, options: ProcessOptions) -> io::Result<Self> {
        let own_pipe = || {
            let (reader, writer) = io::pipe()?;
            if let Some(account) = options.child.account {
                // Opening /dev/stderr opens the pipe anew, which only its owner may do.
                rustix::fs::fchown(&writer, Some(account.user), None)?;
            }
            io::Result::Ok((reader, writer))
        };
        let (output, writer) = own_pipe()?;
        let (mut stdin, mut stdout) = (OwnedFd::from(File::open("/dev/null")?), None);
        if !options.input.is_empty() {
            let (reader, mut writer) = own_pipe()?;
            let input = options.input.to_owned();
            // A child need not read its input, so a failed write is no error.
            thread::Builder::new().spawn(move || writer.write_all(&input))?;
            stdin = reader.into();
        }
        let answers = match options.answers {
            None => None,
            Some(AnswerStream::Stdout(limit)) => {
                let (reader, writer) = own_pipe()?;
                stdout = Some(writer);
                Some(Answers::on_pipe(reader, limit))
            }
            Some(AnswerStream::Stdin(limit)) => {
                let (answers, childs) = Answers::on_socket(limit)?;
                stdin = childs;
                Some(answers)
            }
        };
        let pipe = Some(rustix::fs::fstat(&output)?.st_ino);
        let streams = [stdin.as_fd(), stdout.as_ref().unwrap_or(&writer).as_fd(), writer.as_fd()];
        let pid = exec::start(program, streams, options.child)?;
        let id = TreeId {
            leader: procfs::process_status(pid.as_raw_pid()).map(|status| status.id),
            marks: vec![options.child.mark],
            run_id: options.run_id.map(String::from),
            pipe,
        };
        let child = Mutex::new(Child::new(pid, Tree::of_child(id, pid), options.limits));
        Ok(Self { pid, child, output: Output(Some(output)), answers })
    }

    pub fn pid(&self) -> i32 {
        self.pid.as_raw_pid()
    }

    pub fn tree_id(&self) -> TreeId {
        lock_unpoisoned(&self.child).tree.id().clone()
    }

    pub fn findings(&self) -> Findings {
        lock_unpoisoned(&self.child).tree.findings.clone()
    }

    pub fn answers(&mut self) -> Option<&mut Answers> {
        self.answers.as_mut()
    }

    /// It has neither ended nor been told to.
    pub fn is_running(&self) -> bool {
        let mut child = lock_unpoisoned(&self.child);
        matches!(child.step(), Ok(Step::Again(_))) && child.is_running()
    }

    pub fn stop(&mut self) -> io::Result<()> {
        lock_unpoisoned(&self.child).stop(StopCause::Stop(Signal::TERM))
    }

    /// Its limits count from now.
    pub fn set_limits(&mut self, limits: Limits) {
        let mut child = lock_unpoisoned(&self.child);
        let tree = Tree::of_child(child.tree.id().clone(), self.pid);
        child.begin_again(tree, limits);
    }

    /// Makes it another run's, but not what it has started so far. `inner` is the process that does its work,
    /// which a wrapper script may have started.
    pub fn pass_to(&mut self, mark: Mark, run_id: &str, inner: i32) -> io::Result<()> {
        let parent = |pid: &i32| (*pid != self.pid()).then(|| Some(procfs::process_status(*pid)?.parent))?;
        let chain: Vec<Pid> = std::iter::successors(Some(inner), parent).map_while(Pid::from_raw).collect();
        if chain.last() != Some(&self.pid) {
            return Err(io::ErrorKind::NotFound.into());
        }
        chain.into_iter().try_for_each(|pid| mark.put_on(pid))?;
        let mut child = lock_unpoisoned(&self.child);
        let id = TreeId { marks: vec![mark], run_id: Some(run_id.to_owned()), ..child.tree.id().clone() };
        let limits = child.limits;
        child.begin_again(Tree::of_child(id, self.pid), limits);
        Ok(())
    }

    /// After someone else has signalled the tree: the next [`Process::wait`] is for all of it.
    pub fn end_tree(&mut self, grace: Duration, findings: Findings) {
        let mut child = lock_unpoisoned(&self.child);
        child.tree.learn(findings);
        child.end_tree(grace);
    }

    /// Waits for the exit, not for end-of-file, which a daemon that it left would put off for ever.
    /// Once it has been told to end, the wait is for its whole tree. It gives `None` whenever the
    /// survivors of KILL change, and can then be called again.
    ///
    /// For a process that answers in lines, a line counts as an exit with 0.
    pub fn wait(
        &mut self,
        stop: Option<&Stop>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> io::Result<Option<ProcessEnd>> {
        self.wait_until(None, stop, sink)
    }

    /// The same, which also gives `None` at that time.
    pub fn wait_until(
        &mut self,
        until: Option<Instant>,
        stop: Option<&Stop>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> io::Result<Option<ProcessEnd>> {
        let Self { pid, child, output, answers } = self;
        let (child, limits) = (&*child, lock_unpoisoned(child).limits);
        let mut read = || read_until_end(*pid, child, (output, answers.as_mut()), until, stop, sink);
        if limits.timeout.is_none() && limits.memory.is_none() {
            return read();
        }
        // A sink that blocks, as a pager does, must not put off the limits.
        thread::scope(|scope| {
            let (_waiting, ended) = mpsc::channel::<()>();
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                let step = || lock_unpoisoned(child).step();
                while let Ok(Step::Again(Some(next))) = step() {
                    let pause = next.saturating_duration_since(Instant::now()) + LINGER;
                    if ended.recv_timeout(pause) != Err(mpsc::RecvTimeoutError::Timeout) {
                        return;
                    }
                }
            });
            read()
        })
    }

    /// Passes any further output to a `cat`, if a child that the process left still holds the pipe.
    pub fn release(self, destination: Option<File>) -> io::Result<()> {
        self.output.0.map_or(Ok(()), |pipe| relay(pipe.into(), destination))
    }

    /// It does not wait for survivors of KILL.
    pub fn wait_for_helper(
        &mut self,
        stop: Option<&Stop>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> io::Result<ProcessEnd> {
        Ok(self.wait(stop, sink)?.unwrap_or_else(|| {
            let child = lock_unpoisoned(&self.child);
            let exit = child.exit.unwrap_or(Exit::Signal(libc::SIGKILL));
            ProcessEnd { exit, stopped_by: child.stopped_by, at: Instant::now() }
        }))
    }

    /// The same, and it is released.
    pub fn run_to_end(mut self, stop: Option<&Stop>, sink: &mut dyn FnMut(&[u8])) -> io::Result<ProcessEnd> {
        let end = self.wait_for_helper(stop, sink)?;
        self.release(None)?;
        Ok(end)
    }
}

/// Hands a pipe to a `cat` that outlives us, so that its writers get no SIGPIPE.
pub fn relay(pipe: OwnedFd, destination: Option<File>) -> io::Result<()> {
    let mut relay = Command::new("/bin/sh");
    relay.args(["-c", "exec 3<&0; { command -p cat || command -p cat >/dev/null; } <&3 &"]).current_dir("/");
    relay.stdin(pipe).stdout(destination.map_or_else(Stdio::null, Stdio::from)).stderr(Stdio::null());
    spawn::detached(&mut relay)?.wait().map(drop)
}

fn read_until_end(
    pid: Pid,
    child: &Mutex<Child>,
    (output, mut answers): (&mut Output, Option<&mut Answers>),
    until: Option<Instant>,
    stop: Option<&Stop>,
    sink: &mut dyn FnMut(&[u8]),
) -> io::Result<Option<ProcessEnd>> {
    let (survivors, notice) = {
        let child = lock_unpoisoned(child);
        (
            child.tree.findings.survivors.clone(),
            child.exit.is_none().then(|| linux::process_descriptor(pid)).flatten(),
        )
    };
    loop {
        let mut child = lock_unpoisoned(child);
        if child.is_running() && answers.as_ref().is_some_and(|answers| answers.has_line()) {
            let at = Instant::now();
            // Its limits were for this answer, and the thread that enforces them may be about to.
            child.limits = Limits { timeout: None, memory: None, ..child.limits };
            drop(child);
            output.read_pending(sink);
            return Ok(Some(ProcessEnd { exit: Exit::Code(0), stopped_by: None, at }));
        }
        let has_said_too_much = answers.as_ref().is_some_and(|answers| answers.is_too_long());
        if let Some(signal) = stop.and_then(Stop::requested).or(has_said_too_much.then_some(Signal::TERM)) {
            child.stop(StopCause::Stop(signal))?;
        }
        let next = match child.step()? {
            Step::Ended(exit) => {
                let end = ProcessEnd { exit, stopped_by: child.stopped_by, at: Instant::now() };
                drop(child);
                output.drain(sink);
                answers.iter_mut().for_each(|answers| answers.drain());
                return Ok(Some(end));
            }
            Step::Again(next) => next,
        };
        if child.tree.findings.survivors != survivors || until.is_some_and(|until| until <= Instant::now()) {
            return Ok(None);
        }
        let left =
            next.into_iter().chain(until).min().map(|next| next.saturating_duration_since(Instant::now()));
        let pause =
            if notice.is_some() || child.exit.is_some() { left } else { Some(Duration::from_millis(10)) };
        // Each of these stays readable, so it is watched only until it has been acted on.
        let notice = notice.as_ref().filter(|_| child.exit.is_none()).map(AsFd::as_fd);
        let stop = stop.filter(|_| child.is_running()).map(AsFd::as_fd);
        drop(child);
        let answer = answers.as_ref().and_then(|answers| answers.source.descriptor());
        output.read([notice, stop, answer], pause, sink);
        answers.iter_mut().for_each(|answers| answers.read());
    }
}
