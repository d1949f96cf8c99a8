//! The command line: one file for each command, and all of the printing.

mod audit;
mod backfill;
mod buffer;
mod check;
mod clear_cache;
mod diff;
mod doctor;
mod dry_run;
mod exit;
mod finish;
mod flags;
mod generate;
mod help;
mod history;
mod import;
mod init;
mod install;
mod interrupt;
mod kill;
mod list;
mod logs;
mod next;
mod nodes;
mod notify_test;
mod options;
mod output;
mod pause;
mod ps;
mod reporter;
mod request;
mod run;
#[cfg(feature = "web")]
mod serve;
mod status;
mod table;
mod test;
mod time;
mod trigger;
mod work;
mod work_log;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::run::{SUPERVISE_COMMAND, WATCHDOG_COMMAND, run_detached, run_watchdog};
use crate::state::State;
use crate::sys::{account, mark, signals};
use exit::{CommandResult, CommandStatus};
pub(crate) use install::own_path;
pub(crate) use options::Defaults;
use options::{Effect, GlobalOptions};

/// Laravel's task scheduler as one fast binary, for any project in any language
#[derive(Parser)]
#[command(
    name = "sched",
    version,
    max_term_width = 100,
    after_help = "\
Example:
  * * * * * sched run --schedule /srv/shop/schedules     the one crontab line
  * * * * * sched run --laravel /srv/shop                the same for a Laravel application
  sched list                                             see what it will run"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Only the command that is called has its flags declared.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run the events that are due this minute
    #[command(alias = "schedule:run", after_help = "Example:\n  sched run --dry-run --at '2027-03-14 02:30'")]
    Run(run::Arguments),
    /// Show each event with its next run and last result
    #[command(alias = "schedule:list", after_help = "Example:\n  sched list --next --timezone Asia/Tokyo")]
    List(list::Arguments),
    /// Release a lock
    #[command(alias = "schedule:finish", after_help = "Example:\n  sched finish shop/backup")]
    Finish(finish::Arguments),
    /// Show the coming slots of an event, a timing or the whole schedule
    #[command(after_help = "Example:\n  sched next '30 2 * * mon-fri' --timezone Europe/Berlin")]
    Next(next::Arguments),
    /// Show every error and warning in the schedule
    #[command(after_help = "Example:\n  sched check --schedule schedules/backups.yaml")]
    Check(check::Arguments),
    /// Say what replacing one schedule by another would do
    #[command(after_help = "Example:\n  sched diff /srv/shop/current/schedules schedules --days 60")]
    Diff(diff::Arguments),
    /// Run one event now with live output, and exit with its code
    #[command(alias = "schedule:test", after_help = "Example:\n  sched test backup --cron-env --no-record")]
    Test(test::Arguments),
    /// Show past runs, newest first
    #[command(after_help = "Example:\n  sched history backup --failed")]
    History(history::Arguments),
    /// Count the results of past slots, and show the gaps
    #[command(after_help = "Example:\n  sched audit invoices --since 2027-03-01")]
    Audit(audit::Arguments),
    /// Show what is running or waiting now, and for what it waits
    #[command(after_help = "Example:\n  sched ps --json")]
    Ps(ps::Arguments),
    /// Print a run's output
    #[command(after_help = "Example:\n  sched logs backup --follow")]
    Logs(logs::Arguments),
    /// Say whether all is well, and exit 1 with the reasons if not
    #[command(after_help = "Example:\n  sched status || echo 'look into it'")]
    Status(status::Arguments),
    /// Send a test message to each alert address, and print the answers
    #[command(after_help = "Example:\n  sched notify-test backup")]
    NotifyTest(notify_test::Arguments),
    /// Hold back one event, or the whole app
    #[command(
        alias = "schedule:pause",
        after_help = "Example:\n  sched pause backup --for 2h --reason 'disk swap'"
    )]
    Pause(pause::Arguments),
    /// End a pause
    #[command(aliases = ["schedule:resume", "schedule:continue"], after_help = "Example:\n  sched resume backup")]
    Resume(pause::Subject),
    /// Start one event now, in the background
    #[command(after_help = "Example:\n  sched trigger backup && sched logs backup --follow")]
    Trigger(trigger::Arguments),
    /// Run the past slots that failed or were not served, oldest first
    #[command(after_help = "Example:\n  sched backfill invoices --since 3d --dry-run")]
    Backfill(backfill::Arguments),
    /// Stop a run: TERM, then KILL after its kill_after
    #[command(after_help = "Example:\n  sched kill backup")]
    Kill(kill::Arguments),
    /// Close the runs whose supervisor has died
    #[command(alias = "schedule:clear-cache", after_help = "Example:\n  sched clear-cache --force")]
    ClearCache(clear_cache::Arguments),
    /// Stay running and start each slot as it comes, in place of cron
    #[command(alias = "schedule:work", after_help = "Example:\n  sched work --grace 30s --log-format json")]
    Work(work::Arguments),
    /// Serve the dashboard, its JSON API and metrics
    #[cfg(feature = "web")]
    #[command(after_help = "Example:\n  sched serve --listen 127.0.0.1:8470")]
    Serve(serve::Arguments),
    /// Show the live executors
    #[command(after_help = "Example:\n  sched nodes --redis redis://localhost")]
    Nodes(nodes::Arguments),
    /// End the current tick's sub-minute repeats, as after a deploy
    #[command(alias = "schedule:interrupt", after_help = "Example:\n  git pull && sched interrupt")]
    Interrupt,
    /// Write a starter schedule
    #[command(after_help = "Example:\n  sched init && sched test hello")]
    Init,
    /// Add the line that calls sched to your crontab, or a systemd unit
    #[command(after_help = "Example:\n  sched install --print")]
    Install(install::Arguments),
    /// Check the installation, and say how to mend each fault
    #[command(after_help = "Example:\n  sched doctor --schedule /srv/shop/schedules")]
    Doctor(doctor::Arguments),
    /// Remove what `install` added for this schedule
    #[command(after_help = "Example:\n  sched uninstall --schedule /srv/shop/schedules")]
    Uninstall(install::Target),
    /// Print a crontab or a Laravel application's tasks as a schedule file
    #[command(after_help = "Example:\n  crontab -l | sched import crontab - > schedules/cron.yaml")]
    Import(import::Arguments),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(sched completions bash)")]
    Completions(generate::Arguments),
    /// Print the man page
    #[command(after_help = "Example:\n  sched man | man -l -")]
    Man,
    /// Print the schedule file's JSON Schema, for editors
    #[command(after_help = "Example:\n  sched schema > schedules/.schema.json")]
    Schema,
}

