//! The Lua script, which is the files of `lua/` in one piece after two tables of constants, and how it is called.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use redis::{Cmd, RedisResult, Script};

use super::connection::Connection;
use super::failure::is_out_of_memory;
use crate::cluster::Call;
use crate::model::pause::PauseScope;
use crate::model::reason::{
    HELD_BY_EVENT, LOCK, NEVER_STARTED, PARENT_FAILED, PARENT_PAUSED, POOL, Reason, SERVED_BY,
};
use crate::model::summary::{Running, Summary};
use crate::sys::linux;

/// A write that reaches Redis later than this has no effect. It is less than the time that its caller waits.
const WRITE_LIMIT: Duration = Duration::from_millis(1500);

/// Clocks drift, so an older reading does not count.
const CLOCK_READING_AGE: Duration = Duration::from_secs(120);

/// The script asks to be called again if it was too late, or has made room.
const MOST_TRIES: usize = 50;

/// Each file uses the locals of those before it. .ci/lint-lua reads this list.
const FILES: &str = concat!(
    include_str!("../lua/prelude.lua"),
    include_str!("../lua/prune.lua"),
    include_str!("../lua/memory.lua"),
    include_str!("../lua/dispatch.lua"),
    include_str!("../lua/planners.lua"),
    include_str!("../lua/results.lua"),
    include_str!("../lua/records.lua"),
    include_str!("../lua/routing.lua"),
    include_str!("../lua/leases.lua"),
    include_str!("../lua/claims.lua"),
    include_str!("../lua/nodes.lua"),
    include_str!("../lua/waiting.lua"),
    include_str!("../lua/pools.lua"),
    include_str!("../lua/registration.lua"),
    include_str!("../lua/commands.lua"),
    include_str!("../lua/condition.lua"),
    include_str!("../lua/main.lua"),
);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(&source()));

/// The server's time in its last answer, in milliseconds, and the uptime at which that came.
#[derive(Default)]
pub struct ServerClock(Option<(u64, Duration)>);

impl ServerClock {
    /// Without a reading it has passed already, and the refusal brings one.
    fn write_deadline(&self) -> u64 {
        let reading = self.0.map(|(time, uptime)| (time, linux::uptime().saturating_sub(uptime)));
        let fresh = reading.filter(|(_, age)| *age < CLOCK_READING_AGE);
        fresh.map_or(0, |(time, age)| time.saturating_add((age + WRITE_LIMIT).as_millis() as u64))
    }
}

pub fn invoke(connection: &mut Connection, call: Call) -> RedisResult<Vec<u8>> {
    // How often Redis has been found full, and whether that was in the last try.
    let (mut times_full, mut is_full) = (0, false);
    for _ in 0..MOST_TRIES {
        let deadline = connection.clock.write_deadline();
        let command =
            |name, script: &str| command(name, script, call, deadline, if is_full { times_full } else { 0 });
        let reply = match connection.query(&command("EVALSHA", SCRIPT.get_hash())) {
            // Unlike SCRIPT LOAD, this needs no node of a cluster but the app's own.
            Err(error) if error.code() == Some("NOSCRIPT") => connection.query(&command("EVAL", &source())),
            reply => reply,
        };
        let (time, answer): (u64, Option<Vec<u8>>) = match reply {
            Err(error) if is_out_of_memory(&error) && !is_full => {
                (times_full, is_full) = (times_full + 1, true);
                continue;
            }
            reply => reply?,
        };
        connection.clock = ServerClock(Some((time, linux::uptime())));
        match answer {
            Some(answer) => return Ok(answer),
            None => is_full = false,
        }
    }
    Err(io::Error::from(io::ErrorKind::TimedOut).into())
}

/// The second key never exists. Redis Cluster then refuses the call while the app's keys are spread over two
/// masters, where the script would take a claim that has moved for one that was never made.
fn command(name: &str, script: &str, call: Call, deadline: u64, times_full: u32) -> Cmd {
    let mut command = redis::cmd(name);
    command.arg(script).arg(2).arg(call.key).arg(format!("{}:absent", call.key));
    command.arg(call.operation).arg(call.arguments).arg(call.bytes).arg(deadline).arg(times_full);
    command
}

fn source() -> String {
    let summary = format!("local SUMMARY = {{ latest = {}, pile = {} }}\n", Summary::LATEST, Running::PILE);
    reasons() + &summary + FILES
}

/// The table `REASONS`, for the runs that the script itself ends or holds back. A record holds the
/// sentence, because that is what every release reads. It also has the words that tell sentences apart.
fn reasons() -> String {
    let reasons = [
        ("app_paused", Reason::Paused(PauseScope::App)),
        ("event_paused", Reason::Paused(PauseScope::Event)),
        ("retry_delay", Reason::RetryDelay),
        ("lock_released", Reason::LockReleased),
        ("no_executor", Reason::NoExecutor),
        ("no_executor_with_labels", Reason::NoExecutorWithLabels),
        ("host_silent", Reason::HostSilent),
        ("host_silent_before_start", Reason::NeverStarted(Reason::HostSilent.into())),
        ("earlier_attempt_succeeded", Reason::EarlierAttemptSucceeded),
    ];
    let words = [
        ("lock", LOCK),
        ("pool", POOL),
        ("held_by_event", HELD_BY_EVENT),
        ("never_started", NEVER_STARTED),
        ("served_by", SERVED_BY),
        ("parent_failed", PARENT_FAILED),
        ("parent_paused", PARENT_PAUSED),
    ];
    let field = |name: &str, text: &str| format!("{name} = [[{text}]]");
    let sentences = reasons.map(|(name, reason)| field(name, &reason.to_string()));
    let fields = [&sentences[..], &words.map(|(name, text)| field(name, text))].concat();
    format!("local REASONS = {{ {} }}\n", fields.join(", "))
}
