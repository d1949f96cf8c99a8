//! One event: its health, settings, coming slots, durations and runs.

use axum::extract::Query;
use axum::response::Response;
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, event_action, event_link, link, relative, run_link, sentence, time};
use super::{Page, Section, show};
use crate::model::alerting::Target;
use crate::model::event::{CatchUp, Event};
use crate::model::job::{ExecOptions, OnOverlap, Placement};
use crate::model::notification::Channel;
use crate::model::pause::PauseScope;
use crate::model::record::Record;
use crate::project::Project;
use crate::text::{brief, counted, rfc3339};
use crate::web::api::{Cursor, RunsQuery, find_event};
use crate::web::{SiteState, WebResult};

const RUNS_ON_PAGE: u32 = 30;
const COMING_SLOTS: usize = 5;

#[derive(Deserialize)]
pub struct EventQuery {
    id: String,
    before: Option<Cursor>,
}

pub async fn event(site: SiteState, Query(subject): Query<EventQuery>) -> Response {
    show(site, Section::Overview, move |_, project| build(project, &subject)).await
}

fn build(project: &Project, subject: &EventQuery) -> WebResult<Page> {
    let (event, now) = (find_event(project, &subject.id)?, Utc::now());
    let (id, health) = (event.id(), project.event_health(event, now)?);
    let selection = RunsQuery { event: Some(id.to_string()), before: subject.before, ..RunsQuery::default() };
    let (runs, older) = selection.page(project, RUNS_ON_PAGE)?;
    let next = |after| event.next_after(after, &project.environment);
    let coming: Vec<_> = std::iter::successors(next(now), |slot| next(*slot)).take(COMING_SLOTS).collect();
    let older =
        older.map(|run| ("Older", link("event", &[("id", &id.to_string()), ("before", &run.to_string())])));
    let pause = health.status.pause.as_ref().map(|pause| pause.scope);
    let title = project.schedule.label(id);
    let content = html! {
        div #head data-live {
            div.heading.title {
                div { h1 { (title) " " (parts::condition(project, &health)) } @if let Some(text) = &event.job.description { p.dim { (text) } } }
                div.actions {
                    button #trigger .primary data-post=(event_action(id, "trigger")) data-opens-run { "Run now" }
                    @if pause == Some(PauseScope::Event) {
                        button #pause data-post=(event_action(id, "resume")) { "Resume" }
                    } @else if pause.is_none() {
                        button #pause data-post=(event_action(id, "pause")) { "Pause" }
                    }
                }
            }
            (parts::findings(&health))
            @if pause == Some(PauseScope::App) { p.finding.dim { code { "sched resume" } " ends that." } }
            (parts::waiting_runs(&project.open_runs()?, id))
            @if let Some((mutex, holder)) = event.job.mutex().zip(health.status.holder.as_ref()) {
                p.finding.dim { "The lock " (mutex) " is held by " (holder.describe(now)) "." }
            }
        }
        div.columns {
            section #settings .card data-live {
                h2 { "Settings" }
                pre.command { (event.job.script()) }
                dl { @for (label, value) in settings(event) { dt { (label) } dd { (value) } } }
                p.dim.origin { "Edit it in " code { (event.origin.file.display()) @if let Some(line) = event.origin.line { ":" (line) } } }
            }
            div #outlook .stack data-live {
                section.card {
                    h2 { "Coming slots" }
                    @if coming.is_empty() { p.dim { "None. It runs only when something starts it." } }
                    ul.slots { @for slot in coming { li { (time(slot)) span.dim { (relative(slot)) } } } }
                }
                section.card { h2 { "Durations" } (durations(&runs)) }
            }
        }
        section #runs data-live {
            div.heading { h2 { "Runs" } p.dim { (counted(health.status.summary.run_count, "run")) " so far" } }
            @if runs.is_empty() {
                p.card.empty { "It has not run yet. “Run now” tries it." }
            } @else {
                div.card.flush { (parts::run_table(&runs, None)) }
            }
            (parts::pager(subject.before.map(|_| ("Newest", event_link(id))), older))
        }
    };
    Ok(Page { title, content })
}

