//! The status and the health of each event.

use std::fmt;

use chrono::{DateTime, FixedOffset, Utc};

use super::Project;
use crate::cluster::Condition;
use crate::health::app::{self, AppProblem};
use crate::health::{self, Facts, Problem};
use crate::model::app_alerts::Fault;
use crate::model::claim::TickMode;
use crate::model::event::{Event, Schedule};
use crate::model::moment::Moment;
use crate::model::name::{EventId, Name};
use crate::model::pause::Pause;
use crate::model::record::{Outcome, Record};
use crate::model::summary::{Holder, Overview, Summary};
use crate::state::{Backend, REMEMBERED, Result, ScheduleKey, State, UnsupervisedRuns};
use crate::timing::{Slot, Zone};

/// What is known of an event now.
pub struct EventStatus<'a> {
    pub event: &'a Event,
    pub next_run: Option<DateTime<FixedOffset>>,
    /// The last slot of its `once` or `ends_at` is past.
    pub is_done: bool,
    pub summary: Summary,
    pub holder: Option<Holder>,
    pub pause: Option<Pause>,
    is_known_served: bool,
}

/// What `status` says.
pub struct Status<'a> {
    /// What is wrong with the ticks, the schedule or the state.
    pub problems: Vec<AppProblem>,
    /// What has lately happened to the state and has been mended, and which alerts are not arriving.
    pub notes: Vec<String>,
    pub last_tick: Option<DateTime<Utc>>,
    pub events: Vec<EventHealth<'a>>,
}

pub struct EventHealth<'a> {
    pub status: EventStatus<'a>,
    pub problems: Vec<Problem>,
    /// Why it is not running, or did not last time.
    pub note: Option<Note>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Healthy,
    Unhealthy,
    /// It counts as unhealthy.
    Unknown,
}

impl EventHealth<'_> {
    pub fn verdict(&self) -> Verdict {
        match self.problems[..] {
            [] => Verdict::Healthy,
            [Problem::Unknown] => Verdict::Unknown,
            _ => Verdict::Unhealthy,
        }
    }
}

pub enum Note {
    /// Of how things stand now.
    Present(String),
    LastSkip(Box<Record>),
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Present(text) => f.write_str(text),
            Self::LastSkip(record) => write!(f, "last {}", record.summary()),
        }
    }
}

impl Status<'_> {
    pub fn is_healthy(&self) -> bool {
        self.problems.is_empty() && self.events.iter().all(|health| health.problems.is_empty())
    }
}

/// Its errors, and its files that have been emptied.
pub fn schedule_problems(state: &State, schedule: &Schedule, environment: &str) -> Vec<AppProblem> {
    if !app::is_suspect(schedule) {
        return Vec::new();
    }
    app::of_schedule(schedule, &state.known_schedule(&ScheduleKey::of(schedule, environment), schedule))
}

fn dated(at: DateTime<Utc>, what: &str) -> String {
    format!("{}: {what}", at.format("%Y-%m-%d %H:%M UTC"))
}

