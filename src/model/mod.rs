//! The data that the other modules pass around: events, jobs, run records and their names.

pub mod alert;
pub mod alert_log;
pub mod alerting;
pub mod app_alerts;
pub mod claim;
pub mod diagnostic;
pub mod event;
pub mod job;
pub mod key;
pub mod known_schedule;
pub mod moment;
pub mod name;
pub mod notification;
pub mod params;
pub mod pause;
pub mod reason;
pub mod record;
pub mod retention;
pub mod secret;
pub mod sharing;
pub mod size;
pub mod summary;
