//! Business schedules: bounds, calendars, dependencies, pools and `diff`.

mod bounds;
mod calendar_files;
mod calendars;
mod diff;
mod needs;
mod pools;
mod recipes;
mod setup;

use crate::world::{World, column};

/// An event's coming slots in its own zone, without seconds and offset.
fn slots(world: &World, event: &str, from: &str, count: usize) -> String {
    let slots = world.json(&["next", event, "--from", from, "--count", &count.to_string()]);
    column(&slots, "at").iter().map(|slot| &slot[..16]).collect::<Vec<_>>().join(" ")
}
