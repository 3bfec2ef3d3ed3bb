//! Pipes that this engine opened: choosing their path, writing to them, and watching their peers.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};
use std::{io, mem};

use faro_proto::LinkId;
use faro_proto::frame::ClientFrame;
use faro_proto::pipe::{ReceiverFrame, SenderFrame, Sending};
use faro_proto::requester::{FabricUse, Failure};
use faro_transport::fabric::Target;
use faro_transport::link::{LinkError, Received};

use crate::reactor::fabric::Write;
use crate::reactor::links::Role;
use crate::reactor::{Command, Reactor};
use crate::{Outlet, Peer};

/// How long a pipe that nobody needs stays open at most. It holds one of its peer's slots.
const IDLE_LIFETIME: Duration = Duration::from_secs(10);
/// How many heartbeats may be answered while no write lands: about three and a half seconds.
const PATIENCE: u32 = 9;
/// How many writes one pipe may have under way. Later records then share a chunk.
const MAX_WRITES: usize = 4;

#[derive(Default)]
pub(super) struct Outgoing {
    sending: Sending,
    /// Missing until it is dialed.
    link: Option<(LinkId, FabricUse)>,
    /// The peer's card, while its slot is in use.
    grant: Option<(Vec<u8>, Target)>,
    /// Each with the count of records that earns it.
    receipts: VecDeque<(u64, u64)>,
    ping_is_due: bool,
    /// Answered heartbeats in a row that brought no news of the writes.
    stalls: u32,
    /// Why a write to the present slot failed, if one did.
    failure: Option<String>,
    last_heartbeat: Option<Instant>,
    idle_since: Option<Instant>,
}

impl Outlet for HashMap<Peer, Outgoing> {
    fn send(&mut self, peer: Peer, record: Vec<u8>, receipt: Option<u64>) {
        let pipe = self.entry(peer).or_default();
        pipe.sending.push(record);
        pipe.idle_since = None;
        if let Some(receipt) = receipt {
            pipe.receipts.push_back((pipe.sending.queued(), receipt));
            pipe.ping_is_due = true;
        }
    }

    fn has_room(&self, peer: Peer) -> bool {
        self.get(&peer).is_none_or(|pipe| pipe.sending.has_room())
    }
}

impl Reactor {
    /// Takes the user's records, and sends what can be sent.
    pub(in crate::reactor) fn pump_pipes(&mut self) {
        let Some((_, user)) = self.shared.pipe_user.get() else { return };
        user.fill(&mut self.pipes.outgoing);
        let mut undialed = Vec::new();
        for (&peer, pipe) in &mut self.pipes.outgoing {
            let Some((id, _)) = pipe.link else {
                undialed.push(peer);
                continue;
            };
            if !self.links.get(id).is_some_and(|entry| entry.trusted) {
                continue;
            }
            while let Some(frame) = pipe.sending.next_frame() {
                self.links.send(id, &frame);
            }
            if mem::take(&mut pipe.ping_is_due) {
                self.links.send(id, &SenderFrame::Ping(pipe.sending.queued()));
            }
            let pool = &self.shared.outbound;
            while pipe.sending.can_pack()
                && self.pipes.writes < pool.capacity() / 4
                && let (Some(entry), Some((_, target)), Ok(endpoint)) =
                    (self.links.get(id), &pipe.grant, &mut self.fabric.endpoint)
                && entry.writes < MAX_WRITES
                && let Some(mut slot) = pool.take()
                && let Some(to) = pipe.sending.pack(&mut slot, entry.link.chunk_cipher().as_deref())
            {
                entry.writes += 1;
                self.pipes.writes += 1;
                let context = Write::Records { link: id, era: entry.era };
                endpoint.write(*target, slot, to.length, to.offset, to.tag.0, context);
            }
        }
        undialed.into_iter().for_each(|peer| self.dial_pipe(peer));
    }

