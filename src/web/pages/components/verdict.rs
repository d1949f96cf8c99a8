//! What `status` says: in full on the overview, and of the apps on every other page.

use maud::{Markup, html};

use super::badge::Tone;
use super::links::{event_link, run_link};
use super::text::{prose, relative, statement};
use crate::health::Problem;
use crate::health::app::AppProblem;
use crate::model::app_alerts::Fault;
use crate::model::event::Event;
use crate::model::name::Name;
use crate::model::pause::Pause;
use crate::project::{EventHealth, Status, Verdict};
use crate::text::counted;
use crate::web::WebResult;
use crate::web::pages::Context;

const NAMED_IN_VERDICT: usize = 5;
const NAMED_IN_NOTICE: usize = 3;
const MOST_LISTED: usize = 200;

pub fn status<'a>(context: &Context, events: &[&'a Event]) -> WebResult<Status<'a>> {
    let mut status = context.site.status(context.project, events, context.now)?;
    for problem in
        status.problems.iter_mut().filter(|problem| context.project.outage.get() == Some(&problem.text))
    {
        problem.text = format!("this shows only what this host knows: {}", problem.text);
    }
    if context.site.supervisor.closing.requested().is_some() {
        status.problems.push(AppProblem::of_all((Fault::NoTick, "sched is stopping".to_owned())));
    }
    Ok(status)
}

fn describe_pause(context: &Context, (app, pause): &(&Name, Pause)) -> Markup {
    let name = (context.project.schedule.apps.len() > 1).then(|| format!("{app}: "));
    html! { (name.unwrap_or_default()) (statement(&pause.describe())) " " code { "sched resume" } " ends that." }
}

pub fn app_notices(context: &Context, root: &str) -> Markup {
    let problems = match status(context, &[]) {
        Ok(status) => Vec::from_iter(status.problems.into_iter().map(|problem| problem.text)),
        Err(error) => vec![error.1],
    };
    html! {
        @if !problems.is_empty() {
            div.notice.bad {
                @for problem in problems.iter().take(NAMED_IN_NOTICE) { p { b aria-hidden="true" { "✕ " } (statement(problem)) } }
                @if problems.len() > NAMED_IN_NOTICE { a.output href=(root) { "and " (problems.len() - NAMED_IN_NOTICE) " more" } }
            }
        }
        @for pause in &context.project.app_pauses() {
            p.notice { b aria-hidden="true" { "II " } (describe_pause(context, pause)) }
        }
    }
}

/// The first few, and the rest behind "and 3 more".
fn listing(messages: &[&str], show: fn(&str) -> Markup) -> Markup {
    let (named, rest) = messages.split_at(messages.len().min(NAMED_IN_VERDICT));
    html! {
        @for message in named { p { (show(message)) } }
        @if !rest.is_empty() {
            details {
                summary { "and " (rest.len()) " more" }
                @for message in rest.iter().take(MOST_LISTED) { p { (show(message)) } }
                @if rest.len() > MOST_LISTED { p { code { "sched status" } " lists the other " (rest.len() - MOST_LISTED) "." } }
            }
        }
    }
}

fn headline(context: &Context, status: &Status, has_paused_app: bool) -> (Tone, &'static str, String) {
    let count = |is_counted: &dyn Fn(&EventHealth) -> bool| {
        status.events.iter().filter(|health| is_counted(health)).count()
    };
    let of_all = |count: usize, one: &str, several: &str| {
        format!(
            "{count} of {} {}",
            counted(status.events.len(), "event"),
            if count == 1 { one } else { several }
        )
    };
    let unhealthy = count(&|health| health.verdict() == Verdict::Unhealthy);
    let unknown = count(&|health| health.verdict() == Verdict::Unknown);
    let paused = count(&|health| health.status.pause.is_some());
    let active = count(&|health| health.status.event.is_active(&context.project.environment));
    match () {
        _ if unhealthy > 0 => (Tone::Bad, "✕", of_all(unhealthy, "needs attention", "need attention")),
        _ if unknown > 0 => {
            (Tone::Bad, "?", format!("The health of {}", of_all(unknown, "is unknown", "is unknown")))
        }
        _ if !status.is_healthy() => (Tone::Bad, "✕", "The scheduler needs attention".to_owned()),
        _ if has_paused_app && context.project.schedule.apps.len() == 1 => {
            (Tone::Warn, "II", "The app is paused".to_owned())
        }
        _ if paused > 0 => (Tone::Warn, "II", of_all(paused, "is paused", "are paused")),
        _ if active == 0 => (Tone::Quiet, "○", "Nothing is scheduled".to_owned()),
        _ => (Tone::Good, "✓", "All is well".to_owned()),
    }
}

fn link_to_problem(context: &Context, health: &EventHealth) -> Markup {
    let (id, problem) = (health.status.event.id(), health.problems.first());
    let what = match problem {
        Some(Problem::LastRun(run) | Problem::CutShort(run)) => {
            let shard = run.describe_shard().map(|shard| format!(" in {shard}"));
            format!("{}{}", run.outcome, shard.unwrap_or_default())
        }
        Some(Problem::TooLong { .. } | Problem::PiledUp { .. }) => "is still running".to_owned(),
        Some(Problem::Unserved(_) | Problem::LostSlot(..) | Problem::ParentFailed(..)) => {
            "did not run".to_owned()
        }
        Some(Problem::NoSuccess { .. }) => "has not succeeded".to_owned(),
        Some(Problem::NoExecutor(..)) => "has no executor".to_owned(),
        _ => "is held up".to_owned(),
    };
    html! {
        a data-key=(id) href=(problem.and_then(Problem::run).map_or_else(|| event_link(id), run_link)) {
            b { (context.project.schedule.label(id)) } " " (what) " →"
        }
    }
}

/// With its headline.
pub fn verdict(context: &Context, status: &Status) -> (String, Markup) {
    let pauses = context.project.app_pauses();
    let (tone, sign, headline) = headline(context, status, !pauses.is_empty());
    let unhealthy =
        Vec::from_iter(status.events.iter().filter(|health| health.verdict() == Verdict::Unhealthy));
    let markup = html! {
        section.verdict.(tone) {
            span.sign aria-hidden="true" { (sign) }
            div {
                h1 { (headline) }
                p.dim {
                    @if tone == Tone::Warn { "Nothing is unhealthy. " }
                    @if unhealthy.is_empty() { (counted(status.events.len(), "event")) ". " }
                    @if let Some(tick) = status.last_tick { "Last tick " (relative(tick)) "." }
                }
                div { (listing(&Vec::from_iter(status.problems.iter().map(|problem| problem.text.as_str())), statement)) }
                @for pause in &pauses { p { (describe_pause(context, pause)) } }
                div { (listing(&Vec::from_iter(status.notes.iter().map(String::as_str)), prose)) }
                @if !unhealthy.is_empty() {
                    p.culprits {
                        @for health in unhealthy.iter().take(NAMED_IN_VERDICT) { (link_to_problem(context, health)) }
                        @if unhealthy.len() > NAMED_IN_VERDICT { span.dim { "and " (unhealthy.len() - NAMED_IN_VERDICT) " more" } }
                    }
                }
            }
        }
    };
    (headline, markup)
}
