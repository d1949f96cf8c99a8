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
//! A [`Schedule`] runs shell commands with the claims, locks and records of `sched run`:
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

// Some questions of the state are asked by the dashboard alone.
#![cfg_attr(not(feature = "web"), allow(dead_code))]

#[doc(hidden)]
pub mod cli;
mod cluster;
mod daemon;
mod diagnostic;
mod engine;
mod event;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod health;
mod import;
mod job;
mod key;
mod library;
mod lint;
mod load;
mod name;
mod node;
mod notify;
mod plan;
mod process;
mod project;
mod record;
mod run;
mod schema;
mod secret;
mod setup;
mod sharing;
mod shell;
mod state;
mod sys;
mod text;
mod tick;
mod timing;
mod upkeep;
mod url;
#[cfg(feature = "web")]
mod web;

/// The crate of the times in this API.
pub use chrono;
pub use engine::Timing;
pub use library::clock::ManualClock;
pub use library::error::Error;
pub use library::event::Event;
pub use library::schedule::{Run, Schedule, Tick};
pub use library::scheduler::{Builder, Entry, EntryId, Job, Notice, Scheduler};
pub use library::spec::{Overlap, Rule, Spec};
pub use record::Outcome;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct ManualExamples;
