//! The Lua script: the files of `lua/` in one piece, preceded by the `REASONS` table.

use std::sync::LazyLock;

use redis::Script;

use crate::model::pause::PauseScope;
use crate::model::reason::{
    HELD_BY_EVENT, LOCK, NEVER_STARTED, PARENT_FAILED, PARENT_PAUSED, POOL, Reason, SERVED_BY,
};

/// Each file uses the locals of those before it. .ci/lint-lua reads this list.
const FILES: &str = concat!(
    include_str!("lua/prelude.lua"),
    include_str!("lua/prune.lua"),
    include_str!("lua/results.lua"),
    include_str!("lua/records.lua"),
    include_str!("lua/routing.lua"),
    include_str!("lua/claims.lua"),
    include_str!("lua/registration.lua"),
    include_str!("lua/leases.lua"),
    include_str!("lua/waiting.lua"),
    include_str!("lua/pools.lua"),
    include_str!("lua/nodes.lua"),
    include_str!("lua/commands.lua"),
    include_str!("lua/main.lua"),
);

pub static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(&(reasons() + FILES)));

/// The table `REASONS`, for the runs that the script itself ends or holds back. A record holds the
/// sentence, because that is what every release reads. It also has the words that tell sentences apart.
fn reasons() -> String {
    let reasons = [
        ("app_paused", Reason::Paused(PauseScope::App)),
        ("event_paused", Reason::Paused(PauseScope::Event)),
        ("retry_delay", Reason::RetryDelay),
        ("lock_released", Reason::LockReleased),
        ("no_executor", Reason::NoExecutor),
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
