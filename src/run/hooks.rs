//! `on_success`, `on_failure` and `after`. One that fails is a warning, and changes no outcome.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::Run;
use super::context::Context;
use super::finalize::End;
use crate::model::key::Key;
use crate::model::record::{Attempt, LastSuccess, Outcome};
use crate::sys::process::{Exit, ProcessOptions};
use crate::text::{one_line, quoted};

/// For each hook, `before` included.
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn run_after_end(run: &Run, end: &End) {
    let (hooks, record, state) = (&run.job.hooks, &end.record, &run.supervisor.state);
    let (key, of_outcome) = match record.outcome {
        Outcome::Succeeded => (Key::OnSuccess, &hooks.on_success),
        _ => (Key::OnFailure, &hooks.on_failure),
    };
    // `after` cleans up, which is unsafe without the job's own folder and variables.
    let after = hooks.after.iter().filter(|_| run.context().error.is_none());
    let scripts: Vec<_> = of_outcome
        .iter()
        .map(|script| (key, script))
        .chain(after.map(|script| (Key::After, script)))
        .collect();
    if scripts.is_empty() {
        return;
    }
    let can_read_log = run.context().account().is_none()
        && run.recorded
        && record.kind.keeps_record()
        && state.ensure_log(record.id).is_ok();
    let copy = if can_read_log { None } else { copy_log(run, end).ok() };
    let log = copy.as_ref().map_or_else(|| state.log_path(record.id), |copy| copy.path().to_owned());
    let status = record.shell_status().map(|status| status.to_string()).unwrap_or_default();
    let variables = [
        ("SCHED_OUTCOME", OsStr::new(record.outcome.word())),
        ("SCHED_EXIT_CODE", OsStr::new(&status)),
        ("SCHED_LOG", log.as_os_str()),
    ];
    let mut attempt = run.attempt.clone();
    // A run that failed at a gate, or was lost, has not read it.
    if matches!(attempt.last_success, LastSuccess::NotKnown) {
        attempt.last_success = run.last_success();
    }
    for (key, script) in scripts {
        if let Err(how) = run_hook(run.context(), script, Some(&attempt), &variables, &[]) {
            run.supervisor.warn(&run.job.id, format!("the `{}` hook {} {how}", key.name(), quoted(script)));
        }
    }
}

/// `on_alert` belongs to no attempt.
pub(super) fn run_hook(
    context: &Context,
    script: &str,
    attempt: Option<&Attempt>,
    variables: &[(&str, &OsStr)],
    input: &[u8],
) -> Result<(), String> {
    let hook = context.start(
        script,
        attempt,
        variables,
        ProcessOptions { input, ..ProcessOptions::of_helper(TIMEOUT) },
    );
    match hook.and_then(|hook| context.run_to_end(hook, None)) {
        Ok((end, _)) if end.stopped_by.is_some() => Err(format!("did not end in {}s", TIMEOUT.as_secs())),
        Ok((end, _)) if end.exit == Exit::Code(0) => Ok(()),
        Ok((end, tail)) if tail.bytes().is_empty() => Err(format!("failed: {}", end.exit)),
        Ok((end, tail)) => Err(format!("failed: {}: {}", end.exit, one_line(&tail.excerpt()))),
        Err(error) => Err(format!("could not start: {error}")),
    }
}

/// The log for a hook that cannot read the state folder.
fn copy_log(run: &Run, end: &End) -> io::Result<NamedTempFile> {
    let mut copy = NamedTempFile::with_prefix("sched-")?;
    copy.write_all(&end.kept_output(&run.supervisor.state))?;
    rustix::fs::fchown(copy.as_file(), run.context().account().map(|account| account.user), None)?;
    Ok(copy)
}
