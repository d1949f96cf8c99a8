//! Is whatever starts the ticks running?

use super::Installation;
use super::finding::{Check, Finding};
use super::fix::{cron_command, own_command};
use crate::cli::install::{Caller, Location, crontab, systemd};
use crate::sys::procfs;

pub fn check(caller: &Caller, installation: &Installation) -> Finding {
    match &caller.location {
        Location::Process(_) => Check::Daemon.ok(format!("{} is running", caller.location)),
        Location::Crontab { .. } if crontab::daemon_is_running() => Check::Daemon.ok("cron is running"),
        Location::Crontab { .. } if procfs::process_status(1).is_none() => {
            Check::Daemon.unknown("this account cannot see whether cron is running")
        }
        Location::Crontab { .. } => Check::Daemon.fault("no cron daemon is running", cron_command("start")),
        Location::Unit(_) if !systemd::is_running() => {
            let fix = own_command(installation.options, "install");
            Check::Daemon.fault("systemd is not running, so nothing starts the unit", fix)
        }
        Location::Unit(_) if !caller.is_daemon => {
            Check::Daemon.unknown("the unit runs one tick, and needs a timer to start it")
        }
        Location::Unit(file) => {
            let (name, command) = (systemd::name_of(file), systemd::command_for(file));
            match [("is-active", "running"), ("is-enabled", "enabled")]
                .iter()
                .find(|(question, _)| !systemd::ask(question, file))
            {
                Some((_, state)) => Check::Daemon.fault(
                    format!("the unit {name} is not {state}"),
                    format!("{command} enable --now {name}"),
                ),
                None if !systemd::outlasts_logout(file) => Check::Daemon
                    .fault(format!("the unit {name} stops when you log out"), "loginctl enable-linger"),
                None => Check::Daemon.ok(format!("the unit {name} is running and enabled")),
            }
        }
    }
}
