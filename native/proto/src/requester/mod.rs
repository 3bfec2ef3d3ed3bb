//! The asking side of all of an engine's links.
//!
//! It sends requests and credits, puts chunks in order, keeps the deadlines, and owns each granted
//! slot for as long as a peer might write it. A request that is not cancelled gets exactly one
//! result: its last chunk, or a [`Failure`].

mod credits;
mod route;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use credits::Credit;
use credits::Credits;
pub use route::FabricUse;
use route::Route;

use crate::chunk::Envelope;
use crate::frame::{ClientFrame, Path, Refusal, Request, ServerFrame, Violation};
use crate::{Cursor, LinkId, MapSet, Query, RequestId, Tag};

/// How often [`Requester::tick`] should be called, which is also the heartbeat's period.
pub const TICK: Duration = Duration::from_millis(400);

/// How long an abandoned request's slots may stay out before they count as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(2);

/// Why a request ended before its last chunk.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The link could not be opened, or broke.
    #[error("{0}")]
    Link(String),
    /// The peer would not open a link, and would not if asked again.
    #[error("{0}")]
    Rejected(String),
    /// The link did not open in this time.
    #[error("no connection within {0:?}")]
    NoConnection(Duration),
    /// Nothing came for this long.
    #[error("no answer for {0:?} (spark.shuffle.io.connectionTimeout)")]
    TimedOut(Duration),
    /// The link changed path. The request can be resumed at once.
    #[error("the link keeps changing between the fabric and its socket")]
    Rerouted,
    /// The fabric is required and does not work.
    #[error("the fabric is required but unusable: {0}")]
    NoFabric(String),
    /// The server ended it.
    #[error(transparent)]
    Refused(Refusal),
}

/// A new request. `R` tells the caller where its results go.
pub struct Ask<R> {
    /// Not used before.
    pub id: RequestId,
    /// Which blocks.
    pub query: Query,
    /// The set that `query` names, in case the server asks.
    pub map_set: Arc<MapSet>,
    /// Where to start.
    pub from: Cursor,
    /// Comes back with each result.
    pub reply: R,
}

/// What the caller must do.
#[derive(Debug)]
pub enum Action<S, R> {
    /// Send a frame.
    Send(LinkId, ClientFrame),
    /// Pass on a request's next chunk, or its failure.
    Deliver(R, RequestId, LinkId, Result<(S, Path), Failure>),
    /// Close a link, and report that through [`Requester::link_closed`].
    Close(LinkId, Failure),
    /// Report that a link has left the fabric for its socket.
    Downgraded {
        /// Which link.
        link: LinkId,
        /// The cause and its remedy.
        cause: String,
        /// Whether this link has not done so lately.
        first: bool,
    },
}

struct Open<S, R> {
    link: LinkId,
    ask: Ask<R>,
    /// Set when the request is sent: its path, and the fabric offer then in force.
    sent: Option<(Path, Option<Tag>)>,
    credits: Credits<S>,
    /// The result, held until the chunks before it have been delivered.
    refusal: Option<Refusal>,
    /// Nobody wants its results any more. It stays only to hold its slots.
    abandoned: bool,
    /// When it last made progress, or was abandoned.
    since: Instant,
}

impl<S, R> Open<S, R> {
    fn is_on_fabric(&self) -> bool {
        matches!(self.sent, Some((Path::Fabric, _)))
    }
}

struct Link {
    is_up: bool,
    route: Route,
    requests: BTreeSet<RequestId>,
    /// When the peer was last heard from, or the link last became busy or idle.
    since: Instant,
}

/// What a fabric write with some tag is for.
#[derive(Clone, Copy)]
enum Awaited {
    Probe(LinkId),
    Chunk(RequestId, u32),
}

/// The state machine. `S` is a slot.
pub struct Requester<S, R> {
    timeout: Duration,
    /// This side's fabric card, or why it has none.
    card: Result<Vec<u8>, String>,
    links: BTreeMap<LinkId, Link>,
    requests: BTreeMap<RequestId, Open<S, R>>,
    awaited: BTreeMap<Tag, Awaited>,
    probes: u16,
    actions: VecDeque<Action<S, R>>,
}

impl<S: Credit, R: Clone> Requester<S, R> {
    /// `timeout` is how long a peer may be silent, and how long an idle link stays open.
    pub fn new(timeout: Duration, card: Result<Vec<u8>, String>) -> Self {
        Self {
            timeout,
            card,
            links: BTreeMap::new(),
            requests: BTreeMap::new(),
            awaited: BTreeMap::new(),
            probes: 0,
            actions: VecDeque::new(),
        }
    }

    /// The next thing to do.
    pub fn poll(&mut self) -> Option<Action<S, R>> {
        self.actions.pop_front()
    }

