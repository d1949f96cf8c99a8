//! An event's command and settings.

use maud::{Markup, html};

use crate::model::alerting::Target;
use crate::model::event::{CatchUp, Event};
use crate::model::job::{ExecOptions, OnOverlap, Placement};
use crate::model::notification::Channel;
use crate::text::{brief, counted};
use crate::web::pages::components::text::{prose, sentence};

pub fn settings(event: &Event) -> Markup {
    html! {
        h2 { "Settings" }
        pre.command { (event.job.script()) }
        dl { @for (label, value) in rows(event) { dt { (label) } dd { (value) } } }
        p.dim.origin { "Edit it in " code { (event.origin.file.display()) @if let Some(line) = event.origin.line { ":" (line) } } }
    }
}

/// What the event sets. Of `env`, `stdin` and URLs it gives no value, since they may be secret.
fn rows(event: &Event) -> Vec<(String, Markup)> {
    let job = &event.job;
    let (exec, policy, hooks) = (&job.exec, &job.policy, &job.hooks);
    let mut rows = vec![(
        "Timing".to_owned(),
        html! { (prose(&sentence(&event.rule.describe()))) br; code { (event.rule.text()) } " " span.dim.zone { (event.rule.zone().name()) } },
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
        ("Secrets", exec.secrets.to_vec()),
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
