//! The reactor's work on the fabric: opening it, writing to it, and reopening it to get slots back.

use std::mem;
use std::time::{Duration, Instant};

use faro_memory::Slot;
use faro_proto::{LinkId, Tag};
use faro_transport::fabric::{self, Endpoint, Event, Sleep};
use mio::unix::SourceFd;
use mio::{Interest, Registry};

use super::links::{Entry, Role};
use super::{FABRIC, Reactor};
use crate::engine::Shared;
use crate::{Config, StartError, Transport};

/// How long after a failed reopening the next is tried.
const REOPEN_PAUSE: Duration = Duration::from_secs(10);
/// How many probes may be under way for one link. They need no slot, so nothing else bounds them.
const MAX_PROBES: usize = 64;

/// What a write was for.
pub(super) enum Write {
    Served {
        link: LinkId,
        probe: Tag,
        /// For a chunk, its link's era.
        era: Option<u64>,
    },
    Records {
        link: LinkId,
        era: u64,
    },
}

pub(crate) struct Fabric {
    /// Present if the fabric worked at the start.
    settings: Option<fabric::Config>,
    /// Or why there is none.
    pub(super) endpoint: Result<Endpoint<Write>, String>,
    opened: Instant,
    events: Vec<Event<Write>>,
}

impl Fabric {
    /// What to open, if anything. `auto` leaves libfabric unloaded on a host with no use for it.
    pub(crate) fn settings(config: &Config) -> Option<fabric::Config> {
        let is_tcp = config.provider == "tcp";
        let wanted = match config.transport {
            Transport::Auto => is_tcp || fabric::rdma_port_is_active(),
            transport => transport == Transport::Fabric,
        };
        let address = config.fabric_address.or(is_tcp.then_some(config.address));
        wanted.then(|| fabric::Config { provider: config.provider.clone(), address })
    }

    pub(crate) fn open(
        mut settings: Option<fabric::Config>,
        shared: &Shared,
        registry: &Registry,
    ) -> Result<Self, StartError> {
        let required = shared.config.transport == Transport::Fabric && !shared.config.fallback;
        let endpoint =
            match settings.as_ref().map(|settings| open_endpoint(settings, shared, registry)) {
                Some(Ok(endpoint)) => Ok(endpoint),
                Some(Err(error)) if required => return Err(StartError::Fabric(error)),
                Some(Err(error)) => {
                    shared.downgraded(log::Level::Warn, "using sockets", &error.to_string());
                    settings = None;
                    Err(error.to_string())
                }
                None => Err("it has no active RDMA port, or is set to use sockets".into()),
            };
        Ok(Self { settings, endpoint, opened: Instant::now(), events: Vec::new() })
    }

    pub(crate) fn description(&self) -> String {
        self.endpoint
            .as_ref()
            .map_or("socket".into(), |it| format!("fabric ({})", it.description()))
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.settings.is_some()
    }

    pub(crate) fn card(&self) -> Result<Vec<u8>, String> {
        self.endpoint.as_ref().map(|endpoint| endpoint.card().to_vec()).map_err(Clone::clone)
    }

    /// How long the reactor may sleep.
    pub(super) fn before_sleep(&mut self) -> Duration {
        match self.endpoint.as_mut().map(Endpoint::before_sleep) {
            Ok(Sleep::AtMost(limit)) => limit,
            _ => Duration::MAX,
        }
    }
}

fn open_endpoint(
    settings: &fabric::Config,
    shared: &Shared,
    registry: &Registry,
) -> Result<Endpoint<Write>, fabric::Error> {
    let endpoint = Endpoint::open(settings, &shared.inbound, &shared.outbound)?;
    if let Some(descriptor) = endpoint.descriptor()
        && let Err(error) =
            registry.register(&mut SourceFd(&descriptor), FABRIC, Interest::READABLE)
    {
        log::warn!("cannot sleep on the fabric, so its chunks may wait for a timer: {error}");
    }
    Ok(endpoint)
}

impl Reactor {
    pub(super) fn write_probe(&mut self, link: LinkId, probe: Tag, card: &[u8]) {
        let Some(Entry { role: Role::Server(_, target), probes, .. }) = self.links.get(link) else {
            return;
        };
        if *probes >= MAX_PROBES {
            let cause = format!("{MAX_PROBES} probe writes are unfinished; check the RDMA network");
            return self.responder.fabric_down(link, probe, Some(cause));
        }
        let outcome =
            self.fabric.endpoint.as_mut().map_err(|cause| cause.clone()).and_then(|endpoint| {
                let to = *target.insert(endpoint.target(card).map_err(|error| error.to_string())?);
                endpoint.probe(to, probe.0, Write::Served { link, probe, era: None });
                *probes += 1;
                Ok(())
            });
        if let Err(cause) = outcome {
            self.responder.fabric_down(link, probe, Some(cause));
        }
    }