    /// A link is being opened. Its requests wait for [`Requester::link_up`].
    pub fn add_link(&mut self, link: LinkId, usage: FabricUse, now: Instant) {
        let route = Route::new(usage);
        self.links
            .insert(link, Link { is_up: false, route, requests: BTreeSet::new(), since: now });
    }

    /// A link's handshake is done.
    pub fn link_up(&mut self, link: LinkId, now: Instant) {
        if let Some(state) = self.links.get_mut(&link) {
            (state.is_up, state.since) = (true, now);
            // The server trusts a link only from its first frame.
            self.actions.push_back(Action::Send(link, ClientFrame::Ping));
            self.dispatch_waiting(link, now);
        }
    }

    /// A link is gone. Slots granted over the fabric stay out: its peer may still write them.
    pub fn link_closed(&mut self, link: LinkId, failure: &Failure, now: Instant) {
        let Some(state) = self.links.remove(&link) else { return };
        state.route.probe().map(|probe| self.awaited.remove(&probe));
        for id in state.requests {
            self.abandon(id, Some(failure.clone()), now);
            let open = self.requests.get(&id);
            if open.is_some_and(|open| !open.is_on_fabric() || open.credits.len() == 0) {
                self.remove(id, now);
            }
        }
    }

    /// Opens a request on a link that has been added, with its first credits.
    pub fn request(&mut self, link: LinkId, ask: Ask<R>, slots: Vec<S>, now: Instant) {
        let (id, state) = (ask.id, self.links.get_mut(&link).expect("the link was added"));
        if state.requests.is_empty() {
            state.since = now;
        }
        state.requests.insert(id);
        let mut credits = Credits::new();
        slots.into_iter().for_each(|slot| credits.push(slot));
        let open =
            Open { link, ask, sent: None, credits, refusal: None, abandoned: false, since: now };
        self.requests.insert(id, open);
        self.dispatch(id, now);
    }

    /// Gives a request more credits. They are dropped if it is over.
    pub fn grant(&mut self, id: RequestId, slots: Vec<S>, now: Instant) {
        let open = self.requests.get_mut(&id);
        let Some(open) = open.filter(|open| !open.abandoned && !open.credits.has_ended()) else {
            return;
        };
        let earlier = open.credits.len();
        if earlier == 0 {
            open.since = now;
        }
        slots.into_iter().for_each(|slot| open.credits.push(slot));
        if open.sent.is_some() {
            let tags = Self::expose(open, earlier, &mut self.awaited);
            self.actions.push_back(Action::Send(open.link, ClientFrame::Grant(id, tags)));
        }
    }

    /// Gives up a request. It gets no result.
    pub fn cancel(&mut self, id: RequestId, now: Instant) {
        self.abandon(id, None, now);
    }

    /// Takes a frame. For [`ServerFrame::Chunk`] it returns the slot to read the chunk into, which
    /// goes back through [`Requester::socket_landed`].
    pub fn receive(
        &mut self,
        link: LinkId,
        frame: ServerFrame,
        now: Instant,
    ) -> Result<Option<S>, Violation> {
        let Some(state) = self.links.get_mut(&link) else { return Ok(None) };
        state.since = now;
        let offer = state.route.probe();
        match frame {
            ServerFrame::Chunk { request, sequence, length } => {
                let open = self.requests.get_mut(&request);
                let open = open.filter(|open| open.link == link && !open.is_on_fabric());
                let slot = open.and_then(|open| open.credits.lend(sequence));
                let slot = slot.filter(|slot| length as usize <= slot.len());
                return slot.map(Some).ok_or_else(|| Violation::new("a chunk without a credit"));
            }
            // A request whose slots were freed by closing the endpoint is no longer known.
            ServerFrame::Ended { request, chunks, refusal }
                if state.requests.contains(&request) =>
            {
                self.end(request, chunks, Some(refusal))?;
                self.deliver(request, now);
            }
            ServerFrame::NeedMapSet(hash) => {
                let mut asks = state.requests.iter().map(|id| &self.requests[id].ask);
                if let Some(ask) = asks.find(|ask| ask.query.map_set == hash) {
                    let frame = ClientFrame::MapSet(MapSet::clone(&ask.map_set));
                    self.actions.push_back(Action::Send(link, frame));
                }
            }
            ServerFrame::Pong { fabric: Some((probe, written)) } if offer == Some(probe) => {
                state.route.chunks_written(written, now);
            }
            ServerFrame::FabricDown { probe, cause } if offer == Some(probe) => {
                self.leave_fabric(link, cause.map(|cause| format!("the peer says: {cause}")), now);
            }
            ServerFrame::Ended { .. }
            | ServerFrame::Pong { .. }
            | ServerFrame::FabricDown { .. } => {}
        }
        Ok(None)
    }

