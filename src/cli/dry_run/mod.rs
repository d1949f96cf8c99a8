//! `sched run --dry-run`. Its output is itself a shell script: whatever is not a command is a comment.

mod forecast;

use super::exit::CommandResult;
use super::output::{self, DIM, paint, print_line};
use crate::model::claim::Due;
use crate::model::job::{Job, Output, Placement, shell_word};
use crate::model::record::Trigger;
use crate::project::Project;
use crate::scheduler::tick::Tick;
use crate::text::{counted, one_line, quoted, rfc3339};
use forecast::{Forecast, Verdict};

pub fn run(project: &Project, tick: Tick) -> CommandResult {
    let exit = output::schedule_errors(&project.schedule);
    for Forecast { event, unserved, verdict, follows } in forecast::of_tick(project, tick)? {
        let comment = |text: String| {
            print_line(paint(DIM, format!("# {}: {}", project.schedule.label(event.id()), one_line(&text))))
        };
        let after = (!follows.is_empty()).then(|| format!("after {} has succeeded", follows.join(" or ")));
        match (verdict, after) {
            (Verdict::Skips(reason), None) => {
                comment(format!("would not run: {reason}"))?;
                continue;
            }
            (Verdict::Skips(_), Some(after)) => comment(format!("would run {after}"))?,
            (Verdict::Runs { waits_for }, after) => {
                let note = unserved.first().map(|first| placement_note(first, unserved.len()));
                comment(format!("would run{}", note.unwrap_or_default()))?;
                waits_for.iter().try_for_each(|reason| comment(format!("would wait first: {reason}")))?;
                after.iter().try_for_each(|after| comment(format!("would run {after} too")))?;
            }
        }
        match event.job.callee {
            Some(_) => comment(event.job.command.to_string())?,
            None => print_line(command_line(&event.job))?,
        }
    }
    Ok(exit)
}

fn placement_note(due: &Due, times: usize) -> String {
    let job = &due.event.job;
    let mut parts = Vec::new();
    parts.extend((times > 1).then(|| counted(times, "time")));
    parts.extend(
        (due.trigger == Trigger::CatchUp)
            .then(|| format!("to catch up {} {}", if times > 1 { "from" } else { "on" }, rfc3339(due.slot))),
    );
    parts.extend((job.placement == Placement::Background).then(|| "in the background".to_owned()));
    parts.extend(job.describe_sharing());
    parts.extend(job.exec.user.as_ref().map(|user| format!("as {user}")));
    parts.extend(job.mutex().map(|mutex| format!("under the lock {mutex}")));
    parts.extend(job.pool.as_ref().map(|pool| format!("in the pool {}", pool.name())));
    let names: Vec<&str> = job.exec.variables().map(|(name, _)| name).collect();
    parts.extend((!names.is_empty()).then(|| format!("with {} set", names.join(", "))));
    parts.extend(job.hooks.when.iter().map(|test| format!("if {} succeeds", quoted(test))));
    parts.extend(job.hooks.skip.iter().map(|test| format!("unless {} succeeds", quoted(test))));
    parts.extend(job.laravel_task().map(|_| "unless Laravel holds it back".to_owned()));
    parts.iter().map(|part| format!(" {part}")).collect::<Vec<_>>().join(",")
}

fn command_line(job: &Job) -> String {
    let exec = &job.exec;
    let home = exec.home();
    let word = |path: std::path::PathBuf| shell_word(&path.to_string_lossy()).into_owned();
    let shell: Vec<_> = exec.shell.iter().map(|part| shell_word(part)).collect();
    let redirect = exec.output.as_ref().map(|output| {
        let arrow = if matches!(output, Output::Append(_)) { ">>" } else { ">" };
        format!(" {arrow} {} 2>&1", word(exec.resolve(output.path(), home.as_deref())))
    });
    let (folder, script) = (word(exec.folder(home.as_deref())), job.script());
    format!("cd {folder} && {} -c {}{}", shell.join(" "), shell_word(&script), redirect.unwrap_or_default())
}
