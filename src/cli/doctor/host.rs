//! Are the clock and the zone files sound?

use std::collections::BTreeMap;
use std::path::Path;

use chrono::TimeDelta;

use super::Installation;
use super::finding::{Check, Finding};
use super::fix::{as_root, reinstall, set_clock_command};
use crate::cli::time::show_here;
use crate::sys::linux;
use crate::timing::{LOCALTIME, Zone};

pub fn of_clock(installation: &Installation) -> Vec<Finding> {
    let now = installation.now;
    let ticks = installation.schedule.apps.iter().filter_map(|app| installation.state.last_tick(app));
    vec![match ticks.map(|tick| tick.at).find(|tick| *tick > now + TimeDelta::minutes(1)) {
        Some(tick) => {
            let (now, tick) = (show_here(now), show_here(tick));
            let message = format!(
                "the clock says {now}, but a tick has seen {tick}; slots that were served then do not run again"
            );
            Check::Clock.fault(message, set_clock_command())
        }
        None if linux::is_clock_synchronised() => Check::Clock.ok("a time service keeps the clock right"),
        None => Check::Clock
            .unknown(format!("the clock says {}, and no time service vouches for that", show_here(now))),
    }]
}

pub fn of_zones(installation: &Installation) -> Vec<Finding> {
    let variable = installation.inherited.variables.get("TZ").map(String::as_str);
    let choose = format!("{}timedatectl set-timezone UTC", as_root());
    let theirs = match (Zone::of_variable(variable), installation.caller) {
        (Ok(zone), _) => zone,
        (Err(cause), Some(caller)) => {
            return vec![Check::Zones.fault(cause, format!("TZ= {}", reinstall(caller, installation)))];
        }
        (Err(cause), None) => return vec![Check::Zones.fault(cause, "unset TZ")],
    };
    let mut findings = Vec::new();
    let local = Path::new(LOCALTIME);
    if variable.is_none() && local.symlink_metadata().is_ok() && !Zone::is_readable(local) {
        let message = format!(
            "{LOCALTIME} cannot be read, so events without a `timezone` run in UTC; set the host's zone"
        );
        findings.push(Check::Zones.fault(message, choose));
    }
    let (ours, now) = (Zone::host_or_utc(), installation.now.timestamp());
    let used: BTreeMap<&str, &Zone> =
        installation.active_events().map(|event| (event.rule.zone().name(), event.rule.zone())).collect();
    if let Some(caller) =
        installation.caller.filter(|_| used.contains_key(ours.name()) && differ(&ours, &theirs, now))
    {
        let message = format!(
            "events without a `timezone` run in {}, but your commands show them in {}",
            theirs.name(),
            ours.name()
        );
        findings.push(Check::Zones.warning(message, reinstall(caller, installation)));
    }
    let update = format!("{}apt-get install --reinstall tzdata", as_root());
    for (name, zone) in used.iter().filter(|(name, _)| **name != "UTC") {
        let Some(bundled) = zone.bundled() else { continue };
        let file = Zone::system_folder().join(name);
        let message = if !Zone::is_readable(&file) {
            format!(
                "{} is missing or damaged, so the rules of {name} come from sched's own copy, which gets no updates",
                file.display()
            )
        } else if differ(zone, &bundled, now) {
            format!(
                "the system's rules for {name} differ from sched's own copy within a year, so one of them is out of date"
            )
        } else {
            continue;
        };
        findings.push(Check::Zones.warning(message, &update));
    }
    Check::Zones.or_ok(
        findings,
        format!("the host's zone is {}, and the events' zones have their rules", theirs.name()),
    )
}

/// On any day of the coming year.
fn differ(one: &Zone, other: &Zone, now: i64) -> bool {
    (0..366).map(|day| now + day * 86_400).any(|instant| one.offset_at(instant) != other.offset_at(instant))
}
