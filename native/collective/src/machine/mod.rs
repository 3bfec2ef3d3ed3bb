//! Every group of one engine, as a state machine: calls, records and the time go in, and records
//! and results come out. It does no I/O and reads no clock.

mod matching;
mod member;
mod messages;
mod multicast;
mod note;
mod record;
mod rounds;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem;
use std::time::{Duration, Instant};

use faro_engine::{Outlet, Peer};
use faro_proto::frame::{self, Violation};
pub use matching::{Matcher, Pattern};
pub use member::MIN_ALLOWANCE;
use member::Member;
use record::{Body, Record};

use crate::{Error, Options, Outcome, Status};

/// How long a seat is remembered after its end, to answer those who come late.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
/// How many seats may be live, or remembered, before a peer's word alone makes no more.
const MAX_SEATS: usize = 1 << 16;

/// One rank of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat {
    /// Names the group.
    pub context: u64,
    /// The rank.
    pub rank: usize,
}

/// An operation to start. [`crate::Group`] describes each.
#[expect(missing_docs)]
pub enum Call {
    Send { to: usize, tag: u32, bytes: Vec<u8>, synchronous: bool },
    Receive(Pattern),
    Probe(Pattern),
    Barrier,
    AllGather(Vec<u8>),
    Broadcast { root: usize, bytes: Vec<u8> },
    Close,
}

/// Names an operation that has started.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    seat: Seat,
    id: u64,
    pub(crate) deadline: Instant,
}

/// What all members draw on, and where their records and results go.
#[derive(Default)]
struct Exchange {
    outbox: Vec<(Peer, Vec<u8>, Option<u64>)>,
    /// An entry for each operation whose result is still wanted.
    results: HashMap<u64, Option<Result<Outcome, Error>>>,
    has_results: bool,
    has_output: bool,
    /// The budget for unmatched messages, and the sum of the allowances made from it.
    budget: usize,
    promised: usize,
    ids: u64,
    sent_eager: u64,
    sent_rendezvous: u64,
    sent_blocks: u64,
}

impl Seat {
    fn record(self, to: usize, body: Body) -> Vec<u8> {
        frame::encode(&Record { context: self.context, from: self.rank, to, body })
    }
}

impl Exchange {
    fn unpromised(&self) -> usize {
        self.budget.saturating_sub(self.promised)
    }

    fn new_id(&mut self) -> u64 {
        self.ids += 1;
        self.ids
    }

    fn send(&mut self, peer: Peer, record: Vec<u8>, receipt: Option<u64>) {
        self.outbox.push((peer, record, receipt));
        self.has_output = true;
    }

    fn finish(&mut self, id: u64, result: Result<Outcome, Error>) {
        if let Some(place @ None) = self.results.get_mut(&id) {
            *place = Some(result);
            self.has_results = true;
        }
    }
}

/// A seat that is over.
struct Ended {
    /// Why the group failed, if it did.
    failure: Option<String>,
    /// Counted from the first tick at which no handle is left.
    since: Option<Instant>,
}

/// The state machine.
pub struct Machine {
    members: BTreeMap<Seat, Member>,
    ended: BTreeMap<Seat, Ended>,
    /// The seats that the user has a handle to.
    held: BTreeSet<Seat>,
    exchange: Exchange,
    stopped: bool,
}

impl Machine {
    /// `budget` bounds the bytes of unmatched messages, beyond [`MIN_ALLOWANCE`] from each sender.
    pub fn new(budget: usize) -> Self {
        Self {
            members: BTreeMap::new(),
            ended: BTreeMap::new(),
            held: BTreeSet::new(),
            exchange: Exchange { budget, ..Exchange::default() },
            stopped: false,
        }
    }

    /// Runs `step` on a live member, lets its collectives go on, and clears it away if it is over.
    fn on_member(
        &mut self,
        seat: Seat,
        step: impl FnOnce(&mut Member, &mut Exchange) -> Result<(), String>,
    ) {
        let Some(member) = self.members.get_mut(&seat) else { return };
        let exchange = &mut self.exchange;
        let failure = step(member, exchange).and_then(|()| member.advance(exchange)).err();
        if (failure.is_some() || member.has_left())
            && let Some(member) = self.members.remove(&seat)
        {
            member.end(failure.as_deref(), exchange);
            self.ended.insert(seat, Ended { failure, since: None });
        }
    }