    /// The socket has filled a slot from [`Requester::receive`].
    pub fn socket_landed(&mut self, id: RequestId, sequence: u32, slot: S, now: Instant) {
        self.land(id, sequence, slot, now);
    }

    /// A fabric write has landed.
    pub fn fabric_landed(&mut self, tag: Tag, now: Instant) {
        match self.awaited.remove(&tag) {
            Some(Awaited::Probe(link)) => {
                self.links
                    .get_mut(&link)
                    .expect("a probe ends with its link")
                    .route
                    .probe_landed(now);
                self.dispatch_waiting(link, now);
            }
            Some(Awaited::Chunk(id, sequence)) => {
                let open = self.requests.get_mut(&id).expect("a tag ends with its request");
                let slot = open.credits.lend(sequence).expect("a tag is awaited once");
                if let Some(state) = self.links.get_mut(&open.link)
                    && open.sent == Some((Path::Fabric, state.route.probe()))
                {
                    state.route.chunk_landed(now);
                }
                self.land(id, sequence, slot, now);
            }
            None => {}
        }
    }

    /// How many slots only closing the endpoint is likely to bring back.
    pub fn stuck_slots(&self, now: Instant) -> usize {
        let given_up = self.requests.values().filter(|open| open.abandoned && open.is_on_fabric());
        given_up.filter(|open| now - open.since >= STUCK_AFTER).map(|open| open.credits.len()).sum()
    }

    /// The endpoint has been closed, so nothing can write any slot, and `card` is its successor's.
    pub fn fabric_reopened(&mut self, card: Result<Vec<u8>, String>, now: Instant) {
        self.card = card;
        let exposed = self.requests.iter().filter(|(_, open)| open.is_on_fabric());
        let exposed: Vec<_> = exposed.map(|(&id, _)| id).collect();
        for link in self.links.keys().copied().collect::<Vec<_>>() {
            self.leave_fabric(link, None, now);
        }
        exposed.into_iter().for_each(|id| self.remove(id, now));
    }

