//! Attempts, their outcomes and their records.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};

use crate::model::name::{EventId, Name, stable_hash};
use crate::model::params::Params;
use crate::model::reason::{Cause, Reason};
use crate::model::run_kind::RunKind;
use crate::model::sharing::Shard;
use crate::model::size::Size;
use crate::sys::mark::Mark;
use crate::sys::process::Exit;
use crate::sys::tree::{TreeId, Usage};
use crate::text::{brief, start_of};
use crate::timing::Slot;

/// Each attempt of a run has its own. It is random, so that hosts need not agree on it and there is
/// one even when nothing can be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RunId(u64);

impl RunId {
    pub fn random() -> Self {
        use std::hash::BuildHasher;
        // The hasher's keys come from the system's random source.
        Self(std::hash::RandomState::new().hash_one(0u8))
    }

    /// The mark of the processes that its command starts.
    pub fn command_mark(self) -> Mark {
        Mark::from_hash(self.0)
    }

    /// Its `before` hooks have another, so that a daemon which they leave is not the command's.
    pub fn hook_mark(self) -> Mark {
        Mark::from_hash(!self.0)
    }

    /// Finds its processes when nothing else is known of them.
    pub fn tree(self) -> TreeId {
        let marks = vec![self.command_mark(), self.hook_mark()];
        TreeId { marks, run_id: Some(self.to_string()), ..TreeId::default() }
    }

    /// The same on every host that is given the same text.
    pub fn derived(from: &str) -> Self {
        Self(stable_hash(from))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl FromStr for RunId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        u64::from_str_radix(text, 16).ok().filter(|_| digits).map(Self).ok_or("not a run id")
    }
}

impl From<RunId> for String {
    fn from(id: RunId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for RunId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Declares an enum whose variants are stored and shown as words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$meaning:meta])* $variant:ident $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name { $($(#[$meaning])* #[serde(rename = $word)] $variant,)* }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            pub(crate) fn from_word(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.word() == word)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.pad(&self.word().replace('_', " "))
            }
        }
    };
}

words!(
    /// How a run ended.
    Outcome {
        /// It has not ended yet.
        Running "running",
        /// It exited with one of its success codes.
        Succeeded "succeeded",
        /// It exited with another code, was killed, or could not start.
        Failed "failed",
        /// It was stopped at its timeout.
        TimedOut "timed_out",
        /// It was stopped on request.
        Interrupted "interrupted",
        /// Its supervisor died, so its end is unknown.
        Lost "lost",
        /// It did not start; its reason says why.
        Skipped "skipped",
    }
);

words!(
    /// What started a run.
    Trigger {
        /// Its slot came.
        Schedule "schedule",
        /// Its slot had been missed.
        CatchUp "catch_up",
        /// Someone asked for it.
        Manual "manual",
        /// Another event's `then_run`.
        Parent "parent",
        /// `sched backfill`
        Backfill "backfill",
    }
);

impl Outcome {
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::Interrupted | Self::Lost)
    }
}

impl Trigger {
    pub(crate) fn is_timed(self) -> bool {
        matches!(self, Self::Schedule | Self::CatchUp)
    }

    /// Only such a run can have other parameters than the defaults.
    pub(crate) fn is_asked_for(self) -> bool {
        matches!(self, Self::Manual | Self::Backfill)
    }

    /// One that release 92f9112 knows. The run's kind says the rest.
    pub(crate) fn stored(self) -> Self {
        if self == Self::Backfill { Self::CatchUp } else { self }
    }
}

/// Identifies one attempt at running an event. Its result is a [`Record`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub id: RunId,
    pub event: EventId,
    /// Its claim is made under this name too.
    #[serde(skip)]
    pub renamed_from: Option<Name>,
    /// `None` for a run that was asked for.
    pub slot: Option<Slot>,
    pub trigger: Trigger,
    #[serde(default, skip_serializing_if = "RunKind::is_usual")]
    pub kind: RunKind,
    /// From 1.
    pub number: u32,
    /// The first attempt of the run's first shard. It may be `None` in that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_id: Option<RunId>,
    /// `None` unless it was asked for over HTTP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_by: Option<String>,
    pub shard: Option<Shard>,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// Redis has its record, and the host that runs it has a copy.
    pub shared: bool,
    #[serde(skip)]
    pub last_success: LastSuccess,
}

