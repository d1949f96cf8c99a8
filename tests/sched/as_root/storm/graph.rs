//! A random graph of `needs`, with pools and locks.

use super::workload::{Origin, Task};

const COPIES: [&str; 2] = ["a", "b"];

pub struct Node {
    pub name: String,
    /// In seconds. Its slots are the multiples of it.
    pub period: i64,
    pub parents: Vec<usize>,
    pub pool: Option<usize>,
    has_copies: bool,
    origin: Origin,
    work: String,
    other_keys: Vec<String>,
}

impl Node {
    /// The events that it stands for.
    pub fn events(&self) -> Vec<String> {
        match self.has_copies {
            true => COPIES.map(|copy| format!("{}:{copy}", self.name)).into(),
            false => vec![self.name.clone()],
        }
    }
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// Of each pool.
    pub limits: Vec<usize>,
}

impl Graph {
    pub fn random(seed: u64, size: usize, is_shared: bool) -> Self {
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
            // Every third is quick, and is seldom held back. Most parents are of those, so that children get to run.
            let is_quick = index.is_multiple_of(3);
            other_keys.retain(|key| {
                !is_quick || !["mutex", "on_overlap"].iter().any(|start| key.starts_with(start))
            });
            let count = if is_quick { random.usize(..2) } else { random.usize(..3) };
            let mut parent = || {
                if is_quick || random.bool() { random.usize(..index) / 3 * 3 } else { random.usize(..index) }
            };
            let parents = (0..count.min(index)).map(|_| parent()).collect();
            Node {
                name: format!("node-{index}"),
                period: [20, 20, 60, 60, 60, 120][random.usize(..6)],
                parents,
                pool: Some(random.usize(..5) / 2).filter(|pool| *pool < 2 && !is_quick),
                has_copies: index % 5 == 1,
                origin: if index % 3 == 1 { Origin::Generator } else { Origin::File },
                work: if is_quick { "true".to_owned() } else { work },
                other_keys,
            }
        };
        Self { nodes: (0..size).map(node).collect(), limits: vec![1, random.usize(2..=3)] }
    }

    pub fn node_of(&self, event: &str) -> Option<&Node> {
        self.nodes.get(event.strip_prefix("node-")?.split(':').next()?.parse::<usize>().ok()?)
    }

    /// The top-level key.
    pub fn pools(&self) -> String {
        let pools = self.limits.iter().enumerate().map(|(pool, limit)| format!("pool-{pool}: {limit}"));
        format!("pools: {{{}}}", Vec::from_iter(pools).join(", "))
    }

    /// Without `with_gates`, they lack the keys that the verdict expects.
    pub fn tasks(&self, with_gates: bool) -> impl Iterator<Item = Task> {
        self.nodes.iter().map(move |node| {
            let timing = match node.period {
                ..60 => format!("cron: '*/{} * * * * *'", node.period),
                _ => format!("cron: '*/{} * * * *'", node.period / 60),
            };
            let parents: Vec<&str> = node.parents.iter().map(|parent| &*self.nodes[*parent].name).collect();
            let gates = [format!("needs: {parents:?}"), "needs_timeout: 5s".to_owned()];
            let gates = gates.into_iter().chain(node.pool.map(|pool| format!("pool: pool-{pool}")));
            let copies = node.has_copies.then(|| format!("for_each: {{COPY: {COPIES:?}}}"));
            let keys = node.other_keys.iter().cloned().chain([timing]).chain(copies);
            Task {
                name: node.name.clone(),
                work: node.work.clone(),
                keys: keys.chain(gates.filter(|_| with_gates)).collect(),
                origin: node.origin,
            }
        })
    }
}
