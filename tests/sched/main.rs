//! Tests of the real binary, with real processes. Each works in a temporary folder of its own.

mod as_root;
mod commands;
mod control;
mod dashboard;
mod editors;
mod fleet;
mod formats;
mod healing;
mod import;
mod install;
mod library;
mod lint;
mod loading;
mod locks;
mod mail;
mod notifications;
mod operating;
mod output;
mod processes;
mod scenarios;
mod servers;
mod tick;
mod timing;
mod upgrade;
mod work;
mod world;
