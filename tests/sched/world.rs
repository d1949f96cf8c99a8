//! A project in a temporary folder, and the binary pointed at it.

use std::fs;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

use crate::clock::with_clock;

pub const SCHED: &str = env!("CARGO_BIN_EXE_sched");

/// Shell text that waits for the file `go`, or for the test's folder to be removed.
pub const AWAIT_GO: &str = "while [ ! -e go ] && [ -e schedules ]; do sleep 0.02; done";

/// Shell text that notes its supervisor's pid and its own, for [`World::pids`].
pub const NOTE_PIDS: &str = "echo $PPID $$ >> pids";

/// A minute of a fixed hour in the past.
pub fn minute(number: u32) -> String {
    format!("2026-01-05T{:02}:{:02}:00Z", 10 + number / 60, number % 60)
}

/// Due each minute on the day of [`minute`] alone, so that a process on the real clock starts nothing.
pub const PAST: &str = "cron: '0 * * 5 jan ? 2026'";

/// Due at [`minute`] 0, and never after it.
pub const ONCE: &str = "cron: '0 0 10 5 jan ? 2026'";

pub struct World {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
    pub bytes: Vec<u8>,
}

impl World {
    pub fn empty() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: Vec::new() }
    }

    /// `$AWAIT_GO` and `$NOTE_PIDS` in the text stand for those constants.
    pub fn new(schedule: &str) -> Self {
        let world = Self::empty();
        world.schedule(schedule);
        world
    }

    /// One event, `job` of the app `shop`, due each minute, with these further keys.
    pub fn with_job(command: &str, keys: &[&str]) -> Self {
        Self::new(&format!("app: shop\nevents:\n{}", event("job", command, keys)))
    }

    pub fn with_events(events: &[String]) -> Self {
        Self::new(&format!("app: shop\nevents:\n{}", events.concat()))
    }

    pub fn schedule(&self, text: &str) {
        self.write(
            "schedules/main.yaml",
            text.replace("$AWAIT_GO", AWAIT_GO).replace("$NOTE_PIDS", NOTE_PIDS),
        );
    }

    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("state/state.db")).unwrap()
    }

    /// All at once, as a deploy would.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(".new"), content).unwrap();
        fs::rename(self.path(".new"), self.path(name)).unwrap();
    }

    /// Written by another process: a descriptor open in this one could be forked into a child
    /// of another test, and make the script "busy".
    pub fn write_program(&self, name: &str, script: &str) {
        self.write(".script", script);
        self.shell(&format!("install -D -m 755 .script {name}")).ok();
    }

    /// Empty if it is missing.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        self.read(name).lines().map(String::from).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn go(&self) {
        self.write("go", "");
    }

    /// Writes the file `clock` for [`with_clock`], so that it is this time now.
    pub fn set_clock(&self, time: &str) {
        let time: chrono::DateTime<chrono::Utc> = time.parse().unwrap();
        self.write("clock", format!("{:+}", (time - chrono::Utc::now()).num_seconds()));
    }

    /// A program with an environment as bare as cron's.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.root()).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.root());
        command.env("TZ", "UTC").env("SCHED", SCHED).env("SCHED_STATE_DIR", self.path("state"));
        command.env("TMPDIR", self.root()).envs(self.variables.iter().cloned()).stdin(Stdio::null());
        command
    }

    /// Runs a program under the clock of the file `clock`.
    pub fn run_with_clock(&self, program: &str, arguments: &[&str]) -> Ran {
        Ran::of(with_clock(&mut self.program(program), &self.path("clock")).args(arguments))
    }

    pub fn sched(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.program(SCHED).args(arguments))
    }

    /// `$SCHED` is the binary.
    pub fn shell(&self, script: &str) -> Ran {
        Ran::of(self.program("/bin/sh").args(["-c", script]))
    }

    pub fn tick(&self, number: u32) -> Ran {
        self.tick_at(&minute(number))
    }

    pub fn tick_at(&self, time: &str) -> Ran {
        self.sched(&["run", "--at", time])
    }

    /// Its output goes to the files `NAME.out` and `NAME.err`.
    pub fn start_as(&self, name: &str, command: &mut Command) -> Running {
        let file = |end| fs::File::create(self.path(&format!("{name}.{end}"))).unwrap();
        Running(command.process_group(0).stdout(file("out")).stderr(file("err")).spawn().unwrap())
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        self.start_as(arguments[0], self.program(SCHED).args(arguments))
    }

    pub fn start_tick(&self, number: u32) -> Running {
        self.start(&["run", "--at", &minute(number)])
    }

    pub fn json(&self, arguments: &[&str]) -> Vec<Value> {
        self.sched(&[arguments, &["--json"]].concat()).json()
    }

    /// Oldest first.
    pub fn history(&self) -> Vec<Value> {
        self.json(&["history", "--limit", "100000"]).into_iter().rev().collect()
    }

    /// Oldest first.
    pub fn outcomes(&self) -> Vec<String> {
        column(&self.history(), "outcome")
    }

    /// What `audit` says of the only event from one time to another.
    pub fn audit(&self, since: &str, until: &str) -> Value {
        self.json(&["audit", "--since", since, "--until", until]).remove(0)
    }

    /// A word for the slot of each [`minute`]: its result or, where that has several reasons, the reason.
    pub fn results(&self, minutes: Range<u32>) -> Vec<String> {
        minutes.map(|number| result_of(&self.audit(&minute(number), &minute(number))).to_owned()).collect()
    }

    pub fn is_locked(&self) -> bool {
        self.json(&["list"]).iter().any(|event| event["locked"] == true)
    }

    #[track_caller]
    pub fn await_file(&self, name: &str) {
        eventually(|| self.has(name), || format!("no file {name}"));
    }

    #[track_caller]
    pub fn await_text(&self, name: &str, text: &str) {
        eventually(
            || self.read(name).contains(text),
            || format!("no {text:?} in {name}: {}", self.read(name)),
        );
    }

    #[track_caller]
    pub fn await_lines(&self, name: &str, count: usize) {
        eventually(
            || self.lines(name).len() >= count,
            || format!("fewer than {count} lines in {name}: {}", self.read(name)),
        );
    }

    #[track_caller]
    pub fn await_outcomes(&self, expected: &[&str]) {
        eventually(|| self.outcomes() == expected, || format!("not {expected:?}: {:#?}", self.history()));
    }

    /// The supervisor and the job of the run that noted them this many runs after the first.
    #[track_caller]
    pub fn pids(&self, index: usize) -> (Pid, Pid) {
        self.await_lines("pids", index + 1);
        let line = self.lines("pids").remove(index);
        let (supervisor, job) = line.split_once(' ').unwrap();
        // The record learns the pid a moment after the job starts.
        let pid: i64 = job.parse().unwrap();
        eventually(
            || self.history().iter().any(|run| run["pid"] == pid),
            || format!("no record has pid {pid}"),
        );
        (pid_of(supervisor), pid_of(job))
    }

    /// KILL for the supervisor and the job of the first run that noted its pids.
    #[track_caller]
    pub fn crash_first_run(&self) {
        let (supervisor, job) = self.pids(0);
        crash(supervisor);
        // The watchdog of a shared run may have stopped the job already.
        let _ = kill_process_group(job, Signal::KILL);
    }
}

