//! Telling people of a change of health. `health::alarm` decides what to say, an `AlertLog` keeps who has
//! had it, and `send` delivers what is due.
//!
//! The log is written before anything is sent, and each delivery is noted afterwards. So a death in
//! between repeats a message and never loses one, and a store that takes no writes causes no flood.

mod app;
mod contacts;
mod event;
mod join;
mod recipient;
mod send;
mod throttle;

pub use app::AppCheck;
pub use event::{HealthCheck, check_health};
pub use join::AlertHold;
pub(super) use join::HeldAlerts;
pub use recipient::{test_addresses, unusable_addresses};
pub(super) use throttle::Throttle;
