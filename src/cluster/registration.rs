//! Entering an app's shared events in Redis, which some host does hourly and after each edit.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;

use super::Cluster;
use super::claims::host_zone;
use crate::model::event::Event;
use crate::model::name::{Name, stable_hash};
use crate::model::timings::{Registration, Timings};
use crate::state::Result;

/// Fields of an event's hash.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StoredTimings {
    timings: Option<String>,
    timing: Option<String>,
    seen_since: Option<i64>,
}

impl StoredTimings {
    pub(super) fn read(&self) -> Timings {
        Timings::stored(self.timings.as_deref(), self.timing.as_deref(), self.seen_since)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TickReply {
    is_registered: bool,
    /// The other hosts have another zone, so this one does not change the stored timings.
    has_other_zone: bool,
    events: HashMap<Name, StoredTimings>,
}

impl Cluster {
    /// Writes the app's heartbeat, and notes from when the slots of these events count as missed.
    pub fn note_tick(&self, app: &Name, events: &[&Event], tick: &Registration, host: &str) -> Result<()> {
        let seen = |event: &&Event| {
            let mut seen =
                json!({ "name": event.id().name, "timing": event.signature(), "keep": event.job.retention });
            // Only if it is set, so that the fingerprint is otherwise that of release 92f9112.
            if let Some(former) = &event.job.renamed_from {
                seen["renamed_from"] = json!(former);
            }
            seen
        };
        let seen: Vec<_> = events.iter().map(seen).collect();
        let fingerprint = format!("{:016x}", stable_hash(json!([&seen, tick.mode]).to_string()));
        let zone = host_zone(events.iter().map(|event| &*event.job));
        let reply: TickReply = self.call(
            app,
            "tick",
            json!({ "fingerprint": fingerprint, "zone": zone, "minute": tick.from.div_euclid(60) }),
        )?;
        if reply.is_registered {
            return Ok(());
        }
        let (mut stored, mut changes) = (reply.events, Vec::new());
        let present: Vec<_> = events
            .iter()
            .map(|event| {
                (event.id().name.clone(), stored.remove(&event.id().name).unwrap_or_default(), Some(*event))
            })
            .collect();
        let absent = stored.into_iter().map(|(name, before)| (name, before, None));
        for (name, before, event) in present.into_iter().chain(absent).filter(|_| !reply.has_other_zone) {
            let mut timings = before.read();
            if timings.register(&name, event, tick) {
                changes.push(json!({ "name": name, "before": before.timings, "after": timings.to_json() }));
            }
        }
        let arguments = json!({
            "events": seen,
            "timings": changes,
            "from": tick.from,
            "host": format!("{host} {}", tick.schedule.as_deref().unwrap_or_default()),
            "mode": tick.mode,
            "fingerprint": fingerprint,
        });
        self.call(app, "register_events", arguments)
    }
}
