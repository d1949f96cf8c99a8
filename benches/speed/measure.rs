//! Timing commands, and checking figures against their targets.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Instant;

use chrono::DateTime;
use rustix::process::{WaitOptions, wait};
use tempfile::TempDir;

pub static SCHED: LazyLock<String> = LazyLock::new(|| install(env!("CARGO_BIN_EXE_sched"), "current"));

/// The last release, built from git history at its first use.
pub static RELEASED: LazyLock<String> = LazyLock::new(|| {
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/build-release"));
    let output = build.arg("release").stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "the release could not be built");
    install(String::from_utf8(output.stdout).unwrap().trim(), "released")
});

/// Copies a binary, as installing it does. The linker's own file starts more slowly, by an amount
/// that differs between builds.
fn install(binary: &str, name: &str) -> String {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let copy = folder.join("sched");
    fs::create_dir_all(folder).unwrap();
    fs::copy(binary, &copy).unwrap();
    fs::File::open(&copy).unwrap().sync_all().unwrap();
    copy.display().to_string()
}

/// A project on the disk that holds the build, since /tmp may be in memory.
pub struct Project {
    folder: TempDir,
    minutes: Cell<i64>,
    binary: &'static str,
}

impl Project {
    /// `count` events that share these YAML lines, and run `true` unless the lines say otherwise.
    pub fn new(count: usize, keys: impl Fn(usize) -> Vec<String>) -> Self {
        let project = Self {
            folder: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            minutes: Cell::new(0),
            binary: &SCHED,
        };
        let event = |number| {
            let mut keys = keys(number);
            if !keys.iter().any(|key| key.starts_with("command:")) {
                keys.insert(0, format!("command: true {number}"));
            }
            format!("  - name: event-{number}\n    {}\n", keys.join("\n    "))
        };
        let events: String = (0..count).map(event).collect();
        fs::create_dir(project.path("schedules")).unwrap();
        fs::write(project.path("schedules/bench.yaml"), format!("app: bench\nevents:\n{events}")).unwrap();
        project
    }

    /// The same project under the last release.
    pub fn released(self) -> Self {
        Self { binary: &RELEASED, ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// With an environment as bare as cron's.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("SCHED_STATE_DIR", self.path("state")).stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    pub fn sched(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(self.binary);
        command.args(arguments);
        command
    }

    /// `command` under a measuring tool, given as a program and its flags.
    pub fn wrap(&self, tool: &[&str], command: &Command) -> Command {
        let mut wrapped = self.program(tool[0]);
        wrapped.args(&tool[1..]).arg(command.get_program()).args(command.get_args());
        wrapped.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        wrapped
    }

    /// A past minute that no earlier call has returned.
    pub fn fresh_minute(&self) -> String {
        let minute = self.minutes.replace(self.minutes.get() + 1);
        DateTime::from_timestamp_secs(1_767_225_600 + 60 * minute).unwrap().to_rfc3339()
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("state/state.db")).unwrap()
    }

    pub fn successes(&self) -> i64 {
        let query = "SELECT coalesce(sum(runs), 0) FROM totals WHERE outcome = 'succeeded'";
        self.database().query_row(query, [], |row| row.get(0)).unwrap()
    }
}

/// A different expression for each event, none of them due for a day either way.
pub fn idle_cron(number: usize) -> String {
    use chrono::Datelike;
    let month = (chrono::Utc::now().month() + 5) % 12 + 1;
    format!("{} {} {} {month} *", number % 60, number / 60 % 24, number / 1440 % 28 + 1)
}

pub fn succeed(mut command: Command) {
    assert!(command.status().unwrap().success(), "{command:?} failed");
}

/// Milliseconds until the command and every process that it left have ended.
pub fn time(command: Command) -> f64 {
    let start = Instant::now();
    succeed(command);
    while wait(WaitOptions::empty()).is_ok() {}
    start.elapsed().as_secs_f64() * 1000.0
}

/// Milliseconds until the command itself has ended. Use it beside a daemon, which `time` would wait for.
pub fn time_to_exit(command: Command) -> f64 {
    let start = Instant::now();
    succeed(command);
    start.elapsed().as_secs_f64() * 1000.0
}

/// The median of each measurement. They take turns, after one round to warm up.
pub fn interleaved<const N: usize>(rounds: usize, measurements: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let all: Vec<[f64; N]> = (0..=rounds).map(|_| measurements.map(|measure| measure())).skip(1).collect();
    std::array::from_fn(|index| median(all.iter().map(|round| round[index]).collect()))
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The largest resident size, in MiB, of the command or any child that it waited for.
pub fn peak_memory(project: &Project, command: &Command) -> f64 {
    project
        .wrap(&["/usr/bin/time", "-f", "%M", "-o", "peak"], command)
        .stderr(Stdio::null())
        .status()
        .unwrap();
    fs::read_to_string(project.path("peak")).unwrap().lines().last().unwrap().parse::<f64>().unwrap() / 1024.0
}

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Default)]
pub struct Table {
    pub targets: usize,
    pub missed: usize,
}

impl Table {
    pub fn figure(&self, what: &str, value: f64, unit: &str) {
        println!("{what:<62} {value:>10.2} {unit}");
    }

    pub fn check(&mut self, what: &str, value: f64, unit: &str, target: Target) {
        let (met, bound) = match target {
            Target::AtLeast(least) => (value >= least, format!("at least {least}")),
            Target::AtMost(most) => (value <= most, format!("at most {most}")),
        };
        self.targets += 1;
        self.missed += usize::from(!met);
        println!("{what:<62} {value:>10.2} {unit:<6} {bound}: {}", if met { "met" } else { "MISSED" });
    }
}

/// A port of loopback that was free a moment ago.
pub fn free_port() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}
