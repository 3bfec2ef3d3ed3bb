//! The serving side of all of an engine's links.
//!
//! It counts credits, resolves map sets, and takes applications, their links and their requests in
//! turn. It hands out one [`Order`] for each chunk, and never one that no credit covers.

mod interface;
mod map_sets;
mod shares;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub use interface::{Flight, LOOK_INTERVAL};
use map_sets::MapSets;
use shares::Shares;
pub use shares::{Capacity, Usage};

use crate::chunk::Heading;
use crate::frame::{
    ClientFrame, MAX_CREDITS, MAX_REQUESTS, Path, Refusal, Request, ServerFrame, Violation,
};
use crate::{ApplicationId, Cursor, LinkId, MapSet, Query, RequestId, ShuffleId, Tag};

/// A chunk to pack. The outcome goes to [`Responder::packed`].
#[derive(Debug)]
pub struct Order {
    /// Where it goes.
    pub link: LinkId,
    /// How it gets there.
    pub path: Path,
    /// Which chunk.
    pub heading: Heading,
    /// Of which blocks.
    pub query: Query,
    /// The set that `query` names.
    pub map_set: Arc<MapSet>,
}

/// How to send a chunk that has been packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// On the socket, after a [`ServerFrame::Chunk`].
    Socket,
    /// By a write into `slot`, under the offer `probe`.
    Fabric {
        /// The slot's tag.
        slot: Tag,
        /// The offer's.
        probe: Tag,
    },
}

/// What the caller must do.
#[derive(Debug)]
pub enum Action {
    /// Send a frame.
    Send(LinkId, ServerFrame),
    /// Write a probe with this tag to the holder of this card, or call [`Responder::fabric_down`].
    Probe(LinkId, Tag, Vec<u8>),
}

struct Serving {
    query: Query,
    /// Missing until the client has sent it.
    map_set: Option<Arc<MapSet>>,
    path: Path,
    at: Cursor,
    sent: u32,
    credits: VecDeque<Tag>,
    /// Whether it is in its link's queue, or its order is being packed.
    scheduled: bool,
}

struct Link {
    application: ApplicationId,
    requests: BTreeMap<RequestId, Serving>,
    queue: VecDeque<RequestId>,
    /// Whether it is in its application's queue.
    scheduled: bool,
    /// Orders that are out.
    packing: usize,
    /// Chunks that are packed and have not yet left.
    sending: usize,
    nonces: u64,
    /// The offer in force, and how many chunks have been written under it.
    fabric: Option<(Tag, u64)>,
}

/// The state machine.
pub struct Responder {
    links: BTreeMap<LinkId, Link>,
    shares: Shares,
    map_sets: MapSets,
    actions: VecDeque<Action>,
}

impl Responder {
    /// `map_set_bytes` bounds the cache of map sets.
    pub fn new(map_set_bytes: usize) -> Self {
        Self::sharing(map_set_bytes, Capacity::UNLIMITED)
    }

    /// The same, for applications that compete for `capacity`.
    pub fn sharing(map_set_bytes: usize, capacity: Capacity) -> Self {
        Self {
            links: BTreeMap::new(),
            shares: Shares::new(capacity),
            map_sets: MapSets::new(map_set_bytes),
            actions: VecDeque::new(),
        }
    }