/// What the event sets. Of `env`, `stdin` and URLs it gives no value, since they may be secret.
fn settings(event: &Event) -> Vec<(String, Markup)> {
    let job = &event.job;
    let (exec, policy, hooks) = (&job.exec, &job.policy, &job.hooks);
    let mut rows = vec![(
        "Timing".to_owned(),
        html! { (parts::prose(&sentence(&event.rule.describe()))) br; code { (event.rule.text()) } " " span.dim.zone { (event.rule.zone().name()) } },
    )];
    let lock = job.lock.as_ref().zip(job.mutex()).map(|(lock, mutex)| match lock.on_overlap {
        OnOverlap::Skip => format!("{mutex}; an overlapping run is skipped"),
        OnOverlap::Wait | OnOverlap::Queue => format!("{mutex}; an overlapping run waits"),
        OnOverlap::Replace => format!("{mutex}; a new run replaces the old"),
    });
    let catch_up = event.catch_up.map(|catch_up| match catch_up {
        CatchUp::Always => "yes".to_owned(),
        CatchUp::Within(age) => format!("within {}", brief(age)),
    });
    let placement =
        if job.placement == Placement::Background { "in the background" } else { "in the foreground" };
    let alerting = job.alerting.as_deref();
    let in_a_row = |runs: u32, noun| (runs > 1).then(|| counted(runs, noun));
    let texts = [
        (
            "Runs",
            Some(sentence(&job.sharing.map_or_else(|| placement.to_owned(), |sharing| sharing.to_string()))),
        ),
        ("Calendar", event.calendar.as_ref().map(|(name, _)| name.to_string())),
        ("One of", event.family.as_ref().map(ToString::to_string)),
        ("Laravel application", job.laravel_task().map(|task| task.app.folder.display().to_string())),
        ("Renamed from", job.renamed_from.as_ref().map(ToString::to_string)),
        ("Lock", lock),
        ("Timeout", policy.timeout.map(brief)),
        ("Memory limit", policy.memory_limit.map(|limit| limit.to_string())),
        ("Nice", policy.nice.map(|nice| nice.to_string())),
        (
            "Retries",
            (policy.retries > 0)
                .then(|| format!("{}, the first after {}", policy.retries, brief(policy.retry_delay))),
        ),
        ("If interrupted", policy.retry_interrupted.then(|| "retried".to_owned())),
        ("Warn after", policy.warn_after.map(brief)),
        ("Success within", policy.expect_success_within.as_ref().map(|within| within.written.to_string())),
        ("Alert after", alerting.and_then(|alerting| in_a_row(alerting.alert_after, "failed run"))),
        ("Recover after", alerting.and_then(|alerting| in_a_row(alerting.recover_after, "successful run"))),
        ("Remind every", alerting.and_then(|alerting| alerting.remind_every).map(brief)),
        (
            "Waits for parents",
            (!policy.needs.is_empty()).then(|| format!("up to {}", brief(policy.needs_timeout()))),
        ),
        ("Pool", job.pool.as_ref().map(ToString::to_string)),
        ("Catch-up", catch_up.map(|age| if event.catch_up_all { age + ", every missed slot" } else { age })),
        ("Jitter", policy.jitter.map(|jitter| format!("up to {}", brief(jitter)))),
        ("User", exec.user.as_deref().map(String::from)),
        ("Input", (!exec.stdin.is_empty()).then(|| counted(exec.stdin.len(), "byte"))),
    ];
    rows.extend(texts.into_iter().filter_map(|(label, text)| Some((label.to_owned(), html! { (text?) }))));

    let shell = Some(exec.shell.join(" ")).filter(|shell| shell != ExecOptions::DEFAULT_SHELL);
    let codes = policy.success_codes.iter().filter(|_| *policy.success_codes != [0]);
    let (mails, others): (Vec<_>, Vec<_>) =
        job.notifications.iter().partition(|notification| notification.channel == Channel::Mail);
    let recipients = mails.iter().flat_map(|mail| mail.targets.iter());
    let mut url_keys: Vec<String> = others.iter().map(|other| other.key.name().to_owned()).collect();
    url_keys.dedup();
    let addresses =
        alerting.into_iter().flat_map(|alerting| &alerting.addresses).map(|address| match &address.target {
            Target::Webhook(_) => address.target.key().name().to_owned(),
            Target::Mail(text) | Target::Hook(text) => text.clone(),
        });
    let lists: [(&str, Vec<String>); _] = [
        ("Folder", vec![exec.folder(exec.home().as_deref()).display().to_string()]),
        ("Shell", shell.into_iter().collect()),
        ("Variables", exec.variables().map(|(name, _)| name.to_owned()).collect()),
        (
            "Parameters",
            job.params
                .iter()
                .map(|param| match &param.allowed[..] {
                    [] => format!("{}={}", param.name, param.default),
                    allowed => format!("{}={}", param.name, allowed.join("|")),
                })
                .collect(),
        ),
        ("Env files", exec.env_files.to_vec()),
        ("Secrets", exec.secrets.clone()),
        ("Output file", exec.output.iter().map(|output| output.path().to_owned()).collect()),
        ("Environments", job.environments.to_vec()),
        ("Success codes", codes.map(u8::to_string).collect()),
        ("Fails on output", policy.fail_on_output.iter().map(|pattern| pattern.text().to_owned()).collect()),
        ("Only when", hooks.when.to_vec()),
        ("Skip when", hooks.skip.to_vec()),
        ("Before", hooks.before.to_vec()),
        ("On success", hooks.on_success.to_vec()),
        ("On failure", hooks.on_failure.to_vec()),
        ("After", hooks.after.to_vec()),
        ("Labels", job.labels().iter().map(ToString::to_string).collect()),
        ("Needs", policy.needs.iter().map(ToString::to_string).collect()),
        ("Then run", hooks.then_run.iter().map(ToString::to_string).collect()),
        ("Mail", recipients.map(|address| address.reveal().to_owned()).collect()),
        ("Notifies by", url_keys),
        ("Alerts", addresses.collect()),
    ];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
    rows.extend(
        lists.map(|(label, items)| (label.to_owned(), html! { @for item in items { code { (item) } " " } })),
    );
    rows
}

