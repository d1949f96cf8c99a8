//! `sched nodes`

use chrono::Utc;

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, BOLD, DIM, PLAIN};
use super::table::{Fit, Table, cell};
use super::time::relative;
use crate::run::Purpose;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    options.require_redis("`nodes`")?;
    let project = options.project(Purpose::Records)?;
    let nodes = project.nodes();
    if project.outage.get().is_some() {
        return Ok(CommandStatus::Failed);
    } else if arguments.json {
        output::json(&nodes)?;
    } else if nodes.is_empty() {
        output::print_line("No executor is live; `sched work --executor` starts one.")?;
    } else {
        let mut table = Table::new(&[
            ("NODE", Fit::Shrink),
            ("APP", Fit::Shrink),
            ("RUNNING", Fit::Keep),
            ("LAST SEEN", Fit::Keep),
        ]);
        for node in &nodes {
            let seen = cell(relative(node.last_seen, Utc::now()), DIM);
            table.push(
                vec![cell(&node.node, BOLD), cell(&node.app, PLAIN), cell(node.running, PLAIN), seen],
                Vec::new(),
            );
        }
        table.print()?;
    }
    Ok(CommandStatus::Fine)
}
