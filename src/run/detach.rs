//! Handing background runs to a supervisor that outlives the tick.
//!
//! The tick writes the resolved runs to a new copy of this program, which answers on a pipe until
//! each lane has started, been skipped or begun to wait. What it has to say later, it leaves in
//! the state folder for the next tick to print.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::supervisor::DESCRIPTORS_PER_RUN;
use super::{Background, Lane, Observer, Report, Run, Scope, Supervisor, SupervisorOptions};
use crate::cluster::RedisOptions;
use crate::model::claim::TickMode;
use crate::model::event::Followers;
use crate::model::job::{Job, any_path};
use crate::model::name::Name;
use crate::model::record::{Attempt, RunId};
use crate::state::State;
use crate::sys::signals::Stop;
use crate::sys::{lock_unpoisoned, spawn};

/// The hidden command that reads a handover.
pub const SUPERVISE_COMMAND: &str = "__supervise";

const MAX_LANES: usize = 120;

#[derive(Serialize, Deserialize)]
struct Handover {
    #[serde(with = "any_path")]
    state: PathBuf,
    environment: String,
    followers: Vec<Arc<Job>>,
    redis: RedisOptions,
    lanes: Vec<Vec<HandedRun>>,
}

#[derive(Serialize, Deserialize)]
struct HandedRun {
    attempt: Attempt,
    job: Arc<Job>,
    recorded: bool,
    /// How a shared run is to claim its slot.
    mode: Option<TickMode>,
}

impl Supervisor {
    pub(super) fn detach(self: &Arc<Self>, mut lanes: Vec<Lane>) {
        let share = (spawn::descriptor_limit().saturating_sub(32) / DESCRIPTORS_PER_RUN).clamp(1, MAX_LANES);
        while !lanes.is_empty() {
            let batch: Vec<Lane> = lanes.drain(..share.min(lanes.len())).collect();
            self.spawn(move |supervisor| {
                let mut unanswered = first_runs(&batch);
                let result = supervisor.hand_over(&batch, &mut unanswered);
                let cause =
                    result.err().map_or_else(|| "it ended early".to_owned(), |error| error.to_string());
                for run in batch.iter().flatten().filter(|run| unanswered.contains(&run.attempt.id)) {
                    supervisor.report(Report::Error(format!(
                        "{} got no answer from its supervisor: {cause}",
                        run.job.id
                    )));
                    supervisor.report(Report::Elsewhere {
                        attempt: run.attempt.clone(),
                        reason: "no news of it".to_owned(),
                    });
                }
            });
        }
    }

    fn hand_over(&self, lanes: &[Lane], unanswered: &mut HashSet<RunId>) -> io::Result<()> {
        let leader = lanes.iter().flatten().find(|run| !run.job.hooks.then_run.is_empty());
        let parcel = |run: &Run| HandedRun {
            attempt: run.attempt.clone(),
            job: run.job.clone(),
            recorded: run.recorded,
            mode: run.scope.mode(),
        };
        let handover = serde_json::to_vec(&Handover {
            state: self.state.folder().to_owned(),
            environment: self.environment.clone(),
            redis: self.cluster.options.clone(),
            followers: leader.map(|run| run.followers.values().cloned().collect()).unwrap_or_default(),
            lanes: lanes.iter().map(|lane| lane.iter().map(parcel).collect()).collect(),
        })?;
        let mut child = spawn::detached(spawn::own_program(SUPERVISE_COMMAND).stdout(Stdio::piped()))?;
        let (mut input, answers) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        // A caller that stays, as `serve` does, must not collect zombies.
        std::thread::Builder::new().spawn(move || child.wait())?;
        input.write_all(&handover)?;
        drop(input);
        for line in BufReader::new(answers).lines() {
            let report: Report = serde_json::from_str(&line?)?;
            report.run().map(|run| unanswered.remove(&run));
            if let (Report::Error(_), Ok(owner)) = (&report, self.owner()) {
                // It may be running, unrecorded, what is still queued in our name.
                self.state.mark_unreliable(owner);
            }
            self.report(report);
        }
        Ok(())
    }
}

fn first_runs(lanes: &[Lane]) -> HashSet<RunId> {
    lanes.iter().filter_map(|lane| Some(lane.front()?.attempt.id)).collect()
}

/// The detached side.
pub fn run_detached() -> io::Result<()> {
    let (input, answers) = spawn::take_standard_streams()?;
    let mut bytes = Vec::new();
    File::from(input).read_to_end(&mut bytes)?;
    let handover: Handover = serde_json::from_slice(&bytes)?;
    let followers: Followers =
        Arc::new(handover.followers.into_iter().map(|job| (job.id.clone(), job)).collect());
    let run = |HandedRun { attempt, job, recorded, mode }| {
        let scope = if attempt.shared { Scope::Unclaimed(mode) } else { Scope::Local };
        Run { attempt, job, followers: followers.clone(), recorded, scope }
    };
    let lanes: Vec<Lane> =
        handover.lanes.into_iter().map(|lane| lane.into_iter().map(run).collect()).collect();

    let messenger = DetachedObserver {
        state: State::at(&handover.state),
        app: lanes.iter().flatten().next().map(|run| run.job.id.app.clone()).unwrap_or_default(),
        tick: Mutex::new(Some((answers.into(), first_runs(&lanes)))),
    };
    let options = SupervisorOptions::new(
        &handover.environment,
        Background::Attached,
        handover.redis,
        Stop::on_termination()?,
    );
    let supervisor = Supervisor::new(State::at(&handover.state), options, messenger);
    let recorded: Vec<RunId> =
        lanes.iter().flatten().filter(|run| run.recorded).map(|run| run.attempt.id).collect();
    if !recorded.is_empty() {
        supervisor.report_if_err(
            supervisor.state.store().and_then(|store| store.adopt(recorded.into_iter(), supervisor.owner()?)),
        );
    }
    supervisor.launch(lanes);
    supervisor.join();
    Ok(())
}

struct DetachedObserver {
    state: State,
    /// Hears of errors that belong to no event.
    app: Name,
    /// The pipe to the tick, and the runs that it still waits to hear of.
    tick: Mutex<Option<(File, HashSet<RunId>)>>,
}

impl Observer for DetachedObserver {
    fn report(&self, report: &Report) {
        let mut tick = lock_unpoisoned(&self.tick);
        let told = tick.as_mut().is_some_and(|(pipe, unanswered)| {
            // A later report of a run would make the tick's exit status depend on a race.
            let awaited = report.run().is_none_or(|run| unanswered.remove(&run));
            awaited
                && serde_json::to_string(report)
                    .is_ok_and(|line| pipe.write_all((line + "\n").as_bytes()).is_ok())
        });
        tick.take_if(|(_, unanswered)| unanswered.is_empty());
        if !told && report.is_trouble() {
            // With the state unwritable too, there is nowhere left to say it.
            let _ = self.state.leave_message(
                &report.event().map_or_else(|| self.app.clone(), |event| event.app),
                &report.message_for_cron(),
            );
        }
    }
}