    fn on_members(
        &mut self,
        wanted: impl Fn(&Member) -> bool,
        mut step: impl FnMut(&mut Member, &mut Exchange) -> Result<(), String>,
    ) {
        let seats = self.members.iter().filter(|(_, member)| wanted(member));
        for seat in seats.map(|(&seat, _)| seat).collect::<Vec<_>>() {
            self.on_member(seat, &mut step);
        }
    }

    /// Takes a seat, with whatever has already come for it.
    pub fn join(
        &mut self,
        seat: Seat,
        peers: Vec<Peer>,
        options: Options,
        now: Instant,
    ) -> Result<(), Error> {
        let Seat { context, rank } = seat;
        check_rank(rank, peers.len())?;
        if options.block_size == 0 || options.timeout.is_zero() {
            return Err(Error::Invalid("a block size or timeout must not be zero".into()));
        } else if self.stopped {
            return Err(Error::Failed(STOPPED.into()));
        }
        match (self.ended.get(&seat), self.members.get(&seat)) {
            (Some(Ended { failure: Some(_), .. }), _) => return self.check(seat),
            (None, member) if !member.is_some_and(Member::has_joined) => {}
            _ => return Err(Error::Invalid(format!("context {context} has had a rank {rank}"))),
        }
        self.members.entry(seat).or_insert_with(|| Member::new(seat, peers.len(), options, now));
        self.on_member(seat, |member, exchange| member.join(peers, options, exchange));
        self.check(seat).inspect(|()| _ = self.held.insert(seat))
    }

    /// Fails unless a seat can start operations.
    pub fn check(&self, seat: Seat) -> Result<(), Error> {
        match (self.members.get(&seat), self.ended.get(&seat)) {
            (Some(member), _) if !member.is_closing() => Ok(()),
            (_, Some(Ended { failure: Some(cause), .. })) => Err(Error::Failed(cause.clone())),
            _ => Err(Error::Closed),
        }
    }

    /// Starts an operation, which gets exactly one result.
    pub fn start(&mut self, seat: Seat, call: Call, now: Instant) -> Ticket {
        let id = self.exchange.new_id();
        self.exchange.results.insert(id, None);
        let deadline = self.members.get(&seat).map_or(now, |member| now + member.timeout());
        match self.check(seat).and_then(|()| self.members[&seat].validate(&call)) {
            Ok(()) => self.on_member(seat, |it, exchange| it.start(id, call, deadline, exchange)),
            Err(error) => self.exchange.finish(id, Err(error)),
        }
        Ticket { seat, id, deadline }
    }

    pub(crate) fn try_probe(&self, seat: Seat, pattern: Pattern) -> Result<Option<Status>, Error> {
        self.check(seat)?;
        let member = &self.members[&seat];
        member.validate(&Call::Probe(pattern))?;
        Ok(member.peek(pattern))
    }

    pub(crate) fn is_pending(&self, ticket: Ticket) -> bool {
        matches!(self.exchange.results.get(&ticket.id), Some(None))
    }

    /// An operation's result, if it has one or its deadline has come.
    pub fn take(&mut self, ticket: Ticket, now: Instant) -> Option<Result<Outcome, Error>> {
        if now >= ticket.deadline && self.is_pending(ticket) {
            self.on_member(ticket.seat, |member, exchange| member.expire(now, exchange));
        }
        if self.is_pending(ticket) {
            return None;
        }
        let taken = || Err(Error::Invalid("this request's result has been taken".into()));
        Some(self.exchange.results.remove(&ticket.id).flatten().unwrap_or_else(taken))
    }

    pub(crate) fn cancel(&mut self, ticket: Ticket) -> bool {
        let member = self.members.get_mut(&ticket.seat);
        member.is_some_and(|it| it.withdraw(ticket.id, Error::Closed, &mut self.exchange))
    }

    pub(crate) fn forget(&mut self, ticket: Ticket) {
        if self.exchange.results.remove(&ticket.id).is_some() {
            self.cancel(ticket);
        }
    }

    /// Fails a seat's group.
    pub fn abort(&mut self, seat: Seat, reason: &str) {
        let reason: String = reason.chars().take(1000).collect();
        self.on_member(seat, |_, _| Err(format!("rank {} aborted it: {reason}", seat.rank)));
    }

    /// The user has dropped its handle.
    pub(crate) fn release(&mut self, seat: Seat) {
        self.held.remove(&seat);
        if self.check(seat).is_ok() {
            self.abort(seat, "it was dropped without being closed");
        }
    }

