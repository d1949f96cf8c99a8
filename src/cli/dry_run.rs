//! `sched run --dry-run`. Its output is itself a shell script: whatever is not a command is a comment.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};

use chrono::{DateTime, Utc};

use super::exit::CommandResult;
use super::output::{self, DIM, paint, print_line};
use crate::model::claim::{ClaimKind, Due, TickMode};
use crate::model::event::Event;
use crate::model::job::{Job, OnOverlap, Output, Placement, shell_word};
use crate::model::name::EventId;
use crate::model::parent::{AwaitedParents, ParentState};
use crate::model::reason::Reason;
use crate::model::record::Trigger;
use crate::project::Project;
use crate::run::{Child, parent_state};
use crate::scheduler::tick::Tick;
use crate::scheduler::{catch_up, plan};
use crate::state;
use crate::text::{counted, one_line, quoted, rfc3339};

pub fn run(project: &Project, tick: Tick) -> CommandResult {
    let Project { schedule, environment, .. } = project;
    let exit = output::schedule_errors(schedule);
    let mut dues: HashMap<usize, Vec<Due>> = HashMap::new();
    for due in plan::due(schedule, environment, tick.minute) {
        dues.entry(due.position).or_default().push(due);
    }
    for placed @ (position, event) in plan::active(schedule, environment) {
        let missed = project.query(&event.job, |backend| {
            catch_up::missed(schedule, &project.state, backend, placed, tick.span())
        })?;
        dues.entry(position).or_default().splice(..0, missed);
    }
    let mut unserved: HashMap<&EventId, Vec<Due>> = HashMap::new();
    for due in dues.values().flatten() {
        if !is_served(project, due, tick.mode)? {
            unserved.entry(due.event.id()).or_default().push(*due);
        }
    }
    let (mut pools, mut verdicts) = (PoolForecast::default(), Vec::new());
    for (position, event) in schedule.events.iter().enumerate() {
        let open = unserved.get(event.id()).map_or(&[][..], Vec::as_slice);
        verdicts.push(match open.first() {
            Some(first) => {
                let skip = skip_reason(project, &event.job, tick.minute.start())?;
                let skip = skip.or(served_by_other(project, open, tick.mode)?);
                let verdict = skip.map_or_else(
                    || parents_verdict(project, first, &unserved),
                    |reason| Ok(Verdict::Skips(reason)),
                )?;
                pools.amend(project, &event.job, verdict)?
            }
            None if dues.get(&position).is_none_or(Vec::is_empty) => {
                Verdict::Skips(why_not_due(project, event, tick))
            }
            None => Verdict::Skips("its slot has been served already".to_owned()),
        });
    }
    let starting =
        schedule.events.iter().zip(&verdicts).filter(|(_, verdict)| matches!(verdict, Verdict::Runs { .. }));
    let leaders = leaders_of(project, starting.map(|(event, _)| &*event.job).collect(), tick)?;
    for (event, verdict) in schedule.events.iter().zip(verdicts) {
        let comment = |text: String| {
            print_line(paint(DIM, format!("# {}: {}", schedule.label(event.id()), one_line(&text))))
        };
        let after =
            leaders.get(event.id()).map(|names| format!("after {} has succeeded", names.join(" or ")));
        match (verdict, after) {
            (Verdict::Skips(reason), None) => {
                comment(format!("would not run: {reason}"))?;
                continue;
            }
            (Verdict::Skips(_), Some(after)) => comment(format!("would run {after}"))?,
            (Verdict::Runs { waits }, after) => {
                let open = unserved.get(event.id()).map_or(&[][..], Vec::as_slice);
                let note = open.first().map(|first| placement_note(first, open.len()));
                comment(format!("would run{}", note.unwrap_or_default()))?;
                waits.iter().try_for_each(|reason| comment(format!("would wait first: {reason}")))?;
                after.into_iter().try_for_each(|after| comment(format!("would run {after} too")))?;
            }
        }
        match event.job.callee {
            Some(_) => comment(event.job.command.to_string())?,
            None => print_line(command_line(&event.job))?,
        }
    }
    Ok(exit)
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
            if is_active && skip_reason(project, follower, tick.minute.start())?.is_none() {
                leaders.entry(&follower.id).or_default().push(format!("`{}`", job.id.name));
                starting.push(follower);
            }
        }
        seen.insert(&job.id);
    }
    Ok(leaders)
}

enum Verdict {
    Runs { waits: Vec<Reason> },
    Skips(String),
}

/// For each pool, how many runs would have a place or wait for one by now.
#[derive(Default)]
struct PoolForecast(HashMap<EventId, u32>);