/// The last slot before a run's own that succeeded.
#[derive(Clone, Copy, Debug, Default)]
pub enum LastSuccess {
    #[default]
    NotKnown,
    Never,
    At(Slot),
}

impl From<Option<Slot>> for LastSuccess {
    fn from(slot: Option<Slot>) -> Self {
        slot.map_or(Self::Never, Self::At)
    }
}

impl Attempt {
    /// A run without a slot is for the present.
    pub fn slot_or_now(&self) -> DateTime<Utc> {
        self.slot.unwrap_or_else(Utc::now)
    }

    pub fn new(event: EventId, slot: Option<Slot>, trigger: Trigger) -> Self {
        Self {
            id: RunId::random(),
            event,
            renamed_from: None,
            slot,
            trigger,
            kind: RunKind::Usual,
            number: 1,
            first_id: None,
            requested_by: None,
            shard: None,
            params: Params::default(),
            shared: false,
            last_success: LastSuccess::NotKnown,
        }
    }

    /// Its event under each name, the present one first.
    pub fn claimed_as(&self) -> impl Iterator<Item = EventId> {
        std::iter::once(self.event.clone())
            .chain(self.renamed_from.as_ref().map(|name| self.event.sibling(name)))
    }

    /// What all the attempts and shards of one run have in common.
    pub fn first_id(&self) -> RunId {
        self.first_id.unwrap_or(self.id)
    }

    pub fn next_attempt(&self) -> Self {
        let (number, first_id) = (self.number.saturating_add(1), Some(self.first_id()));
        Self { id: RunId::random(), number, first_id, ..self.clone() }
    }

    /// Whether it is a run of `backfill` or of `catch_up_all`, which go one at a time.
    pub fn fills_gap(&self) -> bool {
        self.kind.is_for_past_slot() && matches!(self.trigger, Trigger::Backfill | Trigger::CatchUp)
    }

    /// "manual, from the dashboard"
    pub fn describe_trigger(&self) -> String {
        let from = self.requested_by.as_ref().map(|who| format!(", from {who}"));
        format!("{}{}", self.trigger, from.unwrap_or_default())
    }

    /// Whatever sets it apart from a plain run.
    pub fn notes(&self) -> Vec<String> {
        let trigger = (self.trigger != Trigger::Schedule).then(|| self.describe_trigger());
        let attempt = (self.number > 1).then(|| format!("attempt {}", self.number));
        let shard = self.shard.map(|shard| shard.to_string());
        let params = self.params.iter().filter(|_| self.trigger.is_asked_for());
        let params = params.map(|(name, value)| format!("{name}={}", start_of(value, 100)));
        let trial = (!self.kind.keeps_record()).then(|| "no record".to_owned());
        [trigger, trial, attempt, shard].into_iter().flatten().chain(params).collect()
    }
}

/// One attempt, in the form that `history --json` prints.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: RunId,
    pub app: Name,
    pub event: Name,
    pub slot: Option<Slot>,
    pub trigger: Trigger,
    #[serde(skip)]
    pub kind: RunKind,
    pub attempt: u32,
    pub host: String,
    pub pid: Option<i32>,
    pub started_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    pub duration_ms: Option<i64>,
    pub cpu_ms: Option<i64>,
    pub peak_memory_bytes: Option<i64>,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub reason: Option<String>,
    pub shard: Option<Shard>,
    #[serde(default)]
    pub params: Params,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_by: Option<String>,
    #[serde(skip)]
    pub first_id: Option<RunId>,
    #[serde(skip)]
    pub shared: bool,
}

impl Record {
    /// A run that starts now on this host.
    pub fn begin(attempt: &Attempt) -> Self {
        Self {
            id: attempt.id,
            app: attempt.event.app.clone(),
            event: attempt.event.name.clone(),
            slot: attempt.slot,
            trigger: attempt.trigger,
            kind: attempt.kind,
            attempt: attempt.number,
            host: crate::sys::host_name().to_owned(),
            pid: None,
            started_at: Utc::now().trunc_subsecs(3),
            finished_at: None,
            duration_ms: None,
            cpu_ms: None,
            peak_memory_bytes: None,
            outcome: Outcome::Running,
            exit_code: None,
            signal: None,
            reason: None,
            shard: attempt.shard,
            params: attempt.params.clone(),
            requested_by: attempt.requested_by.clone(),
            first_id: attempt.first_id,
            shared: attempt.shared,
        }
    }

