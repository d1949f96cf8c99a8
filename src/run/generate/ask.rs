//! Running a generator once.

use std::time::Duration;

use crate::config::limits::MAX_BYTES;
use crate::model::generator::{Answer, Basis, Generator, GeneratorKind};
use crate::output::Tail;
use crate::run::context::Context;
use crate::sys::process::{AnswerStream, Exit, ProcessEnd, ProcessOptions};

pub const TIMEOUT: Duration = Duration::from_secs(30);

/// Set for a generator, so that a `sched` which it calls does not ask it again.
pub const GENERATING: &str = "SCHED_GENERATING";

/// The answer has this `basis`, if it can last.
pub fn ask(generator: &Generator, basis: Basis) -> Result<Answer, String> {
    let context = Context::of(&generator.job);
    context.error.clone().map_or(Ok(()), Err)?;
    match &generator.kind {
        GeneratorKind::Command { script, .. } => {
            Ok(Answer { text: output_of(&context, script)?, basis: Some(basis), earlier: None })
        }
    }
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
