//! Laravel's task scheduler, for any project in any language.

#[doc(hidden)]
pub mod cli;
mod diagnostic;
mod event;
mod health;
mod job;
mod key;
mod lint;
mod load;
mod name;
mod notify;
mod plan;
mod process;
mod project;
mod record;
mod run;
mod state;
mod sys;
mod text;
mod tick;
mod timing;
mod upkeep;
mod url;
