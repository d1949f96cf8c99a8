//! `sched work`: the engine in place of cron, over the same claims, locks and records as a tick.

mod executor;
mod generate;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, Utc};

use crate::health::app::is_suspect;
use crate::model::claim::{ClaimKind, Due, TickMode};
use crate::model::event::Schedule;
use crate::run::{self, Report, Supervisor};
use crate::scheduler::engine::Engine;
use crate::scheduler::plan::{self, Minute, SECOND};
use crate::scheduler::upkeep::{self, TickSpan};
use crate::text::counted;
use crate::timing::Slot;
pub use executor::start_executor;
pub use watch::{Change, OnError, WatchedSchedule};

/// A file that a program writes anew may be blank or broken for this long without an alert.
const REWRITE_GRACE: Duration = Duration::from_secs(2);

/// A slot is claimed this early, so that its job need not wait for the claim to reach the disk. It also covers
/// the thousandth by which the kernel lets a sleep run over.
const CLAIM_AHEAD: Duration = Duration::from_millis(3);

/// Starts each slot as it comes, until the supervisor closes. `reload` asks for the schedule to
/// be read again.
pub fn work(supervisor: &Arc<Supervisor>, watched: &WatchedSchedule, reload: &AtomicBool) {
    let environment = &supervisor.environment;
    let mut schedule = watched.current();
    let mut engine = engine_for(&schedule, environment, Utc::now());
    let at_boot = plan::active(&schedule, environment).filter(|(_, event)| event.rule.is_reboot());
    let start = engine.cursor().trunc_subsecs(0);
    let at_boot =
        at_boot.map(|(position, event)| Due { claim: ClaimKind::Start, ..Due::at(position, event, start) });
    run::start_due(supervisor, &schedule, at_boot.collect(), TickMode::Live);

    let (mut last_upkeep, mut suspect_since) = (None, None);
    loop {
        // Slots first: nothing else that is done here should make them late.
        let clock = Utc::now();
        let is_near = |slot: &Slot| (clock..=clock + CLAIM_AHEAD).contains(slot) && !watched.is_behind(*slot);
        let now = engine.next().filter(is_near).unwrap_or(clock);
        let start = Instant::now() + (now - clock).to_std().unwrap_or_default();
        // Until a generator has given this minute's events, the engine and the upkeep keep their last time.
        let is_behind = watched.is_behind(now);
        let now = if is_behind { engine.cursor() } else { now };
        let dues = engine.advance(now).into_iter();
        let dues =
            dues.filter_map(|(position, slot)| Some(Due::at(position, schedule.events.get(position)?, slot)));
        run::start_due_at(supervisor, &schedule, dues.collect(), TickMode::Live, start);

        let change = watched.refresh(reload.swap(false, Ordering::Relaxed));
        if !matches!(change, Change::None) {
            suspect_since = is_suspect(&watched.in_files()).then(Instant::now);
        }
        match change {
            Change::None => {}
            Change::Refused(errors) => {
                errors.iter().for_each(|error| supervisor.report(Report::Error(error.to_string())));
                supervisor.report(Report::Error(
                    "the new schedule is invalid, so the last good one goes on".to_owned(),
                ));
            }
            Change::Applied => {
                schedule = watched.current();
                engine = engine_for(&schedule, environment, now);
                last_upkeep = None;
                report_diagnostics(supervisor, &schedule);
                supervisor.report(Report::Notice(format!(
                    "reloaded the schedule: {}",
                    counted(schedule.events.len(), "event")
                )));
            }
        }
        if supervisor.maintain() | suspect_since.take_if(|at| at.elapsed() > REWRITE_GRACE).is_some() {
            last_upkeep = None;
        }
        if last_upkeep.replace(Minute::of(now)) != Some(Minute::of(now)) {
            run_upkeep(
                supervisor,
                &schedule,
                suspect_since.is_none().then(|| watched.in_files()).as_deref(),
                now,
            );
        }

        let mut sleep = engine.sleep(Utc::now());
        if is_behind {
            sleep = watch::SETTLE;
        } else if watched.is_settling() {
            sleep = sleep.min(watch::SETTLE);
        }
        if sleep > CLAIM_AHEAD && engine.next().is_some_and(|slot| slot <= Utc::now() + sleep) {
            sleep -= CLAIM_AHEAD;
        }
        if supervisor.closing.sleep_unless_requested(sleep) {
            return;
        }
    }
}

pub fn report_diagnostics(supervisor: &Supervisor, schedule: &Schedule) {
    let errors = schedule.errors.iter().map(|error| Report::Error(error.to_string()));
    let warnings = schedule.warnings.iter().map(|warning| Report::ScheduleWarning(warning.to_string()));
    errors.chain(warnings).for_each(|report| supervisor.report(report));
}

fn engine_for(schedule: &Schedule, environment: &str, after: DateTime<Utc>) -> Engine<usize> {
    let mut engine = Engine::new(after);
    plan::active(schedule, environment)
        .for_each(|(position, event)| engine.insert(position, Arc::new(event.rule.clone()), after));
    engine
}

/// Whatever slot up to `now` is still unclaimed was missed.
fn run_upkeep(
    supervisor: &Arc<Supervisor>,
    schedule: &Arc<Schedule>,
    in_files: Option<&Schedule>,
    now: DateTime<Utc>,
) {
    let until = now.trunc_subsecs(0);
    let span = TickSpan { from: until + SECOND, until, mode: TickMode::Live, began: now };
    supervisor.report_if_err(supervisor.state.store().notice_overwriting());
    run::start_due(supervisor, schedule, upkeep::before(supervisor, schedule, span), TickMode::Live);
    upkeep::after(supervisor, schedule, in_files, span);
}
