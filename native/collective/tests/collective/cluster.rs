//! Engines that take part in groups.

#[path = "../../../engine/tests/engine/rig.rs"]
mod rig;

use std::sync::Arc;

use faro_collective::{Collectives, Error, Group, Options, Outcome, Request, Status};
use faro_engine::{Application, Config, Engine, Transport};
use faro_proto::handshake::Credentials;
pub use rig::{MIB, TRANSPORTS, eventually};

/// The default budget of these tests, and the share of it for unmatched messages.
const MEMORY: usize = 64 * MIB;
pub const MESSAGE_BUDGET: u64 = MEMORY as u64 / 32;

pub fn config(transport: Transport) -> Config {
    Config { memory: MEMORY, workers: 2, ..rig::only_by(transport) }
}

pub fn bytes(seed: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

pub fn message(request: Request) -> (Status, Vec<u8>) {
    match request.finish().unwrap() {
        Outcome::Message(status, bytes) => (status, bytes),
        other => panic!("{other:?} is no message"),
    }
}

pub fn done(request: Request) {
    assert_eq!(request.finish(), Ok(Outcome::Done));
}

/// The cause of the group's failure that `request` ends in.
pub fn failure(request: Request) -> String {
    match request.finish() {
        Err(Error::Failed(cause)) => cause,
        other => panic!("{other:?} is no failure of the group"),
    }
}

/// Starts an operation at every member, and then waits for each.
pub fn everywhere(groups: &[Group], start: impl Fn(&Group) -> Request) -> Vec<Outcome> {
    let requests: Vec<_> = groups.iter().map(start).collect();
    requests.iter().map(|request| request.finish().unwrap()).collect()
}

pub struct Node {
    pub engine: Engine,
    pub application: Arc<Application>,
    pub collectives: Collectives,
}

impl Node {
    pub fn new(config: Config, encrypt: bool) -> Self {
        let engine = Engine::start(config).unwrap();
        let application = engine.add_application("app", Credentials::new(b"secret", encrypt));
        let application = application.unwrap();
        Self {
            collectives: Collectives::start(&engine, &application).unwrap(),
            application,
            engine,
        }
    }

    pub fn count(&self, name: &str) -> u64 {
        let own = self.collectives.counters().get(name).copied();
        own.unwrap_or_else(|| self.engine.counters()[name])
    }

    pub fn assert_moved_only_by(&self, transport: Transport) {
        let moved = ["messages.socket.bytes", "messages.fabric.bytes"].map(|it| self.count(it) > 0);
        assert_eq!(moved, [transport == Transport::Socket, transport == Transport::Fabric]);
    }

    pub fn assert_holds_nothing(&self) {
        let names = ["groups", "requests", "unmatched.bytes", "unpromised.bytes"];
        let is_empty = || names.map(|it| self.count(it)) == [0, 0, 0, MESSAGE_BUDGET];
        eventually("every group is gone, with all that it held", is_empty);
    }
}

pub struct Cluster {
    pub nodes: Vec<Node>,
    transport: Transport,
}

impl Cluster {
    pub fn new(transport: Transport, nodes: usize) -> Self {
        Self::with(&config(transport), false, nodes)
    }

    pub fn with(config: &Config, encrypt: bool, nodes: usize) -> Self {
        let nodes = (0..nodes).map(|_| Node::new(config.clone(), encrypt)).collect();
        Self { nodes, transport: config.transport }
    }

    /// One of `size` ranks, which are dealt to the nodes in turn.
    pub fn join_one(&self, context: u64, size: usize, rank: usize, options: Options) -> Group {
        self.try_join(context, size, rank, options).unwrap()
    }

    pub fn try_join(
        &self,
        context: u64,
        size: usize,
        rank: usize,
        options: Options,
    ) -> Result<Group, Error> {
        let peers = self.nodes.iter().cycle().take(size).map(|node| node.engine.peer()).collect();
        self.nodes[rank % self.nodes.len()].collectives.join(context, peers, rank, options)
    }

    pub fn join_all(&self, context: u64, size: usize, options: Options) -> Vec<Group> {
        (0..size).map(|rank| self.join_one(context, size, rank, options)).collect()
    }

    pub fn join<const SIZE: usize>(&self, context: u64) -> [Group; SIZE] {
        std::array::from_fn(|rank| self.join_one(context, SIZE, rank, Options::default()))
    }

    /// Closes the groups, and checks that nothing is left and which path the bytes took.
    pub fn finish(&self, groups: &[Group]) {
        everywhere(groups, Group::close);
        for node in &self.nodes {
            node.assert_holds_nothing();
            node.assert_moved_only_by(self.transport);
        }
    }
}