/// A bar for each of these runs that took any time, oldest first.
fn durations(runs: &[Record]) -> Markup {
    let timed: Vec<_> = runs.iter().rev().filter_map(|run| Some((run, run.duration()?))).collect();
    let mut sorted: Vec<_> = timed.iter().map(|(_, length)| *length).collect();
    sorted.sort();
    let Some((longest, median)) = sorted.last().zip(sorted.get(sorted.len() / 2)) else {
        return html! { p.dim { "They appear once a run has ended." } };
    };
    let step = 100.0 / f64::from(RUNS_ON_PAGE);
    let percent = |share: f64| format!("{share:.2}%");
    html! {
        svg.durations role="img" aria-label="The duration of each run, oldest first" {
            @for (place, (run, length)) in timed.iter().enumerate() {
                @let (left, height) = (place as f64 * step, (length.as_secs_f64() / longest.as_secs_f64() * 84.0).max(2.0));
                a href=(run_link(run.id)) tabindex="-1" {
                    title data-at=(rfc3339(run.started_at)) { (run.summary()) }
                    rect.(if run.outcome.is_failure() { "failed" } else { "ran" }) x=(percent(left)) y=(percent(100.0 - height))
                        width=(percent(step * 0.8)) height=(percent(height)) rx="1.5" {}
                    @if run.outcome.is_failure() { text x=(percent(left + step * 0.4)) y=(percent(96.0 - height)) { "✕" } }
                }
            }
        }
        p.dim { "Median " (brief(*median)) ", longest " (brief(*longest)) ", of " (counted(timed.len(), "run")) "." }
    }
}
