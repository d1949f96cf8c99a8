//! `sched completions`, `sched man` and `sched schema`: the program's own definitions in other forms.

use std::io::{self, Write};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use super::exit::{CommandResult, CommandStatus};
use super::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell to complete for
    shell: Shell,
}

pub fn completions(mut definition: Command, arguments: Arguments) -> CommandResult {
    // Into memory, because the generators panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut definition, "sched", &mut script);
    let mut script = String::from_utf8_lossy(&script).into_owned();
    if arguments.shell == Shell::Zsh {
        script = script.replacen('\n', "\n\n# zsh has a builtin of this name, which would hide the program.\ndisable sched 2>/dev/null\n", 1);
    }
    io::stdout().write_all(script.as_bytes())?;
    Ok(CommandStatus::Fine)
}

/// One page with every command. `bare` lacks the flags that they all share.
pub fn man(definition: Command, bare: Command) -> CommandResult {
    let mut page = Vec::new();
    let top = Man::new(definition);
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_options_section(&mut page)?;
    writeln!(page, ".SH COMMANDS")?;
    for command in bare.get_subcommands() {
        let name = format!("sched {}", command.get_name());
        let mut command = command.clone().bin_name(&name).disable_help_flag(true);
        // Only now does it have its flags.
        command.build();
        let manual = Man::new(command.clone());
        let mut section = Vec::new();
        manual.render_synopsis_section(&mut section)?;
        manual.render_description_section(&mut section)?;
        if command.get_arguments().next().is_some() {
            manual.render_options_section(&mut section)?;
        }
        manual.render_extra_section(&mut section)?;
        writeln!(page, ".SS \"{name}\"")?;
        for line in String::from_utf8_lossy(&section).lines() {
            writeln!(page, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
        }
    }
    writeln!(page, ".SH \"SCHEDULE KEYS\"")?;
    let top_level = crate::model::key::TopKey::ALL.iter().map(|key| (key.name(), key.meaning()));
    for (name, meaning) in
        top_level.chain(crate::model::key::Key::ALL.iter().map(|key| (key.name(), key.meaning())))
    {
        writeln!(page, ".TP\n.B {name}\n{meaning}")?;
    }
    writeln!(page, ".SH WARNINGS")?;
    for warning in crate::model::key::Warning::ALL {
        writeln!(page, ".TP\n.B {}\n{}", warning.name(), warning.meaning())?;
    }
    io::stdout().write_all(&page)?;
    Ok(CommandStatus::Fine)
}

pub fn schema() -> CommandResult {
    output::json(&crate::config::schema::schema())?;
    Ok(CommandStatus::Fine)
}
