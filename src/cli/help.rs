//! `sched --help`, with the commands grouped by task.

use std::fmt::Write;

use clap::Command;
use clap::builder::StyledStr;

/// docs/reference/commands.md has a section for each.
const GROUPS: [(&str, &[&str]); 6] = [
    ("Set up", &["init", "import", "install", "uninstall", "doctor", "notify-test"]),
    ("Try a schedule", &["check", "list", "next", "test", "diff"]),
    ("Run a schedule", &["run", "work", "interrupt"]),
    ("See how it is going", &["status", "ps", "history", "logs", "audit", "nodes", "serve"]),
    ("Control jobs", &["trigger", "backfill", "pause", "resume", "kill", "finish", "clear-cache"]),
    ("Get help", &["help", "man", "completions", "schema"]),
];

/// Clap has one list for all commands, so that is hidden and each group is rendered as a list of its own.
pub fn grouped(definition: Command) -> Command {
    // Building adds `help`.
    let mut built = definition.clone();
    built.build();
    let mut template = StyledStr::from("{about-with-newline}\n{usage-heading} {usage} <COMMAND>\n\n");
    for (title, names) in GROUPS {
        let commands = names.iter().filter_map(|name| built.find_subcommand(name)).enumerate();
        let mut group = Command::new(title)
            .subcommands(commands.map(|(place, command)| command.clone().display_order(place)))
            .subcommand_help_heading(title)
            .help_template("{all-args}")
            .disable_help_flag(true)
            .disable_help_subcommand(true);
        let _ = writeln!(template, "{}", group.render_help().ansi());
    }
    template.push_str("{all-args}{after-help}");
    definition.mut_subcommands(|command| command.hide(true)).help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let mut definition = crate::cli::definition();
        definition.build();
        let mut defined: Vec<_> = definition.get_subcommands().map(Command::get_name).collect();
        let mut listed = GROUPS.map(|(_, names)| names).concat();
        listed.retain(|name| cfg!(feature = "web") || *name != "serve");
        defined.sort();
        listed.sort();
        assert_eq!(listed, defined);
    }
}
