//! An engine's settings.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use faro_memory::BudgetTooSmall;
use faro_transport::fabric;

/// How chunks should travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// On the fabric between two hosts that have one, and otherwise on sockets.
    Auto,
    /// On the fabric.
    Fabric,
    /// On sockets.
    Socket,
}

impl FromStr for Transport {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "auto" => Ok(Self::Auto),
            "fabric" => Ok(Self::Fabric),
            "socket" => Ok(Self::Socket),
            _ => Err(format!("{name:?} is not auto, fabric or socket")),
        }
    }
}

/// What an engine is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It serves and fetches, inside one application.
    Peer,
    /// It only serves, for applications that do not trust each other.
    Daemon {
        /// The percentage that one of them may hold of the slots, requests and links that the
        /// others leave.
        share: u8,
    },
}

/// What [`crate::Engine::start`] needs.
#[derive(Clone, Debug)]
pub struct Config {
    /// What it is for.
    pub mode: Mode,
    /// The address to listen on.
    pub address: IpAddr,
    /// The ports to try, from the last to the first. Port 0 is any free one.
    pub ports: RangeInclusive<u16>,
    /// How chunks should travel.
    pub transport: Transport,
    /// The libfabric provider.
    pub provider: String,
    /// The fabric's local address, if not the first active RDMA port.
    pub fabric_address: Option<IpAddr>,
    /// Whether [`Transport::Fabric`] may give way to sockets.
    pub fallback: bool,
    /// Whether nodes' daemons are dialed without the secret, because they were never given it.
    pub open_services: bool,
    /// The budget for native memory, in bytes.
    pub memory: usize,
    /// How many threads read files and encrypt. Must be within [`Config::WORKERS`].
    pub workers: usize,
    /// How long a link may take to open.
    pub connect_timeout: Duration,
    /// How long a peer may be silent, and how long an idle link stays open.
    pub timeout: Duration,
    /// How often a failed request is tried again.
    pub retries: u32,
    /// The pause before each of those tries.
    pub retry_wait: Duration,
}

impl Config {
    /// The allowed worker counts. It takes two for one sick disk not to stall the rest.
    pub const WORKERS: RangeInclusive<usize> = 2..=64;
}

impl Default for Config {
    /// Loopback only, with Spark's default timeouts and retries.
    fn default() -> Self {
        Self {
            mode: Mode::Peer,
            address: Ipv4Addr::LOCALHOST.into(),
            ports: 0..=0,
            transport: Transport::Auto,
            provider: "verbs".into(),
            fabric_address: None,
            fallback: true,
            open_services: false,
            memory: 192 << 20,
            workers: std::thread::available_parallelism().map_or(0, NonZeroUsize::get).clamp(4, 16),
            connect_timeout: Duration::from_secs(120),
            timeout: Duration::from_secs(120),
            retries: 3,
            retry_wait: Duration::from_secs(5),
        }
    }
}

/// Why an engine did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The budget is too small.
    #[error(transparent)]
    Budget(#[from] BudgetTooSmall),
    /// The worker count is not allowed.
    #[error("{0} workers is not allowed: use {min} to {max}", min = Config::WORKERS.start(), max = Config::WORKERS.end())]
    Workers(usize),
    /// No port could be listened on.
    #[error("cannot listen on {0}, ports {1:?}: {2}")]
    Listen(IpAddr, RangeInclusive<u16>, io::Error),
    /// The fabric is required and does not work.
    #[error("the fabric is required but unusable: {0}")]
    Fabric(fabric::Error),
    /// Memory, a thread or a descriptor could not be had.
    #[error("cannot start the engine: {0}")]
    System(#[from] io::Error),
}
