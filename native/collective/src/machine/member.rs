//! One rank's life in one group: joining, its operations' deadlines, and leaving or failing.
//!
//! A step that returns an error fails the group, with that text as the cause.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use faro_engine::Peer;

use super::messages::{Arrival, Channel, Letter};
use super::record::{Body, Lane};
use super::rounds::{Collective, Progress};
use super::{Call, Exchange, Matcher, Pattern, REMEMBERED_FOR, Seat, check_rank};
use crate::schedule::rounds;
use crate::{Error, Options, Outcome};

/// The most that a member holds of another's unmatched messages.
const MAX_ALLOWANCE: usize = 1 << 20;
/// The least, even beyond the budget, or ranks that all send a few bytes before they receive would
/// wait for each other. It is far less than that member's announcements may take.
pub const MIN_ALLOWANCE: usize = 16 << 10;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Send(usize),
    Receive(Pattern),
    Probe(Pattern),
    Collective(&'static str),
    Close,
}

enum Phase {
    /// Others have written, but the user has not joined. It must by then.
    Expected(Instant),
    Open,
    /// The close with this id waits for the other operations.
    Finishing(u64),
    /// It waits for these peers to have their farewells.
    Parting(u64, Vec<Peer>),
}

pub(super) struct Member {
    pub(super) seat: Seat,
    pub(super) size: usize,
    pub(super) options: Options,
    phase: Phase,
    /// Empty until the user joins.
    peers: Vec<Peer>,
    /// One for each rank that has been greeted. Each of those is told how this member ends.
    pub(super) channels: BTreeMap<usize, Channel>,
    /// Those without a result, and their deadlines.
    operations: BTreeMap<u64, (Kind, Instant)>,
    /// By [`Lane`].
    pub(super) matchers: [Matcher<Arrival>; 2],
    pub(super) probes: BTreeMap<u64, Pattern>,
    /// Messages that a receive has matched, and where they go.
    pub(super) pouring: VecDeque<(usize, Letter)>,
    /// Only the first is under way.
    pub(super) collectives: VecDeque<(u64, Collective)>,
    pub(super) progress: Progress,
}

pub(super) fn misbehaved(rank: usize, what: &str) -> String {
    format!("rank {rank} broke the protocol with {what}")
}

impl Member {
    pub(super) fn new(seat: Seat, size: usize, options: Options, now: Instant) -> Self {
        Self {
            seat,
            size,
            options,
            phase: Phase::Expected(now + Duration::from_millis(millis(options.timeout).into())),
            peers: Vec::new(),
            channels: BTreeMap::new(),
            operations: BTreeMap::new(),
            matchers: Default::default(),
            probes: BTreeMap::new(),
            pouring: VecDeque::new(),
            collectives: VecDeque::new(),
            progress: Progress::default(),
        }
    }

    pub(super) fn timeout(&self) -> Duration {
        self.options.timeout.min(Duration::from_millis(u32::MAX.into()))
    }

    pub(super) fn has_joined(&self) -> bool {
        !matches!(self.phase, Phase::Expected(_))
    }

    pub(super) fn is_closing(&self) -> bool {
        matches!(self.phase, Phase::Finishing(_) | Phase::Parting(..))
    }

    pub(super) fn has_left(&self) -> bool {
        matches!(&self.phase, Phase::Parting(_, awaited) if awaited.is_empty())
    }

    pub(super) fn contacts(&self) -> impl Iterator<Item = Peer> {
        self.channels.values().filter(|channel| !channel.has_left).map(|channel| channel.peer)
    }

    /// The rank that is `distance` further round the ring.
    pub(super) fn ahead(&self, distance: usize) -> usize {
        (self.seat.rank + distance) % self.size
    }

    pub(super) fn join(
        &mut self,
        peers: Vec<Peer>,
        options: Options,
        exchange: &mut Exchange,
    ) -> Result<(), String> {
        self.agree_on(peers.len())?;
        (self.peers, self.options, self.phase) = (peers, options, Phase::Open);
        // So every member is watched, whoever talks to whom.
        if self.size > 1 {
            self.channel(self.ahead(1), exchange);
            self.channel(self.ahead(self.size - 1), exchange);
        }
        Ok(())
    }

    fn agree_on(&self, size: usize) -> Result<(), String> {
        let error = || format!("its members disagree on whether they are {size} or {}", self.size);
        (size == self.size).then_some(()).ok_or_else(error)
    }

    /// The channel to `rank`, which is greeted if it has not been.
    pub(super) fn channel(&mut self, rank: usize, exchange: &mut Exchange) -> &mut Channel {
        if !self.channels.contains_key(&rank) {
            self.greet(rank, self.peers[rank], exchange);
        }
        self.channels.get_mut(&rank).expect("it has been greeted")
    }