    /// The same run, ended now.
    pub fn ended(self, outcome: Outcome, reason: Option<&Reason>) -> Self {
        let reason = reason.map(Reason::to_string);
        Self { outcome, reason, finished_at: Some(Utc::now().trunc_subsecs(3)), ..self }
    }

    pub fn event_id(&self) -> EventId {
        EventId { app: self.app.clone(), name: self.event.clone() }
    }

    pub fn attempt(&self) -> Attempt {
        Attempt {
            id: self.id,
            kind: self.kind,
            number: self.attempt,
            shard: self.shard,
            params: self.params.clone(),
            requested_by: self.requested_by.clone(),
            first_id: self.first_id,
            shared: self.shared,
            ..Attempt::new(self.event_id(), self.slot, self.trigger)
        }
    }

    pub fn cause(&self) -> Cause {
        self.reason.as_deref().map_or(Cause::Other, Cause::of)
    }

    pub fn set_exit(&mut self, exit: Exit) {
        match exit {
            Exit::Code(code) => self.exit_code = Some(code),
            Exit::Signal(number) => self.signal = Some(number),
        }
    }

    pub fn set_usage(&mut self, usage: Usage) {
        self.cpu_ms = usage.cpu.as_millis().try_into().ok();
        self.peak_memory_bytes = usage.peak_memory.try_into().ok().filter(|bytes| *bytes > 0);
    }

    pub fn cpu(&self) -> Option<Duration> {
        self.cpu_ms.map(|millis| Duration::from_millis(millis.unsigned_abs()))
    }

    pub fn peak_memory(&self) -> Option<Size> {
        self.peak_memory_bytes.map(|bytes| Size(bytes.unsigned_abs()))
    }

    /// The status as a shell would give it.
    pub fn shell_status(&self) -> Option<i32> {
        self.exit_code.or(self.signal.map(|number| 128 + number))
    }

    pub fn duration(&self) -> Option<Duration> {
        self.duration_ms.map(|millis| Duration::from_millis(millis.unsigned_abs()))
    }

    /// How long after its slot it started, if it is the first attempt that a tick made at it.
    pub fn lateness(&self) -> Option<Duration> {
        let is_first = self.kind.is_usual() && self.trigger.is_timed() && self.attempt == 1;
        let slot = self.slot.filter(|_| is_first && self.outcome != Outcome::Skipped)?;
        Some((self.started_at - slot).to_std().unwrap_or_default())
    }

    /// "shard 1 of 3 on web-2"
    pub fn describe_shard(&self) -> Option<String> {
        self.shard.map(|shard| format!("{shard} on {}", self.host))
    }

    /// The reason, or else an exit status worth mentioning.
    pub fn detail(&self) -> Option<String> {
        let code = self.exit_code.filter(|code| *code != 0 || self.outcome.is_failure());
        let exit = code.map(Exit::Code).or(self.signal.map(Exit::Signal));
        self.reason.clone().or(exit.map(|exit| exit.to_string()))
    }

    /// Its detail, and whatever else sets it apart from a plain run on this host.
    pub fn notes(&self) -> String {
        let host = (!self.host.is_empty() && self.host != crate::sys::host_name())
            .then(|| format!("on {}", self.host));
        self.detail().into_iter().chain(self.attempt().notes()).chain(host).collect::<Vec<_>>().join("; ")
    }

    /// For someone who reads it later, when the reason for a skip may no longer hold.
    pub fn in_past_tense(&self) -> Self {
        Self { reason: self.reason.as_deref().map(super::reason::in_past_tense), ..self.clone() }
    }

    /// "failed after 2s: exit code 3"
    pub fn summary(&self) -> String {
        let preposition = if self.outcome == Outcome::Succeeded { "in" } else { "after" };
        let length = self.duration().map(brief);
        let detail = self.detail().map(|detail| match super::reason::timeout_in(&detail) {
            Some(limit) if length.as_deref() == Some(limit) => String::new(),
            Some(limit) => format!(" (the limit is {limit})"),
            None => format!(": {detail}"),
        });
        let duration = length.map(|length| format!(" {preposition} {length}"));
        format!("{}{}{}", self.outcome, duration.unwrap_or_default(), detail.unwrap_or_default())
    }
}
