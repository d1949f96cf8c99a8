//! The timings that an event has had, which say what slots it had. They are stored as JSON.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::claim::TickMode;
use super::event::{Event, SHARED_SUFFIX};
use super::name::Name;
use crate::timing::{DAY, Rule, Zone};

/// Ticks register their events daily, so a longer silence is an outage or a jump of the clock.
const LONGEST_SILENCE: i64 = DAY + DAY / 12;

/// A longer one is more likely a clock that began in 1970 than an outage.
const LONGEST_OUTAGE: i64 = 400 * DAY;

/// Past this many, the oldest become one period in doubt.
const MAX_PERIODS: usize = 500;

/// It lasts until the next one begins. Times are Unix seconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Period {
    pub since: i64,
    /// As [`Event::signature`].
    timing: String,
    /// Only if the timing names none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    zone: Option<Zone>,
    pub presence: Presence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Declared,
    Removed,
    /// It may have had another timing, so a slot without a claim need not have been missed.
    InDoubt,
}

impl Period {
    pub fn is_shared(&self) -> bool {
        self.presence != Presence::Removed && self.timing.ends_with(SHARED_SUFFIX)
    }

    /// `None` if the event had no slots.
    pub fn rule(&self) -> Option<Rule> {
        let zone = self.zone.clone().unwrap_or_else(Zone::host_or_utc);
        let signature = self.timing.strip_suffix(SHARED_SUFFIX).unwrap_or(&self.timing);
        Rule::from_signature(signature, &zone).filter(|_| self.presence != Presence::Removed)
    }

    /// Hosts may have two names for one zone.
    fn goes_on_in(&self, next: &Self) -> bool {
        let mut zones = self.zone.iter().zip(&next.zone);
        (&self.timing, self.presence) == (&next.timing, next.presence)
            && zones.all(|(own, other)| own.offset_at(next.since) == other.offset_at(next.since))
    }
}

/// A tick that registers its schedule.
pub struct Registration {
    /// Its first slot.
    pub from: i64,
    pub now: i64,
    pub mode: TickMode,
    /// Tells its files from another crontab line's. `None` if it has no files.
    pub schedule: Option<String>,
    /// The events that have a mistake. `None` if a file has one, or is blank, so that any event may be hidden.
    pub invalid: Option<HashSet<String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Timings {
    /// In order.
    periods: Vec<Period>,
    /// The last registration that had the event.
    seen_at: i64,
    /// Whether any of them went by the clock.
    was_live: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule: Option<String>,
    /// The time to which the clock was set back, and what they were before, in case it is put right again.
    #[serde(skip_serializing_if = "Option::is_none")]
    before_set_back: Option<(i64, Box<Self>)>,
    /// They come from a restored copy, which may lack an edit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_restored: bool,
}

impl Timings {
    /// Every release notes the present timing and since when it holds. If the JSON lacks those, release
    /// 92f9112 has seen an edit, or several.
    pub fn stored(json: Option<&str>, timing: Option<&str>, seen_since: Option<i64>) -> Self {
        let mut timings: Self = json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let last = timings.periods.last();
        match (timing, seen_since) {
            (None, _) => timings.doubt(),
            (Some(timing), Some(since))
                if last.is_none_or(|last| last.timing != timing || since > timings.seen_at) =>
            {
                let since = since.max(last.map_or(since, |last| last.since));
                timings.doubt();
                timings.begin(Period {
                    since,
                    timing: timing.to_owned(),
                    zone: None,
                    presence: Presence::Declared,
                });
                timings.seen_at = timings.seen_at.max(since);
            }
            _ => {}
        }
        timings
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn periods(&self) -> &[Period] {
        &self.periods
    }

    pub fn period_at(&self, instant: i64) -> Option<&Period> {
        self.periods[..self.periods.partition_point(|period| period.since <= instant)].last()
    }

    /// Notes that a tick has the event, or else lacks it. Says whether there was anything to note.
    pub fn register(&mut self, name: &Name, event: Option<&Event>, tick: &Registration) -> bool {
        // The mistake of a copy is reported under the name that `for_each` has added to.
        let name = name.as_str();
        let mut spellings = name.match_indices(':').map(|(end, _)| &name[..end]).chain([name]);
        let is_gone = tick.schedule.is_some()
            && tick.schedule == self.schedule
            && tick.invalid.as_ref().is_some_and(|invalid| !spellings.any(|name| invalid.contains(name)));
        let mut period = match (event, self.periods.last()) {
            _ if tick.mode == TickMode::Rehearsal => return false,
            (Some(event), _) => Period {
                since: tick.from,
                timing: event.signature(),
                zone: event
                    .job
                    .sharing
                    .filter(|sharing| sharing.in_host_zone)
                    .map(|_| event.rule.zone().clone()),
                presence: Presence::Declared,
            },
            (None, Some(last)) if is_gone && last.presence != Presence::Removed => {
                Period { since: tick.from, presence: Presence::Removed, ..last.clone() }
            }
            (None, _) => return false,
        };
        if tick.mode == TickMode::Live {
            self.follow_clock(tick.from);
        } else if !self.periods.is_empty() {
            // `run --at` must not rewrite what held in the past.
            period.since = if self.was_live { tick.now } else { tick.from }.max(self.seen_at);
        }
        let is_edit = self.periods.last().is_none_or(|last| !last.goes_on_in(&period));
        if std::mem::take(&mut self.is_restored) && is_edit {
            self.doubt();
        }
        if tick.mode == TickMode::Live {
            (self.seen_at, self.was_live) = (tick.from, true);
        } else {
            self.seen_at = if is_edit { period.since } else { tick.from.max(self.seen_at) };
        }
        self.schedule.clone_from(&tick.schedule);
        self.begin(period);
        true
    }

    fn follow_clock(&mut self, now: i64) {
        let silence = now.saturating_sub(self.seen_at);
        let is_before_last_edit = self.periods.last().is_some_and(|last| now < last.since.saturating_sub(60));
        if let Some((set_back_to, earlier)) =
            self.before_set_back.take_if(|(_, earlier)| earlier.seen_at <= now)
        {
            // If it has run up to here for days, it was the earlier clock that was wrong.
            if silence > LONGEST_SILENCE || self.seen_at.saturating_sub(set_back_to) < LONGEST_SILENCE {
                let latest = std::mem::replace(self, *earlier).periods.pop();
                if self.periods.last().zip(latest).is_some_and(|(last, latest)| !last.goes_on_in(&latest)) {
                    self.doubt();
                }
            }
        } else if (is_before_last_edit || silence < -LONGEST_SILENCE) && self.before_set_back.is_none() {
            self.before_set_back = Some((now, self.clone().into()));
        } else if silence > LONGEST_OUTAGE && self.was_live {
            self.doubt();
        }
    }

    /// Marks the time since the last registration as in doubt.
    fn doubt(&mut self) {
        if let Some(last) = self.periods.last().filter(|last| last.presence == Presence::Declared) {
            let since = self.seen_at.saturating_add(1);
            self.begin(Period { since, presence: Presence::InDoubt, ..last.clone() });
        }
    }

    fn begin(&mut self, period: Period) {
        self.periods.retain(|earlier| earlier.since < period.since);
        if self.periods.last().is_none_or(|last| !last.goes_on_in(&period)) {
            self.periods.push(period);
        }
        if self.periods.len() > MAX_PERIODS {
            self.periods.remove(1);
            self.periods[0].presence = Presence::InDoubt;
        }
    }
}