    fn greet(&mut self, rank: usize, peer: Peer, exchange: &mut Exchange) {
        // A member takes about half of what is left at most, so there is some for the next.
        let allowance = (exchange.unpromised() / 2 / self.size).clamp(MIN_ALLOWANCE, MAX_ALLOWANCE);
        exchange.promised += allowance;
        let hello = Body::Hello {
            size: self.size,
            timeout_millis: millis(self.options.timeout),
            allowance,
            address: self.peers.get(self.seat.rank).map(|own| (own.address, own.incarnation)),
        };
        let channel = Channel::new(self.seat, rank, peer, allowance);
        channel.send(hello, exchange);
        if self.is_closing() {
            channel.send(Body::Closing, exchange);
        }
        self.channels.insert(rank, channel);
    }

    pub(super) fn validate(&self, call: &Call) -> Result<(), Error> {
        match *call {
            Call::Send { to: rank, .. }
            | Call::Broadcast { root: rank, .. }
            | Call::Receive(Pattern { source: Some(rank), .. })
            | Call::Probe(Pattern { source: Some(rank), .. }) => check_rank(rank, self.size),
            _ => Ok(()),
        }
    }

    pub(super) fn start(
        &mut self,
        id: u64,
        call: Call,
        deadline: Instant,
        exchange: &mut Exchange,
    ) -> Result<(), String> {
        let mut note = |kind| self.operations.insert(id, (kind, deadline));
        let (name, collective) = match call {
            Call::Send { to, tag, bytes, synchronous } => {
                note(Kind::Send(to));
                return self.send(
                    to,
                    Letter::new(Lane::User, id, tag, bytes, synchronous),
                    exchange,
                );
            }
            Call::Receive(pattern) => {
                note(Kind::Receive(pattern));
                return self.post(Lane::User, id, pattern, exchange);
            }
            Call::Probe(pattern) => {
                note(Kind::Probe(pattern));
                self.probes.insert(id, pattern);
                self.answer_probes(exchange);
                return self.expect(Lane::User, id, pattern, exchange);
            }
            Call::Close => {
                note(Kind::Close);
                self.phase = Phase::Finishing(id);
                self.withdraw_all(|_| true, &Error::Closed, exchange);
                // Or two members would each wait for the other to take a message.
                if self.operations.len() > 1 {
                    self.channels.values().for_each(|it| it.send(Body::Closing, exchange));
                }
                return Ok(());
            }
            Call::Barrier => ("barrier", Collective::Barrier),
            Call::AllGather(bytes) => ("all-gather", Collective::AllGather(vec![bytes.into()])),
            Call::Broadcast { root, bytes } => ("broadcast", Collective::Broadcast(root, bytes)),
        };
        note(Kind::Collective(name));
        self.collectives.push_back((id, collective));
        Ok(())
    }

    pub(super) fn finish(&mut self, id: u64, result: Result<Outcome, Error>, to: &mut Exchange) {
        self.operations.remove(&id);
        to.finish(id, result);
    }

    /// Ends a receive or probe with `error`. Returns whether it was one, and still unmatched.
    pub(super) fn withdraw(&mut self, id: u64, error: Error, exchange: &mut Exchange) -> bool {
        let was_waiting = match self.operations.get(&id) {
            Some(&(Kind::Receive(it), _)) => self.matchers[Lane::User as usize].withdraw(id, it),
            _ => self.probes.remove(&id).is_some(),
        };
        if was_waiting {
            self.finish(id, Err(error), exchange);
        }
        was_waiting
    }

