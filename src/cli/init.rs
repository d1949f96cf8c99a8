//! `sched init`

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::print_line;
use crate::config::releases;
use crate::config::source::{self, Format, Source};
use crate::model::name::Name;

const STARTER: &str = r#"# Try it with `sched test hello`, `sched list` and `sched check`. Then `sched install` has cron run it.

# Identifies these events wherever the project is checked out. Any name will do, if no other project has it.
app: "{app}"

events:
  - name: hello
    command: echo "Hello at $(date)"
    frequency: hourly() # or cron: "0 * * * *"

  # - name: backup
  #   command: ./bin/backup
  #   frequency: dailyAt('03:30')
  #   timezone: Europe/Berlin
  #   without_overlapping: true # skip while the last run lives
  #   run_in_background: true   # hold up no other event
  #   timeout: 1h
  #   catch_up: true            # run late if the host was down
"#;

pub fn run(options: &GlobalOptions) -> CommandResult {
    let target = match options.named_sources() {
        [] => PathBuf::from("schedules"),
        [Source { path, format: Format::Yaml }] if path != Path::new(source::STDIN) => path.clone(),
        _ => return Err(CommandError::Usage("name one file or folder to write to".to_owned())),
    };
    let existing = Source::yaml(&target).files().unwrap_or_default().into_iter().find(|file| file.is_file());
    if let Some(existing) = existing {
        return Err(CommandError::Other(format!(
            "{} exists already, so nothing was written",
            existing.display()
        )));
    }
    let file = if source::is_yaml(&target) { target } else { target.join("schedule.yaml") };
    let write = || {
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        let base = source::base(&file).map_err(|error| std::io::Error::other(error.message))?;
        let text =
            STARTER.replace("{app}", Name::of_linked_folder(&releases::through_current(&base)).as_str());
        File::options().write(true).create_new(true).mode(0o644).open(&file)?.write_all(text.as_bytes())
    };
    write().map_err(|error| CommandError::Other(format!("cannot write {}: {error}", file.display())))?;
    print_line(format_args!("Wrote {}. Next: sched test hello", file.display()))?;
    Ok(CommandStatus::Fine)
}
