//! Which sources get slots.
//!
//! Open fetches share three quarters of the inbound pool evenly, to fetch ahead. The last quarter
//! is a reserve. A fetch borrows from it one slot at a time, only while its caller is waiting and
//! nothing is on its way, and copies the chunk out as soon as it lands. So fetches that nobody is
//! pulling cannot starve one that somebody is, however many of them a task has open.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use faro_memory::Slot;
use faro_proto::chunk::{CHUNK_SIZE, Heading};
use faro_proto::requester::{Ask, Failure};
use faro_transport::Granted;

use super::stream::{Request, Stream};
use super::{Fetch, Landed, Reply};
use crate::packer::{Finish, Outcome, Packer};
use crate::reactor::Command;

/// What came of trying to get a waiting caller something.
pub(super) enum Nudge {
    /// Something has changed. Look again.
    Done,
    /// There is nothing to do but wait for a chunk, or for a pause to end.
    Wait,
    /// Even the reserve is empty.
    NoSlot,
}

impl Fetch {
    fn take_slots(&self, count: usize) -> Vec<Slot> {
        let pool = &self.shared.inbound;
        (0..count).map_while(|_| pool.take_leaving(pool.capacity() / 4)).collect()
    }

    /// Grants what the window allows: first to open requests, then to new ones.
    pub(super) fn top_up(&mut self, now: Instant) {
        let share =
            self.shared.inbound.capacity() * 3 / 4 / self.shared.fetches.load(Ordering::Relaxed);
        let window = share.min(self.plan.window / CHUNK_SIZE).max(1);
        // One source is free of the window, or several half-fetched blocks could fill it.
        let most_held =
            self.active.iter().copied().max_by_key(|&source| self.streams[source].held.len());
        let favoured =
            self.streaming.or(most_held.filter(|&source| self.streams[source].held.len() > 1));
        let others = self.active.iter().filter(|&&source| Some(source) != favoured);
        let used: usize = others
            .map(|&source| self.streams[source].credits() + self.streams[source].held.len())
            .sum();
        let mut room = window.saturating_sub(used);
        for position in 0.. {
            if position == self.active.len() {
                let opens = room > 0 && position < self.plan.max_requests;
                let Some(source) = self.unopened.pop_if(|_| opens) else { return };
                self.active.push(source);
            }
            let source = self.active[position];
            let stream = &self.streams[source];
            let wanted = if stream.is_pausing(now) { 0 } else { stream.appetite() };
            let count = if Some(source) == favoured { wanted } else { wanted.min(room) };
            let slots = self.take_slots(count);
            room = if slots.len() < count { 0 } else { room.saturating_sub(count) };
            self.grant(source, slots, now);
        }
    }

    /// Finds work for a caller that has nothing to deliver.
    pub(super) fn nudge(&mut self, now: Instant) -> Nudge {
        let eligible = |&source: &usize| self.streaming.is_none_or(|only| only == source);
        let idle = |&source: &usize| {
            self.streams[source].credits() == 0 && !self.streams[source].is_pausing(now)
        };
        let local = self.local.last().copied().filter(eligible);
        let remote = || self.active.iter().copied().filter(eligible);
        let expected = || remote().chain(local).any(|source| self.streams[source].credits() > 0);
        let starved =
            || remote().filter(idle).max_by_key(|&source| self.streams[source].held.len());
        let Some(source) = local.filter(idle).or_else(|| starved().filter(|_| !expected())) else {
            return Nudge::Wait;
        };
        let mut slots = self.take_slots(1);
        if slots.is_empty() {
            if expected() {
                return Nudge::Wait;
            }
            if !self.streams[source].held.is_empty() {
                self.stream_block(source);
                return Nudge::Done;
            }
            let Some(slot) = self.shared.inbound.take() else { return Nudge::NoSlot };
            slots.push(slot);
            self.streams[source].borrowed = true;
        }
        self.grant(source, slots, now);
        Nudge::Done
    }

    /// Gives slots to a source's request, opening one if there is none.
    fn grant(&mut self, source: usize, mut slots: Vec<Slot>, now: Instant) {
        if slots.is_empty() {
            return;
        }
        let (shared, stream) = (&self.shared, &mut self.streams[source]);
        let is_new = stream.request.is_none();
        let request = stream.request.get_or_insert_with(|| Request {
            id: shared.new_request(),
            opened: now,
            credits: 0,
        });
        request.credits += slots.len();
        stream.asked_since.get_or_insert(now);
        let id = request.id;
        let Stream { peer, query, map_set, verifier, .. } = &*stream;
        let (from, reply) = (verifier.cursor(), Reply { arrivals: self.sender.clone(), source });
        let Some(peer) = *peer else {
            let heading = Heading { request: id, sequence: 0, nonce: 0, from };
            return self.read_locally(heading, slots.remove(0), reply);
        };
        let slots = slots.into_iter().map(Granted).collect();
        shared.mailbox.send(if is_new {
            let ask = Ask { id, query: query.clone(), map_set: Arc::clone(map_set), from, reply };
            Command::Request(Arc::clone(&self.application), peer, ask, slots)
        } else {
            Command::Grant(id, slots)
        });
        shared.helm.flush();
    }

    /// What is not in memory is read by a worker, so that a hung disk meets a deadline.
    fn read_locally(&self, heading: Heading, slot: Slot, reply: Reply) {
        let Stream { map_set, query, .. } = &self.streams[reply.source];
        let done = move |outcome: Outcome| {
            let landed =
                outcome.map(|packed| Landed { slot: packed.slot, path: None, cipher: None });
            reply.send(heading.request, landed.map_err(Failure::Refused));
        };
        let packer = self.application.outputs(&map_set.executor);
        let packer = packer
            .map(|outputs| Packer::new(outputs, (map_set, query), heading, Finish::Plain, slot));
        match packer.map_or_else(|refusal| Ok(Err(refusal)), Packer::pack_inline) {
            Ok(outcome) => done(outcome),
            Err(unfinished) => unfinished.finish(&self.shared.workers, self.application.id, done),
        }
    }
}
