//! `sched nodes`

use chrono::Utc;

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, BOLD, DIM, PLAIN};
use super::table::{Fit, Table, cell};
use crate::cluster::ExecutorInfo;
use crate::model::name::Name;
use crate::run::Purpose;
use crate::text::{listed_with_more, relative};

const NAMED_RUNS: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also list those that have left within a day
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    options.require_redis("`nodes`")?;
    let project = options.project(Purpose::Records)?;
    let nodes = if arguments.all { project.recent_nodes() } else { project.nodes() };
    if project.has_outage() {
        return Ok(CommandStatus::Failed);
    } else if arguments.json {
        output::json(&nodes)?;
    } else if nodes.is_empty() {
        output::print_line("No executor is live; `sched work --executor` starts one.")?;
    } else {
        print(&nodes)?;
    }
    Ok(CommandStatus::Fine)
}

fn print(nodes: &[ExecutorInfo]) -> std::io::Result<()> {
    let mut table = Table::new(&[
        ("NODE", Fit::Shrink),
        ("APP", Fit::Shrink),
        ("RUNNING", Fit::Keep),
        ("LAST SEEN", Fit::Keep),
        ("LABELS", Fit::Shrink),
    ]);
    for node in nodes {
        let seen =
            format!("{}{}", relative(node.last_seen, Utc::now()), if node.live { "" } else { " (left)" });
        let labels: Vec<&str> = node.labels.iter().map(Name::as_str).collect();
        let events = node.runs.iter().take(NAMED_RUNS).map(|run| run.event.to_string());
        let runs = listed_with_more(events, node.running.saturating_sub(NAMED_RUNS) as u64);
        table.push(
            vec![
                cell(&node.node, if node.live { BOLD } else { DIM }),
                cell(&node.app, PLAIN),
                cell(node.running, PLAIN),
                cell(seen, DIM),
                cell(labels.join(", "), PLAIN),
            ],
            Vec::from_iter((!runs.is_empty()).then(|| cell(format!("runs {runs}"), DIM))),
        );
    }
    table.print()
}