impl Command {
    fn effect(&self) -> Effect {
        let only_looks = match self {
            Self::Run(arguments) => arguments.dry_run,
            Self::Next(arguments) => arguments.may_name_event(),
            Self::List(_)
            | Self::Check(_)
            | Self::History(_)
            | Self::Audit(_)
            | Self::Ps(_)
            | Self::Logs(_) => true,
            Self::Status(_) | Self::Nodes(_) | Self::Doctor(_) => true,
            _ => false,
        };
        if only_looks { Effect::OnlyLooks } else { Effect::Acts }
    }
}

/// The whole command line. The shared flags are declared on each level rather than as global
/// ones, with which `-s a run -s b` would drop `a`.
fn definition() -> clap::Command {
    definition_for(|_| true)
}

/// Declaring the flags for every command would be a twentieth of an idle tick.
fn definition_for(is_wanted: impl Fn(&str) -> bool) -> clap::Command {
    flags::Flags::augment_args(Cli::command()).mut_subcommands(|command| {
        let is_wanted = is_wanted(command.get_name()) || command.get_all_aliases().any(&is_wanted);
        if is_wanted { flags::Flags::augment_args(command).next_help_heading(None) } else { command }
    })
}

/// Ends the process on wrong usage, or with the help that is asked for.
fn parse(words: &[OsString]) -> ArgMatches {
    let parsed = definition_for(|name| words.iter().any(|word| word == name)).try_get_matches_from(words);
    parsed.unwrap_or_else(|error| match error.kind() {
        // Only now, so that a tick does not pay for the text.
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help::grouped(definition()).get_matches_from(words)
        }
        _ => error.exit(),
    })
}

