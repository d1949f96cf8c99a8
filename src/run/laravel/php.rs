//! A PHP process that runs the bridge inside an application's own `schedule:run`.

use std::io;
use std::time::{Duration, Instant};

use super::protocol::{Reply, Request};
use crate::config::limits::MAX_BYTES;
use crate::model::job::ExecOptions;
use crate::model::laravel::LaravelApp;
use crate::output::Tail;
use crate::run::context::Context;
use crate::sys::process::{AnswerStream, Limits, Process, ProcessEnd, ProcessOptions};
use crate::sys::signals::Stop;

macro_rules! sources {
    ($($name:literal),*) => { [$(include_str!(concat!("bridge/", $name, ".php"))),*] };
}

/// In the order in which they are loaded.
const BRIDGE: &[&str] = &sources![
    "start",
    "Channel",
    "Clock",
    "Variables",
    "Internals",
    "SourceFile",
    "Identity",
    "Tasks",
    "Dependencies",
    "Listing",
    "CacheNote",
    "OverlapLock",
    "ServerClaim",
    "CommandOutput",
    "BackgroundTask",
    "Usage",
    "Trace",
    "TaskRun",
    "RequestedTasks",
    "RequestedSchedule",
    "Bridge",
    "main"
];

/// The bridge comes over the socket, so that no account needs to read a file of it.
const LOADER: &str = "foreach (json_decode(fgets($schedChannel = fopen('php://fd/3', 'r+'))) as $schedSource) eval($schedSource);";

/// Tasks must not read the socket as their input. Commands reach the output through descriptor 4.
const LAUNCHER: &str = r#"exec "$@" 3<&0 4>&1 </dev/null"#;

pub struct Php {
    pub process: Process,
    /// What it has printed outside of a task.
    pub printed: Tail,
}

/// What came of waiting for a reply.
pub enum Received {
    Reply(Reply),
    Ended(ProcessEnd),
    Nothing,
}

impl Php {
    /// It boots once it has its first request.
    pub fn start(
        context: &Context,
        app: &LaravelApp,
        variables: &[(&str, &str)],
        options: ProcessOptions,
    ) -> io::Result<Self> {
        if app.folder.join("artisan").try_exists().is_ok_and(|exists| !exists) {
            let message = format!("{} is no Laravel application: it has no `artisan`", app.folder.display());
            return Err(io::Error::other(message));
        }
        let mut command = context.command(ExecOptions::DEFAULT_SHELL);
        command.args(["-c", LAUNCHER, "sched"]).args(&app.php).args(["-r", LOADER]);
        command.folder = Some(app.folder.to_path_buf());
        command.envs(variables.iter().copied());
        let limits = Limits { timeout: None, memory: None, ..options.limits };
        let options =
            ProcessOptions { input: &[], limits, answers: Some(AnswerStream::Stdin(MAX_BYTES)), ..options };
        let mut php = Self { process: context.spawn(&command, options)?, printed: Tail::default() };
        php.send_json(&BRIDGE.iter().map(|source| source.trim_start_matches("<?php")).collect::<Vec<_>>());
        Ok(php)
    }

    pub fn send(&mut self, request: &Request) {
        self.send_json(request);
    }

    fn send_json(&mut self, value: &impl serde::Serialize) {
        if let Some(answers) = self.process.answers() {
            answers.send(&serde_json::to_string(value).unwrap_or_default());
        }
    }

    pub fn listen(&mut self, limit: Duration) -> io::Result<Received> {
        let until = Some(Instant::now() + limit);
        let Some(end) = self.process.wait_until(until, None, &mut |bytes| self.printed.push(bytes))? else {
            return Ok(Received::Nothing);
        };
        Ok(self.take_reply()?.map_or(Received::Ended(end), Received::Reply))
    }

    /// `None` if it has ended without one.
    pub fn take_reply(&mut self) -> io::Result<Option<Reply>> {
        let Some(answers) = self.process.answers() else { return Ok(None) };
        if answers.is_too_long() {
            return Err(io::Error::other("its answer is larger than 16 MiB, which is the limit"));
        }
        let line = Some(answers.take()).filter(|line| line.ends_with(b"\n"));
        Ok(line.map(|line| serde_json::from_slice(&line)).transpose()?)
    }

    /// Lets `schedule:run` come to its end, and gives what it prints meanwhile.
    pub fn close(mut self, limit: Duration, stop: Option<&Stop>) -> io::Result<(ProcessEnd, Tail)> {
        self.process.answers().into_iter().for_each(|answers| answers.stop_sending());
        self.process.set_limits(Limits::of_helper(limit));
        let mut printed = Tail::default();
        Ok((self.process.run_to_end(stop, &mut |bytes| printed.push(bytes))?, printed))
    }

    /// For one that hangs.
    pub fn kill(mut self) {
        // It is left to itself only if the system refuses to wait for it.
        let _ = self.process.stop().and_then(|()| self.process.run_to_end(None, &mut |_| {}));
    }
}