    fn dial_pipe(&mut self, peer: Peer) {
        let Some((application, _)) = self.shared.pipe_user.get().cloned() else { return };
        match self.open_link(&application.name, &application.credentials, peer, Role::PipeTo(peer))
        {
            Ok(link) => self.pipes.outgoing.entry(peer).or_default().link = Some(link),
            Err(error) => self.outgoing_pipe_closed(peer, &error.to_string()),
        }
    }

    fn pipe_on(&mut self, id: LinkId) -> Option<(Peer, &mut Outgoing)> {
        let Role::PipeTo(peer) = self.links.get(id)?.role else { return None };
        Some((peer, self.pipes.outgoing.get_mut(&peer)?))
    }

    /// Takes one thing off a link. Returns whether there was one.
    pub(in crate::reactor) fn receive_on_pipe(&mut self, id: LinkId) -> Result<bool, LinkError> {
        let Some(entry) = self.links.get(id) else { return Ok(false) };
        let Some(received) = entry.link.receive()? else { return Ok(false) };
        entry.heard = self.now;
        if matches!(received, Received::Welcome) {
            entry.trusted = true;
            entry.link.send(&ClientFrame::Pipe);
        }
        let user = self.pipe_user();
        let (Some((peer, pipe)), Some(user)) = (self.pipe_on(id), user) else { return Ok(false) };
        match received {
            Received::Frame(ReceiverFrame::Ack(count)) => {
                if pipe.sending.acknowledge(count)? {
                    pipe.stalls = 0;
                }
                let earned = pipe.receipts.partition_point(|&(needed, _)| needed <= count);
                pipe.receipts.drain(..earned).for_each(|(_, it)| user.acknowledged(peer, it));
            }
            Received::Frame(ReceiverFrame::Refused(cause)) => return Err(refusal(cause)),
            // These crossed this side's leaving the fabric.
            _ if pipe.sending.is_on_socket() => {}
            Received::Frame(ReceiverFrame::Grant { card, slot }) => {
                pipe.sending.use_slot(slot);
                (pipe.stalls, pipe.failure) = (0, None);
                // Writes to the old slot may never complete.
                self.write_off(id);
                self.aim_pipe(id, card)?;
            }
            Received::Frame(ReceiverFrame::NoFabric(cause)) => {
                self.leave_fabric(id, &format!("the peer says: {cause}"))?;
            }
            _ if pipe.link == Some((id, FabricUse::Never)) => {
                pipe.sending.use_socket();
                self.links.for_writing(id);
            }
            _ => self.links.send(id, &SenderFrame::Reroute { fabric: true }),
        }
        Ok(true)
    }

    fn aim_pipe(&mut self, id: LinkId, card: Vec<u8>) -> Result<(), LinkError> {
        let endpoint = self.fabric.endpoint.as_mut().map_err(|cause| cause.clone());
        match endpoint.and_then(|it| it.target(&card).map_err(|error| error.to_string())) {
            Ok(target) => {
                self.pipe_on(id)
                    .into_iter()
                    .for_each(|(_, it)| it.grant = Some((card.clone(), target)));
                Ok(())
            }
            Err(cause) => self.leave_fabric(id, &cause),
        }
    }

    /// Moves a pipe to its socket for the rest of its life, if that is allowed.
    fn leave_fabric(&mut self, id: LinkId, cause: &str) -> Result<(), LinkError> {
        let Some((peer, pipe)) = self.pipe_on(id) else { return Ok(()) };
        if pipe.link == Some((id, FabricUse::Required)) {
            return Err(refusal(Failure::NoFabric(cause.into()).to_string()));
        }
        if !pipe.sending.is_on_socket() {
            pipe.sending.use_socket();
            pipe.grant = None;
            let what = format!("sending messages to {} by socket", peer.address);
            self.shared.downgraded(log::Level::Warn, &what, cause);
            self.links.send(id, &SenderFrame::Reroute { fabric: false });
        }
        Ok(())
    }