    fn withdraw_all(&mut self, wanted: impl Fn(Pattern) -> bool, error: &Error, to: &mut Exchange) {
        let waiting = self.operations.iter().filter(
            |(_, (kind, _))| matches!(*kind, Kind::Receive(it) | Kind::Probe(it) if wanted(it)),
        );
        for id in waiting.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.withdraw(id, error.clone(), to);
        }
    }

    pub(super) fn receive(
        &mut self,
        from: usize,
        body: Body,
        exchange: &mut Exchange,
    ) -> Result<(), String> {
        let is_parting = matches!(self.phase, Phase::Parting(..));
        match body {
            Body::Abort(cause) => Err(cause),
            Body::Hello { size, allowance, address, .. } => {
                self.agree_on(size)?;
                let named = address.map(|(address, incarnation)| Peer { address, incarnation });
                if !self.channels.contains_key(&from) {
                    let peer = self.peers.get(from).copied().or(named).filter(|_| from < size);
                    let peer = peer.ok_or_else(|| misbehaved(from, "a greeting from nowhere"))?;
                    self.greet(from, peer, exchange);
                    if is_parting {
                        self.bid_farewell(from, exchange);
                    }
                }
                self.take_message_record(from, Body::Credit(allowance), exchange)
            }
            _ if !self.channels.contains_key(&from) => Err(misbehaved(from, "no greeting")),
            Body::Bye => {
                self.channel(from, exchange).has_left = true;
                self.withdraw_all(|it| it.source == Some(from), &Error::Left(from), exchange);
                self.return_letters(from, exchange)?;
                self.check_collective_needs(from)
            }
            Body::Closing => {
                self.channel(from, exchange).is_closing = true;
                self.return_letters(from, exchange)
            }
            _ if is_parting => Ok(()),
            Body::Ready => {
                self.channel(from, exchange).ready += 1;
                exchange.has_output = true;
                Ok(())
            }
            Body::Block(offset, bytes) => self.take_block(from, offset, &bytes),
            _ => self.take_message_record(from, body, exchange),
        }
    }

    /// Does whatever the last step has made possible.
    pub(super) fn advance(&mut self, exchange: &mut Exchange) -> Result<(), String> {
        self.advance_collectives(exchange)?;
        if let Phase::Finishing(id) = self.phase
            && self.operations.len() == 1
        {
            self.phase = Phase::Parting(id, Vec::new());
            for rank in self.channels.keys().copied().collect::<Vec<_>>() {
                self.bid_farewell(rank, exchange);
            }
        }
        Ok(())
    }

    /// Once a peer has this, it will not take this engine's stopping for a failure. So even one
    /// that has left gets it: it may still be waiting to hear that its own farewell arrived.
    fn bid_farewell(&mut self, rank: usize, exchange: &mut Exchange) {
        if let Phase::Parting(id, awaited) = &mut self.phase {
            let peer = self.channels[&rank].peer;
            awaited.push(peer);
            exchange.send(peer, self.seat.record(rank, Body::Bye), Some(*id));
        }
    }

    pub(super) fn acknowledged(&mut self, peer: Peer, receipt: u64) {
        if let Phase::Parting(id, awaited) = &mut self.phase
            && *id == receipt
            && let Some(position) = awaited.iter().position(|&it| it == peer)
        {
            awaited.swap_remove(position);
        }
    }

    pub(super) fn broken(&mut self, peer: Peer, cause: &str) -> Result<(), String> {
        if let Phase::Parting(_, awaited) = &mut self.phase
            && awaited.extract_if(.., |it| *it == peer).count() == 0
        {
            return Ok(());
        }
        match self.channels.iter().find(|(_, it)| it.peer == peer && !it.has_left) {
            Some((rank, _)) => Err(format!(
                "rank {} lost rank {rank} at {}: {cause}",
                self.seat.rank, peer.address
            )),
            None => Ok(()),
        }
    }

    pub(super) fn expire(&mut self, now: Instant, exchange: &mut Exchange) -> Result<(), String> {
        let (rank, timeout) = (self.seat.rank, self.timeout());
        let is_deserted = self.contacts().next().is_none();
        match &mut self.phase {
            Phase::Expected(deadline) if now >= *deadline => {
                return Err(format!("rank {rank} did not join in time"));
            }
            // Nobody is left to abort it, however long the timeout.
            Phase::Expected(deadline) if is_deserted => {
                *deadline = (now + REMEMBERED_FOR).min(*deadline)
            }
            _ => {}
        }
        let late = self.operations.iter().filter(|(_, (_, deadline))| now >= *deadline);
        for (id, kind) in late.map(|(&id, &(kind, _))| (id, kind)).collect::<Vec<_>>() {
            let what = match kind {
                Kind::Send(to) => format!("send to rank {to}"),
                Kind::Receive(pattern) => format!("receive {pattern}"),
                Kind::Probe(pattern) => format!("probe {pattern}"),
                Kind::Collective(name) => name.into(),
                Kind::Close => "close".into(),
            };
            let cause = format!("rank {rank}'s {what} did not finish within {timeout:?}");
            if !self.withdraw(id, Error::TimedOut(cause.clone()), exchange) {
                self.finish(id, Err(Error::TimedOut(cause.clone())), exchange);
                return Err(cause);
            }
        }
        Ok(())
    }

    /// Gives back what the member holds. If the group has failed, it passes that on along more
    /// paths than a few lost members can cut.
    pub(super) fn end(self, failure: Option<&str>, exchange: &mut Exchange) {
        exchange.promised -= self.channels.values().map(Channel::allowance).sum::<usize>();
        let result = failure.map_or(Ok(Outcome::Done), |cause| Err(Error::Failed(cause.into())));
        self.operations.keys().for_each(|&id| exchange.finish(id, result.clone()));
        let Some(cause) = failure else { return };
        let far = (0..rounds(self.peers.len())).map(|round| self.ahead(1 << round));
        for rank in far.chain(self.channels.keys().copied()).collect::<BTreeSet<_>>() {
            let peer = self.channels.get(&rank).map_or_else(|| self.peers[rank], |it| it.peer);
            exchange.send(peer, self.seat.record(rank, Body::Abort(cause.into())), None);
        }
    }
}

fn millis(timeout: Duration) -> u32 {
    timeout.as_millis().try_into().unwrap_or(u32::MAX)
}
