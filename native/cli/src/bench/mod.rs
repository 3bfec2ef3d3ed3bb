//! `faro bench`: measures the engine between processes, with every byte verified.

mod barrier;
mod fetch;
mod latency;
mod multicast;
mod peers;
mod progress;
mod roster;
mod shuffle;
mod team;
mod times;

use std::fmt::Display;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand, value_parser};
use faro_collective::Options;
use faro_engine::Config;
pub use roster::Absent;
use roster::Roster;
use serde::Serialize;
use team::Team;

use crate::wire::Wire;

/// How much longer than the measurement a process may be kept waiting.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Subcommand)]
pub enum Benchmark {
    /// Throughput: reduce tasks that each fetch one block from every map. With --peers, all to all
    #[command(after_help = "Examples:
  faro bench fetch --block-size 1k --transport fabric --provider tcp --json
  faro bench fetch --transport fabric --peers peers.txt --rank 0")]
    Fetch(fetch::Options),
    /// Latency: one block at a time. With --peers, rank 0 fetches from each other rank in turn
    #[command(after_help = "Example:\n  faro bench latency --seconds 1")]
    Latency(latency::Options),
    /// One message from rank 0 to all, beside one copy of it to rank 1
    #[command(
        after_help = "Example:\n  faro bench multicast --size 16m --schedule chain --members 8"
    )]
    Multicast(multicast::Options),
    /// A barrier and an all-gather, beside a round trip
    #[command(after_help = "Example:\n  faro bench barrier --peers peers.txt --rank 3")]
    Barrier(barrier::Options),
}

impl Benchmark {
    pub fn run(self) -> Result<()> {
        let usual = Options::default();
        match &self {
            Self::Fetch(it) => {
                let settings = format!("fetch --block-size {}", it.block_size);
                it.run.report(2, settings, usual, |team| {
                    // More than the CPU's caches, less than memory.
                    fetch::measure(team, 256 << 20, it.block_size, it.tasks, it.run.seconds)
                })
            }
            Self::Latency(it) => {
                let settings = format!("latency --block-size {}", it.block_size);
                it.run.report(2, settings, usual, |team| latency::measure(it, team))
            }
            Self::Multicast(it) => {
                let multicast::Options { size, schedule, block_size, .. } = *it;
                let settings = format!("multicast --size {size} --schedule {schedule}");
                let options = Options { schedule, block_size, ..usual };
                it.run.report(it.members.members, settings, options, |team| {
                    multicast::measure(it, team)
                })
            }
            Self::Barrier(it) => {
                it.run.report(it.members.members, "barrier".into(), usual, |team| {
                    barrier::measure(it, team)
                })
            }
        }
    }
}

/// Fetches for a second from a process at `other` that does the same, and says how that went.
pub fn exchange(
    config: Config,
    encrypt: bool,
    own: SocketAddr,
    other: SocketAddr,
) -> Result<String> {
    let (roster, settings) = (Roster::of_two(own, other), "doctor".into());
    let team = Team::assemble(roster, config, encrypt, settings, Options::default())?;
    let report =
        team.run(|team| fetch::measure(team, 16 << 20, 1 << 20, 2, Duration::from_secs(1)))?;
    Ok(report.headline())
}

#[derive(Args)]
#[group(skip)]
struct Members {
    /// How many processes to run on this host
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(2..=64), conflicts_with = "peers")]
    members: u16,
}

/// What every benchmark takes.
#[derive(Args)]
struct Run {
    #[command(flatten)]
    wire: Wire,
    #[command(flatten)]
    roster: roster::Options,
    /// How long to measure for
    #[arg(long, default_value = "3", value_parser = seconds)]
    seconds: Duration,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Run {
    /// Without a peers file, `size` processes take part. They must all have the same `settings`.
    fn report<R: Display + Serialize>(
        &self,
        size: u16,
        settings: String,
        options: Options,
        measure: impl FnOnce(&Team) -> Result<R>,
    ) -> Result<()> {
        let (config, roster) = (self.wire.config(), Roster::new(&self.roster, size.into())?);
        let speaks = !roster.is_follower();
        let options = Options { timeout: self.seconds + PATIENCE, ..options };
        let team = Team::assemble(roster, config, self.wire.encrypt, settings, options)?;
        let progress = speaks.then(|| progress::start(self.seconds));
        let report = team.run(measure)?;
        drop(progress);
        if speaks {
            let text = if self.json { serde_json::to_string(&report)? } else { report.to_string() };
            writeln!(io::stdout(), "{text}")?;
        }
        Ok(())
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.001 to 86400".into())
}
