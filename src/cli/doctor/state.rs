//! Do ticks come, and can they keep their state?

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use super::Installation;
use super::finding::{Check, Finding};
use super::fix::{as_root, cron_command, own_command, word};
use crate::cli::install::{Caller, Location, installed, systemd};
use crate::health::app;
use crate::state::Defect;
use crate::sys::account::{self, Account};
use crate::text::relative;

/// Cron may take a minute to read a new line, and calls it in the next.
const FIRST_TICK: Duration = Duration::from_secs(130);

pub fn of_ticks(installation: &Installation) -> Vec<Finding> {
    let Installation { schedule, caller, now, .. } = *installation;
    let Some(app) = schedule.apps.first() else { return Vec::new() };
    let silence = match installation.last_tick() {
        Some(tick) if app::of_ticks(app, tick, now).is_none() => {
            return vec![
                Check::Ticks
                    .ok(format!("the last tick came {}", relative(tick, now).replace("now", "just now"))),
            ];
        }
        Some(tick) => format!("the last tick came {}", relative(tick, now)),
        None => format!("{} has never seen a tick of this schedule", installation.state.folder().display()),
    };
    let is_new = |caller: &Caller| {
        let installs =
            installed::all().into_iter().filter(|(_, named)| caller.has_same_schedule(&named.sources));
        installs.filter_map(|(install, _)| install.written_at?.elapsed().ok()).any(|age| age < FIRST_TICK)
    };
    let (advice, fix) = match caller.map(|caller| (is_new(caller), &caller.location)) {
        Some((true, _)) => {
            return vec![Check::Ticks.unknown("it has only just been installed; ask again in two minutes")];
        }
        Some((_, Location::Crontab { .. })) => {
            ("; `journalctl -t CRON -t CROND` shows whether cron calls it", cron_command("restart"))
        }
        Some((_, Location::Unit(file))) => {
            ("", format!("{} restart {}", systemd::command_for(file), systemd::name_of(file)))
        }
        Some((_, Location::Process(pid))) => {
            ("; its daemon may be stopped or stuck", format!("kill -CONT {pid}"))
        }
        None => ("", own_command(installation.options, "install")),
    };
    vec![Check::Ticks.fault(silence + advice, fix)]
}

pub fn of_folder(installation: &Installation) -> Vec<Finding> {
    let state = &installation.state;
    let other = installation.caller.and_then(|caller| Account::named(caller.user.as_ref()?).ok());
    let other = other.filter(|account| !account.is_current());
    let defects = match &other {
        None => Some(state.defects()),
        Some(account) => account.run_as(|| Ok(state.defects())).ok(),
    };
    let Some(defects) = defects else {
        return vec![Check::State.unknown("ticks run as another account; ask as that one, or as root")];
    };
    let owner =
        other.or_else(Account::current).map_or_else(|| account::own_id().to_string(), |account| account.name);
    let findings = defects.into_iter().map(|defect| finding(defect, installation, &owner)).collect();
    Check::State.or_ok(findings, format!("{} can be written, and is sound", state.folder().display()))
}

fn finding(defect: Defect, installation: &Installation, owner: &str) -> Finding {
    let folder = installation.state.folder();
    let (shown, sudo) = (folder.display(), as_root());
    let elsewhere = || own_command(installation.options, "install --state-dir /var/lib/sched");
    match defect {
        Defect::Newer(error) => Check::State.fault(error.to_string(), elsewhere()),
        Defect::Unwritable(path, error) => {
            let fix = match error.kind() {
                ErrorKind::PermissionDenied => {
                    let (folder, owner) = (word(folder), word(Path::new(owner)));
                    format!(
                        "{sudo}mkdir -p {folder} && {sudo}chown -R {owner} {folder} && {sudo}chmod -R u+rwX {folder}"
                    )
                }
                ErrorKind::ReadOnlyFilesystem => {
                    format!("{sudo}mount -o remount,rw \"$(findmnt -no TARGET -T {})\"", word(&path))
                }
                _ => format!("mv {0} {0}.old", word(&path)),
            };
            Check::State.fault(format!("ticks cannot write to {}: {error}", path.display()), fix)
        }
        Defect::Full => {
            let message =
                format!("the volume of {shown} is full, so jobs with a lock do not run; find what to remove");
            Check::State.fault(
                message,
                format!("du -xhd2 \"$(findmnt -no TARGET -T {})\" | sort -h | tail", word(folder)),
            )
        }
        Defect::OnNetwork(kind) => Check::State
            .fault(format!("{shown} is on {kind}, where locks and SQLite are not safe"), elsewhere()),
        Defect::InMemory => Check::State
            .warning(format!("{shown} is in memory, so a restart loses history and pauses"), elsewhere()),
        Defect::Damaged => {
            let message =
                format!("state.db in {shown} is damaged; the next command that reads it keeps what it can");
            Check::State.fault(message, own_command(installation.options, "status"))
        }
        Defect::DamagedCopy(copy) => {
            let message = "the database was damaged and has been replaced; check the disk, and then remove the damaged copy";
            Check::State.fault(message, format!("rm {}*", word(&copy)))
        }
    }
}
