//! Running the tasks of a Laravel application, through the PHP in bridge/.

mod locks;
mod php;
mod protocol;
mod steps;
mod worker;

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::context::Context;
use super::generate::GENERATING;
use crate::model::laravel::{LaravelApp, Listing};
use crate::sys::process::ProcessOptions;
use php::{Php, Received};
use protocol::{Reply, Request};
pub(super) use steps::LaneWorker;
pub(super) use worker::Worker;

/// The application's tasks as they are defined at that time, still without names.
pub(super) fn list(
    context: &Context,
    app: &LaravelApp,
    at: DateTime<Utc>,
    limit: Duration,
) -> Result<Listing, String> {
    // Symfony would break the lines of an error at 80 columns.
    let variables = [(GENERATING, "1"), ("COLUMNS", "1000")];
    let mut php = Php::start(context, app, &variables, ProcessOptions::of_helper(limit))
        .map_err(|error| error.to_string())?;
    php.send(&Request::List { slot: at.timestamp() });
    let failure = match php.listen(limit) {
        Ok(Received::Reply(Reply::Listed(listing))) => {
            // How it ends has no bearing on the list.
            let _ = php.close(Duration::from_secs(5), None);
            return Ok(listing);
        }
        Ok(Received::Ended(end)) => format!("the application did not list its tasks ({})", end.exit),
        Ok(_) => format!("the application did not boot in {}s", limit.as_secs()),
        Err(error) => error.to_string(),
    };
    let failure = context.masked(&php.printed).after(failure);
    php.kill();
    Err(failure)
}
