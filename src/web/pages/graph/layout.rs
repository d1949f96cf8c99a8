//! Places for the nodes of a directed graph, in columns from left to right.

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

/// An edge that would cross more columns is drawn straight, and may pass behind nodes.
const MOST_WAYPOINTS: usize = 10;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Debug)]
pub struct Cell {
    pub column: usize,
    pub row: usize,
}

pub struct Layout {
    /// One for each node.
    pub nodes: Vec<Cell>,
    /// For each edge, the free cells that it passes through.
    pub waypoints: Vec<Vec<Cell>>,
}

impl Layout {
    /// Nodes are numbered from 0, and edges lead from the first number to the second.
    pub fn of(count: usize, edges: &[(usize, usize)]) -> Self {
        let mut cells =
            Vec::from_iter(columns(count, edges).into_iter().map(|column| Cell { column, row: 0 }));
        // A waypoint is one more node, so that it gets a row of its own.
        let (mut parents, mut waypoints) = (vec![Vec::new(); count], Vec::new());
        for &(from, to) in edges {
            let (between, first) = (cells[from].column + 1..cells[to].column, cells.len());
            let mut last = from;
            for column in between.clone().filter(|_| between.len() <= MOST_WAYPOINTS) {
                cells.push(Cell { column, row: 0 });
                parents.push(vec![std::mem::replace(&mut last, cells.len() - 1)]);
            }
            parents[to].push(last);
            waypoints.push(first..cells.len());
        }
        let mut order = Vec::from_iter(0..cells.len());
        order.sort_by_key(|node| cells[*node].column);
        let columns = Vec::from_iter(order.chunk_by(|one, next| cells[*one].column == cells[*next].column));
        for column in columns {
            // Each is as near to the mean row of its parents as the others allow.
            let wish = |node: usize| {
                parents[node].iter().map(|parent| 2 * cells[*parent].row).sum::<usize>()
                    / parents[node].len().max(1)
            };
            let mut wishes = Vec::from_iter(column.iter().map(|node| (wish(*node), *node)));
            wishes.sort();
            let mut free = 0;
            for (wish, node) in wishes {
                cells[node].row = free.max(wish / 2);
                free = cells[node].row + 1;
            }
        }
        Self {
            waypoints: waypoints.into_iter().map(|range| cells[range].to_vec()).collect(),
            nodes: cells[..count].to_vec(),
        }
    }
}

/// The longest path to each node. Of a cycle, the edge that closes it does not count.
fn columns(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let graph = DiGraphMap::<usize, ()>::from_edges(edges);
    let (mut columns, mut is_placed) = (vec![0; count], vec![false; count]);
    for node in kosaraju_scc(&graph).into_iter().rev().flatten() {
        is_placed[node] = true;
        for child in graph.neighbors(node).filter(|child| !is_placed[*child]) {
            columns[child] = columns[child].max(columns[node] + 1);
        }
    }
    columns
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_two_share_a_cell_and_edges_lead_to_the_right_unless_there_is_a_cycle() {
        for seed in 0..300 {
            let (mut random, has_cycles) = (fastrand::Rng::with_seed(seed), seed % 3 == 0);
            let count = random.usize(1..15);
            let pairs = (0..random.usize(0..30)).map(|_| (random.usize(..count), random.usize(..count)));
            let edges = Vec::from_iter(pairs.filter(|(from, to)| has_cycles || from > to));
            let Layout { nodes, waypoints } = Layout::of(count, &edges);
            let cells = Vec::from_iter(nodes.iter().chain(waypoints.iter().flatten()));
            assert_eq!(HashSet::<_>::from_iter(&cells).len(), cells.len(), "seed {seed}");
            assert!(
                has_cycles || edges.iter().all(|(from, to)| nodes[*from].column < nodes[*to].column),
                "seed {seed}"
            );
        }
    }
}
