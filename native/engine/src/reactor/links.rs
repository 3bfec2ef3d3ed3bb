//! The table of links.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use borsh::BorshSerialize;
use faro_proto::{ApplicationId, LinkId};
use faro_transport::fabric::Target;
use faro_transport::link::Link;
use mio::Token;
use slab::Slab;

use crate::{Application, Peer};

pub(super) enum Role {
    /// This side opened it, to fetch.
    Client(ApplicationId, Peer),
    /// This side opened it, to send records.
    PipeTo(Peer),
    /// This side takes records from it.
    PipeFrom,
    /// It was accepted, and has not said hello.
    Stranger,
    /// This side serves on it.
    Server(Arc<Application>, Option<Target>),
}

impl Role {
    /// The application that is served on it.
    pub(super) fn serves(&self) -> Option<ApplicationId> {
        match self {
            Self::Server(application, _) => Some(application.id),
            _ => None,
        }
    }
}

pub(super) struct Entry {
    id: LinkId,
    pub(super) link: Link,
    pub(super) role: Role,
    pub(super) address: SocketAddr,
    /// Whether the peer has proved that it knows the secret.
    pub(super) trusted: bool,
    /// When it was opened or, once trusted, last heard from.
    pub(super) heard: Instant,
    /// Chunks written to the fabric for it that have not completed.
    pub(super) writes: usize,
    /// How often those have been written off. A write counts only in the era that it began in.
    pub(super) era: u64,
    /// Probe writes for it that have not completed.
    pub(super) probes: usize,
    /// Whether it is listed in [`Links::to_flush`].
    queued: bool,
}

#[derive(Default)]
pub(super) struct Links {
    entries: Slab<Entry>,
    dialed: HashMap<(ApplicationId, Peer), LinkId>,
    generation: u32,
    to_flush: Vec<LinkId>,
    /// Accepted links that are not trusted yet.
    pub(super) strangers: usize,
}

/// An id is a table index and a generation, so that late news of a link never reaches its successor.
fn index(id: LinkId) -> usize {
    id.0 as u32 as usize
}

impl Links {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn insert(
        &mut self,
        role: Role,
        address: SocketAddr,
        now: Instant,
        open: impl FnOnce(Token) -> io::Result<Link>,
    ) -> io::Result<LinkId> {
        self.generation = self.generation.wrapping_add(1);
        let id = LinkId(u64::from(self.generation) << 32 | self.entries.vacant_key() as u64);
        let link = open(Token(id.0 as usize))?;
        match role {
            Role::Client(application, peer) => drop(self.dialed.insert((application, peer), id)),
            Role::PipeTo(_) => {}
            _ => self.strangers += 1,
        }
        self.entries.insert(Entry {
            id,
            link,
            role,
            address,
            trusted: false,
            heard: now,
            writes: 0,
            era: 0,
            probes: 0,
            queued: false,
        });
        Ok(id)
    }

    pub(super) fn remove(&mut self, id: LinkId) -> Option<Entry> {
        self.get(id)?;
        let entry = self.entries.remove(index(id));
        match entry.role {
            Role::Client(application, peer) => drop(self.dialed.remove(&(application, peer))),
            Role::PipeTo(_) => {}
            _ => self.strangers -= usize::from(!entry.trusted),
        }
        Some(entry)
    }

    pub(super) fn get(&mut self, id: LinkId) -> Option<&mut Entry> {
        self.entries.get_mut(index(id)).filter(|entry| entry.id == id)
    }

    pub(super) fn dialed(&self, application: ApplicationId, peer: Peer) -> Option<LinkId> {
        self.dialed.get(&(application, peer)).copied()
    }

    /// The link, which will be flushed before the reactor next sleeps.
    pub(super) fn for_writing(&mut self, id: LinkId) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(index(id)).filter(|entry| entry.id == id)?;
        if !std::mem::replace(&mut entry.queued, true) {
            self.to_flush.push(id);
        }
        Some(entry)
    }

    /// Queues a frame, unless the link has closed.
    pub(super) fn send(&mut self, id: LinkId, frame: &impl BorshSerialize) {
        if let Some(entry) = self.for_writing(id) {
            entry.link.send(frame);
        }
    }

    pub(super) fn next_to_flush(&mut self) -> Option<LinkId> {
        let id = self.to_flush.pop()?;
        self.get(id).into_iter().for_each(|entry| entry.queued = false);
        Some(id)
    }

    pub(super) fn matching(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<LinkId> {
        self.entries.iter().filter(|(_, entry)| wanted(entry)).map(|(_, entry)| entry.id).collect()
    }
}
