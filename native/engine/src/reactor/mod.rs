//! The one thread that owns every link and the fabric.
//!
//! It carries events to the two state machines and does what they say. It never waits on anything
//! but its poller.

mod client;
mod fabric;
mod helm;
mod links;
mod mailbox;
mod pipes;
mod server;

use std::net::SocketAddr;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use crossbeam_channel::Receiver;
pub(crate) use fabric::Fabric;
use faro_proto::LinkId;
use faro_proto::requester::{Failure, Requester, TICK};
use faro_proto::responder::Responder;
use faro_transport::Granted;
use faro_transport::link::LinkError;
pub(crate) use helm::Helm;
use links::{Entry, Links, Role};
pub(crate) use mailbox::{Command, Mailbox};
use mio::net::TcpListener;
use mio::{Events, Poll, Token};
use pipes::Pipes;

use crate::StartError;
use crate::engine::Shared;
use crate::fetch::Reply;

const WAKER: Token = Token(usize::MAX);
const LISTENER: Token = Token(usize::MAX - 1);
const FABRIC: Token = Token(usize::MAX - 2);

/// How long the reactor keeps looking after an event. An answer often comes that soon, and waking
/// a sleeping core costs about as much.
const LINGER: Duration = Duration::from_micros(25);
/// How long a cached data file stays open at most, and with it the space of a deleted one.
const FILE_LIFETIME: Duration = Duration::from_secs(30);

pub(crate) struct Reactor {
    shared: Arc<Shared>,
    poll: Poll,
    commands: Receiver<Command>,
    listener: TcpListener,
    /// Whether connections may be waiting to be accepted.
    listener_ready: bool,
    /// Before the requester, so that it is closed before the slots that it can write are freed.
    fabric: Fabric,
    requester: Requester<Granted, Reply>,
    responder: Responder,
    pipes: Pipes,
    links: Links,
    to_read: Vec<LinkId>,
    now: Instant,
    last_event: Instant,
    last_served: Option<Instant>,
    next_look: Instant,
    last_tick: Instant,
    files_closed: Instant,
}