/// An event that is due each minute unless `keys` give a timing.
pub fn event(name: &str, command: &str, keys: &[&str]) -> String {
    let timed = keys.iter().any(|key| key.starts_with("cron:") || key.starts_with("frequency:"));
    let keys = keys.iter().chain(["cron: '* * * * *'"].iter().filter(|_| !timed));
    let command = serde_json::to_string(command).unwrap();
    keys.fold(format!("  - name: {name}\n    command: {command}\n"), |text, key| format!("{text}    {key}\n"))
}

/// A schedule of the app `shop`, with the top-level keys in `head`.
pub fn schedule_file(head: &str, events: &[String]) -> String {
    format!("app: shop\n{head}\nevents:\n{}", events.concat())
}

/// Of a time in RFC 3339.
pub fn unix_seconds(time: &str) -> i64 {
    chrono::DateTime::parse_from_rfc3339(time).unwrap().timestamp()
}

/// The reverse of [`unix_seconds`].
pub fn rfc3339(seconds: i64) -> String {
    chrono::DateTime::from_timestamp_secs(seconds).unwrap().to_rfc3339()
}

/// Newest first.
pub fn outcomes_of(world: &World, event: &str) -> String {
    column(&world.json(&["history", event]), "outcome").join(" ")
}

/// For the audit of a single slot.
fn result_of(audit: &Value) -> &str {
    let mut ranges = ["gaps", "unknowns"].into_iter().filter_map(|key| audit[key].get(0));
    let others = [("succeeded", "succeeded"), ("skipped", "declined"), ("open", "open")];
    let other = || others.into_iter().find(|(key, _)| audit[key] == 1).map(|(_, word)| word);
    ranges.next().map(word_for_range).or_else(other).unwrap_or("-")
}

