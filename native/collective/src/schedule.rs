//! Who sends which block of a multicast to whom, as pure functions. Rank 0 has the message.
//!
//! Steps only order the transfers: members do not wait for each other between them. In each step a
//! member sends at most one block, which it got in an earlier step, and receives at most one.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::{fmt, mem};

use borsh::{BorshDeserialize, BorshSerialize};

/// A way to spread blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Schedule {
    /// Members swap blocks along the edges of a hypercube, so that all their links are busy.
    #[default]
    BinomialPipeline,
    /// Each member relays every block to the next.
    Chain,
    /// The members that have the whole message double in each stage.
    Tree,
    /// The root sends the whole message to each member in turn.
    Sequential,
}

/// One block, going to or coming from `peer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// When.
    pub step: usize,
    /// The other member's rank.
    pub peer: usize,
    /// Which block.
    pub block: usize,
}

/// One member's part, in the order of the steps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// What it sends.
    pub sends: Vec<Transfer>,
    /// What it receives.
    pub receives: Vec<Transfer>,
}

/// ⌈log₂ `members`⌉
pub(crate) fn rounds(members: usize) -> usize {
    members.next_power_of_two().ilog2() as usize
}

impl Schedule {
    /// Every schedule.
    pub const ALL: [Self; 4] = [Self::BinomialPipeline, Self::Chain, Self::Tree, Self::Sequential];

    fn name(self) -> &'static str {
        match self {
            Self::BinomialPipeline => "binomial-pipeline",
            Self::Chain => "chain",
            Self::Tree => "tree",
            Self::Sequential => "sequential",
        }
    }

    /// What `rank` does.
    pub fn plan(self, members: usize, blocks: usize, rank: usize) -> Plan {
        // Each of these is a peer, and the step from which every block crosses in turn.
        let (from, to): (Option<_>, Vec<_>) = match self {
            _ if members < 2 || blocks == 0 => return Plan::default(),
            Self::BinomialPipeline => return Hypercube::new(members, blocks).plan(rank),
            Self::Chain => (
                rank.checked_sub(1).map(|before| (before, before)),
                Vec::from_iter((rank + 1 < members).then_some((rank + 1, rank))),
            ),
            Self::Tree => (
                rank.checked_ilog2().map(|stage| (rank - (1 << stage), stage as usize * blocks)),
                (0..rounds(members))
                    .filter(|stage| rank < 1 << stage && rank + (1 << stage) < members)
                    .map(|stage| (rank + (1 << stage), stage * blocks))
                    .collect(),
            ),
            Self::Sequential if rank > 0 => (Some((0, (rank - 1) * blocks)), Vec::new()),
            Self::Sequential => (None, (1..members).map(|to| (to, (to - 1) * blocks)).collect()),
        };
        let whole = |(peer, first): (usize, usize)| {
            (0..blocks).map(move |block| Transfer { step: first + block, peer, block })
        };
        Plan {
            sends: to.into_iter().flat_map(whole).collect(),
            receives: from.into_iter().flat_map(whole).collect(),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|schedule| schedule.name() == name);
        known.ok_or_else(|| format!("{name:?} is not binomial-pipeline, chain, tree or sequential"))
    }
}

/// The binomial pipeline. Each member beyond a power of two is the twin of another, and shares its
/// vertex: one of the two receives for the vertex and passes blocks to the other, which sends.
struct Hypercube {
    members: usize,
    blocks: usize,
    dimensions: usize,
}

impl Hypercube {
    fn new(members: usize, blocks: usize) -> Self {
        Self { members, blocks, dimensions: members.ilog2() as usize }
    }

    /// The highest vertex, which has every bit set.
    fn top(&self) -> usize {
        (1 << self.dimensions) - 1
    }

    /// The block that `vertex` sends to its neighbour in `step`.
    fn block(&self, vertex: usize, step: usize) -> Option<usize> {
        let axis = step % self.dimensions;
        let rotated = (vertex >> axis | vertex << (self.dimensions - axis)) & self.top();
        let block = match rotated {
            0 => step,
            // The neighbour is the root.
            1 => return None,
            _ => (step + rotated.trailing_zeros() as usize).checked_sub(self.dimensions)?,
        };
        Some(block.min(self.blocks - 1))
    }

    /// The ranks that receive and send for `vertex` in `step`. Twins swap after each step along an
    /// axis whose bit is set in the vertex.
    fn roles(&self, vertex: usize, step: usize) -> (usize, usize) {
        let twin = vertex + self.top();
        if vertex == 0 || twin >= self.members {
            return (vertex, vertex);
        }
        let this_lap = vertex & ((1 << (step % self.dimensions)) - 1);
        let swaps =
            step / self.dimensions * vertex.count_ones() as usize + this_lap.count_ones() as usize;
        if swaps.is_multiple_of(2) { (vertex, twin) } else { (twin, vertex) }
    }

    fn plan(&self, rank: usize) -> Plan {
        let vertex = if rank > self.top() { rank - self.top() } else { rank };
        let mut plan = Plan::default();
        let mut note = |step, from, to, block: Option<usize>| match block {
            Some(block) if from == rank => plan.sends.push(Transfer { step, peer: to, block }),
            Some(block) if to == rank => plan.receives.push(Transfer { step, peer: from, block }),
            _ => {}
        };
        // What only the receiving twin has, and what only the sending one has.
        let (mut owed, mut owed_back) = (BTreeSet::new(), BTreeSet::new());
        let last = self.blocks + self.dimensions - 1;
        for step in 0..last {
            let neighbour = vertex ^ 1 << (step % self.dimensions);
            let (receiver, sender) = self.roles(vertex, step);
            let (their_receiver, their_sender) = self.roles(neighbour, step);
            let arrival = self.block(neighbour, step);
            note(step, sender, their_receiver, self.block(vertex, step));
            note(step, their_sender, receiver, arrival);
            if receiver != sender {
                note(step, receiver, sender, owed.pop_first());
                owed.extend(arrival);
                if neighbour < vertex {
                    mem::swap(&mut owed, &mut owed_back);
                }
            }
        }
        let (receiver, sender) = self.roles(vertex, last);
        note(last, receiver, sender, owed.pop_first());
        note(last, sender, receiver, owed_back.pop_first());
        plan
    }
}
