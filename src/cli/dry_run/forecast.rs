//! What a tick would do with each event. Nothing here has an effect.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};

use chrono::Utc;

use crate::model::claim::{ClaimKind, Due, TickMode};
use crate::model::event::Event;
use crate::model::job::{Job, OnOverlap, Placement};
use crate::model::name::EventId;
use crate::model::parent::{AwaitedParents, ParentState};
use crate::model::reason::Reason;
use crate::model::record::Trigger;
use crate::project::Project;
use crate::run::{Child, parent_state};
use crate::scheduler::tick::Tick;
use crate::scheduler::{catch_up, plan};
use crate::state::{self, Backend};

pub struct Forecast<'a> {
    pub event: &'a Event,
    /// Its slots that are due and that nobody has served, oldest first.
    pub unserved: Vec<Due<'a>>,
    pub verdict: Verdict,
    /// The events whose `then_run` would start it.
    pub follows: Vec<String>,
}

pub enum Verdict {
    Runs { waits_for: Option<Reason> },
    Skips(String),
}

/// Only the events that are due have an entry, which is empty if all their slots have been served.
type Unserved<'a> = HashMap<&'a EventId, Vec<Due<'a>>>;

/// In file order.
pub fn of_tick(project: &Project, tick: Tick) -> state::Result<Vec<Forecast<'_>>> {
    let (events, unserved) = (Vec::from_iter(&project.schedule.events), unserved_slots(project, tick)?);
    let slots_of = |event: &Event| unserved.get(event.id()).map_or(&[][..], Vec::as_slice);
    let skips = project.query_each(&events, |backend, event| match slots_of(event) {
        [] => Ok(None),
        slots => Ok(held_back(backend, &event.job, tick)?.or(served_by_other(backend, slots, tick.mode)?)),
    })?;
    let (mut pools, mut forecasts) = (PoolForecast::default(), Vec::new());
    for (event, skip) in events.into_iter().zip(skips) {
        let verdict = match (slots_of(event).first(), skip) {
            (None, _) if !unserved.contains_key(event.id()) => {
                Verdict::Skips(why_not_due(project, event, tick))
            }
            (None, _) => Verdict::Skips("its slot has been served already".to_owned()),
            (_, Some(reason)) => Verdict::Skips(reason.to_string()),
            _ if project.is_unknown(&event.job) => Verdict::Skips("Redis cannot be used".to_owned()),
            (Some(first), None) => {
                pools.amend(project, &event.job, parents_verdict(project, first, &unserved)?)?
            }
        };
        forecasts.push(Forecast { event, unserved: slots_of(event).to_vec(), verdict, follows: Vec::new() });
    }
    let starting = forecasts.iter().filter(|forecast| matches!(forecast.verdict, Verdict::Runs { .. }));
    let mut leaders = leaders_of(project, starting.map(|forecast| &*forecast.event.job).collect(), tick)?;
    for forecast in &mut forecasts {
        forecast.follows = leaders.remove(forecast.event.id()).unwrap_or_default();
    }
    Ok(forecasts)
}

fn unserved_slots(project: &Project, tick: Tick) -> state::Result<Unserved<'_>> {
    let Project { schedule, state, environment, .. } = project;
    let missed = project.query_each_item(
        &Vec::from_iter(plan::active(schedule, environment)),
        |(_, event)| &event.job,
        |backend, active| catch_up::missed(schedule, state, backend, *active, tick.span()),
    )?;
    let dues =
        Vec::from_iter(missed.into_iter().flatten().chain(plan::due(schedule, environment, tick.minute)));
    let is_served = |backend: &dyn Backend, due: &Due| match (due.claim, due.trigger) {
        (ClaimKind::Boot, _) => state.query_store(|store| store.ran_this_boot(due.event.id())),
        (_, Trigger::Schedule) => backend.is_claimed(due.event, due.slot, tick.mode),
        _ => Ok(false),
    };
    let served = project.query_each_item(&dues, |due| &due.event.job, is_served)?;
    let mut unserved = Unserved::new();
    for (due, is_served) in dues.into_iter().zip(served) {
        unserved.entry(due.event.id()).or_default().extend((!is_served).then_some(due));
    }
    Ok(unserved)
}

/// The pause or the lock for which a run would be skipped.
fn held_back(backend: &dyn Backend, job: &Job, tick: Tick) -> state::Result<Option<Reason>> {
    if let Some(pause) = backend.pause_on(job, tick.minute.start())? {
        return Ok(Some(Reason::Paused(pause.scope)));
    }
    let skips = job.lock.as_ref().is_some_and(|lock| lock.on_overlap == OnOverlap::Skip);
    let Some(mutex) = job.mutex().filter(|_| skips) else { return Ok(None) };
    Ok(backend.holder(&mutex)?.map(|holder| Reason::LockHeld(mutex, holder)))
}