impl Reactor {
    pub(crate) fn new(
        shared: Arc<Shared>,
        poll: Poll,
        commands: Receiver<Command>,
        fabric: Fabric,
        responder: Responder,
    ) -> Result<Self, StartError> {
        let now = Instant::now();
        Ok(Self {
            listener: server::listen(&shared.config, poll.registry())?,
            listener_ready: false,
            requester: Requester::new(shared.config.timeout, fabric.card()),
            responder,
            pipes: Pipes::default(),
            links: Links::default(),
            to_read: Vec::new(),
            now,
            last_event: now,
            last_served: None,
            next_look: now,
            last_tick: now,
            files_closed: now,
            shared,
            poll,
            commands,
            fabric,
        })
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    pub(crate) fn run(self) {
        let shared = Arc::clone(&self.shared);
        shared.helm.own(self, &shared);
    }

    fn survive(&mut self, step: impl FnOnce(&mut Self)) {
        if panic::catch_unwind(AssertUnwindSafe(|| step(self))).is_err() {
            log::error!("the reactor hit a bug and goes on; what it was doing will time out");
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Whether it has lately had chunks to serve.
    fn is_serving(&self) -> bool {
        self.last_served.is_some_and(|then| self.now - then < TICK)
    }

    /// Whether a link has more to read than its last turn took.
    fn has_input(&self) -> bool {
        !self.to_read.is_empty()
    }

    /// Waits for events, no longer than `patience`, and deals with them. Each link may bring in
    /// `receives` frames and chunks.
    fn turn(&mut self, events: &mut Events, patience: Duration, receives: usize) {
        self.wait(events, patience);
        for event in &*events {
            let id = LinkId(event.token().0 as u64);
            if event.token() == LISTENER {
                self.listener_ready = true;
            } else if let Some(entry) = self.links.for_writing(id) {
                entry.link.became_ready(event);
                self.to_read.push(id);
            }
        }
        self.obey_all();
        self.accept();
        // A link with input left over may have a new event too, and must not gain a turn by each.
        self.to_read.sort_unstable();
        self.to_read.dedup();
        for id in mem::take(&mut self.to_read) {
            self.on_link(id, |reactor, id| reactor.read(id, receives));
        }
        self.progress_fabric();
        if self.now - self.last_tick >= TICK {
            self.tick();
        }
        self.pump_pipes();
        self.settle();
        if self.responder.has_work() {
            self.last_served = Some(self.now);
        }
        self.serve();
        self.shared.counters.links.set(self.links.len());
        self.shared.counters.map_sets_cached.set(self.responder.map_sets());
    }

    fn wait(&mut self, events: &mut Events, patience: Duration) {
        let can_serve = self.responder.has_work() && self.shared.outbound.available() > 0;
        let busy = can_serve
            || patience.is_zero()
            || self.now - self.last_event < LINGER
            || self.listener_ready
            || self.has_input();
        let timeout = if busy || !self.shared.mailbox.fall_asleep() {
            Duration::ZERO
        } else {
            self.fabric
                .before_sleep()
                .min(patience)
                .min(self.until_look())
                .min((self.last_tick + TICK).saturating_duration_since(self.now))
        };
        // A signal cuts the wait short, which does no harm.
        let _ = self.poll.poll(events, Some(timeout));
        self.shared.mailbox.woke();
        self.now = Instant::now();
        if !events.is_empty() || !self.commands.is_empty() {
            self.last_event = self.now;
        }
    }

    fn obey_all(&mut self) {
        for _ in 0..self.commands.len() {
            let Ok(command) = self.commands.try_recv() else { break };
            self.obey(command);
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Request(application, peer, ask, slots) => {
                self.request(&application, peer, ask, slots)
            }
            Command::Grant(id, slots) => self.requester.grant(id, slots, self.now),
            Command::Cancel(id) => self.requester.cancel(id, self.now),
            Command::Forget(application, shuffle) => self.responder.forget(application, shuffle),
            Command::Dismiss(application) => self.dismiss(application),
            Command::Report(applications, reply) => {
                let usage = applications.into_iter().map(|id| self.responder.usage(id));
                let _ = reply.send(usage.collect());
            }
            Command::Packed(order, outcome) => self.send_chunk(&order, outcome),
            Command::Errand(id, errand) => self.on_link(id, |reactor, id| {
                reactor.links.for_writing(id).map_or(Ok(()), |entry| entry.link.take_back(errand))
            }),
            Command::Wake => {}
        }
    }

    /// Runs `step`. If it fails or panics, that link closes and nothing else is touched.
    fn on_link(
        &mut self,
        id: LinkId,
        step: impl FnOnce(&mut Self, LinkId) -> Result<(), LinkError>,
    ) {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| step(self, id)));
        let Err(error) = outcome.unwrap_or_else(|_| Err(io::Error::other("a bug in Faro").into()))
        else {
            return;
        };
        if let (LinkError::Rejected(_) | LinkError::Violation(_), Some(entry)) =
            (&error, self.links.get(id))
        {
            log::warn!("closing the link with {}: {error}", entry.address);
            self.shared.counters.links_refused.add(1);
        }
        let failure =
            if matches!(error, LinkError::Rejected(_)) { Failure::Rejected } else { Failure::Link };
        self.close(id, &failure(error.to_string()));
    }

    fn read(&mut self, id: LinkId, receives: usize) -> Result<(), LinkError> {
        for _ in 0..receives {
            let more = match self.links.get(id).map(|entry| &entry.role) {
                Some(Role::Client(..)) => self.receive_as_client(id)?,
                Some(Role::PipeTo(_)) => self.receive_on_pipe(id)?,
                Some(Role::PipeFrom) => self.receive_from_pipe(id)?,
                Some(_) => self.receive_as_server(id)?,
                None => false,
            };
            if !more {
                return Ok(());
            }
        }
        self.to_read.push(id);
        Ok(())
    }

    fn flush(&mut self, id: LinkId) -> Result<(), LinkError> {
        let Some(Entry { link, role, .. }) = self.links.get(id) else { return Ok(()) };
        // An errand takes the count with it, and brings it back.
        let errand = link.flush()?;
        self.responder.sent(id, link.take_chunks_sent());
        if let Some(mut errand) = errand {
            let shared = Arc::clone(&self.shared);
            self.shared.workers.submit(Some(errand.disk()), role.serves(), move || {
                errand.run();
                shared.mailbox.send(Command::Errand(id, errand));
            });
        }
        Ok(())
    }

    /// Does what the state machines have asked for, and writes what that queued.
    fn settle(&mut self) {
        loop {
            if let Some(action) = self.requester.poll() {
                self.act_as_client(action);
            } else if let Some(action) = self.responder.poll() {
                self.act_as_server(action);
            } else if let Some(id) = self.links.next_to_flush() {
                self.on_link(id, Self::flush);
            } else {
                return;
            }
        }
    }

    fn close(&mut self, id: LinkId, failure: &Failure) {
        if let Some(entry) = self.links.remove(id) {
            log::debug!("closed the link with {}: {failure}", entry.address);
            self.requester.link_closed(id, failure, self.now);
            self.responder.link_closed(id);
            match entry.role {
                Role::PipeTo(peer) => self.outgoing_pipe_closed(peer, &failure.to_string()),
                _ => self.incoming_pipe_closed(id),
            }
        }
    }

    fn tick(&mut self) {
        let (now, config) = (self.now, &self.shared.config);
        self.last_tick = now;
        // Accepting stops short when descriptors run out, and no new event says when to go on.
        self.listener_ready = true;
        let patience = |entry: &Entry| match (&entry.role, entry.trusted) {
            (Role::Client(..) | Role::PipeTo(_), false) => config.connect_timeout,
            (Role::Client(..) | Role::PipeTo(_), true) => Duration::MAX,
            (_, false) => server::HANDSHAKE_TIMEOUT,
            // Longer than the client's, so that it is the client that closes an idle link.
            (_, true) => 2 * config.timeout + 2 * TICK,
        };
        let failure = Failure::NoConnection(config.connect_timeout);
        for id in self.links.matching(|entry| now - entry.heard >= patience(entry)) {
            self.close(id, &failure);
        }
        self.close_hoarding_links();
        self.requester.tick(now);
        self.tick_pipes();
        self.reclaim_stuck_slots();
        if now - self.files_closed >= FILE_LIFETIME {
            self.files_closed = now;
            let caches = Arc::clone(&self.shared.caches);
            self.shared.workers.submit(None, None, move || caches.refresh());
        }
    }
}
