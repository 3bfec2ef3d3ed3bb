//! What is seen of this host's network interface, and how an application makes way at it.
//!
//! TCP divides an interface by connection. So once two applications' bytes both wait there, the one
//! that is ahead is paced: it gains on the other only as fast as the interface has room to spare.
//! Its queue then stays in the responder, where turns are fair, and not in its sockets.

use std::collections::VecDeque;
use std::time::Duration;

use crate::chunk::CHUNK_SIZE;
use crate::{ApplicationId, LinkId};

/// How often [`Responder::look`](super::Responder::look) is due, at most.
pub const LOOK_INTERVAL: Duration = Duration::from_millis(1);
/// A shorter round trip has no queue in it, however late a card reports what it has sent.
const QUEUED_ROUND_TRIP: Duration = Duration::from_micros(500);
/// How many links stand for an application, which bounds the cost of a look.
const SAMPLE: usize = 8;
/// After so many looks that find nothing in flight, they are left alone until it is served again.
const IDLE_LOOKS: u8 = 250;
/// The least that an application may gain on its rival from one look to the next: 16 Mbit/s.
const MIN_PACE: u64 = 2 << 10;
/// At this pace, which no interface has, it is free.
const MAX_PACE: u64 = 64 << 20;
/// So it is after this many looks at which the two have not met.
const MEMORY: u16 = 1000;

/// A socket's bytes that TCP has sent and the peer has not acknowledged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flight {
    /// All of them.
    pub bytes: u64,
    /// Those that have yet to leave this host.
    pub on_host: u64,
    /// How long an acknowledgement takes.
    pub round_trip: Duration,
}

/// The links on whose sockets an application was last served.
#[derive(Default)]
pub(super) struct Sample {
    links: VecDeque<LinkId>,
    idle_looks: u8,
}

impl Sample {
    pub(super) fn add(&mut self, link: LinkId) {
        self.links.retain(|&other| other != link);
        self.links.truncate(SAMPLE - 1);
        self.links.push_front(link);
        self.idle_looks = 0;
    }

    pub(super) fn is_active(&self) -> bool {
        !self.links.is_empty() && self.idle_looks < IDLE_LOOKS
    }

    /// Whether most of what is in flight is queued on this host. A stalled reader has nothing in
    /// flight, and a slow path has it elsewhere.
    pub(super) fn waits(&mut self, flight: impl FnMut(LinkId) -> Flight) -> bool {
        if !self.is_active() {
            return false;
        }
        let (mut all, mut queued) = (0, 0);
        for Flight { bytes, on_host, round_trip } in self.links.iter().copied().map(flight) {
            all += bytes;
            queued += if round_trip < QUEUED_ROUND_TRIP { 0 } else { on_host.min(bytes) };
        }
        self.idle_looks = if all == 0 { self.idle_looks + 1 } else { 0 };
        2 * queued > all
    }
}

/// Keeps an application from getting ahead of one that it has met at the interface.
#[derive(Clone, Copy)]
pub(super) struct Restraint {
    pub(super) rival: ApplicationId,
    /// The cost up to which it gets turns even so.
    pub(super) limit: u64,
    /// By how much that rises at each look.
    pace: u64,
    /// Looks since both waited.
    age: u16,
}

impl Restraint {
    /// What follows `last` after a look at an application that has cost `cost`. `rival` is the
    /// cheapest other one that waits.
    pub(super) fn after_look(
        last: Option<Self>,
        cost: u64,
        waits: bool,
        rival: Option<ApplicationId>,
    ) -> Option<Self> {
        const CHUNK: u64 = CHUNK_SIZE as u64;
        let met = rival.filter(|_| waits);
        let last = last.or(met.map(|rival| Self { rival, limit: cost, pace: CHUNK, age: 0 }))?;
        // This settles where its bytes wait at three looks in four. More would leave the rival too
        // few gaps to catch up in, and fewer would leave the interface idle beside a slow rival.
        let pace = if waits { last.pace - last.pace / 20 } else { last.pace + last.pace / 6 };
        let pace = pace.max(MIN_PACE);
        // A turn overshoots the limit by up to a chunk, which is owed. Nothing is saved up.
        let limit = last.limit.clamp(cost.saturating_sub(CHUNK), cost) + pace;
        let age = if met.is_some() { 0 } else { last.age + 1 };
        let rival = rival.unwrap_or(last.rival);
        (pace < MAX_PACE && age < MEMORY).then_some(Self { rival, limit, pace, age })
    }
}
