//! The attempts and shards of one run.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::model::record::{Attempt, Outcome, Record};
use crate::project::ActiveRun;
use crate::text::{brief, brief_so_far};
use crate::web::WebResult;
use crate::web::pages::Context;
use crate::web::pages::components::badge::Badge;
use crate::web::pages::components::links::run_link;
use crate::web::pages::components::text::{prose, statement};

const NAMED_PARTS: usize = 5;
const MOST_PARTS: usize = 500;

/// One attempt of one shard. It has a record once it has started, and is open until it has ended.
pub struct Part {
    pub attempt: Attempt,
    pub record: Option<Record>,
    pub open: Option<ActiveRun>,
}

impl Part {
    pub fn badge(&self) -> Badge {
        match (&self.record, &self.open) {
            (Some(record), _) if record.outcome != Outcome::Running => Badge::of_outcome(record.outcome),
            (_, Some(open)) => Badge::of_active_run(open),
            _ => Badge::of_outcome(Outcome::Running),
        }
    }

    fn has_failed(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.outcome.is_failure())
    }

    fn shard_index(&self) -> Option<u32> {
        self.attempt.shard.map(|shard| shard.index)
    }

    pub fn host(&self) -> &str {
        let hosts =
            self.record.iter().map(|record| &record.host).chain(self.open.iter().map(|open| &open.host));
        hosts.map(String::as_str).next().unwrap_or_default()
    }

    /// "shard 1 of 3, attempt 2"
    pub fn name(&self) -> String {
        match self.attempt.shard {
            Some(shard) if self.attempt.number == 1 => shard.to_string(),
            Some(shard) => format!("{shard}, attempt {}", self.attempt.number),
            None => format!("attempt {}", self.attempt.number),
        }
    }

    pub fn detail(&self) -> Option<String> {
        let waits_for = self.open.as_ref().and_then(|open| open.waits_for.clone());
        self.record.as_ref().map_or(waits_for, |record| record.in_past_tense().detail())
    }

    pub fn length(&self, context: &Context) -> Option<String> {
        let so_far = self.open.as_ref().map(|open| brief_so_far(open.elapsed(context.now)) + " so far");
        self.record.as_ref().and_then(Record::duration).map(brief).or(so_far)
    }
}

/// By shard and attempt.
pub fn parts_of(context: &Context, attempt: &Attempt) -> WebResult<Vec<Part>> {
    // The open ones first, so that one which ends meanwhile is among the records.
    let mut open = BTreeMap::from_iter(
        context.project.active_attempts(attempt)?.into_iter().map(|run| (run.attempt.id, run)),
    );
    let mut records = context.project.attempts(attempt)?;
    if records.iter().all(|record| record.id != attempt.id) {
        records.extend(context.project.record(attempt.id)?);
    }
    let recorded = |record: Record| Part {
        attempt: record.attempt(),
        open: open.remove(&record.id),
        record: Some(record),
    };
    let mut parts = Vec::from_iter(records.into_iter().map(recorded));
    parts.extend(open.into_values().map(|open| Part {
        attempt: open.attempt.clone(),
        record: None,
        open: Some(open),
    }));
    parts.sort_by_key(|part| (part.shard_index(), part.attempt.number));
    Ok(parts)
}

/// The last attempt of each shard.
pub fn latest(parts: &[Part]) -> Vec<&Part> {
    parts.chunk_by(|one, next| one.shard_index() == next.shard_index()).filter_map(<[Part]>::last).collect()
}

/// A broadcast has failed as soon as a shard has, and has succeeded once all have.
pub fn badge_of_broadcast(shards: &[&Part], total: u32) -> Badge {
    let succeeded = Badge::of_outcome(Outcome::Succeeded);
    let worst = (shards.iter().find(|part| part.has_failed()))
        .or(shards.iter().find(|part| part.open.is_some()))
        .or(shards.iter().find(|part| part.badge() != succeeded));
    worst.map_or(if shards.len() < total as usize { Badge::UNKNOWN } else { succeeded }, |part| part.badge())
}

/// Points to a later attempt, and to the shards that have failed.
pub fn other_parts(own: &Part, latest: &[&Part]) -> Markup {
    let others = latest.iter().filter(|part| {
        part.attempt.id != own.attempt.id && (part.shard_index() == own.shard_index() || part.has_failed())
    });
    html! {
        @for part in others.take(NAMED_PARTS) {
            @let state = if part.record.is_none() { " is waiting to start".to_owned() } else { format!(": {}", part.badge().word) };
            p.finding.(part.badge().tone) {
                a.output href=(run_link(part.attempt.id)) { (statement(&format!("{} on {}{state}", part.name(), part.host()))) }
            }
        }
    }
}

pub fn part_table(context: &Context, own: &Part, parts: &[Part]) -> Markup {
    html! {
        div.heading { h2 { (if own.attempt.shard.is_some() { "Shards" } else { "Attempts" }) } }
        div.card.flush.parts {
            table.list {
                thead { tr { th { "Outcome" } th { "Part" } th { "Host" } th.number { "Took" } th { "Details" } } }
                tbody {
                    @for part in parts.iter().take(MOST_PARTS) {
                        @let is_own = part.attempt.id == own.attempt.id;
                        tr data-key=(part.attempt.id) {
                            td { (part.badge()) }
                            td.name { @if is_own { span aria-current="page" { (part.name()) " (this one)" } } @else { a href=(run_link(part.attempt.id)) { (part.name()) } } }
                            td { (part.host()) }
                            td.number { (part.length(context).unwrap_or_default()) }
                            td.details { (prose(&part.detail().unwrap_or_default())) }
                        }
                    }
                }
            }
        }
        @if parts.len() > MOST_PARTS { p.dim { "and " (parts.len() - MOST_PARTS) " more" } }
    }
}
