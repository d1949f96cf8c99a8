//! A random life of outages, pauses, failures, edits, backfills and clock changes. Afterwards the audit must
//! agree, slot by slot, with what the job itself wrote down. `AUDIT_SEEDS` makes it try more lives.

use std::collections::{BTreeMap, BTreeSet};

use chrono::DateTime;
use serde_json::Value;

use crate::fleet::Fleet;
use crate::upgrade::RELEASED;
use crate::world::{Ran, SCHED, column, event, unix_seconds, word_for_range};

const TIMINGS: [&str; 6] =
    ["*/10 * * * *", "5,20 * * * *", "*/15 1-4 * * *", "30 2,3,7 * * *", "@every 25m", "*/30 */20 * * * *"];

/// The evenings before Berlin's clocks go forward and back.
const STARTS: [&str; 2] = ["2026-03-28T22:00:00Z", "2026-10-24T22:00:00Z"];

/// The file `mood` says how a run ends.
const JOB: &str = "mood=$(cat mood); echo $SCHED_SLOT $mood >> trace; \
                   case $mood in failed) exit 1;; lost) kill -9 $PPID;; esac";
const DECLINE: &str = "skip: grep -q declined mood && echo $SCHED_SLOT declined >> trace";

#[derive(Clone, Copy, PartialEq)]
enum Edition {
    Timing(usize),
    Disabled,
    Removed,
}

struct Life {
    fleet: Fleet,
    random: fastrand::Rng,
    is_shared: bool,
    has_release: bool,
    /// For each of [`TIMINGS`].
    slots: Vec<BTreeSet<i64>>,
    now: i64,
    latest: i64,
    edition: Edition,
    is_paused: bool,
    /// What the ticks saw, and from when.
    timeline: BTreeMap<i64, Edition>,
    /// A paused slot leaves no trace of its own.
    paused: BTreeSet<i64>,
    served_by_release: BTreeSet<i64>,
    has_release_seen_edit: bool,
}

fn time(seconds: i64) -> String {
    DateTime::from_timestamp_secs(seconds).unwrap().to_rfc3339()
}

impl Life {
    fn new(seed: u64, is_shared: bool) -> Self {
        let (fleet, start) = (Fleet::new(&[]), STARTS[seed as usize % 2]);
        let slots_of = |timing| {
            let next = fleet.json(&[
                "next",
                timing,
                "--from",
                start,
                "--count",
                "600",
                "--timezone",
                "Europe/Berlin",
            ]);
            column(&next, "at").iter().map(|at| unix_seconds(at)).collect()
        };
        let mut life = Self {
            slots: TIMINGS.map(slots_of).into(),
            fleet,
            random: fastrand::Rng::with_seed(seed),
            is_shared,
            has_release: seed % 3 == 2,
            now: unix_seconds(start) + 60,
            latest: 0,
            edition: Edition::Disabled,
            is_paused: false,
            timeline: BTreeMap::new(),
            paused: BTreeSet::new(),
            served_by_release: BTreeSet::new(),
            has_release_seen_edit: false,
        };
        life.fleet.write("mood", "succeeded");
        life.edit(Edition::Timing(0));
        life
    }

    fn sched(&self, binary: &str, arguments: &[&str]) -> Ran {
        self.fleet.run_with_clock(binary, arguments)
    }

    fn edit(&mut self, edition: Edition) {
        let job = match edition {
            Edition::Timing(place) => event("job", JOB, &[&format!("cron: '{}'", TIMINGS[place]), DECLINE]),
            Edition::Disabled => event("job", JOB, &["enabled: false"]),
            Edition::Removed => String::new(),
        };
        let defaults = format!("{{timezone: Europe/Berlin, on_one_server: {}}}", self.is_shared);
        let other = event("other", "true", &["frequency: never"]);
        self.fleet.schedule(&format!("app: shop\nkeep_runs: 8\ndefaults: {defaults}\nevents:\n{job}{other}"));
        // The release leaves no sign that it has seen an event go or come back.
        self.fleet.write("mood", "succeeded");
        let is_noted = [edition, std::mem::replace(&mut self.edition, edition)].contains(&Edition::Removed);
        if is_noted {
            self.tick(SCHED);
        }
    }