/// For one of an audit's `gaps` or `unknowns`.
pub fn word_for_range(range: &Value) -> &str {
    match range["reason"].as_str().unwrap() {
        "it was paused" => "paused",
        "the lock was held" => "locked",
        reason if reason.contains("lost") => "lost",
        _ => range["result"].as_str().unwrap(),
    }
}

pub fn column(objects: &[Value], key: &str) -> Vec<String> {
    objects
        .iter()
        .map(|object| object[key].as_str().map_or_else(|| object[key].to_string(), String::from))
        .collect()
}

/// Whether `actual` has every key of `expected`, at any depth, with the same value. It may have more.
#[track_caller]
pub fn assert_includes(actual: &Value, expected: &Value) {
    fn includes(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(actual), Value::Object(expected)) => expected
                .iter()
                .all(|(key, expected)| actual.get(key).is_some_and(|actual| includes(actual, expected))),
            (Value::Array(actual), Value::Array(expected)) => {
                actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| includes(a, b))
            }
            _ => actual == expected,
        }
    }
    assert!(includes(actual, expected), "{actual:#}\ndoes not include\n{expected:#}");
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
            bytes: output.stdout,
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout: {}\nstderr: {}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn silent(self) {
        assert_eq!((self.code, &*self.out, &*self.err), (0, "", ""));
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text), "no {text:?} in stdout: {}\nstderr: {}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn complains(self, text: &str) -> Self {
        assert!(self.err.contains(text), "no {text:?} in stderr: {}", self.err);
        self
    }

    #[track_caller]
    pub fn hides(self, text: &str) -> Self {
        assert!(
            !self.out.contains(text) && !self.err.contains(text),
            "{text:?} in: {}{}",
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub fn json<T: serde::de::DeserializeOwned>(&self) -> T {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A process that ends with the test.
pub struct Running(pub Child);

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// -1 if a signal ended it.
    #[track_caller]
    pub fn code(&mut self) -> i32 {
        eventually(|| self.0.try_wait().unwrap().is_some(), || "the process did not end".to_owned());
        self.0.wait().unwrap().code().unwrap_or(-1)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.0.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}

pub fn pid_of(text: &str) -> Pid {
    Pid::from_raw(text.trim().parse().unwrap()).unwrap()
}

pub fn is_alive(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).unwrap_or_default();
    let zombie = status.contains("State:\tZ") && status.contains("Threads:\t1\n");
    let is_being_reaped = status.contains("State:\tX") || status.contains("Threads:\t0\n");
    !status.is_empty() && !zombie && !is_being_reaped
}

#[track_caller]
pub fn await_death(pid: Pid) {
    eventually(|| !is_alive(pid), || format!("{pid:?} lives"));
}

/// `kill -9`, and wait for it to take effect.
#[track_caller]
pub fn crash(pid: Pid) {
    kill_process(pid, Signal::KILL).unwrap();
    await_death(pid);
}

#[track_caller]
pub fn eventually(condition: impl FnMut() -> bool, failure: impl FnOnce() -> String) {
    within(Duration::from_secs(40), condition, failure);
}

#[track_caller]
pub fn within(limit: Duration, mut condition: impl FnMut() -> bool, failure: impl FnOnce() -> String) {
    let deadline = Instant::now() + limit;
    while !condition() {
        assert!(Instant::now() < deadline, "{}", failure());
        std::thread::sleep(Duration::from_millis(20));
    }
}
