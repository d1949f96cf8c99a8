//! How states look. Each has a sign and a word besides its colour.

use maud::{Markup, Render, html};

use crate::model::record::Outcome;
use crate::model::slot_status::SlotStatus;
use crate::project::{ActiveRun, EventHealth, Project, Verdict};

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Busy,
    Quiet,
    Warn,
    Bad,
}

/// As a class of the style sheet.
impl Render for Tone {
    fn render_to(&self, buffer: &mut String) {
        buffer.push_str(["good", "busy", "quiet", "warn", "bad"][*self as usize]);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Badge {
    pub tone: Tone,
    pub sign: &'static str,
    pub word: &'static str,
}

impl Render for Badge {
    fn render(&self) -> Markup {
        html! { span.badge.(self.tone) { span aria-hidden="true" { (self.sign) } " " (self.word) } }
    }
}

impl Badge {
    pub const UNKNOWN: Self = Self::new(Tone::Warn, "?", "unknown");
    pub const PAUSED: Self = Self::new(Tone::Warn, "II", "paused");
    pub const WAITING: Self = Self::new(Tone::Busy, "○", "waiting");
    pub const STOPPING: Self = Self::new(Tone::Warn, "■", "stopping");

    pub const fn new(tone: Tone, sign: &'static str, word: &'static str) -> Self {
        Self { tone, sign, word }
    }

    pub fn of_outcome(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Running => Self::new(Tone::Busy, "▸", "running"),
            Outcome::Succeeded => Self::new(Tone::Good, "✓", "succeeded"),
            Outcome::Failed => Self::new(Tone::Bad, "✕", "failed"),
            Outcome::TimedOut => Self::new(Tone::Bad, "!", "timed out"),
            Outcome::Interrupted => Self::new(Tone::Bad, "■", "interrupted"),
            Outcome::Lost => Self::new(Tone::Bad, "?", "lost"),
            Outcome::Skipped => Self::new(Tone::Quiet, "–", "skipped"),
        }
    }

    pub fn of_slot(status: SlotStatus) -> Self {
        match status {
            SlotStatus::Succeeded => Self::of_outcome(Outcome::Succeeded),
            SlotStatus::Failed | SlotStatus::TimedOut | SlotStatus::Interrupted => {
                Self::of_outcome(Outcome::Failed)
            }
            SlotStatus::Declined | SlotStatus::ServedByOther => Self::new(Tone::Quiet, "–", "declined"),
            SlotStatus::Locked | SlotStatus::PoolFull | SlotStatus::Paused => {
                Self::new(Tone::Warn, "II", "skipped")
            }
            SlotStatus::ParentFailed => Self::new(Tone::Bad, "↑", "lacked a parent"),
            SlotStatus::Missed => Self::new(Tone::Bad, "!", "missed"),
            SlotStatus::Lost => Self::of_outcome(Outcome::Lost),
            SlotStatus::Unknown => Self::UNKNOWN,
            SlotStatus::Due | SlotStatus::Running => Self::new(Tone::Busy, "▸", "open"),
        }
    }

    pub fn of_active_run(run: &ActiveRun) -> Self {
        match run {
            ActiveRun { is_lost: true, .. } => Self::of_outcome(Outcome::Lost),
            ActiveRun { is_stopping: true, .. } => Self::STOPPING,
            ActiveRun { waits_for: Some(_), .. } => Self::WAITING,
            _ => Self::of_outcome(Outcome::Running),
        }
    }

    /// The verdict of `status` and, for a healthy event, what it is doing.
    pub fn of_event(project: &Project, health: &EventHealth) -> Self {
        let (status, summary) = (&health.status, &health.status.summary);
        let last_outcome = summary.last_run.as_ref().map(|run| run.outcome);
        match health.verdict() {
            Verdict::Unknown => Self::UNKNOWN,
            Verdict::Unhealthy => Self::new(Tone::Bad, "✕", "unhealthy"),
            _ if summary.running.is_some() => Self::of_outcome(Outcome::Running),
            _ if summary.waiting.is_some() => Self::WAITING,
            _ if !status.event.is_active(&project.environment) => Self::new(Tone::Quiet, "–", "off"),
            _ if status.pause.is_some() => Self::PAUSED,
            _ if last_outcome.is_none() => Self::new(Tone::Quiet, "○", "no runs"),
            // Someone has stopped it, which is no fault and no success.
            _ if last_outcome == Some(Outcome::Interrupted) => Self::new(Tone::Quiet, "■", "stopped"),
            _ => Self::new(Tone::Good, "✓", "healthy"),
        }
    }
}