    /// The next thing to do.
    pub fn poll(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Whether an application may have one more link.
    pub fn admits_link(&self, application: ApplicationId) -> bool {
        self.shares.admits_link(application)
    }

    /// A link has authenticated as `application`.
    pub fn add_link(&mut self, link: LinkId, application: ApplicationId) {
        let (requests, queue) = (BTreeMap::new(), VecDeque::new());
        let state = Link {
            application,
            requests,
            queue,
            scheduled: false,
            packing: 0,
            sending: 0,
            nonces: 0,
            fabric: None,
        };
        self.links.insert(link, state);
        self.shares.change(application, |usage| usage.links += 1);
    }

    /// A link is gone, and its requests with it.
    pub fn link_closed(&mut self, link: LinkId) {
        let Some(state) = self.links.remove(&link) else { return };
        self.shares.change(state.application, |usage| {
            usage.links -= 1;
            usage.requests -= state.requests.len();
            usage.slots -= state.packing + state.sending;
        });
    }

    /// Drops all that is left of an application whose links have closed.
    pub fn dismiss(&mut self, application: ApplicationId) {
        self.map_sets.forget(application, None);
        self.shares.remove(application);
    }

    /// What an application holds, and has been given.
    pub fn usage(&self, application: ApplicationId) -> Usage {
        self.shares.usage(application)
    }

    /// Drops a shuffle's map sets.
    pub fn forget(&mut self, application: ApplicationId, shuffle: ShuffleId) {
        self.map_sets.forget(application, Some(shuffle));
    }

    /// How many map sets are cached.
    pub fn map_sets(&self) -> usize {
        self.map_sets.len()
    }

    /// Takes a frame.
    pub fn receive(&mut self, link: LinkId, frame: ClientFrame) -> Result<(), Violation> {
        let Some(state) = self.links.get_mut(&link) else { return Ok(()) };
        match frame {
            ClientFrame::Request(request) => self.open(link, request)?,
            ClientFrame::Grant(id, credits) => self.grant(link, id, credits)?,
            ClientFrame::Cancel(id) => self.end(link, id, Refusal::Cancelled),
            ClientFrame::MapSet(set) => self.learn(link, set)?,
            ClientFrame::Pipe => return Err(Violation::new("a pipe on a link that is in use")),
            ClientFrame::Ping => {
                self.actions
                    .push_back(Action::Send(link, ServerFrame::Pong { fabric: state.fabric }));
            }
            ClientFrame::FabricOffer { card, probe } => {
                state.fabric = Some((probe, 0));
                self.end_fabric_requests(link);
                self.actions.push_back(Action::Probe(link, probe, card));
            }
        }
        Ok(())
    }

    /// Whether [`Responder::next_order`] may have anything to give.
    pub fn has_work(&self) -> bool {
        self.shares.next().is_some()
    }

    /// Looks whether applications are in each other's way at this host's interface. It asks for no
    /// link's `flight` unless two of them are sending.
    pub fn look(&mut self, flight: impl FnMut(LinkId) -> Flight) {
        self.shares.look(flight);
    }

    /// Whether there is work that only a further [`Responder::look`] may release.
    pub fn awaits_look(&self) -> bool {
        self.shares.holds_any()
    }

    /// The next chunk to pack, for a link that has fewer than `limit` waiting to leave. The limit
    /// keeps a peer that has stopped reading from holding every outbound slot.
    pub fn next_order(&mut self, limit: usize) -> Option<Order> {
        while let Some(link) = self.shares.take_turn() {
            let Some(state) = self.links.get_mut(&link) else { continue };
            let limit = if self.shares.is_short_of_slots(state.application) { 1 } else { limit };
            let Some(id) = (state.sending < limit).then(|| state.queue.pop_front()).flatten()
            else {
                state.scheduled = false;
                continue;
            };
            state.scheduled = !state.queue.is_empty();
            if state.scheduled {
                self.shares.enqueue(state.application, link);
            }
            let Some(serving) = state.requests.get(&id) else { continue };
            let Some(map_set) = serving.map_set.clone() else { continue };
            state.nonces += 1;
            state.packing += 1;
            self.shares.change(state.application, |usage| usage.slots += 1);
            let heading = Heading {
                request: id,
                sequence: serving.sent,
                nonce: state.nonces,
                from: serving.at,
            };
            return Some(Order {
                link,
                path: serving.path,
                heading,
                query: serving.query.clone(),
                map_set,
            });
        }
        None
    }

    /// Whether it is both useful and fair to give out further orders while `order` is packed, under
    /// the same `limit`. Its request would miss its turns against another application, and chunks
    /// do not count against a link's limit until they are packed.
    pub fn may_overlap(&self, order: &Order, limit: usize) -> bool {
        self.links.get(&order.link).is_some_and(|state| {
            state.packing + state.sending < limit
                && self.shares.is_alone(state.application)
                && !self.shares.is_short_of_slots(state.application)
                && self.has_work()
        })
    }

    /// An order was packed, up to the cursor or to the request's end, or it was refused. Returns
    /// how to send the chunk, unless it must be dropped. Report its leaving to [`Responder::sent`].
    pub fn packed(
        &mut self,
        order: &Order,
        next: Result<Option<Cursor>, Refusal>,
    ) -> Option<Delivery> {
        let (link, id) = (order.link, order.heading.request);
        let state = self.links.get_mut(&link)?;
        state.packing -= 1;
        self.shares.change(state.application, |usage| usage.slots -= 1);
        let next = next.map_err(|refusal| self.end(link, id, refusal)).ok()?;
        let state = self.links.get_mut(&link)?;
        let serving = state.requests.get_mut(&id)?;
        let slot = serving.credits.pop_front()?;
        let delivery = match serving.path {
            Path::Socket => {
                self.shares.sends_on_socket(state.application, link);
                Delivery::Socket
            }
            Path::Fabric => {
                let (probe, written) = state.fabric.as_mut()?;
                *written += 1;
                Delivery::Fabric { slot, probe: *probe }
            }
        };
        state.sending += 1;
        self.shares.change(state.application, |usage| {
            usage.slots += 1;
            usage.requests -= usize::from(next.is_none());
        });
        match next {
            Some(cursor) => {
                (serving.at, serving.sent, serving.scheduled) = (cursor, serving.sent + 1, false);
                self.schedule(link, id);
            }
            None => drop(state.requests.remove(&id)),
        }
        Some(delivery)
    }

    /// A chunk of `bytes` is being sent, which puts its application's next turn back.
    pub fn charge(&mut self, link: LinkId, bytes: usize) {
        if let Some(state) = self.links.get(&link) {
            self.shares.charge(state.application, bytes);
        }
    }

    /// `chunks` chunks have left, or failed to.
    pub fn sent(&mut self, link: LinkId, chunks: usize) {
        if let Some(state) = self.links.get_mut(&link) {
            state.sending -= chunks;
            self.shares.change(state.application, |usage| usage.slots -= chunks);
            self.schedule_link(link);
        }
    }

    /// Writing under the offer `probe` has failed, for `cause`.
    pub fn fabric_down(&mut self, link: LinkId, probe: Tag, cause: Option<String>) {
        let state = self.links.get_mut(&link);
        if state.and_then(|state| state.fabric.take_if(|(offer, _)| *offer == probe)).is_some() {
            self.actions.push_back(Action::Send(link, ServerFrame::FabricDown { probe, cause }));
            self.end_fabric_requests(link);
        }
    }

    /// The endpoint has been closed, which voids every offer. Its unfinished writes must have been
    /// reported to [`Responder::sent`].
    pub fn fabric_reopened(&mut self) {
        let offers = self.links.iter().filter_map(|(&link, state)| Some((link, state.fabric?.0)));
        for (link, probe) in offers.collect::<Vec<_>>() {
            self.fabric_down(link, probe, None);
        }
    }

    fn open(&mut self, link: LinkId, request: Request) -> Result<(), Violation> {
        let Request { id, query, from, path, credits } = request;
        let state = self.links.get_mut(&link).expect("the caller has it");
        if query.partitions.is_empty() || state.requests.contains_key(&id) {
            return Err(Violation::new(
                "a request for no partitions, or with an id that is in use",
            ));
        }
        let refusal = if state.requests.len() >= MAX_REQUESTS
            || !self.shares.admits_request(state.application)
        {
            Some(Refusal::Busy)
        } else {
            (path == Path::Fabric && state.fabric.is_none()).then_some(Refusal::FabricDown)
        };
        let map_set = self.map_sets.get(state.application, query.map_set);
        let asked =
            |other: &Serving| other.map_set.is_none() && other.query.map_set == query.map_set;
        if refusal.is_none() && map_set.is_none() && !state.requests.values().any(asked) {
            self.actions.push_back(Action::Send(link, ServerFrame::NeedMapSet(query.map_set)));
        }
        let serving = Serving {
            query,
            map_set,
            path,
            at: from,
            sent: 0,
            credits: VecDeque::new(),
            scheduled: false,
        };
        state.requests.insert(id, serving);
        self.shares.change(state.application, |usage| usage.requests += 1);
        if let Some(refusal) = refusal {
            self.end(link, id, refusal);
        }
        self.grant(link, id, credits)
    }

    /// Credits for a request that has ended crossed its end on the way, and are ignored.
    fn grant(&mut self, link: LinkId, id: RequestId, credits: Vec<Tag>) -> Result<(), Violation> {
        let state = self.links.get_mut(&link).expect("the caller has it");
        let Some(serving) = state.requests.get_mut(&id) else { return Ok(()) };
        if serving.credits.len() + credits.len() > MAX_CREDITS {
            return Err(Violation::new(format!("over {MAX_CREDITS} credits for one request")));
        }
        serving.credits.extend(credits);
        self.schedule(link, id);
        Ok(())
    }

    fn learn(&mut self, link: LinkId, set: MapSet) -> Result<(), Violation> {
        if !set.is_well_formed() {
            return Err(Violation::new("a map set that is out of order or over its limits"));
        }
        let state = self.links.get_mut(&link).expect("the caller has it");
        let hash = set.hash();
        let set = self.map_sets.admit(state.application, hash, set);
        let mut waiting = Vec::new();
        for (&id, serving) in &mut state.requests {
            if serving.map_set.is_none() && serving.query.map_set == hash {
                serving.map_set = set.clone();
                waiting.push(id);
            }
        }
        if set.is_some() {
            waiting.into_iter().for_each(|id| self.schedule(link, id));
        } else {
            waiting.into_iter().for_each(|id| self.end(link, id, Refusal::Busy));
        }
        Ok(())
    }

    fn schedule(&mut self, link: LinkId, id: RequestId) {
        let state = self.links.get_mut(&link).expect("the caller has it");
        let serving = state.requests.get_mut(&id).expect("the caller has it");
        if !serving.scheduled && serving.map_set.is_some() && !serving.credits.is_empty() {
            serving.scheduled = true;
            state.queue.push_back(id);
            self.schedule_link(link);
        }
    }

    fn schedule_link(&mut self, link: LinkId) {
        let state = self.links.get_mut(&link).expect("the caller has it");
        if !state.scheduled && !state.queue.is_empty() {
            state.scheduled = true;
            self.shares.enqueue(state.application, link);
        }
    }

    fn end(&mut self, link: LinkId, id: RequestId, refusal: Refusal) {
        let Some(state) = self.links.get_mut(&link) else { return };
        if let Some(serving) = state.requests.remove(&id) {
            state.queue.retain(|&queued| queued != id);
            self.shares.change(state.application, |usage| {
                usage.requests -= 1;
                usage.busy += u64::from(refusal == Refusal::Busy);
            });
            let frame = ServerFrame::Ended { request: id, chunks: serving.sent, refusal };
            self.actions.push_back(Action::Send(link, frame));
        }
    }

    /// Their credits name slots under an offer that no longer holds.
    fn end_fabric_requests(&mut self, link: LinkId) {
        let requests = self.links[&link].requests.iter();
        let on_fabric = requests.filter(|(_, serving)| serving.path == Path::Fabric);
        for id in on_fabric.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.end(link, id, Refusal::FabricDown);
        }
    }
}
