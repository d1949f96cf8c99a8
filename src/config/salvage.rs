//! The alert addresses in a file that has errors, for when no sound version of it is known.

use std::path::Path;
use std::sync::Arc;

use super::{document, limits, source, yaml};
use crate::model::alerting::Target;
use crate::model::job::Job;
use crate::sys::account;

/// Each line that is left out costs another reading, so only this many bytes are read in all.
const BYTES_TO_READ: usize = 4 << 20;
const MOST_LINES_LEFT_OUT: usize = 50;

/// Jobs that are fit only for sending alerts.
pub fn jobs_in(file: &Path) -> Vec<Job> {
    let bytes = file.is_file().then(|| source::read_bytes(file).ok()).flatten().unwrap_or_default();
    jobs_in_text(&String::from_utf8_lossy(&bytes), file)
}

pub(super) fn jobs_in_text(text: &str, file: &Path) -> Vec<Job> {
    read(text, file).unwrap_or_default()
}

fn read(text: &str, file: &Path) -> Option<Vec<Job>> {
    if !text.contains("alert") && !text.contains("Alert") {
        return None;
    }
    let mut lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().collect();
    let mut is_whole = true;
    for _ in 0..(BYTES_TO_READ / text.len()).clamp(1, MOST_LINES_LEFT_OUT) {
        let rest = lines.join("\n");
        limits::check_limits(&rest, limits::MAX_EVENTS).ok()?;
        let error = match yaml::parse(&rest) {
            Ok(root) => {
                let may_lack_user = !is_whole && text.contains("user");
                let jobs = document::read_despite_errors(&root, source::base(file).ok()?.into());
                return Some(
                    jobs.into_iter().map(|(job, doubt)| safe(job, doubt || may_lack_user)).collect(),
                );
            }
            Err(error) => error,
        };
        let end = line_of(&error)?.min(lines.len());
        *lines[..end].iter_mut().rfind(|line| !line.trim().is_empty())? = "";
        is_whole = false;
    }
    None
}

/// A quote or a bracket that is never closed is found far below the line that opens it.
fn line_of(error: &serde_yaml::Error) -> Option<usize> {
    let message = error.to_string();
    let opening = ["while scanning", "while parsing a flow"].iter().find_map(|words| {
        message.split_once(words)?.1.split_once(" at line ")?.1.split(' ').next()?.parse().ok()
    });
    opening.or_else(|| Some(error.location()?.line()))
}

/// A hook that was meant for another account must not run as root.
fn safe(mut job: Job, is_user_in_doubt: bool) -> Job {
    if let Some(alerting) = job.alerting.as_mut().filter(|_| is_user_in_doubt && account::is_root()) {
        Arc::make_mut(alerting).addresses.retain(|address| !matches!(address.target, Target::Hook(_)));
    }
    job
}