    fn own_slots(&self, edition: Edition, first: i64, end: i64) -> Vec<i64> {
        let Edition::Timing(place) = edition else { return Vec::new() };
        self.slots[place].range(first..end).copied().collect()
    }

    /// Past the middle of the minute, so that it waits for none of its slots.
    fn tick(&mut self, binary: &str) {
        let minute = self.now / 60 * 60;
        let is_edit = self.timeline.values().next_back() != Some(&self.edition);
        if is_edit {
            self.timeline.split_off(&minute);
            self.timeline.insert(minute, self.edition);
        }
        self.has_release_seen_edit |= is_edit && binary != SCHED;
        let results = self.truth();
        for slot in self.own_slots(self.edition, minute, minute + 60) {
            if results.get(&slot).is_none_or(|result| result == "missed") {
                self.paused.extend(self.is_paused.then_some(slot));
                self.served_by_release.extend((binary != SCHED).then_some(slot));
            }
        }
        self.fleet.set_clock(&time(minute + 32));
        self.sched(binary, &["run"]);
        self.latest = self.latest.max(minute + 60);
    }

    /// What is known without asking `sched`.
    fn truth(&self) -> BTreeMap<i64, String> {
        let ends = self.timeline.keys().skip(1).copied().chain([self.latest]);
        let periods = self.timeline.iter().zip(ends).filter(|((since, _), end)| *since < end);
        let expected = periods.flat_map(|((since, edition), end)| self.own_slots(*edition, *since, end));
        let unrun =
            expected.map(|slot| (slot, "missed")).chain(self.paused.iter().map(|slot| (*slot, "paused")));
        let trace = self.fleet.read("trace");
        let traced = trace
            .lines()
            .map(|line| line.split_once(' ').map(|(slot, end)| (unix_seconds(slot), end)).unwrap());
        unrun.chain(traced).map(|(slot, result)| (slot, result.to_owned())).collect()
    }

    /// It must run exactly the gaps of its range, in order.
    fn backfill(&mut self) {
        let (first, last) = (self.now - self.random.i64(600..9000), self.now / 60 * 60 - 120);
        let gaps = self.truth().into_iter().filter(|(slot, result)| {
            (first..=last).contains(slot) && ["missed", "failed", "paused"].contains(&result.as_str())
        });
        let (gaps, before): (Vec<i64>, _) =
            (gaps.map(|(slot, _)| slot).collect(), self.fleet.lines("trace").len());
        self.fleet.write("mood", ["succeeded", "failed"][self.random.usize(..4) / 3]);
        self.sched(
            SCHED,
            &["backfill", "job", "--since", &time(first), "--until", &time(last), "--keep-going"],
        );
        let ran: Vec<i64> =
            self.fleet.lines("trace")[before..].iter().map(|line| unix_seconds(&line[..20])).collect();
        assert!(
            ran == gaps || (self.has_release && ran.iter().all(|slot| gaps.contains(slot))),
            "{ran:?} for {gaps:?}"
        );
        ran.iter().for_each(|slot| _ = self.served_by_release.remove(slot));
    }

