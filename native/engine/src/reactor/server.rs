//! The reactor's work on links that it accepted, to serve.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use faro_memory::Slot;
use faro_proto::frame::{ClientFrame, MAX_FRAME, Path, Request, Violation};
use faro_proto::handshake::{self, Version};
use faro_proto::requester::Failure;
use faro_proto::responder::{Action, Delivery, LOOK_INTERVAL, Order};
use faro_proto::{ApplicationId, LinkId};
use faro_transport::link::{Link, LinkError, Received};
use mio::net::TcpListener;
use mio::{Interest, Registry};

use super::links::{Entry, Role};
use super::{Command, LISTENER, Reactor};
use crate::packer::{Finish, Outcome, Packed, Packer};
use crate::{Config, Mode, StartError};

/// How long an accepted connection has to prove that it knows a secret.
pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How many connections may be doing so at once. Further ones are closed unanswered.
const MAX_STRANGERS: usize = 1024;
/// How many bytes of frames all of one application's links may keep in a daemon.
const MAX_FRAME_BYTES: usize = 2 * MAX_FRAME;
const ACCEPTS_PER_TURN: usize = 32;
const CHUNKS_PER_TURN: usize = 8;
/// How many packed chunks may wait on one link while outbound slots are plentiful.
const CHUNKS_PER_LINK: usize = 8;
/// Spaces out looks at many links, so that their system calls take little of the reactor's time.
const REST_PER_LINK: Duration = Duration::from_micros(50);
/// A whole cluster's reducers connect within moments of each other.
const BACKLOG: i32 = 4096;

pub(super) fn listen(config: &Config, registry: &Registry) -> Result<TcpListener, StartError> {
    let mut outcome = Err(io::Error::from(ErrorKind::InvalidInput));
    for port in config.ports.clone().rev() {
        outcome = TcpListener::bind(SocketAddr::new(config.address, port));
        if outcome.is_ok() {
            break;
        }
    }
    let mut listener =
        outcome.map_err(|error| StartError::Listen(config.address, config.ports.clone(), error))?;
    rustix::net::listen(&listener, BACKLOG).map_err(io::Error::from)?;
    registry.register(&mut listener, LISTENER, Interest::READABLE)?;
    Ok(listener)
}

impl Reactor {
    pub(super) fn accept(&mut self) {
        for _ in 0..ACCEPTS_PER_TURN {
            if !self.listener_ready {
                return;
            }
            let accepted = self.listener.accept().and_then(|(socket, address)| {
                if self.links.strangers >= MAX_STRANGERS {
                    self.shared.counters.links_refused.add(1);
                    return Ok(());
                }
                let open = |token| Link::accept(socket, self.poll.registry(), token);
                self.links.insert(Role::Stranger, address, self.now, open).map(drop)
            });
            if let Err(error) = accepted {
                self.listener_ready = false;
                if error.kind() != ErrorKind::WouldBlock {
                    log::warn!("cannot accept a connection: {error}");
                }
            }
        }
    }

    /// Takes one thing off a link. Returns whether there was one.
    pub(super) fn receive_as_server(&mut self, id: LinkId) -> Result<bool, LinkError> {
        let Some(entry) = self.links.get(id) else { return Ok(false) };
        match entry.link.receive::<ClientFrame>()? {
            None => return Ok(false),
            Some(Received::Hello(hello)) => self.answer(id, &hello)?,
            Some(Received::Frame(frame)) => {
                entry.heard = self.now;
                if !std::mem::replace(&mut entry.trusted, true) {
                    self.links.strangers -= 1;
                    if frame == ClientFrame::Pipe {
                        return self.accept_pipe(id).map(|()| true);
                    }
                }
                // Either shows that the client has given up on what was written to it before.
                if let ClientFrame::FabricOffer { .. }
                | ClientFrame::Request(Request { path: Path::Socket, .. }) = frame
                {
                    self.write_off(id);
                }
                self.responder.receive(id, frame)?;
            }
            Some(_) => return Err(Violation::new("a client that acts as a server").into()),
        }
        Ok(true)
    }

    fn answer(&mut self, id: LinkId, hello: &[u8]) -> Result<(), LinkError> {
        let (answer, outcome) =
            handshake::accept(Version::CURRENT, self.shared.incarnation, hello, |name| {
                let application = self.shared.applications.read().get(name).cloned()?;
                Some((application.credentials.clone(), application))
            });
        let Some(entry) = self.links.for_writing(id) else { return Ok(()) };
        match outcome {
            // Unanswered, because a client takes a refusal as final.
            Ok((_, application)) if !self.responder.admits_link(application.id) => {
                self.shared.counters.links_refused.add(1);
                Err(io::Error::other("its application has all the links that it may").into())
            }
            Ok((session, application)) => {
                entry.link.answer(answer, Some(session));
                self.responder.add_link(id, application.id);
                entry.role = Role::Server(application, None);
                Ok(())
            }
            Err(rejection) => {
                entry.link.answer(answer, None);
                entry.link.flush()?;
                Err(rejection.into())
            }
        }
    }

    pub(super) fn dismiss(&mut self, application: ApplicationId) {
        let failure = Failure::Link("its application has ended or has a new secret".into());
        for id in self.links.matching(|entry| entry.role.serves() == Some(application)) {
            self.close(id, &failure);
        }
        self.responder.dismiss(application);
    }

