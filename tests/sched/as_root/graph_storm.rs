//! The fault storm on random graphs of `needs`, with pools and locks. `GRAPH_SEEDS` tries more graphs.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::storm::{Storm, Workload, assert_none, isolated, number_from_env};
use super::storm_verdict::Violation;
use crate::fleet::Redis;
use crate::world::unix_seconds;

const SIZE: usize = 14;

struct Node {
    name: String,
    /// In seconds. Its slots are the multiples of it.
    period: i64,
    parents: Vec<usize>,
    pool: Option<usize>,
    work: String,
    other_keys: Vec<String>,
}

struct Graph {
    nodes: Vec<Node>,
    limits: [usize; 2],
}

impl Graph {
    fn random(seed: u64, is_shared: bool) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let node = |index: usize| {
            let mut one_of = |choices: &[&str]| choices[random.usize(..choices.len())].to_owned();
            let work = one_of(&[
                "sleep 0.01",
                "sleep 0.05",
                "sleep 0.1",
                "sleep 0.03; [ $(($$ % 4)) != 0 ] || exit",
            ]);
            let mut other_keys = vec![
                one_of(&["run_in_background: true", "run_in_background: true", "run_in_background: false"]),
                one_of(&["", "", "without_overlapping: true", "mutex: left", "mutex: right"]),
                one_of(&["", "", "", "on_overlap: wait", "on_overlap: wait", "on_overlap: replace"]),
                one_of(&["", "retries: 1"]),
                one_of(&["", "", "catch_up: true"]),
                one_of(if is_shared {
                    &["on_one_server: true", "on_one_server: true", "route: round_robin"]
                } else {
                    &[""]
                }),
                "retry_delay: 10ms".to_owned(),
            ];
            other_keys.retain(|key| !key.is_empty());
            let parents = (0..random.usize(..3).min(index)).map(|_| random.usize(..index)).collect();
            let pool = Some(random.usize(..5) / 2).filter(|pool| *pool < 2);
            let period = [20, 60, 60, 60, 120, 180][random.usize(..6)];
            Node { name: format!("node-{index}"), period, parents, pool, work, other_keys }
        };
        let mut nodes: Vec<Node> = (0..SIZE).map(node).collect();
        // The storm runs this one by hand, and expects a locked job to succeed.
        let keys =
            ["without_overlapping: true"].into_iter().chain(is_shared.then_some("on_one_server: true"));
        (nodes[0].name, nodes[0].work) = ("plain".to_owned(), "true".to_owned());
        nodes[0].other_keys = keys.map(String::from).collect();
        Self { nodes, limits: [1, random.usize(2..=3)] }
    }

    /// Without `with_gates`, the schedule lacks the keys that the verdict expects.
    fn workload(&self, redis: Option<Redis>, with_gates: bool) -> Workload {
        let event_of = |node: &Node| {
            let timing = match node.period {
                ..60 => format!("cron: '*/{} * * * * *'", node.period),
                _ => format!("cron: '*/{} * * * *'", node.period / 60),
            };
            let parents: Vec<&str> = node.parents.iter().map(|parent| &*self.nodes[*parent].name).collect();
            let gates = [format!("needs: {parents:?}"), "needs_timeout: 5s".to_owned()];
            let gates = gates.into_iter().chain(node.pool.map(|pool| format!("pool: pool-{pool}")));
            let keys = node.other_keys.iter().cloned().chain([timing]).chain(gates.filter(|_| with_gates));
            (node.name.clone(), node.work.clone(), keys.collect())
        };
        let [a, b] = self.limits;
        let head = format!("pools: {{pool-0: {a}, pool-1: {b}}}");
        Workload { head, events: self.nodes.iter().map(event_of).collect(), redis }
    }

    /// By the jobs' own trace. A job is known to have lived, and to have succeeded, only if it wrote its last line.
    fn violations(&self, trace: &str) -> Vec<Violation> {
        let entries = entries(trace);
        let ended: HashSet<&str> =
            entries.iter().filter(|words| words[0] == "end").map(|words| words[1]).collect();
        let (mut violations, mut runs, mut succeeded) = (Vec::new(), HashMap::new(), HashSet::new());
        let (mut holders, mut children, mut at_limit) = (HashMap::<String, HashSet<&str>>::new(), 0, 0);
        // The first run is the one by hand.
        for words in &entries[2..] {
            let ["begin", id, event, slot, _, mutex] = words[..] else {
                succeeded.extend(runs.get(words[1]).copied());
                holders.values_mut().for_each(|holders| _ = holders.remove(words[1]));
                continue;
            };
            let (index, slot) =
                (self.nodes.iter().position(|node| node.name == event).unwrap(), unix_seconds(slot));
            runs.insert(id, (index, slot));
            let node = &self.nodes[index];
            children += usize::from(!node.parents.is_empty());
            for &parent in &node.parents {
                if !succeeded.contains(&(parent, slot - slot % self.nodes[parent].period)) {
                    violations.push(Violation::BeforeParent(format!(
                        "{words:?} needs {}",
                        self.nodes[parent].name
                    )));
                }
            }
            let pool = node.pool.map(|pool| (format!("pool-{pool}"), self.limits[pool]));
            for (name, limit) in pool.into_iter().chain((mutex != "-").then(|| (mutex.to_owned(), 1))) {
                let holders = holders.entry(name.clone()).or_default();
                at_limit += usize::from(holders.len() + 1 == limit && limit > 1);
                if holders.len() >= limit {
                    violations.push(Violation::OverLimit(format!("{words:?} beside {holders:?} in {name}")));
                }
                holders.extend(ended.get(id));
            }
        }
        println!(
            "{} runs began, {children} of them children; {at_limit} filled a pool of several places",
            runs.len()
        );
        assert!(children > 0, "no child has run");
        violations
    }
}

