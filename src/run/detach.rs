//! Handing background runs to a supervisor that outlives the tick.
//!
//! The tick writes the resolved runs to a new copy of this program, which answers on a pipe until
//! each lane has started, been skipped or begun to wait. It leaves later errors in
//! the state folder for the next tick to print.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{ChildStdout, Stdio};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::coordinator::ClaimState;
use super::lane::Lane;
use super::own_stream::OwnStream;
use super::start::launch;
use super::supervisor::DESCRIPTORS_PER_RUN;
use super::{Background, Observer, QueuedRun, Report, Supervisor, SupervisorOptions};
use crate::cluster::RedisOptions;
use crate::model::event::LinkedJobs;
use crate::model::job::{Job, any_path};
use crate::model::name::Name;
use crate::model::record::RunId;
use crate::state::State;
use crate::sys::signals::Stop;
use crate::sys::{heap, lock_unpoisoned, spawn};

/// The hidden command that reads a handover.
pub const SUPERVISE_COMMAND: &str = "__supervise";

const MAX_LANES: usize = 120;

#[derive(Serialize, Deserialize)]
struct Handover {
    #[serde(with = "any_path")]
    state: PathBuf,
    environment: String,
    linked: Vec<Arc<Job>>,
    redis: RedisOptions,
    lanes: Vec<Lane>,
}

pub(super) fn detach(supervisor: &Arc<Supervisor>, lanes: Vec<Lane>) {
    if lanes.is_empty() {
        return;
    }
    let batch_size = (spawn::descriptor_limit().saturating_sub(32) / DESCRIPTORS_PER_RUN).clamp(1, MAX_LANES);
    // Cron waits for whoever holds the tick's output, so only the lanes that write to it get it.
    let mut by_stream: BTreeMap<Option<OwnStream>, Vec<Lane>> = BTreeMap::new();
    lanes.into_iter().for_each(|lane| by_stream.entry(stream_of(&lane)).or_default().push(lane));
    for (stream, mut lanes) in by_stream {
        while !lanes.is_empty() {
            let batch: Vec<Lane> = lanes.drain(..batch_size.min(lanes.len())).collect();
            let hand_over = move |supervisor: &Arc<Supervisor>, batch| hand_over(supervisor, batch, stream);
            if let Some((batch, error)) = supervisor.spawn_with(batch, hand_over) {
                batch.into_iter().for_each(|lane| lane.fail(supervisor, &error));
            }
        }
    }
}

/// The one that its runs or their followers name as their output file.
fn stream_of(lane: &Lane) -> Option<OwnStream> {
    let mut jobs: Vec<&Job> = lane.runs.iter().map(|run| &*run.job).collect();
    let (linked, mut seen) = (&lane.runs.front()?.linked, HashSet::new());
    while let Some(job) = jobs.pop() {
        if let Some(stream) = OwnStream::of(job) {
            return Some(stream);
        }
        let followers = job.hooks.then_run.iter().filter_map(|name| linked.get(&job.id.sibling(name)));
        jobs.extend(followers.map(|follower| &**follower).filter(|follower| seen.insert(&follower.id)));
    }
    None
}

fn hand_over(supervisor: &Arc<Supervisor>, lanes: Vec<Lane>, stream: Option<OwnStream>) {
    let mut unanswered = first_runs(&lanes);
    let handover = Handover::new(supervisor, lanes);
    let answers = match start_supervisor(&handover, stream) {
        Ok(answers) => answers,
        Err(error) => return handover.lanes.into_iter().for_each(|lane| lane.fail(supervisor, &error)),
    };
    let result = relay_reports(supervisor, answers, &mut unanswered);
    let cause = result.err().map_or_else(|| "it ended early".to_owned(), |error| error.to_string());
    for run in handover.runs().filter(|run| unanswered.contains(&run.attempt.id)) {
        let error = format!("{} got no answer from its supervisor: {cause}", run.job.id);
        supervisor.report(Report::Error(error));
        supervisor.report(Report::Elsewhere { attempt: run.attempt.clone(), reason: None });
    }
}

impl Handover {
    fn new(supervisor: &Supervisor, lanes: Vec<Lane>) -> Self {
        let has_links =
            |run: &&QueuedRun| !run.job.hooks.then_run.is_empty() || !run.job.policy.needs.is_empty();
        let with_links = lanes.iter().flat_map(|lane| &lane.runs).find(has_links);
        Self {
            state: supervisor.state.folder().to_owned(),
            environment: supervisor.environment.clone(),
            redis: supervisor.cluster.options.clone(),
            linked: with_links.map(|run| run.linked.values().cloned().collect()).unwrap_or_default(),
            lanes,
        }
    }

