//! A function as an event: what it is told of its run, and the process in which it runs.

use std::env;
use std::error::Error;
use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::model::params::variable_of;

/// The run for which a function of [`Schedule::call`](crate::Schedule::call) has been called.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The event's name.
    pub event: String,
    /// As `sched logs` takes it.
    pub run_id: String,
    /// When it was due. For a run that someone has asked for, the present.
    pub slot: DateTime<Utc>,
    /// The last slot before this one that succeeded, if one is known.
    pub last_success: Option<DateTime<Utc>>,
    /// From 1.
    pub attempt: u32,
    /// Its part of a broadcast: an index from 0, and the number of parts.
    pub shard: Option<(u32, u32)>,
}

impl Call {
    /// The value of a parameter that [`Event::param`](crate::Event::param) has declared.
    pub fn param(&self, name: &str) -> Option<String> {
        env::var(variable_of(name)).ok()
    }

    fn from_environment() -> Option<Self> {
        fn read<T: std::str::FromStr>(name: &str) -> Option<T> {
            env::var(name).ok()?.parse().ok()
        }
        Some(Self {
            event: read("SCHED_EVENT")?,
            run_id: read("SCHED_RUN_ID")?,
            slot: read("SCHED_SLOT")?,
            last_success: read("SCHED_LAST_SUCCESS"),
            attempt: read("SCHED_ATTEMPT")?,
            shard: read("SCHED_SHARD_INDEX").zip(read("SCHED_SHARD_TOTAL")),
        })
    }
}

type Body = dyn Fn(&Call) -> Result<(), Box<dyn Error>> + Send + Sync;

/// It runs in a process of its own, so no panic of it can leave a `Schedule` half-changed.
pub(super) struct Function {
    pub name: String,
    pub body: AssertUnwindSafe<Box<Body>>,
}

/// The whole of that process. Gives its exit status.
pub(super) fn run(functions: &[Arc<Function>], name: &str) -> u8 {
    let function = functions.iter().find(|function| function.name == name);
    let result = match (function, Call::from_environment()) {
        (Some(function), Some(call)) => (function.body.0)(&call),
        (None, _) => Err(format!("this program no longer declares the function `{name}`").into()),
        (_, None) => Err(format!("only a run can call the function `{name}`; use `test`").into()),
    };
    // So that the error comes after what the function has printed.
    let _ = std::io::stdout().flush();
    let Err(error) = result else { return 0 };
    let causes = std::iter::successors(Some(&*error), |error| (*error).source()).map(ToString::to_string);
    let _ = writeln!(std::io::stderr(), "error: {}", causes.collect::<Vec<_>>().join(": "));
    1
}
