//! Running a generator once.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::config::laravel::names;
use crate::config::limits::MAX_BYTES;
use crate::model::generator::{Answer, Generator, GeneratorKind};
use crate::model::laravel::{LaravelApp, Listing};
use crate::output::Tail;
use crate::run::context::Context;
use crate::run::laravel;
use crate::sys::process::{AnswerStream, Exit, ProcessEnd, ProcessOptions};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Set for a generator, so that a `sched` which it calls does not ask it again.
pub const GENERATING: &str = "SCHED_GENERATING";

pub struct Asked {
    pub text: String,
    /// Those that a Laravel application has named.
    pub files: Vec<String>,
    /// It has read data or the clock, which can change while no file does.
    pub is_volatile: bool,
}

/// `at` is the time for which Laravel defines its schedule.
pub fn ask(generator: &Generator, earlier: Option<&Answer>, at: DateTime<Utc>) -> Result<Asked, String> {
    let context = Context::of(&generator.job);
    context.error.clone().map_or(Ok(()), Err)?;
    match &generator.kind {
        GeneratorKind::Command { script, .. } => {
            Ok(Asked { text: output_of(&context, script)?, files: Vec::new(), is_volatile: false })
        }
        GeneratorKind::Laravel(app) => {
            let earlier =
                earlier.and_then(|answer| serde_json::from_str(&answer.text).ok()).unwrap_or_default();
            let listing = named_listing(&context, app, at, &earlier)?;
            let text = serde_json::to_string(&listing).map_err(|error| error.to_string())?;
            Ok(Asked { text, is_volatile: listing.reads.any().is_some(), files: listing.files })
        }
    }
}

pub fn named_listing(
    context: &Context,
    app: &LaravelApp,
    at: DateTime<Utc>,
    earlier: &Listing,
) -> Result<Listing, String> {
    let mut listing = laravel::list(context, app, at, TIMEOUT)?;
    names::assign(&mut listing.tasks, &earlier.tasks);
    Ok(listing)
}

fn output_of(context: &Context, script: &str) -> Result<String, String> {
    let options = ProcessOptions {
        answers: Some(AnswerStream::Stdout(MAX_BYTES)),
        ..ProcessOptions::of_helper(TIMEOUT)
    };
    let run = || {
        let mut process = context.start(script, None, &[(GENERATING, "1".as_ref())], options)?;
        let (end, errors) = context.with_masked_tail(|sink| process.wait_for_helper(None, sink))?;
        let output = process.answers().map(|answers| answers.take()).unwrap_or_default();
        process.release(None).map(|()| (end, errors, output))
    };
    let (end, errors, output) = run().map_err(|error| error.to_string())?;
    if output.len() > MAX_BYTES {
        return Err("its output is larger than 16 MiB, which is the limit".to_owned());
    } else if end.stopped_by.is_some() || end.exit != Exit::Code(0) {
        return Err(failure(&end, &errors));
    }
    let text = String::from_utf8(output).map_err(|_| "its output is not UTF-8".to_owned())?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn failure(end: &ProcessEnd, errors: &Tail) -> String {
    let what = match end.stopped_by {
        Some(_) => format!("it gave no answer in {}s", TIMEOUT.as_secs()),
        None => format!("it failed: {}", end.exit),
    };
    errors.after(what)
}
