//! How the processes of a benchmark find each other: by a peers file, or as one's children.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::peers::Peers;

/// How long a process waits for the operator to start the others.
const START_UP: Duration = Duration::from_secs(300);
/// How often it looks for them meanwhile.
const POLL: Duration = Duration::from_millis(100);

/// A listed process that never listened.
#[derive(Debug)]
pub struct Absent {
    rank: usize,
    address: SocketAddr,
}

impl fmt::Display for Absent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} did not start at {}", self.rank, self.address)
    }
}

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Run across hosts: FILE has a host@port@rank line for each process. Start each with the same
    /// options and its own rank. Set FARO_BENCH_SECRET in all of them to keep others out
    #[arg(long, value_name = "FILE", requires = "rank")]
    peers: Option<PathBuf>,
    /// Which of the peers this process is
    #[arg(long, value_name = "N", requires = "peers")]
    rank: Option<usize>,
    /// Be a child of the process that writes to standard input
    #[arg(long, hide = true, conflicts_with = "peers")]
    follow: bool,
}

enum Role {
    Listed(Peers),
    /// Its children are told their secret on a pipe, so that it is on no command line.
    Leader(Vec<Follower>),
    Follower,
}

pub struct Roster {
    role: Role,
    pub rank: usize,
    pub secret: Vec<u8>,
}

impl Roster {
    /// Unless there is a peers file, the leader starts children, to make `size` processes.
    pub fn new(options: &Options, size: usize) -> Result<Self> {
        if let (Some(path), Some(rank)) = (&options.peers, options.rank) {
            let peers = Peers::read(path)?;
            if rank >= peers.addresses.len() {
                bail!(
                    "{} has ranks 0 to {}, not {rank}",
                    path.display(),
                    peers.addresses.len() - 1
                );
            }
            return Ok(Self::listed(peers, rank));
        }
        if options.follow {
            let (rank, secret) = read(io::stdin().lock())?;
            return Ok(Self { role: Role::Follower, rank, secret });
        }
        let mut secret = vec![0; 32];
        getrandom::fill(&mut secret).map_err(anyhow::Error::msg)?;
        let followers = (1..size).map(|rank| Follower::start(rank, &secret));
        Ok(Self { role: Role::Leader(followers.collect::<Result<_>>()?), rank: 0, secret })
    }

    /// The lower address is rank 0, so both sides agree.
    pub fn of_two(own: SocketAddr, other: SocketAddr) -> Self {
        let addresses = vec![own.min(other), own.max(other)];
        Self::listed(Peers { addresses, switch_limit: None }, usize::from(own > other))
    }

    fn listed(peers: Peers, rank: usize) -> Self {
        let secret = env::var_os("FARO_BENCH_SECRET").unwrap_or_default().as_bytes().to_vec();
        Self { role: Role::Listed(peers), rank, secret }
    }

    pub fn is_follower(&self) -> bool {
        matches!(self.role, Role::Follower)
    }

    pub fn peers(&self) -> Option<&Peers> {
        if let Role::Listed(peers) = &self.role { Some(peers) } else { None }
    }

    /// Every process's address, by rank, once they all listen. This one listens at `own`.
    pub fn gather(&mut self, own: SocketAddr) -> Result<Vec<SocketAddr>> {
        match &mut self.role {
            Role::Listed(peers) => {
                let deadline = Instant::now() + START_UP;
                for (rank, &address) in peers.addresses.iter().enumerate() {
                    await_listener(&address, deadline).context(Absent { rank, address })?;
                }
                Ok(peers.addresses.clone())
            }
            Role::Leader(followers) => {
                let others = followers.iter_mut().map(Follower::address);
                let all = [Ok(own)].into_iter().chain(others).collect::<Result<Vec<_>>>()?;
                followers.iter_mut().try_for_each(|follower| follower.tell(&all))?;
                Ok(all)
            }
            Role::Follower => write(io::stdout(), &own).and_then(|()| read(io::stdin().lock())),
        }
    }

    /// Gives those that are still looking for this process the time to find it. If it failed and
    /// left between two of their looks, they would wait for it to start.
    pub fn linger(&self) {
        if self.peers().is_some() {
            thread::sleep(20 * POLL);
        }
    }
}

fn await_listener(address: &SocketAddr, deadline: Instant) -> io::Result<()> {
    let mut told = false;
    loop {
        match TcpStream::connect_timeout(address, Duration::from_secs(5)) {
            Ok(_) => return Ok(()),
            Err(error) if Instant::now() >= deadline => return Err(error),
            Err(error)
                if !told && deadline - Instant::now() < START_UP - Duration::from_secs(5) =>
            {
                log::info!("waiting for {address}: {error}");
                told = true;
            }
            Err(_) => thread::sleep(POLL),
        }
    }
}

/// A child that runs this process's command. It ends when its benchmark does, or fails.
struct Follower(Child);

impl Follower {
    fn start(rank: usize, secret: &[u8]) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.args(env::args_os().skip(1)).arg("--follow");
        let mut follower = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        follower.tell(&(rank, secret)).map(|()| follower)
    }

    fn tell(&mut self, news: &impl Serialize) -> Result<()> {
        write(self.0.stdin.as_mut().context("no pipe")?, news)
    }

    fn address(&mut self) -> Result<SocketAddr> {
        read(BufReader::new(self.0.stdout.as_mut().context("no pipe")?))
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        let _ = self.0.wait();
    }
}

fn write(mut pipe: impl Write, value: &impl Serialize) -> Result<()> {
    Ok(writeln!(pipe, "{}", serde_json::to_string(value)?)?)
}

fn read<T: DeserializeOwned>(pipe: impl BufRead) -> Result<T> {
    let line = pipe.lines().next().context("another of the benchmark's processes did not start")?;
    Ok(serde_json::from_str(&line?)?)
}
