//! Times as people type and read them.

use chrono::{DateTime, FixedOffset, Timelike, Utc};

use crate::project::Wording;
use crate::timing::{self, Slot, Zone};

pub const WORDING: Wording = Wording { option: |name| format!("--{name}"), time: show_here, slot: show_slot };

/// Reads RFC 3339, or a date and time in the host's zone.
pub fn parse(text: &str) -> Result<DateTime<Utc>, String> {
    timing::parse_instant(text, &Zone::host)
}

/// The same, or a duration for that long ago.
pub fn parse_since(text: &str) -> Result<DateTime<Utc>, String> {
    timing::parse_since(text, &Zone::host, Utc::now())
}

/// With seconds only if there are any.
pub fn show(time: DateTime<FixedOffset>) -> String {
    time.format(if time.second() == 0 { "%F %R" } else { "%F %T" }).to_string()
}

/// In the host's zone, or in UTC if that is unreadable.
pub fn show_here(instant: DateTime<Utc>) -> String {
    Zone::host_or_utc().local(instant).format("%F %T").to_string()
}

/// A slot in the host's zone, with its offset if clocks show that time for the second time.
pub fn show_slot(slot: Slot) -> String {
    let zone = Zone::host_or_utc();
    let time = zone.local(slot);
    if zone.end_of_repeat(slot.timestamp()).is_some() {
        format!("{}{}", show(time), time.offset())
    } else {
        show(time)
    }
}