/// Runs the `sched` command.
pub fn main() -> ExitCode {
    main_with(Defaults::default()).into()
}

/// Gives the exit status.
pub(crate) fn main_with(defaults: Defaults) -> u8 {
    signals::prepare_process();
    mark::note_own_process();
    account::avoid_nss_modules();
    match dispatch(defaults) {
        Ok(exit) => exit.into(),
        Err(failure) => {
            if let Some(message) = failure.message() {
                let _ = writeln!(std::io::stderr(), "sched: {message}");
            }
            failure.exit().into()
        }
    }
}

fn dispatch(defaults: Defaults) -> CommandResult {
    let words: Vec<_> = std::env::args_os().collect();
    if let Some(hidden @ (SUPERVISE_COMMAND | WATCHDOG_COMMAND)) = words.get(1).and_then(|word| word.to_str())
    {
        // Only now, since a program that embeds this may have needed its folder to build its schedule.
        std::env::set_current_dir("/")?;
        match hidden {
            SUPERVISE_COMMAND => run_detached()?,
            _ => run_watchdog(&State::at(words.get(2).cloned().unwrap_or_default().as_ref()))?,
        }
        return Ok(CommandStatus::Fine);
    }
    let matches = parse(&words);
    let named = flags::Named::in_matches(&matches, Path::new("")).unwrap_or_else(|error| error.exit());
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let options = &GlobalOptions::new(defaults, named, command.effect());
    let answer = run_command(command, options);
    let Some(outage) = options.outage.get() else { return answer };
    if !matches!(&answer, Err(error) if error.to_string() == *outage) {
        output::print_error(format_args!("sched: {outage}"));
    }
    Ok(answer?.max(CommandStatus::Failed))
}

fn run_command(command: Command, options: &GlobalOptions) -> CommandResult {
    if !matches!(command, Command::Import(_)) {
        options.refuse_unused_dialect()?;
    }
    match command {
        Command::Run(arguments) => run::run(options, arguments),
        Command::List(arguments) => list::run(options, arguments),
        Command::Finish(arguments) => finish::run(options, arguments),
        Command::Next(arguments) => next::run(options, arguments),
        Command::Check(arguments) => check::run(options, arguments),
        Command::Diff(arguments) => diff::run(options, arguments),
        Command::Test(arguments) => test::run(options, arguments),
        Command::History(arguments) => history::run(options, arguments),
        Command::Audit(arguments) => audit::run(options, arguments),
        Command::Ps(arguments) => ps::run(options, arguments),
        Command::Logs(arguments) => logs::run(options, arguments),
        Command::Status(arguments) => status::run(options, arguments),
        Command::NotifyTest(arguments) => notify_test::run(options, arguments),
        Command::Pause(arguments) => pause::pause(options, arguments),
        Command::Resume(arguments) => pause::resume(options, arguments),
        Command::Trigger(arguments) => trigger::run(options, arguments),
        Command::Backfill(arguments) => backfill::run(options, arguments),
        Command::Kill(arguments) => kill::run(options, arguments),
        Command::Work(arguments) => work::run(options, arguments),
        Command::Nodes(arguments) => nodes::run(options, arguments),
        #[cfg(feature = "web")]
        Command::Serve(arguments) => serve::run(options, arguments),
        Command::Init => init::run(options),
        Command::Install(arguments) => install::install(options, arguments),
        Command::Doctor(arguments) => doctor::run(options, arguments),
        Command::Uninstall(target) => install::uninstall(options, target),
        Command::Import(arguments) => import::run(options, arguments),
        Command::Completions(arguments) => generate::completions(definition(), arguments),
        Command::Man => generate::man(definition(), Cli::command()),
        Command::Schema => generate::schema(),
        Command::Interrupt => interrupt::run(options),
        Command::ClearCache(arguments) => clear_cache::run(options, arguments),
    }
}
