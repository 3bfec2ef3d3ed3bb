//! The collectives, one at a time, as rounds of messages in a lane of their own.
//!
//! In round `m` of a barrier, each member writes to the one 2^m ahead and hears from the one 2^m
//! behind. An all-gather does the same with the parts that it has so far. A broadcast sends a short
//! message down a binomial tree, and for a long one, what the members need to plan its multicast.

use std::mem;

use bytes::Bytes;

use super::member::{Member, misbehaved};
use super::messages::Letter;
use super::multicast::{Layout, Multicast};
use super::note::Note;
use super::record::Lane;
use super::{Exchange, Pattern};
use crate::schedule::rounds;
use crate::{Error, Outcome, Schedule};

/// The longest broadcast that goes down the tree whole.
const SHORT: usize = 16 << 10;

pub(super) enum Collective {
    Barrier,
    /// This member's part, and then those of the members behind it.
    AllGather(Vec<Bytes>),
    Broadcast(usize, Vec<u8>),
    Multicast(Multicast),
    /// Only its own messages have yet to leave.
    Over(Outcome),
}

/// How far the collective that is under way has got.
#[derive(Default)]
pub(super) struct Progress {
    /// How many came before it. That is its messages' tag, as no two of them go the same way.
    number: u32,
    round: usize,
    /// Who it is waiting to hear from, and what that member said.
    awaited: Option<usize>,
    pub(super) heard: Option<Vec<u8>>,
    pub(super) unsent: usize,
}

impl Member {
    pub(super) fn advance_collectives(&mut self, exchange: &mut Exchange) -> Result<(), String> {
        while self.progress.awaited.is_none() || self.progress.heard.is_some() {
            let Some((id, collective)) = self.collectives.pop_front() else { break };
            let heard = self.progress.awaited.take().zip(self.progress.heard.take());
            let decode = |(from, bytes): (usize, Vec<u8>)| {
                Note::decode(bytes).ok_or_else(|| misbehaved(from, "a malformed collective"))
            };
            let heard = heard.map(decode).transpose()?;
            let (next, may_go_on) = match collective {
                Collective::Over(outcome) if self.progress.unsent == 0 => {
                    let number = self.progress.number.wrapping_add(1);
                    self.progress = Progress { number, ..Progress::default() };
                    self.finish(id, Ok(outcome), exchange);
                    continue;
                }
                Collective::Over(_) => (collective, false),
                Collective::Multicast(it) if it.is_over() => {
                    (Collective::Over(Outcome::Bytes(it.into_bytes())), true)
                }
                Collective::Multicast(mut it) => {
                    self.invite(&mut it, exchange);
                    (Collective::Multicast(it), false)
                }
                Collective::Broadcast(root, bytes) => {
                    (self.spread(root, bytes, heard, exchange)?, true)
                }
                Collective::Barrier => (self.disseminate(None, heard, exchange)?, true),
                Collective::AllGather(parts) => {
                    (self.disseminate(Some(parts), heard, exchange)?, true)
                }
            };
            self.collectives.push_front((id, next));
            if !may_go_on {
                break;
            }
        }
        Ok(())
    }

    /// Fails if the collective that is under way cannot finish now that `rank` has left.
    pub(super) fn check_collective_needs(&self, rank: usize) -> Result<(), String> {
        let is_needed = self.progress.awaited == Some(rank)
            || matches!(self.collectives.front(), Some((_, Collective::Multicast(it))) if it.needs(rank));
        if is_needed { Err(Error::Left(rank).to_string()) } else { Ok(()) }
    }

    fn write(&mut self, to: usize, note: &Note, exchange: &mut Exchange) -> Result<(), String> {
        self.progress.unsent += 1;
        let (id, tag) = (exchange.new_id(), self.progress.number);
        self.send(to, Letter::new(Lane::Collective, id, tag, note.encode(), false), exchange)
    }

    fn listen(&mut self, from: usize, exchange: &mut Exchange) -> Result<(), String> {
        self.progress.awaited = Some(from);
        let pattern = Pattern { source: Some(from), tag: Some(self.progress.number) };
        self.post(Lane::Collective, exchange.new_id(), pattern, exchange)
    }

    fn mismatch(&self) -> String {
        format!("rank {} called another collective than its peers did", self.seat.rank)
    }

    /// Ends a round of a barrier, or of an all-gather of `parts`, and starts the next.
    fn disseminate(
        &mut self,
        mut parts: Option<Vec<Bytes>>,
        heard: Option<Note>,
        exchange: &mut Exchange,
    ) -> Result<Collective, String> {
        // How many parts cross in a round, when each member has `known`.
        let size = self.size;
        let crossing = |known: usize| known.min(size - known);
        match (&mut parts, heard) {
            (_, None) | (None, Some(Note::Barrier)) => {}
            (Some(parts), Some(Note::Parts(more))) if more.len() == crossing(parts.len()) => {
                parts.extend(more);
            }
            _ => return Err(self.mismatch()),
        }
        if self.progress.round == rounds(size) {
            return Ok(Collective::Over(parts.map_or(Outcome::Done, |mut parts| {
                parts.reverse();
                parts.rotate_right(self.ahead(1));
                Outcome::Parts(parts)
            })));
        }
        let distance = 1 << self.progress.round;
        self.progress.round += 1;
        let note = parts.as_ref().map(|parts| Note::Parts(parts[..crossing(distance)].to_vec()));
        self.write(self.ahead(distance), &note.unwrap_or(Note::Barrier), exchange)?;
        self.listen(self.ahead(size - distance), exchange)?;
        Ok(parts.map_or(Collective::Barrier, Collective::AllGather))
    }

    /// Waits for a broadcast's note to come down the tree, and passes it on.
    fn spread(
        &mut self,
        root: usize,
        mut bytes: Vec<u8>,
        heard: Option<Note>,
        exchange: &mut Exchange,
    ) -> Result<Collective, String> {
        let size = self.size;
        let tree = Schedule::Tree.plan(size, 1, self.ahead(size - root));
        let note = match (heard, tree.receives.first()) {
            (Some(note), _) => note,
            (None, Some(parent)) => {
                self.listen((parent.peer + root) % size, exchange)?;
                return Ok(Collective::Broadcast(root, Vec::new()));
            }
            (None, None) if bytes.len() <= SHORT => Note::Whole(mem::take(&mut bytes)),
            (None, None) => Note::Blocks(Layout::new(root, bytes.len(), &self.options)),
        };
        for child in tree.sends {
            self.write((child.peer + root) % size, &note, exchange)?;
        }
        match note {
            Note::Whole(bytes) => Ok(Collective::Over(Outcome::Bytes(bytes))),
            Note::Blocks(layout) if layout.root == root => {
                self.begin_multicast(layout, bytes, exchange).map(Collective::Multicast)
            }
            _ => Err(self.mismatch()),
        }
    }
}
