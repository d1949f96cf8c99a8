//! What a tick prints: everything if someone is watching, else only trouble, since cron mails it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::Utc;

use super::output::{BOLD, DIM, PLAIN, paint, print_error, print_line, style_of};
use super::time;
use crate::model::event::Schedule;
use crate::run::{Observer, Report};
use crate::text::one_line;

#[derive(Clone, Default)]
pub struct Reporter {
    /// `None` reports only trouble.
    narrated: Option<Arc<Schedule>>,
    saw_run: Arc<AtomicBool>,
}

impl Reporter {
    pub fn verbose(schedule: &Arc<Schedule>) -> Self {
        Self { narrated: Some(schedule.clone()), ..Self::default() }
    }

    pub fn saw_run(&self) -> bool {
        self.saw_run.load(Ordering::Relaxed)
    }
}

impl Observer for Reporter {
    fn report(&self, report: &Report) {
        self.saw_run.fetch_or(report.run().is_some(), Ordering::Relaxed);
        if report.is_trouble() {
            return print_error(report.message_for_cron());
        } else if matches!(report, Report::Elsewhere { reason: None, .. }) {
            return;
        }
        let Some((schedule, event)) = self.narrated.as_ref().zip(report.event()) else { return };
        let (style, excerpt) = match report {
            Report::Ended { record, tail, .. } => (style_of(record.outcome), tail.excerpt()),
            _ => (PLAIN, String::new()),
        };
        let now = paint(DIM, time::show_here(Utc::now()));
        let mut lines =
            format!("{now} {} {}", paint(BOLD, schedule.label(&event)), paint(style, report.headline()));
        for line in excerpt.lines() {
            lines += &format!("\n  {} {}", paint(DIM, "|"), one_line(line));
        }
        // A closed pipe must not stop the jobs.
        let _ = print_line(lines);
    }
}
