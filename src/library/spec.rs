//! When a job runs, as a caller says it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::error::Error;
use crate::scheduler::engine::Timing;
use crate::timing::{self, Draft, Zone};

/// A cron expression or a frequency, for use without a scheduler. It displays in plain English.
///
/// ```
/// use sched::Timing;
///
/// let rule: sched::Rule = "TZ=Europe/Berlin 30 2 * * *".parse()?;
/// assert_eq!(rule.to_string(), "at 02:30 every day");
/// // Clocks skip 02:30 that night, so the slot is the first instant after the gap.
/// assert_eq!(rule.next_after("2027-03-27T12:00:00Z".parse()?), Some("2027-03-28T01:00:00Z".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Rule(timing::Rule);

impl FromStr for Rule {
    type Err = Error;

    /// A rule that names no zone is in the host's.
    fn from_str(text: &str) -> Result<Self, Error> {
        Draft::parse(text).and_then(|draft| draft.in_zone(None)).map(Self).map_err(Error::Invalid)
    }
}

impl Timing for Rule {
    fn next_after(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.0.next_after(after)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.describe())
    }
}

/// What a slot does when its job's last run has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// It runs beside it.
    #[default]
    Allow,
    /// It is skipped.
    Skip,
    /// It waits its turn.
    Delay,
}

/// A timing with its options. Text or any [`Timing`] converts into one with the defaults.
///
/// ```
/// use sched::{Overlap, Scheduler, Spec};
///
/// let spec = Spec::new("dailyAt('09:00')").timezone("Asia/Tokyo").overlap(Overlap::Skip);
/// Scheduler::new().add("open", spec, |_| println!("good morning"))?;
/// # Ok::<(), sched::Error>(())
/// ```
#[derive(Clone)]
pub struct Spec {
    source: SpecTiming,
    zone: Option<String>,
    pub(super) overlap: Overlap,
}

#[derive(Clone)]
enum SpecTiming {
    Text(String),
    Own(Arc<dyn Timing>),
}

/// A spec that has been read.
pub(super) enum Resolved {
    Rule(Box<timing::Rule>),
    Own(Arc<dyn Timing>),
}

impl Spec {
    /// Takes a cron expression, a descriptor, a frequency, or a [`Timing`].
    pub fn new(timing: impl Into<Self>) -> Self {
        timing.into()
    }

    /// The IANA zone of a textual rule that names none itself, in place of the scheduler's.
    #[must_use]
    pub fn timezone(self, name: impl Into<String>) -> Self {
        Self { zone: Some(name.into()), ..self }
    }

    /// What to do while the job is still running.
    #[must_use]
    pub fn overlap(self, overlap: Overlap) -> Self {
        Self { overlap, ..self }
    }

    fn of(source: SpecTiming) -> Self {
        Self { source, zone: None, overlap: Overlap::Allow }
    }

    pub(super) fn resolve(&self, job: &str, default_zone: Option<&Zone>) -> Result<Resolved, Error> {
        let text = match &self.source {
            SpecTiming::Own(timing) => return Ok(Resolved::Own(timing.clone())),
            SpecTiming::Text(text) => text,
        };
        let zone = self.zone.as_deref().map(Zone::named).transpose();
        zone.and_then(|zone| Draft::parse(text)?.in_zone(zone.or(default_zone.cloned())))
            .map(|rule| Resolved::Rule(rule.into()))
            .map_err(|reason| Error::Rule { job: job.to_owned(), rule: text.clone(), reason })
    }
}

impl From<&str> for Spec {
    fn from(text: &str) -> Self {
        Self::of(SpecTiming::Text(text.to_owned()))
    }
}

impl From<String> for Spec {
    fn from(text: String) -> Self {
        Self::of(SpecTiming::Text(text))
    }
}

impl<T: Timing> From<T> for Spec {
    fn from(timing: T) -> Self {
        Self::of(SpecTiming::Own(Arc::new(timing)))
    }
}