impl Project {
    /// Next runs are given in `zone`, or else in each event's own.
    pub fn statuses(&self, now: DateTime<Utc>, zone: Option<&Zone>) -> Result<Vec<EventStatus<'_>>> {
        self.statuses_of(&Vec::from_iter(&self.schedule.events), now, zone)
    }

    pub fn statuses_of<'a>(
        &self,
        events: &[&'a Event],
        now: DateTime<Utc>,
        zone: Option<&Zone>,
    ) -> Result<Vec<EventStatus<'a>>> {
        let unsupervised = self.state.unsupervised()?;
        let stored = self.query_each(events, |backend, event| backend.overview(event, now))?;
        let status = |(event, stored)| self.event_status(event, stored, now, zone, &unsupervised);
        Ok(events.iter().copied().zip(stored).map(status).collect())
    }

    fn event_status<'a>(
        &self,
        event: &'a Event,
        Overview { mut summary, holder, pause, is_known_served }: Overview,
        now: DateTime<Utc>,
        zone: Option<&Zone>,
        unsupervised: &UnsupervisedRuns,
    ) -> EventStatus<'a> {
        let job = &event.job;
        unsupervised.end_dead_wait(&job.id, &mut summary);
        if let Some(last_run) = &mut summary.last_run {
            unsupervised.mark_if_lost(last_run);
            if last_run.outcome == Outcome::Lost && last_run.finished_at.is_none() {
                summary.last_result = Some(last_run.clone());
            }
        }
        EventStatus {
            event,
            next_run: event
                .next_after(now, &self.environment)
                .map(|slot| zone.unwrap_or(event.rule.zone()).local(slot)),
            is_done: event.rule.is_done(now),
            summary,
            holder,
            pause,
            is_known_served,
        }
    }

    pub fn schedule_problems(&self) -> Vec<AppProblem> {
        schedule_problems(&self.state, &self.schedule, &self.environment)
    }

    /// Whether a tick has had an event of this name.
    pub fn was_declared(&self, event: &EventId) -> Result<bool> {
        let is_known_to = |backend: &dyn Backend| Ok(backend.summary(event)?.first_seen.is_some());
        let in_redis = || self.query_redis_about(event, |cluster| is_known_to(cluster));
        Ok(is_known_to(&*self.state)? || in_redis() == Some(true))
    }

    pub fn status(&self, now: DateTime<Utc>) -> Result<Status<'_>> {
        self.status_of(&Vec::from_iter(&self.schedule.events), now)
    }

    /// That of the apps, and of these events alone.
    pub fn status_of<'a>(&self, events: &[&'a Event], now: DateTime<Utc>) -> Result<Status<'a>> {
        let mut problems = self.schedule_problems();
        let mut last_tick = None;
        // A file that has lost its `app` with its events seems to be of a new one.
        let has_emptied = problems.iter().any(|problem| problem.fault == Fault::EmptiedSchedule);
        let is_real =
            |app: &&Name| !has_emptied || self.schedule.events.iter().any(|event| event.id().app == **app);
        for app in self.schedule.apps.iter().filter(is_real) {
            let tick = self.last_tick(app);
            last_tick = last_tick.max(tick);
            problems.extend(match tick {
                // Other hosts may be ticking. The outage is a problem anyway.
                _ if self.has_outage() && self.is_all_shared(app) => None,
                None => Some(AppProblem {
                    app: Some(app.clone()),
                    fault: Fault::NoTick,
                    text: self.never_ticked(app),
                }),
                Some(tick) => app::of_ticks(app, tick, now),
            });
        }
        let events = self.health_of_all(events, now)?;
        let mut redis_notes = Vec::new();
        for app in self.schedule.shared_apps() {
            let Some(condition) = self.query_redis(|cluster| cluster.condition(app)) else { break };
            problems.extend(condition.fault().map(|fault| AppProblem::of_redis(app, &fault)));
            redis_notes.extend(self.notes_on_redis(app, &condition, now));
        }
        if let Some(outage) = self.outage.get() {
            problems.push(match Vec::from_iter(self.schedule.shared_apps())[..] {
                [app] => AppProblem::of_redis(app, outage),
                _ => AppProblem::of_all((Fault::Redis, outage.clone())),
            });
        }
        problems.extend(self.state.problems().into_iter().map(AppProblem::of_all));
        let notes = self.state.recent_incidents(now).into_iter().map(|(at, what)| dated(at, what));
        let notes = notes.chain(redis_notes).chain(self.notes_on_alerts(&events)).collect();
        Ok(Status { problems, notes, last_tick, events })
    }

    fn notes_on_redis(&self, app: &Name, condition: &Condition, now: DateTime<Utc>) -> Vec<String> {
        let known = self.state.keys_created_at(app, self.cluster.options.url.as_ref());
        let is_unnoticed = known.is_some_and(|known| Some(known) != condition.created_at);
        let lost_at = condition.lost_at.or(is_unnoticed.then(|| condition.created_at.unwrap_or(now)));
        let incidents =
            [(lost_at, app::of_lost_keys(app)), (condition.output_removed_at, app::of_removed_output(app))];
        let if_recent =
            |(at, what): (Option<_>, String)| Some(dated(at.filter(|at| now - *at < REMEMBERED)?, &what));
        incidents.into_iter().filter_map(if_recent).chain(condition.twins.iter().map(app::of_twins)).collect()
    }

    pub fn event_health<'a>(&self, event: &'a Event, now: DateTime<Utc>) -> Result<EventHealth<'a>> {
        Ok(self.health_of_all(&[event], now)?.remove(0))
    }

    pub fn health_of_all<'a>(
        &self,
        events: &[&'a Event],
        now: DateTime<Utc>,
    ) -> Result<Vec<EventHealth<'a>>> {
        let statuses = self.statuses_of(events, now, None)?;
        let is_in_doubt =
            |status: &EventStatus| !status.is_known_served && status.event.is_active(&self.environment);
        let in_doubt: Vec<_> =
            statuses.iter().filter(|status| is_in_doubt(status)).map(|status| status.event).collect();
        let unserved = self.query_each(&in_doubt, |backend, event| {
            backend.unserved(event, now - health::CLAIM_GRACE, now, TickMode::Live)
        })?;
        let mut unserved = unserved.into_iter();
        let health = |status| {
            let unserved = if is_in_doubt(&status) { unserved.next().flatten() } else { None };
            self.health_of(status, unserved, now)
        };
        Ok(statuses.into_iter().map(health).collect())
    }

    fn health_of<'a>(
        &self,
        status: EventStatus<'a>,
        unserved: Option<Slot>,
        now: DateTime<Utc>,
    ) -> EventHealth<'a> {
        let event = status.event;
        if let Some(reason) = event.job.inactive_reason(&self.environment) {
            return EventHealth {
                status,
                problems: Vec::new(),
                note: Some(Note::Present(reason.to_string())),
            };
        }
        let (summary, holder) = (&status.summary, status.holder.as_ref());
        let mut problems = if self.is_unknown(&event.job) {
            vec![Problem::Unknown]
        } else {
            Facts { job: &event.job, rule: &event.rule, summary, holder, unserved }.problems(Moment::at(now))
        };
        let lacks_executor = |problem: &Problem| matches!(problem, Problem::NoExecutor(..));
        problems.retain(|problem| status.pause.is_none() || !lacks_executor(problem));
        let no_executor =
            summary.no_executor.as_ref().filter(|_| !status.is_done && !problems.iter().any(lacks_executor));
        let is_told = |problem: &Problem| {
            matches!(problem, Problem::QueuedTooLong(..) | Problem::PoolBlocking(..) | Problem::LostSlot(..))
        };
        let note = match (&status.pause, &status.summary.waiting) {
            (Some(pause), _) => Some(Note::Present(pause.describe())),
            _ if no_executor.is_some() => no_executor.map(|lack| Note::Present(lack.to_string())),
            _ if problems.iter().any(is_told) => None,
            (_, Some(waiting)) => Some(Note::Present(waiting.describe(now))),
            _ if problems.iter().any(|problem| matches!(problem, Problem::ParentFailed(..))) => None,
            _ => status.summary.skips.first().map(|record| Note::LastSkip(record.in_past_tense().into())),
        };
        EventHealth { status, problems, note }
    }
}