/// The reason, if an edit of its calendar has left none of these slots any work.
fn served_by_other(backend: &dyn Backend, dues: &[Due], mode: TickMode) -> state::Result<Option<Reason>> {
    let mut reason = None;
    for Due { event, slot, trigger, .. } in dues.iter().filter(|due| due.event.rule.depends_on_calendar()) {
        let occurrences = backend.occurrences_of(&event.job, *slot, *trigger)?;
        let Some(other) = backend.served_by_other(&event.job, *slot, &occurrences, mode)? else {
            return Ok(None);
        };
        reason = Some(Reason::ServedBy(other));
    }
    Ok(reason)
}

fn why_not_due(project: &Project, event: &Event, tick: Tick) -> String {
    let next = event.rule.next_after(tick.minute.last_second()).map(|slot| event.rule.zone().local(slot));
    let next = next.map_or_else(|| "never".to_owned(), |next| next.to_rfc3339());
    event
        .job
        .inactive_reason(&project.environment)
        .map_or(format!("not due (next: {next})"), |reason| reason.to_string())
}

/// For each follower that these jobs would start, directly or not, the names of those that it follows.
fn leaders_of<'a>(
    project: &'a Project,
    mut starting: Vec<&'a Job>,
    tick: Tick,
) -> state::Result<HashMap<&'a EventId, Vec<String>>> {
    let (mut leaders, mut seen) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
    while let Some(job) = starting.pop() {
        let names = job.hooks.then_run.iter().filter(|_| !seen.contains(&job.id));
        for follower in names.filter_map(|name| project.schedule.linked.get(&job.id.sibling(name))) {
            let is_active = follower.inactive_reason(&project.environment).is_none();
            if is_active
                && project.query(follower, |backend| held_back(backend, follower, tick))?.is_none()
                && !project.is_unknown(follower)
            {
                leaders.entry(&follower.id).or_default().push(format!("`{}`", job.id.name));
                starting.push(follower);
            }
        }
        seen.insert(&job.id);
    }
    Ok(leaders)
}

/// For each pool, how many runs would have a place or wait for one by now.
#[derive(Default)]
struct PoolForecast(HashMap<EventId, u32>);

impl PoolForecast {
    fn amend(&mut self, project: &Project, job: &Job, verdict: Verdict) -> state::Result<Verdict> {
        // A run that waits for its parents comes to the pool later.
        let (Some(pool), Verdict::Runs { waits_for: None }) = (&job.pool, &verdict) else {
            return Ok(verdict);
        };
        let runs = match self.0.entry(pool.id.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let now = project.query(job, |backend| backend.pool_use(pool))?;
                entry.insert(now.taken + now.waiting)
            }
        };
        if *runs < pool.limit {
            // A foreground run has ended before the next starts.
            *runs += u32::from(job.placement == Placement::Background);
            return Ok(verdict);
        }
        let waiting = project.query(job, |backend| backend.summary(&job.id))?.waiting;
        Ok(match waiting.is_some_and(|waiting| waiting.is_for_pool()) {
            true => Verdict::Skips(Reason::PoolFullAndAwaited(pool.clone()).to_string()),
            false => Verdict::Runs { waits_for: Some(Reason::PoolFull(pool.clone())) },
        })
    }
}

fn parents_verdict(project: &Project, due: &Due, unserved: &Unserved) -> state::Result<Verdict> {
    let (job, mut awaited) = (&due.event.job, Vec::new());
    let child = Child { slot: due.slot, environment: &project.environment, now: Utc::now(), waited: None };
    for parent in
        job.policy.needs.iter().filter_map(|name| project.schedule.linked.get(&job.id.sibling(name)))
    {
        let slots = unserved.get(&parent.id).into_iter().flatten().map(|own| own.slot);
        let state = match slots.filter(|slot| *slot <= due.slot).max() {
            Some(slot) => Some(ParentState::Awaited(slot)),
            None => project.query(parent, |backend| parent_state(backend, parent, child).map(Some))?,
        };
        match state {
            Some(ParentState::Succeeded) => {}
            Some(ParentState::Awaited(slot)) => awaited.push((&parent.id.name, Some(slot))),
            Some(ParentState::Unmet(unmet)) => {
                return Ok(Verdict::Skips(Reason::ParentUnmet(parent.id.name.clone(), unmet).to_string()));
            }
            None => awaited.push((&parent.id.name, None)),
        }
    }
    let waits_for =
        (!awaited.is_empty()).then(|| Reason::ParentsAwaited(AwaitedParents::of(awaited.into_iter())));
    Ok(Verdict::Runs { waits_for })
}