    pub(super) fn write_chunk(
        &mut self,
        link: LinkId,
        probe: Tag,
        tag: Tag,
        slot: Slot,
        length: usize,
    ) {
        if let (Some(Entry { role: Role::Server(_, Some(to)), writes, era, .. }), Ok(endpoint)) =
            (self.links.get(link), &mut self.fabric.endpoint)
        {
            *writes += 1;
            endpoint.write(
                *to,
                slot,
                length,
                tag.slot_offset(),
                tag.0,
                Write::Served { link, probe, era: Some(*era) },
            );
        }
    }

    pub(super) fn progress_fabric(&mut self) {
        let Ok(endpoint) = &mut self.fabric.endpoint else { return };
        let mut events = mem::take(&mut self.fabric.events);
        let outcome = endpoint.progress(self.now, &mut events);
        for event in events.drain(..) {
            match event {
                Event::Landed { tag } if self.landed_in_pipe(Tag(tag)) => {}
                Event::Landed { tag } => self.requester.fabric_landed(Tag(tag), self.now),
                Event::Written { context: Write::Records { link, era }, result } => {
                    self.records_written(link, era, result.err().map(|error| error.to_string()));
                }
                Event::Written { context: Write::Served { link, probe, era }, result } => {
                    match (self.links.get(link), era) {
                        (Some(entry), None) => entry.probes -= 1,
                        (Some(entry), Some(era)) if era == entry.era => {
                            entry.writes -= 1;
                            self.responder.sent(link, 1);
                        }
                        _ => {}
                    }
                    if let Err(error) = result {
                        self.responder.fabric_down(link, probe, Some(error.to_string()));
                    }
                }
            }
        }
        self.fabric.events = events;
        if let Err(error) = outcome {
            self.reopen_fabric(&error.to_string());
        }
    }

    /// Stops counting a link's unfinished writes against it. On a stalled fabric they may never
    /// finish, and would keep it from being served any other way.
    pub(super) fn write_off(&mut self, link: LinkId) {
        if let Some(entry) = self.links.get(link).filter(|entry| entry.writes > 0) {
            entry.era += 1;
            self.responder.sent(link, mem::take(&mut entry.writes));
        }
    }

    /// A slot that a lost peer or a lost write may still touch comes back only with the endpoint.
    pub(super) fn reclaim_stuck_slots(&mut self) {
        let (now, Shared { inbound, outbound, config, .. }) = (self.now, &*self.shared);
        let were_stuck = |endpoint: &Endpoint<Write>, then| {
            self.requester.stuck_slots(then) + self.pipes.stuck_slots(then) + endpoint.overdue(then)
                > 0
        };
        let cause = match &self.fabric.endpoint {
            Ok(_) if self.requester.stuck_slots(now) >= (inbound.capacity() / 4).max(1) => {
                "granted slots are stuck"
            }
            Ok(_) if self.pipes.stuck_slots(now) >= (inbound.capacity() / 8).max(1) => {
                "the slots of broken pipes are stuck"
            }
            Ok(endpoint) if endpoint.overdue(now) >= outbound.capacity() / 4 => "writes are stuck",
            Ok(endpoint)
                if now
                    .checked_sub(config.timeout)
                    .is_some_and(|then| were_stuck(endpoint, then)) =>
            {
                "slots have been stuck for the whole timeout"
            }
            Ok(endpoint) if endpoint.is_worn() => "it holds the addresses of many former peers",
            Err(_) if self.fabric.is_wanted() && now - self.fabric.opened >= REOPEN_PAUSE => {
                "it is closed"
            }
            _ => return,
        };
        self.reopen_fabric(cause);
    }

    fn reopen_fabric(&mut self, cause: &str) {
        let Some(settings) = &self.fabric.settings else { return };
        log::info!("reopening the fabric endpoint: {cause}");
        self.shared.counters.fabric_reopens.add(1);
        // The old one is closed first: there may not be lockable memory for both.
        self.fabric.endpoint = Err(String::new());
        self.fabric.endpoint = open_endpoint(settings, &self.shared, self.poll.registry())
            .map_err(|error| error.to_string());
        self.fabric.opened = self.now;
        self.requester.fabric_reopened(self.fabric.card(), self.now);
        for link in self.links.matching(|entry| entry.writes + entry.probes > 0) {
            self.write_off(link);
            self.links.get(link).into_iter().for_each(|entry| entry.probes = 0);
        }
        self.responder.fabric_reopened();
        self.reroute_pipes();
    }
}
