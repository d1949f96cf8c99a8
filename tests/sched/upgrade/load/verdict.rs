//! Judging the switches by the jobs' own trace, beside what each version says afterwards.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::workload::Attempt;
use super::{Caller, Version, rfc3339};
use crate::world::{assert_includes, unix_seconds};

/// `start`, `replaced` and `resumed` are lines of the trace.
#[derive(Debug)]
pub struct Switch {
    pub host: &'static str,
    pub to: Version,
    pub start: usize,
    pub replaced: usize,
    /// A slot.
    pub paused_after: i64,
    pub resumed: usize,
}

pub struct Answers {
    pub host: &'static str,
    /// By the release, and by this build.
    pub histories: [Value; 2],
    pub audits: Value,
}

pub struct Evidence {
    pub caller: Caller,
    pub trace: Vec<Attempt>,
    pub switches: Vec<Switch>,
    pub answers: Vec<Answers>,
    pub alerts: Vec<Value>,
    /// What the ticks and daemons have printed on stderr.
    pub errors: Vec<String>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

impl Evidence {
    pub fn judge(&self) {
        println!("{} attempts over {} switches", self.trace.len(), self.switches.len());
        self.switches.iter().for_each(|switch| self.runs_spanned(switch));
        self.no_slot_ran_twice();
        self.no_locked_jobs_overlapped();
        self.pauses_held();
        for answers in &self.answers {
            self.each_run_has_its_record(answers);
            self.the_audit_agrees(answers);
        }
        self.no_alarm_was_false();
    }

    /// Without this the other verdicts would say nothing of an upgrade.
    fn runs_spanned(&self, switch: &Switch) {
        let here = || self.trace.iter().filter(|run| run.host == switch.host);
        let taken_over =
            here().find(|run| run.began > switch.replaced && run.version == switch.to).unwrap().began;
        let former = |event| here().filter(move |run| run.event == event && run.version != switch.to);
        let is_during = |run: &Attempt| (switch.start..switch.replaced).contains(&run.began);
        // A daemon's runs end with it, before the next one starts.
        let line = if self.caller == Caller::Cron { taken_over } else { switch.replaced };
        for event in ["foreground", "background", "shards"] {
            let spans = |run: &Attempt| run.began < switch.replaced && run.outlasts(line);
            assert!(former(event).any(spans), "no run of {event} spanned {switch:?}");
        }
        let holds_lock =
            |run: &Attempt| run.event == "locked" && run.began < switch.replaced && run.outlasts(line);
        assert!(self.trace.iter().any(holds_lock), "no lock was held over {switch:?}");
        let has_waited = |run: &Attempt| run.began > switch.replaced && run.outlasts(taken_over);
        assert!(former("triggered").any(has_waited), "no run waited for its lock over {switch:?}");
        let awaits_retry = |run: &Attempt| {
            let mut successes = self.attempts_of_slot(run).filter(|other| other.ended_as("succeeded"));
            is_during(run) && run.ended_as("failed") && successes.all(|success| success.began > taken_over)
        };
        assert!(former("retried").any(awaits_retry), "no run was between retries over {switch:?}");
    }

    fn attempts_of_slot<'a>(&'a self, run: &'a Attempt) -> impl Iterator<Item = &'a Attempt> {
        let slot_of = |run: &'a Attempt| (&run.event, run.slot, run.scope(self.caller));
        self.trace.iter().filter(move |other| slot_of(other) == slot_of(run))
    }

    fn no_slot_ran_twice(&self) {
        let mut firsts = HashMap::new();
        for run in self.trace.iter().filter(|run| run.event != "triggered") {
            let first =
                firsts.insert((&run.event, run.slot, run.number, run.shard, run.scope(self.caller)), run);
            assert!(first.is_none(), "a slot ran twice: {first:?} and {run:?}");
        }
    }