    fn runs(&self) -> impl Iterator<Item = &QueuedRun> {
        self.lanes.iter().flat_map(|lane| &lane.runs)
    }
}

/// After an error it has not read the whole handover, and so starts nothing.
fn start_supervisor(handover: &Handover, stream: Option<OwnStream>) -> io::Result<ChildStdout> {
    let bytes = serde_json::to_vec(handover)?;
    let mut command = spawn::own_program(SUPERVISE_COMMAND);
    if let Some(stream) = stream {
        command.stderr(stream.duplicate()?);
    }
    let mut child = spawn::detached(command.stdout(Stdio::piped()))?;
    let (mut input, answers) =
        child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    // A caller that stays, as `serve` does, must not collect zombies.
    std::thread::Builder::new().spawn(move || child.wait())?;
    input.write_all(&bytes).map(|()| answers)
}

fn relay_reports(
    supervisor: &Supervisor,
    answers: ChildStdout,
    unanswered: &mut HashSet<RunId>,
) -> io::Result<()> {
    for line in BufReader::new(answers).lines() {
        // A program that embeds `sched` may print before it hands over.
        let Ok(report) = serde_json::from_str::<Report>(&line?) else { continue };
        if let Some(run) = report.run() {
            unanswered.remove(&run);
        }
        if let (Report::Error(_), Ok(owner)) = (&report, supervisor.owner()) {
            // It may have started runs that the state still has as queued under this process.
            supervisor.state.mark_unreliable(owner);
        }
        supervisor.report(report);
    }
    Ok(())
}

fn first_runs(lanes: &[Lane]) -> HashSet<RunId> {
    lanes.iter().flat_map(Lane::first_runs).collect()
}

/// The detached side.
pub fn run_detached() -> io::Result<()> {
    heap::reuse_freed_memory();
    let (input, answers) = spawn::take_standard_streams()?;
    let mut handover: Handover = serde_json::from_str(&io::read_to_string(File::from(input))?)?;
    let linked: LinkedJobs = Arc::new(handover.linked.drain(..).map(|job| (job.id.clone(), job)).collect());
    for run in handover.lanes.iter_mut().flat_map(|lane| &mut lane.runs) {
        run.linked = linked.clone();
    }
    let recorded = handover.runs().filter(|run| matches!(run.claim, ClaimState::Recorded));
    let recorded: Vec<RunId> = recorded.map(|run| run.attempt.id).collect();

    let observer = DetachedObserver {
        state: State::at(&handover.state),
        app: handover.runs().next().map(|run| run.job.id.app.clone()).unwrap_or_default(),
        tick: Mutex::new(Some((answers.into(), first_runs(&handover.lanes)))),
    };
    spawn::reserve_descriptors(handover.lanes.len() * DESCRIPTORS_PER_RUN);
    let stop = Stop::on_termination()?;
    let options = SupervisorOptions::new(&handover.environment, Background::Attached, handover.redis, stop);
    let supervisor = Supervisor::new(State::at(&handover.state), options, observer);
    if !recorded.is_empty() {
        supervisor.report_if_err(
            supervisor.owner().and_then(|owner| supervisor.state.store().adopt(&recorded, owner)),
        );
    }
    launch(&supervisor, handover.lanes);
    supervisor.join();
    Ok(())
}

/// Reports to the tick while that waits, and afterwards leaves any trouble in the state folder.
struct DetachedObserver {
    state: State,
    /// The app whose next tick prints the errors that belong to no event.
    app: Name,
    /// The pipe to the tick, and the runs of which it still awaits a report.
    tick: Mutex<Option<(File, HashSet<RunId>)>>,
}

impl Observer for DetachedObserver {
    fn report(&self, report: &Report) {
        let mut tick = lock_unpoisoned(&self.tick);
        let sent = tick.as_mut().is_some_and(|(pipe, unanswered)| {
            // A later report of a run would make the tick's exit status depend on a race.
            let awaited = report.run().is_none_or(|run| unanswered.remove(&run));
            awaited
                && serde_json::to_string(report)
                    .is_ok_and(|line| pipe.write_all(format!("\n{line}\n").as_bytes()).is_ok())
        });
        if tick.as_ref().is_some_and(|(_, unanswered)| unanswered.is_empty()) {
            // Closing the pipe lets the tick exit.
            *tick = None;
        }
        if !sent && report.is_trouble() {
            // With the state unwritable too, there is nowhere left to say it.
            let _ = self.state.leave_message(
                &report.event().map_or_else(|| self.app.clone(), |event| event.app),
                &report.message_for_cron(),
            );
        }
    }
}
