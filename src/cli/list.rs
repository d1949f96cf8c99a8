//! `sched list`

use chrono::{DateTime, Utc};

use super::exit::CommandResult;
use super::options::GlobalOptions;
use super::output::{self, BOLD, CYAN, DIM, PLAIN, RED, YELLOW, style_of};
use super::table::{Cell, Fit, Table, blank, cell};
use super::time;
use crate::model::parent::AwaitedParents;
use crate::project::{EventStatus, Project};
use crate::run::Purpose;
use crate::text::relative;
use crate::timing::Zone;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show the next runs after this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    at: Option<DateTime<Utc>>,
    /// Show times in this zone instead of each event's own
    #[arg(long, value_name = "ZONE", value_parser = Zone::named)]
    timezone: Option<Zone>,
    /// Sort by the next run
    #[arg(long)]
    next: bool,
    /// Show only the events that run under this environment name
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Cut nothing to fit the terminal
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let mut project = options.project(Purpose::Look)?;
    project.environment = arguments.environment.clone().unwrap_or(project.environment);
    let exit = output::schedule_errors(&project.schedule);
    let now = arguments.at.unwrap_or_else(Utc::now);
    let mut statuses = project.statuses(now, arguments.timezone.as_ref())?;
    if let Some(wanted) = &arguments.environment {
        statuses.retain(|status| {
            status.event.job.environments.is_empty() || status.event.job.environments.contains(wanted)
        });
    }
    if arguments.next {
        statuses.sort_by_key(|status| (status.next_run.is_none(), status.next_run));
    }
    if arguments.json {
        output::json(&statuses.iter().map(EventStatus::listing).collect::<Vec<_>>())?;
    } else if statuses.is_empty() && project.schedule.errors.is_empty() {
        output::print_line("The schedule has no events.")?;
    } else if !statuses.is_empty() {
        let mut table = Table::new(&[
            ("EVENT", Fit::Keep),
            ("TIMING", Fit::Shrink),
            ("NEXT RUN", Fit::Keep),
            ("", Fit::Drop),
            ("LAST RUN", Fit::Keep),
            ("RUNS", Fit::DropFirst),
            ("", Fit::DropFirst),
        ]);
        for status in &statuses {
            table.push(row(&project, status, now), notes(&project, status));
        }
        if arguments.verbose { table.print_within(None) } else { table.print() }?;
    }
    Ok(exit)
}

fn row(project: &Project, status: &EventStatus, now: DateTime<Utc>) -> Vec<Cell> {
    let event = status.event;
    let (next, remark) = match status.next_run {
        _ if !event.job.enabled => (cell("disabled", DIM), blank()),
        Some(next) if status.pause.is_some() => (cell(time::show(next), DIM), cell("paused", YELLOW)),
        Some(next) => (cell(time::show(next), PLAIN), cell(relative(next.to_utc(), now), DIM)),
        None if !event.is_active(&project.environment) => {
            (cell(format!("not in {}", project.environment), DIM), blank())
        }
        None if status.is_done => (cell("done", DIM), blank()),
        None => (
            cell(if event.rule.is_reboot() { "at boot" } else { "never" }, DIM),
            status.pause.as_ref().map_or_else(blank, |_| cell("paused", YELLOW)),
        ),
    };
    let last = status.summary.last_run.as_ref();
    vec![
        cell(project.schedule.label(event.id()), BOLD),
        cell(event.rule.text(), CYAN),
        next,
        remark,
        last.map_or_else(|| cell("-", DIM), |last| cell(last.outcome, style_of(last.outcome))),
        cell(format!("{:>4}", status.summary.run_count), PLAIN),
        last.map_or_else(blank, |last| cell(format!("last {}", relative(last.started_at, Utc::now())), DIM)),
    ]
}

fn notes(project: &Project, status: &EventStatus) -> Vec<Cell> {
    let (job, rule) = (&status.event.job, &status.event.rule);
    let mut notes =
        vec![cell(job.description.as_deref().map_or_else(|| job.script(), Into::into), DIM).on_one_line()];
    let mut conditions: Vec<String> = rule.conditions();
    if !Zone::host().is_ok_and(|host| host.name() == rule.zone().name()) {
        conditions.push(format!("{} time", rule.zone().name()));
    }
    let needs = &job.policy.needs;
    conditions.extend(
        (!needs.is_empty())
            .then(|| format!("needs {}", AwaitedParents::of(needs.iter().map(|name| (name, None))))),
    );
    conditions.extend(job.pool.as_ref().map(|pool| format!("pool {pool}")));
    conditions.extend(job.describe_sharing());
    conditions.extend(
        job.inactive_reason(&project.environment).filter(|_| job.enabled).map(|reason| reason.to_string()),
    );
    conditions.extend(
        job.mutex()
            .filter(|_| status.holder.is_none() && !project.is_unknown(job))
            .map(|mutex| format!("lock {mutex} is free")),
    );
    notes.extend((!conditions.is_empty()).then(|| cell(conditions.join("; "), DIM)));
    let failure = status.summary.last_run.as_ref().filter(|last| last.outcome.is_failure());
    notes.extend(failure.map(|last| cell(format!("last run {}", last.summary()), RED)));
    notes.extend(status.pause.as_ref().map(|pause| cell(pause.describe(), YELLOW)));
    notes.extend(status.summary.waiting.as_ref().map(|waiting| cell(waiting.describe(Utc::now()), YELLOW)));
    if let Some((mutex, holder)) = job.mutex().zip(status.holder.as_ref()) {
        notes.push(cell(format!("lock {mutex} is held by {}", holder.describe(Utc::now())), YELLOW));
    }
    notes
}