    /// Takes a record. One that decodes but breaks the rules fails only its own group.
    pub fn receive(&mut self, record: &[u8], now: Instant) -> Result<(), Violation> {
        let Record { context, from, to, body } = frame::decode(record)?;
        let seat = Seat { context, rank: to };
        let is_new = !self.members.contains_key(&seat) && !self.ended.contains_key(&seat);
        if is_new && self.members.len() >= MAX_SEATS {
            return Err(Violation::new("too many groups that nobody joins"));
        }
        match (&body, self.ended.get(&seat)) {
            (&Body::Hello { address: Some((address, incarnation)), .. }, Some(ended)) => {
                let answer = ended.failure.clone().map_or(Body::Bye, Body::Abort);
                self.exchange.send(Peer { address, incarnation }, seat.record(from, answer), None);
            }
            (&Body::Hello { address: Some(_), size, timeout_millis, .. }, None) if is_new => {
                let timeout = Duration::from_millis(timeout_millis.into());
                let options = Options { timeout, ..Options::default() };
                self.members.insert(seat, Member::new(seat, size, options, now));
            }
            (Body::Abort(cause), None) if is_new && self.ended.len() < MAX_SEATS => {
                self.ended.insert(seat, Ended { failure: Some(cause.clone()), since: None });
            }
            _ => {}
        }
        self.on_member(seat, |member, exchange| member.receive(from, body, exchange));
        Ok(())
    }

    /// Hands over every short record, and as much bulk as there is room for.
    pub fn fill(&mut self, outlet: &mut dyn Outlet) {
        loop {
            let outbox = self.exchange.outbox.drain(..);
            outbox.for_each(|(peer, record, receipt)| outlet.send(peer, record, receipt));
            // A piece at a time, so that the groups take turns at a pipe.
            let mut poured = false;
            self.on_members(Member::has_bulk, |member, exchange| {
                poured |= member.pour(outlet, exchange) | member.relay(outlet, exchange);
                Ok(())
            });
            if !poured && self.exchange.outbox.is_empty() {
                self.exchange.has_output = false;
                return;
            }
        }
    }

    /// `peer` has a record that was sent with `receipt`.
    pub fn acknowledged(&mut self, peer: Peer, receipt: u64) {
        self.on_members(Member::is_closing, |member, _| {
            member.acknowledged(peer, receipt);
            Ok(())
        });
    }

    /// Records for `peer` may have been lost.
    pub fn broken(&mut self, peer: Peer, cause: &str) {
        // They would otherwise arrive by a new pipe, as if nothing were missing before them.
        self.exchange.outbox.retain(|&(to, ..)| to != peer);
        self.on_members(|_| true, |member, _| member.broken(peer, cause));
    }

    /// Enforces deadlines. Returns the peers that live members are in touch with.
    pub fn tick(&mut self, now: Instant) -> HashSet<Peer> {
        self.on_members(|_| true, |member, exchange| member.expire(now, exchange));
        self.ended.retain(|seat, ended| {
            self.held.contains(seat) || now - *ended.since.get_or_insert(now) < REMEMBERED_FOR
        });
        self.members.values().flat_map(Member::contacts).collect()
    }

    pub(crate) fn stop(&mut self) {
        self.stopped = true;
        self.on_members(|_| true, |_, _| Err(STOPPED.into()));
        self.exchange.outbox.clear();
    }

    /// Whether any operation has got its result since the last call.
    pub(crate) fn take_news(&mut self) -> bool {
        mem::take(&mut self.exchange.has_results)
    }

    /// Whether there has been more for [`Machine::fill`] since the last call of either.
    pub(crate) fn take_output_news(&mut self) -> bool {
        mem::take(&mut self.exchange.has_output)
    }

    /// Counts and levels, by name.
    pub fn counters(&self) -> BTreeMap<&'static str, u64> {
        let Exchange { results, sent_eager, sent_rendezvous, sent_blocks, .. } = &self.exchange;
        let unmatched: usize = self.members.values().map(Member::unmatched_bytes).sum();
        BTreeMap::from([
            ("groups", self.members.len() as u64),
            ("requests", results.len() as u64),
            ("unmatched.bytes", unmatched as u64),
            ("unpromised.bytes", self.exchange.unpromised() as u64),
            ("sent.eager", *sent_eager),
            ("sent.rendezvous", *sent_rendezvous),
            ("sent.blocks", *sent_blocks),
        ])
    }
}

const STOPPED: &str = "this member's engine has stopped";

fn check_rank(rank: usize, size: usize) -> Result<(), Error> {
    let error = || Error::Invalid(format!("there is no rank {rank} in a group of {size}"));
    (rank < size).then_some(()).ok_or_else(error)
}
