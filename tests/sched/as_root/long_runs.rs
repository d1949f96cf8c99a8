//! What `tests/storm` tells the storms, and what they tell it.

use std::{env, fmt, fs, thread};

use crate::world::{SCHED, World};

pub fn number_from_env(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// The binary that is put to the test.
pub fn binary() -> String {
    env::var("STORM_BINARY").unwrap_or_else(|_| SCHED.to_owned())
}

/// For a `drop`. If the test is failing, copies the storm's files into the folder `STORM_KEEP`.
pub fn keep_if_failing(world: &World) {
    if let Some(folder) = env::var_os("STORM_KEEP").filter(|_| thread::panicking()) {
        // A second panic would hide the first.
        let _ = fs::create_dir_all(&folder);
        let _ = world.program("cp").args(["-a", "."]).arg(folder).status();
    }
}

pub struct Summary {
    pub seed: u64,
    pub claimed_slots: usize,
    /// Those of them that started a job.
    pub started_slots: usize,
    /// With retries, shards and backfilled runs.
    pub jobs: usize,
    pub backfilled_jobs: usize,
    pub faults: usize,
    pub violations: usize,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { seed, claimed_slots, started_slots, jobs, backfilled_jobs, faults, violations } = self;
        write!(
            f,
            "seed {seed}: {claimed_slots} slots claimed, {started_slots} of them started a job; {jobs} jobs, \
             {backfilled_jobs} of them backfilled; {faults} faults; {violations} violations"
        )
    }
}
