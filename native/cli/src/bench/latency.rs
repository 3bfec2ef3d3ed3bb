//! `faro bench latency`.

use std::fmt;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use serde::{Deserialize, Serialize};

use super::Run;
use super::shuffle::{Shape, Shuffle};
use super::team::{Route, Team};
use super::times::{Summary, Times};
use crate::size;

#[derive(Args)]
pub struct Options {
    /// The size of the block, as 1k, 1KiB or 1024
    #[arg(long, default_value = "1KiB", value_parser = size::payload)]
    pub(super) block_size: usize,
    #[command(flatten)]
    pub(super) run: Run,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    route: Route,
    block_size: usize,
    #[serde(flatten)]
    all: Summary,
    ranks: Vec<Server>,
}

#[derive(Serialize, Deserialize)]
struct Server {
    rank: usize,
    #[serde(flatten)]
    summary: Summary,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} fetches of {} bytes: {}", self.all, self.block_size, self.route)?;
        for Server { rank, summary } in self.ranks.iter().filter(|_| self.ranks.len() > 1) {
            write!(f, "\n  from rank {rank}: {summary}")?;
        }
        Ok(())
    }
}

/// The first process fetches from each of the others in turn.
pub fn measure(options: &Options, team: &Team) -> Result<Report> {
    let side = ((64 << 20) / options.block_size).isqrt().clamp(1, 16) as u32;
    let shape = Shape { block_size: options.block_size, maps: side, reducers: side };
    let servers = if team.rank() == 0 { team.others() } else { Vec::new() };
    let shuffle = Shuffle::new(team, shape, servers.is_empty(), &servers)?;
    let (mut all, mut ranks) = (Times::default(), Vec::new());
    for &server in &servers {
        let (began, mut times) = (Instant::now(), Times::default());
        for turn in (0..side * side).cycle() {
            let map = turn % side;
            times.time(|| shuffle.fetch(&[server], map..map + 1, turn / side))?;
            if began.elapsed() * servers.len() as u32 >= options.run.seconds {
                break;
            }
        }
        all.add(&times);
        ranks.push(Server { rank: server, summary: times.summary() });
    }
    let (all, ranks) = team.first(&(all.summary(), ranks))?;
    Ok(Report { route: team.route("")?, block_size: shape.block_size, all, ranks })
}