    /// Sends heartbeats and enforces deadlines.
    pub fn tick(&mut self, now: Instant) {
        let timed_out = Failure::TimedOut(self.timeout);
        let mut stalls = Vec::new();
        for (&link, state) in self.links.iter().filter(|(_, state)| state.is_up) {
            if now - state.since >= self.timeout {
                self.actions.push_back(Action::Close(link, timed_out.clone()));
            } else if !state.requests.is_empty() {
                self.actions.push_back(Action::Send(link, ClientFrame::Ping));
            }
            stalls.extend(state.route.stall(now).map(|cause| (link, cause)));
        }
        stalls.into_iter().for_each(|(link, cause)| self.leave_fabric(link, Some(cause), now));
        let waiting = self.requests.iter().filter(|(_, open)| open.credits.len() > 0);
        let late = waiting.filter(|(_, open)| now - open.since >= self.timeout);
        for id in late.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.abandon(id, Some(timed_out.clone()), now);
        }
    }

    /// The tags of a sent request's credits from the `skip`th on, which the peer may now write.
    fn expose(open: &Open<S, R>, skip: usize, awaited: &mut BTreeMap<Tag, Awaited>) -> Vec<Tag> {
        let expose = |(sequence, tag)| {
            if open.is_on_fabric() {
                awaited.insert(tag, Awaited::Chunk(open.ask.id, sequence));
            }
            tag
        };
        open.credits.tags().skip(skip).map(expose).collect()
    }

    fn requests_of(&self, link: LinkId, wanted: impl Fn(&Open<S, R>) -> bool) -> Vec<RequestId> {
        self.links[&link].requests.iter().copied().filter(|id| wanted(&self.requests[id])).collect()
    }

    fn dispatch_waiting(&mut self, link: LinkId, now: Instant) {
        for id in self.requests_of(link, |open| open.sent.is_none()) {
            self.dispatch(id, now);
        }
    }

    /// Sends a request, if its link is ready for it.
    fn dispatch(&mut self, id: RequestId, now: Instant) {
        let Some(link) = self.requests.get(&id).map(|open| open.link) else { return };
        if !self.links[&link].is_up {
            return;
        }
        if self.links[&link].route.wants_probe(now) {
            self.offer_fabric(link, now);
        }
        let route = &self.links[&link].route;
        let open = self.requests.get_mut(&id).filter(|open| open.sent.is_none());
        if let (Some(open), Some(path)) = (open, route.path()) {
            open.sent = Some((path, route.probe()));
            let credits = Self::expose(open, 0, &mut self.awaited);
            let request =
                Request { id, query: open.ask.query.clone(), from: open.ask.from, path, credits };
            self.actions.push_back(Action::Send(link, ClientFrame::Request(request)));
        }
    }

    fn offer_fabric(&mut self, link: LinkId, now: Instant) {
        match self.card.clone() {
            Ok(card) => {
                self.probes = self.probes.wrapping_add(1);
                let probe = Tag::of_probe(self.probes);
                self.awaited.insert(probe, Awaited::Probe(link));
                self.links.get_mut(&link).expect("the caller has it").route.probing(probe, now);
                self.actions
                    .push_back(Action::Send(link, ClientFrame::FabricOffer { card, probe }));
            }
            Err(cause) => self.leave_fabric(link, Some(cause), now),
        }
    }

    /// Takes a link off the fabric. Without a `cause`, it goes straight back on.
    fn leave_fabric(&mut self, link: LinkId, cause: Option<String>, now: Instant) {
        let route = &mut self.links.get_mut(&link).expect("the caller has it").route;
        if let Some(probe) = route.probe() {
            self.awaited.remove(&probe);
        } else if cause.is_none() {
            return;
        }
        let failure = match cause {
            Some(cause) if route.usage == FabricUse::Required => {
                route.reset();
                Failure::NoFabric(cause)
            }
            Some(cause) => {
                self.actions.push_back(Action::Downgraded { link, cause, first: route.fail(now) });
                Failure::Rerouted
            }
            None => {
                route.reset();
                Failure::Rerouted
            }
        };
        let fatal = failure != Failure::Rerouted;
        for id in self.requests_of(link, |open| fatal || open.is_on_fabric()) {
            self.abandon(id, Some(failure.clone()), now);
        }
        self.dispatch_waiting(link, now);
    }

    fn land(&mut self, id: RequestId, sequence: u32, slot: S, now: Instant) {
        let Some(open) = self.requests.get_mut(&id) else { return };
        let envelope = Envelope::read(&slot).ok().filter(|envelope| envelope.is(id, sequence));
        open.credits.land(sequence, slot);
        if !open.abandoned {
            open.since = now;
        }
        let link = open.link;
        let outcome = match envelope {
            Some(envelope) if envelope.is_last() => self.end(id, sequence + 1, None),
            Some(_) => Ok(()),
            None => Err(Violation::new("a chunk whose envelope was damaged in transit")),
        };
        if let Err(violation) = outcome {
            let failure = Failure::Link(violation.to_string());
            self.abandon(id, Some(failure.clone()), now);
            self.actions.push_back(Action::Close(link, failure));
        }
        self.deliver(id, now);
    }

    fn end(
        &mut self,
        id: RequestId,
        chunks: u32,
        refusal: Option<Refusal>,
    ) -> Result<(), Violation> {
        let open = self.requests.get_mut(&id).expect("the caller has it");
        for tag in open.credits.end(chunks)? {
            self.awaited.remove(&tag);
        }
        open.refusal = refusal;
        Ok(())
    }

    /// Passes on what is next in order, and forgets the request once it holds no slot.
    fn deliver(&mut self, id: RequestId, now: Instant) {
        let Some(open) = self.requests.get_mut(&id) else { return };
        let path = open.sent.map_or(Path::Socket, |(path, _)| path);
        let (link, reply) = (open.link, (!open.abandoned).then(|| open.ask.reply.clone()));
        let mut deliver = |result| {
            self.actions.extend(reply.clone().map(|to| Action::Deliver(to, id, link, result)));
        };
        while let Some(slot) = open.credits.pop() {
            deliver(Ok((slot, path)));
        }
        if open.credits.is_settled() || (open.credits.len() == 0 && !self.links.contains_key(&link))
        {
            match open.refusal.take() {
                Some(Refusal::FabricDown) => deliver(Err(Failure::Rerouted)),
                Some(refusal) => deliver(Err(Failure::Refused(refusal))),
                None => {}
            }
            self.remove(id, now);
        }
    }

    fn abandon(&mut self, id: RequestId, failure: Option<Failure>, now: Instant) {
        let Some(open) = self.requests.get_mut(&id).filter(|open| !open.abandoned) else { return };
        (open.abandoned, open.since) = (true, now);
        if let Some(failure) = failure {
            self.actions.push_back(Action::Deliver(
                open.ask.reply.clone(),
                id,
                open.link,
                Err(failure),
            ));
        }
        if open.sent.is_none() {
            self.remove(id, now);
        } else if !open.credits.has_ended() && self.links.contains_key(&open.link) {
            self.actions.push_back(Action::Send(open.link, ClientFrame::Cancel(id)));
        }
    }

    /// Forgets a request and frees its slots, which nothing may be able to write.
    fn remove(&mut self, id: RequestId, now: Instant) {
        let Some(open) = self.requests.remove(&id) else { return };
        for (_, tag) in open.credits.tags() {
            self.awaited.remove(&tag);
        }
        if let Some(state) = self.links.get_mut(&open.link) {
            state.requests.remove(&id);
            if state.requests.is_empty() {
                state.since = now;
            }
        }
    }
}
