//! `faro doctor`.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use faro_engine::{Config, Engine, Finding, StartError, Transport};
use log::LevelFilter;

use crate::bench;
use crate::wire::Wire;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    wire: Wire,
    /// Also fetch verified blocks, both ways, with another host. Run the same command there, naming
    /// this host
    #[arg(long, value_name = "HOST[:PORT]")]
    peer: Option<String>,
    /// Where this host listens for the peer, and the peer's port unless that is given
    #[arg(long, default_value_t = 7348, value_parser = value_parser!(u16).range(1..))]
    port: u16,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Options {
    pub fn run(&self) -> Result<()> {
        let config = self.wire.config();
        // The report says all that the engine would log.
        log::set_max_level(LevelFilter::Off);
        let mut checkup = Engine::start(Config { fallback: true, ..config.clone() })?.examine();
        log::set_max_level(LevelFilter::Info);
        if let Some(peer) = &self.peer {
            // Sockets must not stand in for a fabric that this host would use.
            let transport =
                if checkup.transport == "fabric" { Transport::Fabric } else { config.transport };
            checkup.findings.push(self.transfer(peer, Config { transport, ..config }));
        }
        let text = if self.json { checkup.to_json() } else { checkup.to_string() };
        writeln!(io::stdout(), "{text}")?;
        ensure!(checkup.is_healthy(), "this host has problems");
        Ok(())
    }

    fn transfer(&self, peer: &str, config: Config) -> Finding {
        let outcome = match self.addresses(peer) {
            Ok((own, other)) => bench::exchange(config, self.wire.encrypt, own, other)
                .map_err(|error| (fix_for(&error), error)),
            Err(error) => {
                Err(("give --peer another host, by an address that this one reaches", error))
            }
        };
        let (found, problem) = match outcome {
            Ok(found) => (found, None),
            Err((fix, error)) => (format!("{error:#}"), Some(fix.into())),
        };
        Finding { topic: "transfer", found, problem }
    }

    /// This host's address on the way to `peer`, and the peer's.
    fn addresses(&self, peer: &str) -> Result<(SocketAddr, SocketAddr)> {
        let peer = peer.trim();
        let host = peer.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(peer);
        let found = (host, self.port).to_socket_addrs().or_else(|_| peer.to_socket_addrs());
        let other = found.ok().and_then(Iterator::min);
        let other = other.with_context(|| format!("cannot find the host {peer:?}"))?;
        ensure!(other.port() != 0 && !other.ip().is_unspecified(), "no peer can be at {other}");
        let any: IpAddr = if other.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        // Connecting sends nothing: it only picks a route.
        let route = UdpSocket::bind((any, 0))?;
        route.connect(other).with_context(|| format!("no route leads to {other}"))?;
        let own = SocketAddr::new(route.local_addr()?.ip(), self.port);
        ensure!(own != other, "{other} is this process");
        Ok((own, other))
    }
}

/// What to do about a failed exchange, which depends on how far it got.
fn fix_for(error: &anyhow::Error) -> &'static str {
    match error.downcast_ref() {
        Some(StartError::Listen(..)) => "choose a free --port, and name it in the peer's --peer",
        Some(_) => "nothing was sent: fix that on this host first",
        None if error.is::<bench::Absent>() => {
            "run the same command on both hosts, each naming the other, and let both ports through \
             the firewall"
        }
        None => {
            "the peer's port is open, so read its report too: both need the same transport, provider \
             and FARO_BENCH_SECRET, and a network that carries that transport both ways"
        }
    }
}