    /// A write also fails when the peer has reopened its endpoint, and a new grant is on its way.
    /// So it is left to the heartbeats to show whether the fabric has stalled.
    pub(in crate::reactor) fn records_written(
        &mut self,
        id: LinkId,
        era: u64,
        failure: Option<String>,
    ) {
        self.pipes.writes -= 1;
        if let Some(entry) = self.links.get(id).filter(|entry| entry.era == era) {
            entry.writes -= 1;
            if let Some((_, pipe)) = self.pipe_on(id).filter(|_| failure.is_some()) {
                pipe.failure = failure;
            }
        }
    }

    pub(super) fn retarget_pipes(&mut self) {
        for id in self.links.matching(|entry| matches!(entry.role, Role::PipeTo(_))) {
            let Some((_, pipe)) = self.pipe_on(id) else { continue };
            let Some((card, _)) = pipe.grant.take() else { continue };
            if pipe.sending.awaits_landing() {
                // An old write may yet land, on top of whatever took its place.
                pipe.sending.pause();
                self.links.send(id, &SenderFrame::Reroute { fabric: true });
            } else {
                self.on_link(id, |reactor, id| reactor.aim_pipe(id, card));
            }
        }
    }

    /// Sends heartbeats, notices silent peers and stalled writes, and ends idle pipes.
    pub(in crate::reactor) fn tick_pipes(&mut self) {
        let Some(user) = self.pipe_user() else { return };
        let (now, timeout, needed) = (self.now, self.shared.config.timeout, user.tick(self.now));
        self.end_pipes(|peer, pipe| {
            pipe.idle_since.take_if(|_| needed.contains(&peer));
            !needed.contains(&peer)
                && now - *pipe.idle_since.get_or_insert(now) >= timeout.min(IDLE_LIFETIME)
        });
        for id in self.links.matching(|it| it.trusted && matches!(it.role, Role::PipeTo(_))) {
            let heard = self.links.get(id).map_or(now, |entry| entry.heard);
            let Some((_, pipe)) = self.pipe_on(id) else { continue };
            pipe.ping_is_due = true;
            let was_answered = pipe.last_heartbeat.replace(now).is_some_and(|then| heard >= then);
            pipe.stalls += u32::from(was_answered && pipe.sending.awaits_landing());
            if now - heard >= timeout {
                self.close(id, &Failure::TimedOut(timeout));
            } else if pipe.stalls > PATIENCE {
                pipe.stalls = 0;
                let what = pipe.failure.take().unwrap_or("writes do not land".into());
                let cause = format!("{what}; check the RDMA network between the hosts");
                self.on_link(id, |reactor, id| reactor.leave_fabric(id, &cause));
            }
        }
    }

    /// Ends those of the pipes with nothing under way that `is_over` picks.
    pub(super) fn end_pipes(&mut self, mut is_over: impl FnMut(Peer, &mut Outgoing) -> bool) {
        let pipes = &mut self.pipes.outgoing;
        let over = pipes.extract_if(|&peer, pipe| pipe.sending.is_empty() && is_over(peer, pipe));
        for (id, _) in over.filter_map(|(_, pipe)| pipe.link) {
            if let Some(mut entry) = self.links.remove(id) {
                entry.link.send(&SenderFrame::End);
                // If this is lost, the peer gets its slot back by reopening its endpoint.
                let _ = entry.link.flush();
            }
        }
    }

    pub(in crate::reactor) fn outgoing_pipe_closed(&mut self, peer: Peer, cause: &str) {
        self.pipes.outgoing.remove(&peer);
        self.pipe_user().into_iter().for_each(|user| user.broken(peer, cause));
        // The user may have others to tell.
        self.shared.mailbox.send(Command::Wake);
    }
}

fn refusal(cause: String) -> LinkError {
    io::Error::other(cause).into()
}