    fn no_locked_jobs_overlapped(&self) {
        let mut holders = HashMap::new();
        for run in self.trace.iter().filter(|run| run.mutex.is_some()) {
            let last = holders.insert((&run.mutex, run.scope(self.caller)), run);
            assert!(!last.is_some_and(|last| last.outlasts(run.began)), "{last:?} overlapped {run:?}");
        }
    }

    fn pauses_held(&self) {
        for run in self.trace.iter().filter(|run| run.event.starts_with("paused")) {
            let is_paused = |switch: &Switch| run.slot > switch.paused_after && run.began < switch.resumed;
            assert!(
                run.event != "paused-throughout" && !self.switches.iter().any(is_paused),
                "{run:?} was paused"
            );
        }
    }

    fn each_run_has_its_record(&self, answers: &Answers) {
        let [released, own] = &answers.histories;
        assert_includes(own, released);
        let records: HashMap<_, _> =
            items(own).iter().map(|run| (run["id"].as_str().unwrap(), run)).collect();
        for run in
            self.trace.iter().filter(|run| run.scope(self.caller).is_none_or(|host| host == answers.host))
        {
            let record = records.get(&*run.id).unwrap_or_else(|| panic!("{run:?} has no record"));
            let outcome = record["outcome"].as_str().unwrap();
            // TERM may come after the job's last line.
            let was_stopped = outcome == "interrupted" && self.caller != Caller::Cron;
            assert!(run.ended_as(outcome) || was_stopped, "{run:?} is on record as {record}");
        }
        let begun: HashSet<&str> = self.trace.iter().map(|run| &*run.id).collect();
        for (id, record) in records {
            let outcome = record["outcome"].as_str().unwrap();
            let is_true =
                !matches!(outcome, "running" | "lost") && (outcome != "succeeded" || begun.contains(id));
            assert!(is_true, "{record}");
        }
    }

    /// A slot has succeeded if each of its shards has, and none is unknown.
    fn the_audit_agrees(&self, answers: &Answers) {
        for audit in items(&answers.audits).iter().filter(|audit| audit["event"] != "triggered") {
            let mut missing_shards = HashMap::new();
            for run in items(&answers.histories[1]) {
                if run["event"] == audit["event"] && run["outcome"] == "succeeded" {
                    let slot = unix_seconds(run["slot"].as_str().unwrap());
                    *missing_shards.entry(slot).or_insert(run["shard"]["total"].as_u64().unwrap_or(1)) -= 1;
                }
            }
            let succeeded = missing_shards.values().filter(|missing| **missing == 0).count();
            assert!(
                audit["succeeded"] == succeeded && audit["unknown"] == 0,
                "{succeeded} succeeded: {audit}"
            );
        }
    }

    /// Under cron nothing fails. A daemon that stops calls off retries, and serves no slot until it is back.
    fn no_alarm_was_false(&self) {
        if self.caller == Caller::Cron {
            assert!(
                self.alerts.is_empty() && self.errors.is_empty(),
                "{:#?} {:#?}",
                self.alerts,
                self.errors
            );
        }
        let has_failed_for_good = |run: &&Attempt| {
            run.ended_as("failed") && !self.attempts_of_slot(run).any(|other| other.ended_as("succeeded"))
        };
        let failures: Vec<_> = self.trace.iter().filter(has_failed_for_good).collect();
        for alert in self.alerts.iter().filter(|alert| alert["healthy"] == false) {
            for reason in items(&alert["reasons"]).iter().map(|reason| reason.as_str().unwrap()) {
                let served = |run: &Attempt| {
                    alert["event"] == run.event
                        // Its slot may have been served after the alert.
                        && run.event != "caught-up"
                        && reason.contains(&rfc3339(run.slot))
                        && (self.answers.len() == 1 || run.scope(self.caller).is_none())
                };
                let is_missed = reason.ends_with("went unserved") && !self.trace.iter().any(served);
                assert!(is_missed || failures.iter().any(|run| reason.contains(&run.id)), "{alert:#}");
            }
        }
        // It says so of each run that it calls off, or leaves to another host.
        for error in &self.errors {
            assert!(error.contains("sched was interrupted"), "{error}");
        }
    }
}