    fn step(&mut self) {
        let moods = ["succeeded", "succeeded", "failed", "declined", "lost"];
        match self.random.u8(..20) {
            0..2 => self.now += self.random.i64(1200..5400),
            2 => {
                self.now = (self.now - self.random.i64(300..2400))
                    .max(*self.timeline.keys().next_back().unwrap_or(&self.now))
            }
            3..5 => {
                let place = self.random.usize(..TIMINGS.len() + 2);
                self.edit(
                    [Edition::Disabled, Edition::Removed]
                        .get(place)
                        .copied()
                        .unwrap_or_else(|| Edition::Timing(place - 2)),
                );
            }
            5 => {
                self.is_paused = !self.is_paused;
                self.sched(SCHED, &[if self.is_paused { "pause" } else { "resume" }]).ok();
            }
            6..8 if matches!(self.edition, Edition::Timing(_)) && self.latest > 0 => self.backfill(),
            _ => {}
        }
        // A lease would take seconds to run out, and a tick that dies takes its other slot with it.
        let can_be_lost = !self.is_shared && self.edition != Edition::Timing(5);
        self.fleet.write("mood", moods[self.random.usize(..moods.len() - usize::from(!can_be_lost))]);
        let minute = self.now / 60 * 60 + 60;
        self.now =
            self.own_slots(self.edition, minute, minute + 1800).first().copied().unwrap_or(minute + 600);
        let is_releases_turn = self.has_release && self.random.bool();
        self.tick(if is_releases_turn { &RELEASED } else { SCHED });
    }

    fn check(&mut self) {
        self.fleet.set_clock(&time(self.latest + 300));
        let range = ["--since", "2026-01-01", "--until", &time(self.latest - 1)];
        let ran = self.sched(SCHED, &[&["audit", "shop/job", "--json"], &range[..]].concat());
        let (audit, truth) = (ran.json::<Vec<Value>>().remove(0), self.truth());
        let ranges: Vec<&Value> =
            ["gaps", "unknowns"].iter().flat_map(|key| audit[key].as_array().unwrap()).collect();
        let has = |range: &Value, slot: &i64| {
            (unix_seconds(range["from"].as_str().unwrap())..=unix_seconds(range["until"].as_str().unwrap()))
                .contains(slot)
        };
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for (slot, result) in &truth {
            let said = ranges.iter().find(|range| has(range, slot)).map(|range| word_for_range(range));
            let may_be_unknown =
                self.served_by_release.contains(slot) || (self.has_release_seen_edit && result == "missed");
            match said {
                // The release may have been the one to close a lost run.
                Some("unknown") if may_be_unknown || (self.has_release && result == "lost") => {}
                Some(said) => assert_eq!(said, result, "{}: {audit:#}", time(*slot)),
                None if ["succeeded", "declined"].contains(&result.as_str()) => {
                    *counts.entry(result).or_default() += 1
                }
                None => {
                    assert!(may_be_unknown && result == "missed", "{} is {result}: {audit:#}", time(*slot))
                }
            }
        }
        let mut skipped = counts.get("declined").copied().unwrap_or(0);
        for range in ranges.iter().filter(|range| range["result"] != "unknown") {
            let slots = truth.keys().filter(|slot| has(range, slot)).count();
            assert_eq!(range["slots"], slots, "{range}");
            skipped += if range["result"] == "skipped" { slots } else { 0 };
        }
        assert_eq!(audit["succeeded"], counts.get("succeeded").copied().unwrap_or(0), "{audit:#}");
        assert_eq!((&audit["skipped"], &audit["open"]), (&skipped.into(), &0.into()), "{audit:#}");
        assert!(self.has_release || audit["expected"] == truth.len(), "{} slots: {audit:#}", truth.len());
        let has_trouble =
            ranges.iter().any(|range| ["failed", "missed", "lost"].contains(&word_for_range(range)));
        assert_eq!(ran.code, i32::from(has_trouble));
    }
}

fn live(is_shared: bool, seeds: u64) {
    for seed in 0..std::env::var("AUDIT_SEEDS").map_or(seeds, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let mut life = Life::new(seed, is_shared);
        for _ in 0..3 {
            (0..20).for_each(|_| life.step());
            life.check();
        }
    }
}

#[test]
#[ignore = "needs redis-server, libfaketime and git"]
fn the_audit_of_a_local_event_agrees_with_its_trace() {
    live(false, 6);
}

#[test]
#[ignore = "needs redis-server, libfaketime and git"]
fn the_audit_of_a_shared_event_agrees_with_its_trace() {
    live(true, 6);
}