    /// Each link has its limits, but by opening many a tenant could take a daemon's memory.
    pub(super) fn close_hoarding_links(&mut self) {
        if self.shared.config.mode == Mode::Peer {
            return;
        }
        let ids = self.links.matching(|entry| entry.link.frame_bytes() > 0);
        let describe = |id| {
            let entry = self.links.get(id)?;
            Some((entry.link.frame_bytes(), entry.role.serves()?, id))
        };
        let mut holders: Vec<_> = ids.into_iter().filter_map(describe).collect();
        holders.sort_unstable();
        let mut totals = HashMap::new();
        for (bytes, application, id) in holders {
            let total = totals.entry(application).or_insert(0);
            *total += bytes;
            if *total > MAX_FRAME_BYTES {
                let excess = Violation::new("its application's links hold too many frames");
                self.on_link(id, |_, _| Err(excess.into()));
            }
        }
    }

    pub(super) fn act_as_server(&mut self, action: Action) {
        match action {
            Action::Send(id, frame) => {
                self.links.send(id, &frame);
            }
            Action::Probe(id, probe, card) => self.write_probe(id, probe, &card),
        }
    }

    /// Shows a daemon's responder what waits at this host's interface.
    fn look(&mut self) {
        if self.shared.config.mode == Mode::Peer || self.now < self.next_look {
            return;
        }
        let mut asked = 0;
        self.responder.look(|id| {
            asked += 1;
            // A link that has closed, or of which the kernel will not tell, holds nobody back.
            self.links.get(id).and_then(|entry| entry.link.flight().ok()).unwrap_or_default()
        });
        self.next_look = self.now + LOOK_INTERVAL.max(asked * REST_PER_LINK);
    }

    /// How long the reactor may sleep before it must look again.
    pub(super) fn until_look(&self) -> Duration {
        if self.responder.awaits_look() { self.next_look - self.now } else { Duration::MAX }
    }

    /// Packs and sends chunks, each before the next is read, so that it leaves from cache.
    pub(super) fn serve(&mut self) {
        self.look();
        let pool = Arc::clone(&self.shared.outbound);
        // In a daemon, each application is also held to its own share of the slots.
        let scarce = pool.capacity() / if self.shared.config.mode == Mode::Peer { 2 } else { 8 };
        for _ in 0..CHUNKS_PER_TURN {
            let limit = if pool.available() > scarce { CHUNKS_PER_LINK } else { 1 };
            let Some(slot) = self.responder.has_work().then(|| pool.take()).flatten() else {
                break;
            };
            let Some(order) = self.responder.next_order(limit) else { break };
            let wants_help =
                self.responder.may_overlap(&order, limit) && self.shared.workers.has_idle();
            if !self.pack(order, slot, wants_help) {
                self.settle();
            }
        }
        self.settle();
    }

    /// Returns whether the chunk is sent from files, which is best done for several at once.
    fn pack(&mut self, order: Order, slot: Slot, wants_help: bool) -> bool {
        let Some(Entry { link, role: Role::Server(application, _), .. }) =
            self.links.get(order.link)
        else {
            return false;
        };
        let finish = match (link.chunk_cipher(), order.path) {
            (Some(cipher), _) => Finish::Encrypted(cipher),
            (None, Path::Socket) => Finish::WithHoles,
            (None, Path::Fabric) => Finish::Plain,
        };
        let packing = application.outputs(&order.map_set.executor).map(|outputs| {
            let packer =
                Packer::new(outputs, (&order.map_set, &order.query), order.heading, finish, slot);
            if wants_help { packer.pack_briefly() } else { packer.pack_inline() }
        });
        match packing.unwrap_or_else(|refusal| Ok(Err(refusal))) {
            Ok(outcome) => {
                let has_holes = outcome.as_ref().is_ok_and(|packed| !packed.holes.is_empty());
                self.send_chunk(&order, outcome);
                has_holes
            }
            Err(unfinished) => {
                let shared = Arc::clone(&self.shared);
                unfinished.finish(&self.shared.workers, application.id, move |outcome| {
                    shared.mailbox.send(Command::Packed(order, outcome));
                });
                false
            }
        }
    }

    pub(super) fn send_chunk(&mut self, order: &Order, outcome: Outcome) {
        let next = outcome.as_ref().map(|packed| packed.next).map_err(Clone::clone);
        let (Some(delivery), Ok(Packed { slot, length, holes, .. })) =
            (self.responder.packed(order, next), outcome)
        else {
            return;
        };
        self.responder.charge(order.link, length);
        self.shared.counters.served_bytes.add(length as u64);
        self.shared
            .counters
            .sendfile_bytes
            .add(holes.iter().map(|hole| hole.bytes.len() as u64).sum());
        match delivery {
            Delivery::Socket => {
                if let Some(entry) = self.links.for_writing(order.link) {
                    entry.link.send_chunk(
                        order.heading.request,
                        order.heading.sequence,
                        slot,
                        length,
                        holes,
                    );
                }
            }
            Delivery::Fabric { slot: tag, probe } => {
                self.write_chunk(order.link, probe, tag, slot, length)
            }
        }
    }
}
