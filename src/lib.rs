//! Laravel's task scheduler, for any project in any language. This is the library behind the
//! `sched` command. It offers two things.
//!
//! A [`Scheduler`] calls your own code, inside your program:
//!
//! ```
//! let scheduler = sched::Scheduler::new();
//! scheduler.add("report", "0 9 * * mon-fri", |slot| println!("the report for {slot}"))?;
//! scheduler.add("poll", "everyTenSeconds()", |_| println!("polling"))?;
//! scheduler.start()?;
//! // …
//! scheduler.stop();
//! scheduler.wait();
//! # Ok::<(), sched::Error>(())
//! ```
//!
//! A [`Schedule`] runs shell commands, and with [`Schedule::main`] your own functions, with the claims, locks
//! and records of `sched run`:
//!
//! ```
//! # let state = tempfile::tempdir().unwrap();
//! let mut schedule = sched::Schedule::new("shop").state_dir(&state);
//! schedule.exec("backup", "echo dumped").every_minute().without_overlapping();
//! for run in schedule.tick()?.runs {
//!     assert_eq!((run.outcome, run.output.as_str()), (sched::Outcome::Succeeded, "dumped"));
//! }
//! # Ok::<(), sched::Error>(())
//! ```

// Some queries are used only by the dashboard, and some reasons only by the Redis script.
#![cfg_attr(not(all(feature = "web", feature = "cluster")), allow(dead_code, unused_imports))]

#[doc(hidden)]
pub mod cli;
mod cluster;
mod config;
mod diff;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod health;
mod library;
mod model;
mod notify;
mod output;
mod project;
mod run;
mod scheduler;
mod state;
mod sys;
mod text;
mod timing;
mod usual_folders;
#[cfg(feature = "web")]
mod web;

/// The crate of the times in this API.
pub use chrono;
pub use library::call::Call;
pub use library::clock::ManualClock;
pub use library::error::Error;
pub use library::event::Event;
pub use library::schedule::{Run, Schedule, Tick};
pub use library::scheduler::{Builder, Entry, EntryId, Job, Notice, Scheduler};
pub use library::spec::{Overlap, Rule, Spec};
pub use model::record::Outcome;
pub use scheduler::engine::Timing;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/library.md")]
struct ManualExamples;
