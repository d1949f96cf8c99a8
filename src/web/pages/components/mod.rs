//! Pieces that several pages use.

pub mod actions;
pub mod active_runs;
pub mod badge;
pub mod chart;
pub mod findings;
pub mod links;
pub mod run_table;
pub mod text;
pub mod timeline;
pub mod verdict;