fn entries(trace: &str) -> Vec<Vec<&str>> {
    trace.split('@').filter_map(|entry| Some(entry.trim().strip_suffix(" .")?.split(' ').collect())).collect()
}

/// Every run that began has a record that says so, and every claimed slot has a record, and nothing is left open.
fn unaccounted_in_redis(storm: &Storm) -> Vec<Violation> {
    let records: Vec<Value> = storm.ask(&["history", "--json", "--limit", "1000000"]).ok().json();
    let outcomes: HashMap<&str, &str> = records
        .iter()
        .map(|record| (record["id"].as_str().unwrap(), record["outcome"].as_str().unwrap()))
        .collect();
    let (trace, mut violations, mut begun) = (storm.world.read("trace"), Vec::new(), HashSet::new());
    let (entries, redis) = (entries(&trace), storm.workload.redis.as_ref().unwrap());
    let keys = redis.ask("KEYS '*'");
    // A tick that reads the clock just after it was set back is a rehearsal, whose claim blocks no real one.
    let is_rehearsal = |id: &str| {
        let key = keys.lines().find(|key| key.ends_with(&format!(":run:{id}"))).unwrap();
        serde_json::from_str::<Value>(&redis.ask(&format!("GET '{key}'"))).unwrap()["kind"] == "rehearsal"
    };
    for words in entries[2..].iter().filter(|words| words[0] == "begin") {
        if outcomes.get(words[1]).is_none_or(|outcome| *outcome == "skipped") {
            violations.push(Violation::Unrecorded(format!("{words:?}")));
        } else if !begun.insert((&words[2..5], is_rehearsal(words[1]))) {
            violations.push(Violation::RanTwice(format!("{words:?}")));
        }
    }
    let ended: HashSet<&str> =
        entries.iter().filter(|words| words[0] == "end").map(|words| words[1]).collect();
    let is_false = |(id, outcome): &(&&str, &&str)| **outcome == "succeeded" && !ended.contains(**id);
    violations
        .extend(outcomes.iter().filter(is_false).map(|(id, _)| Violation::FalseSuccess((*id).to_owned())));
    let is_left = |key: &&str| [":open", ":pool", ":lock:"].iter().any(|part| key.contains(part));
    violations.extend(keys.lines().filter(is_left).map(|key| Violation::StillOpen(key.to_owned())));
    let slot_of =
        |record: &Value| Some((record["event"].as_str()?.to_owned(), unix_seconds(record["slot"].as_str()?)));
    let recorded: HashSet<_> = records.iter().filter_map(slot_of).collect();
    for (key, event) in keys.lines().filter_map(|key| Some((key, key.split_once(":claims:")?.1))) {
        let claims = redis.ask(&format!("ZRANGE '{key}' 0 -1"));
        let lacks_record = |slot: &&str| !recorded.contains(&(event.to_owned(), slot.parse().unwrap()));
        violations.extend(
            claims
                .lines()
                .filter(lacks_record)
                .map(|slot| Violation::ClaimWithoutRecord(format!("{event} {slot}"))),
        );
    }
    violations
}

fn seeds(usual: u64) -> impl Iterator<Item = u64> {
    let first = number_from_env("STORM_SEED", 1);
    (first..first + number_from_env("GRAPH_SEEDS", usual)).inspect(|seed| println!("seed {seed}"))
}

#[test]
#[ignore = "needs root"]
fn no_fault_breaks_needs_or_a_pool_on_one_host() {
    isolated(|| {
        for seed in seeds(3) {
            let graph = Graph::random(seed, false);
            let mut storm = Storm::of(seed, graph.workload(None, true));
            storm.serve(800);
            assert_none(&graph.violations(&storm.world.read("trace")));
            assert_none(&storm.verdict());
        }
    });
}

#[test]
#[ignore = "needs root and redis-server"]
fn no_fault_breaks_needs_or_a_pool_through_redis() {
    isolated(|| {
        for seed in seeds(2) {
            let graph = Graph::random(seed, true);
            let mut storm = Storm::of(seed, graph.workload(Some(Redis::start("")), true));
            storm.serve(400);
            assert_none(&graph.violations(&storm.world.read("trace")));
            assert_none(&unaccounted_in_redis(&storm));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn it_notices_when_needs_and_pools_are_left_out() {
    isolated(|| {
        let graph = Graph::random(1, false);
        let mut storm = Storm::of(1, graph.workload(None, false));
        storm.serve(600);
        let violations = graph.violations(&storm.world.read("trace"));
        println!("{} violations", violations.len());
        assert!(violations.iter().any(|violation| matches!(violation, Violation::BeforeParent(_))));
        assert!(violations.iter().any(|violation| matches!(violation, Violation::OverLimit(_))));
    });
}
