//! Endpoints with their pools, driven as the reactor drives them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, iter};

use faro_memory::{Pool, Slot};
use faro_transport::fabric::{Config, Endpoint, Error, Event, Sleep, Target};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

pub const SLOT: usize = 256 << 10;
pub const PAGE: usize = 4096;
/// Only a test that is failing waits this long.
pub const DEADLINE: Duration = Duration::from_secs(30);
/// Longer than an endpoint waits for a peer.
pub const MUCH_LATER: Duration = Duration::from_secs(10);

pub fn config() -> Config {
    let address = env::var("FARO_TEST_ADDRESS").unwrap_or("127.0.0.1".into());
    Config {
        provider: env::var("FARO_TEST_PROVIDER").unwrap_or("tcp".into()),
        address: Some(address.parse().unwrap()),
    }
}

/// Whether a device moves the bytes, with no help from the process that they go to.
pub fn rdma_is_tested() -> bool {
    config().provider != "tcp"
}

/// An endpoint, its pools, and all that it has reported.
pub struct Node {
    pub endpoint: Endpoint<u32>,
    /// Every inbound slot, in order.
    pub inbox: Vec<Slot>,
    pub outbound: Arc<Pool>,
    pub landed: Vec<u32>,
    pub written: Vec<(u32, Result<(), Error>)>,
}

impl Node {
    pub fn new(slots: usize, slot_size: usize) -> Self {
        Self::open(&config(), slots, slot_size).unwrap()
    }

    pub fn open(config: &Config, slots: usize, slot_size: usize) -> Result<Self, Error> {
        let [inbound, outbound] = [(); 2].map(|()| Pool::new(slots, slot_size).unwrap());
        let endpoint = Endpoint::open(config, &inbound, &outbound)?;
        let inbox = iter::from_fn(|| inbound.take()).collect();
        Ok(Self { endpoint, inbox, outbound, landed: Vec::new(), written: Vec::new() })
    }

    pub fn target(&mut self, other: &Self) -> Target {
        self.endpoint.target(other.endpoint.card()).unwrap()
    }

    /// Writes `length` bytes of `tag`'s pattern, with `tag` as the context too.
    pub fn write(&mut self, to: Target, length: usize, offset: usize, tag: u32) {
        let mut slot = self.outbound.take().unwrap();
        slot[..length].copy_from_slice(&pattern(tag, length));
        self.endpoint.write(to, slot, length, offset, tag, tag);
    }

    pub fn progress(&mut self, now: Instant) {
        let mut events = Vec::new();
        self.endpoint.progress(now, &mut events).unwrap();
        for event in events {
            match event {
                Event::Landed { tag } => self.landed.push(tag),
                Event::Written { context, result } => self.written.push((context, result)),
            }
        }
    }

    pub fn assert_all_written(&self, count: usize) {
        let contexts: HashSet<_> = self.written.iter().map(|(context, _)| context).collect();
        assert_eq!((self.written.len(), contexts.len()), (count, count));
        assert!(self.written.iter().all(|(_, result)| result.is_ok()), "{:?}", self.written);
        assert_eq!(self.outbound.available(), self.outbound.capacity());
    }

    /// Probes `to` until the probe has left, which takes a connection.
    pub fn connect(&mut self, to: Target) {
        self.endpoint.probe(to, 0, 0);
        drive([&mut *self], |[node]| !node.written.is_empty());
        self.written.pop().unwrap().1.unwrap();
    }
}

pub fn pattern(tag: u32, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(tag.into()).fill(&mut bytes);
    bytes
}

/// Runs the nodes until `done`. Like the reactor, it polls by edge and sleeps as long as it is
/// allowed to, so a lost wake-up fails the test.
pub fn drive<const N: usize>(
    mut nodes: [&mut Node; N],
    mut done: impl FnMut(&mut [&mut Node; N]) -> bool,
) {
    let (mut poll, mut ready) = (Poll::new().unwrap(), Events::with_capacity(N));
    for descriptor in nodes.iter().filter_map(|node| node.endpoint.descriptor()) {
        poll.registry().register(&mut SourceFd(&descriptor), Token(0), Interest::READABLE).unwrap();
    }
    let deadline = Instant::now() + DEADLINE;
    loop {
        nodes.iter_mut().for_each(|node| node.progress(Instant::now()));
        if done(&mut nodes) {
            return;
        }
        let pauses = nodes.iter_mut().map(|node| match node.endpoint.before_sleep() {
            Sleep::OnDescriptor => DEADLINE,
            Sleep::AtMost(pause) => pause,
        });
        if let Err(error) = poll.poll(&mut ready, pauses.min()) {
            assert_eq!(error.kind(), std::io::ErrorKind::Interrupted);
        }
        assert!(Instant::now() < deadline, "the endpoints stalled");
    }
}
