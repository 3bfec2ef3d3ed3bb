//! The reactor's work on links that it opened, to fetch.

use std::io;

use faro_proto::LinkId;
use faro_proto::frame::{ClientFrame, ServerFrame, Violation};
use faro_proto::handshake::{Credentials, Dialing, Version};
use faro_proto::requester::{Action, Ask, FabricUse, Failure};
use faro_transport::Granted;
use faro_transport::link::{Link, LinkError, Received};

use super::Reactor;
use super::links::Role;
use crate::fetch::{Landed, Reply};
use crate::{Application, Peer, Transport};

impl Reactor {
    pub(super) fn request(
        &mut self,
        application: &Application,
        peer: Peer,
        ask: Ask<Reply>,
        slots: Vec<Granted>,
    ) {
        self.shared.counters.requests.add(1);
        match self
            .links
            .dialed(application.id, peer)
            .map_or_else(|| self.dial(application, peer), Ok)
        {
            Ok(link) => self.requester.request(link, ask, slots, self.now),
            Err(error) => ask.reply.send(ask.id, Err(Failure::Link(error.to_string()))),
        }
    }

    fn dial(&mut self, application: &Application, peer: Peer) -> io::Result<LinkId> {
        let Application { id, name, credentials, .. } = application;
        let no_secret = (peer.is_service() && self.shared.config.open_services)
            .then(|| credentials.without_secret());
        let credentials = no_secret.as_ref().unwrap_or(credentials);
        let (link, usage) = self.open_link(name, credentials, peer, Role::Client(*id, peer))?;
        self.requester.add_link(link, usage, self.now);
        Ok(link)
    }

    pub(super) fn open_link(
        &mut self,
        name: &str,
        credentials: &Credentials,
        peer: Peer,
        role: Role,
    ) -> io::Result<(LinkId, FabricUse)> {
        let hello = Dialing::new(Version::CURRENT, name, credentials, peer.incarnation);
        let open = |token| Link::dial(peer.address, hello, self.poll.registry(), token);
        let link = self.links.insert(role, peer.address, self.now, open)?;
        let ours = self.links.for_writing(link).and_then(|entry| entry.link.local_address().ok());
        let theirs = peer.address.ip();
        let same_host = theirs.is_loopback() || ours.is_some_and(|ours| ours.ip() == theirs);
        let config = &self.shared.config;
        let usage = match config.transport {
            Transport::Fabric if !config.fallback => FabricUse::Required,
            Transport::Auto if same_host => FabricUse::Never,
            _ if self.fabric.is_wanted() => FabricUse::Preferred,
            _ => FabricUse::Never,
        };
        Ok((link, usage))
    }

    /// Takes one thing off a link. Returns whether there was one.
    pub(super) fn receive_as_client(&mut self, id: LinkId) -> Result<bool, LinkError> {
        let Some(entry) = self.links.get(id) else { return Ok(false) };
        match entry.link.receive::<ServerFrame>()? {
            None => return Ok(false),
            Some(Received::Hello(_)) => return Err(Violation::new("a second handshake").into()),
            Some(Received::Welcome) => {
                entry.trusted = true;
                self.requester.link_up(id, self.now);
            }
            Some(Received::Frame(frame @ ServerFrame::Chunk { request, sequence, length })) => {
                if let Some(slot) = self.requester.receive(id, frame, self.now)? {
                    entry.link.expect_chunk(request, sequence, length, slot);
                }
            }
            Some(Received::Frame(frame)) => drop(self.requester.receive(id, frame, self.now)?),
            Some(Received::Chunk(request, sequence, slot)) => {
                self.requester.socket_landed(request, sequence, slot, self.now);
            }
        }
        // At once, so that a chunk is read while it is in cache and while its link still has keys.
        while let Some(action) = self.requester.poll() {
            self.act_as_client(action);
        }
        Ok(true)
    }

    pub(super) fn act_as_client(&mut self, action: Action<Granted, Reply>) {
        match action {
            Action::Send(id, frame) => {
                self.shared
                    .counters
                    .map_sets_sent
                    .add(matches!(frame, ClientFrame::MapSet(_)).into());
                self.links.send(id, &frame);
            }
            Action::Deliver(reply, request, id, result) => {
                let landed = |(Granted(slot), path)| match self.links.get(id) {
                    Some(entry) => {
                        Ok(Landed { slot, path: Some(path), cipher: entry.link.chunk_cipher() })
                    }
                    None => Err(Failure::Link(LinkError::Closed.to_string())),
                };
                reply.send(request, result.and_then(landed));
            }
            Action::Close(id, failure) => self.close(id, &failure),
            Action::Downgraded { link, cause, first } => {
                let level = if first { log::Level::Warn } else { log::Level::Debug };
                let peer =
                    self.links.get(link).map_or("a peer".into(), |it| it.address.to_string());
                self.shared.downgraded(level, &format!("fetching from {peer} by socket"), &cause);
            }
        }
    }
}