impl PoolForecast {
    fn amend(&mut self, project: &Project, job: &Job, verdict: Verdict) -> state::Result<Verdict> {
        // A run that waits for its parents comes to the pool later.
        let (Some(pool), Verdict::Runs { waits }) = (&job.pool, &verdict) else { return Ok(verdict) };
        if !waits.is_empty() {
            return Ok(verdict);
        }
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
            false => Verdict::Runs { waits: vec![Reason::PoolFull(pool.clone())] },
        })
    }
}

/// `unserved` has what this tick would start.
fn parents_verdict(
    project: &Project,
    due: &Due,
    unserved: &HashMap<&EventId, Vec<Due>>,
) -> state::Result<Verdict> {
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
    let reason =
        (!awaited.is_empty()).then(|| Reason::ParentsAwaited(AwaitedParents::of(awaited.into_iter())));
    Ok(Verdict::Runs { waits: reason.into_iter().collect() })
}

fn is_served(project: &Project, due: &Due, mode: TickMode) -> state::Result<bool> {
    match (due.claim, due.trigger) {
        (ClaimKind::Boot, _) => project.state.query_store(|store| store.ran_this_boot(due.event.id())),
        (_, Trigger::Schedule) => {
            project.query(&due.event.job, |backend| backend.is_claimed(due.event, due.slot, mode))
        }
        _ => Ok(false),
    }
}

/// The reason, if an edit of its calendar has left none of these slots any work.
fn served_by_other(project: &Project, dues: &[Due], mode: TickMode) -> state::Result<Option<String>> {
    let mut reason = None;
    for Due { event, slot, trigger, .. } in dues.iter().filter(|due| due.event.rule.depends_on_calendar()) {
        let other = project.query(&event.job, |backend| {
            let occurrences = backend.occurrences_of(&event.job, *slot, *trigger)?;
            backend.served_by_other(&event.job, *slot, &occurrences, mode)
        })?;
        let Some(other) = other else { return Ok(None) };
        reason = Some(Reason::ServedBy(other).to_string());
    }
    Ok(reason)
}

fn skip_reason(project: &Project, job: &Job, at: DateTime<Utc>) -> state::Result<Option<String>> {
    if let Some(pause) = project.query(job, |backend| backend.pause_on(job, at))? {
        return Ok(Some(Reason::Paused(pause.scope).to_string()));
    } else if project.is_unknown(job) {
        return Ok(Some("Redis cannot be used".to_owned()));
    }
    let skips = job.lock.as_ref().is_some_and(|lock| lock.on_overlap == OnOverlap::Skip);
    let Some(mutex) = job.mutex().filter(|_| skips) else { return Ok(None) };
    Ok(project
        .query(job, |backend| backend.holder(&mutex))?
        .map(|holder| Reason::LockHeld(mutex, holder).to_string()))
}

fn placement_note(due: &Due, times: usize) -> String {
    let job = &due.event.job;
    let mut parts = Vec::new();
    parts.extend((times > 1).then(|| counted(times, "time")));
    parts.extend(
        (due.trigger == Trigger::CatchUp)
            .then(|| format!("to catch up {} {}", if times > 1 { "from" } else { "on" }, rfc3339(due.slot))),
    );
    parts.extend((job.placement == Placement::Background).then(|| "in the background".to_owned()));
    parts.extend(job.describe_sharing());
    parts.extend(job.exec.user.as_ref().map(|user| format!("as {user}")));
    parts.extend(job.mutex().map(|mutex| format!("under the lock {mutex}")));
    parts.extend(job.pool.as_ref().map(|pool| format!("in the pool {}", pool.name())));
    let names: Vec<&str> = job.exec.variables().map(|(name, _)| name).collect();
    parts.extend((!names.is_empty()).then(|| format!("with {} set", names.join(", "))));
    parts.extend(job.hooks.when.iter().map(|test| format!("if {} succeeds", quoted(test))));
    parts.extend(job.hooks.skip.iter().map(|test| format!("unless {} succeeds", quoted(test))));
    parts.extend(job.laravel_task().map(|_| "unless Laravel holds it back".to_owned()));
    parts.iter().map(|part| format!(" {part}")).collect::<Vec<_>>().join(",")
}

fn command_line(job: &Job) -> String {
    let exec = &job.exec;
    let home = exec.home();
    let word = |path: std::path::PathBuf| shell_word(&path.to_string_lossy()).into_owned();
    let shell: Vec<_> = exec.shell.iter().map(|part| shell_word(part)).collect();
    let redirect = exec.output.as_ref().map(|output| {
        let arrow = if matches!(output, Output::Append(_)) { ">>" } else { ">" };
        format!(" {arrow} {} 2>&1", word(exec.resolve(output.path(), home.as_deref())))
    });
    let (folder, script) = (word(exec.folder(home.as_deref())), job.script());
    format!("cd {folder} && {} -c {}{}", shell.join(" "), shell_word(&script), redirect.unwrap_or_default())
}
