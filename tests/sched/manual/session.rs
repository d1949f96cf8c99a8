//! The shell in which a page's examples run, in a project and a home folder of their own.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};

use super::page::Action;
use super::{ROOT, output};
use crate::clock::with_clock;
use crate::fleet::Redis;
use crate::install::CRONTAB;
use crate::servers::HttpServer;
use crate::world::{Running, SCHED, World, within};

/// A Monday.
const START: &str = "2027-03-01T10:00:05Z";

/// How far the clock gets from the time that a page has set, so that a slow machine stays in that minute.
const MOST_DRIFT: Duration = Duration::from_secs(20);

/// What the manual calls each path of the test's folder.
const PATHS: [(&str, &str); 3] =
    [("/srv/shop", "shop"), ("/home/you", "home"), ("/usr/bin/sched", "bin/sched")];

/// For `<!-- test: -->`. `await COMMAND` repeats it until it succeeds, and `settle` waits for all runs to end.
const FUNCTIONS: &str = r#"
await() { for _ in $(seq 600); do eval "$*" && return; sleep 0.05; done; return 1; }
settle() { await '[ "$(sched ps --json)" = "[]" ]'; }
"#;

pub struct Session {
    // Dropped in this order, so that nothing outlives what it uses.
    shell: Running,
    redis: Option<Redis>,
    world: World,
    clock: (DateTime<Utc>, Instant),
    commands: usize,
}

impl Session {
    pub fn start() -> Self {
        let world = World::empty();
        world.shell("mkdir shop home").ok();
        // No example may reach the machine's crontab, its services or another host.
        world.write_program("bin/crontab", CRONTAB);
        world.write_program("bin/systemctl", "#!/bin/sh\nexit 1");
        let server = HttpServer::start();
        std::os::unix::fs::symlink(SCHED, world.path("bin/sched")).unwrap();
        world.set_clock(START);
        let mut shell = world.program("bash");
        with_clock(&mut shell, &world.path("clock"))
            .current_dir(world.path("shop"))
            .env("PATH", format!("{}:/usr/bin:/bin", world.path("bin").display()))
            .env("HOME", world.path("home"))
            .env_remove("SCHED_STATE_DIR")
            .envs([("REPOSITORY", ROOT), ("TEST_URL", &server.url)])
            .envs([("ALL_PROXY", &*server.url), ("NO_PROXY", "127.0.0.1,localhost")])
            .stdin(Stdio::piped());
        let shell = world.start_as("shell", &mut shell);
        let clock = (START.parse().unwrap(), Instant::now());
        let mut session = Self { shell, redis: None, world, clock, commands: 0 };
        session.run(FUNCTIONS);
        session
    }

    pub fn take(&mut self, action: &Action) -> Result<(), String> {
        match action {
            Action::Write { path, text } => {
                let path =
                    path.strip_prefix("~/").map_or(format!("shop/{path}"), |rest| format!("home/{rest}"));
                self.world.write_program(&path, &self.with_real_paths(text));
            }
            Action::SetClock(time) => {
                let time: DateTime<Utc> = time.parse().map_err(|error| format!("{time}: {error}"))?;
                // The clock is set to within a second, and must not fall short of a slot.
                self.clock = (time + TimeDelta::seconds(1), Instant::now());
                self.world.set_clock(&self.clock.0.to_rfc3339());
            }
            Action::StartRedis => {
                let url = self.redis.insert(Redis::start("")).url();
                self.run(&format!("export SCHED_REDIS_URL={url}"));
            }
            Action::Run { command, output, code } => {
                let (printed, status) = self.run(command);
                if status != Some(*code) || !output::matches(output, &printed) {
                    return Err(format!(
                        "$ {command}\n--- shown, with status {code}\n{output}\n--- printed, with {status:?}\n{printed}"
                    ));
                }
            }
        }
        Ok(())
    }

    /// Gives the output, and the exit status unless the command ended the shell.
    fn run(&mut self, command: &str) -> (String, Option<i32>) {
        if self.clock.1.elapsed() > MOST_DRIFT {
            self.world.set_clock(&(self.clock.0 + MOST_DRIFT).to_rfc3339());
        }
        self.commands += 1;
        let name = format!("commands/{}", self.commands);
        self.world.write(&name, self.with_real_paths(command));
        let file = self.world.path(&name).display().to_string();
        let _ = writeln!(
            self.shell.0.stdin.as_ref().unwrap(),
            ". {file} </dev/null >{file}.out 2>&1; echo $? >{file}.code"
        );
        let status = || self.world.read(&format!("{name}.code")).trim().parse().ok();
        within(
            Duration::from_secs(120),
            || status().is_some() || self.shell.0.try_wait().unwrap().is_some(),
            || format!("no end of {command}"),
        );
        (self.with_shown_paths(self.world.read(&format!("{name}.out"))), status())
    }

    fn with_real_paths(&self, text: &str) -> String {
        let real = |name| self.world.path(name).display().to_string();
        PATHS.iter().fold(text.to_owned(), |text, (shown, name)| text.replace(shown, &real(name)))
    }

    fn with_shown_paths(&self, text: String) -> String {
        let real = |name| self.world.path(name).display().to_string();
        PATHS.iter().fold(text, |text, (shown, name)| text.replace(&real(name), shown))
    }
}

impl Drop for Session {
    /// Background runs have left the shell's process group.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.run("kill $(jobs -p); sched ps --json | grep -oE '[0-9a-f]{16}' | xargs -rn1 sched kill");
        }
    }
}
