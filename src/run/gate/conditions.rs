//! `when` and `skip`: shell tests that decide whether the job runs.

use std::time::Duration;

use super::{Decision, Gate};
use crate::model::key::Key;
use crate::model::reason::{Reason, Test};
use crate::model::record::Attempt;
use crate::run::lane::Lane;
use crate::run::{Cancel, Run};
use crate::sys::process::{Exit, ProcessOptions, StopCause};

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Conditions;

impl Gate for Conditions {
    fn is_slow(&self) -> bool {
        true
    }

    fn decide(&mut self, run: &Run, _: &mut Lane) -> Result<Decision, Cancel> {
        let attempt = Attempt { last_success: run.last_success(), ..run.attempt.clone() };
        for (key, scripts) in [(Key::When, &run.job.hooks.when), (Key::Skip, &run.job.hooks.skip)] {
            for script in scripts.iter() {
                let decision = run_test(run, &attempt, Test { key, script: script.clone() })?;
                if !matches!(decision, Decision::Go(_)) {
                    return Ok(decision);
                }
            }
        }
        Ok(Decision::GO)
    }
}

fn run_test(run: &Run, attempt: &Attempt, test: Test) -> Result<Decision, Cancel> {
    let process = run.context().start(&test.script, Some(attempt), &[], ProcessOptions::of_helper(TIMEOUT));
    let (end, tail) =
        match process.and_then(|process| run.context().run_to_end(process, Some(&run.supervisor.closing))) {
            Ok(ended) => ended,
            Err(error) => return Ok(Decision::Fail(Reason::TestCannotStart(test, error.to_string()))),
        };
    match end.stopped_by {
        Some(StopCause::Stop(signal)) => return Err(Cancel::Closing(signal)),
        Some(_) => return Ok(Decision::Fail(Reason::TestTimedOut(test, TIMEOUT))),
        None => {}
    }
    let must_succeed = test.key == Key::When;
    // The shell's codes for a program that it cannot run: a mistake, not an answer.
    if matches!(end.exit, Exit::Code(126 | 127)) {
        let mistake = Reason::TestCannotRun(test.clone(), tail.excerpt());
        if must_succeed {
            return Ok(Decision::Fail(mistake));
        }
        run.supervisor.warn(&run.job.id, mistake.to_string());
    }
    let passes = (end.exit == Exit::Code(0)) == must_succeed;
    Ok(if passes { Decision::GO } else { Decision::Skip(Reason::TestGave(test, end.exit)) })
}
