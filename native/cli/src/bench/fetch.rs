//! `faro bench fetch`.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::Result;
use clap::{Args, value_parser};
use serde::{Deserialize, Serialize};

use super::Run;
use super::shuffle::{Shape, Shuffle};
use super::team::{Route, Team};
use crate::size;

#[derive(Args)]
pub struct Options {
    /// The size of each block, as 16k, 16KiB or 16384
    #[arg(long, default_value = "16KiB", value_parser = size::payload)]
    pub(super) block_size: usize,
    /// How many reduce tasks run at once in each process that fetches
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..=256))]
    pub(super) tasks: u32,
    #[command(flatten)]
    pub(super) run: Run,
}

/// What one process fetched.
#[derive(Serialize, Deserialize)]
struct Rate {
    rank: usize,
    seconds: f64,
    bytes_per_second: f64,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    route: Route,
    #[serde(flatten)]
    shape: Shape,
    blocks_per_second: f64,
    bytes_per_second: f64,
    ranks: Vec<Rate>,
}

impl Report {
    pub fn headline(&self) -> String {
        let Shape { block_size, maps, reducers } = self.shape;
        format!(
            "{:.0} blocks/s, {:.1} MB/s: {maps} x {reducers} blocks of {block_size} bytes, {}",
            self.blocks_per_second,
            self.bytes_per_second / 1e6,
            self.route
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        for rate in self.ranks.iter().filter(|_| self.ranks.len() > 1) {
            write!(f, "\n  rank {} fetched {:.1} MB/s", rate.rank, rate.bytes_per_second / 1e6)?;
        }
        Ok(())
    }
}

/// Across hosts, every process fetches from every other. On one, the first fetches from the second.
/// A process serves up to `served` bytes, and a task fetches up to a quarter of that.
pub fn measure(
    team: &Team,
    served: usize,
    block_size: usize,
    tasks: u32,
    duration: Duration,
) -> Result<Report> {
    let (others, first) = (team.others(), team.rank() == 0);
    let maps = (served / 4 / (block_size * others.len())).clamp(1, 256);
    let reducers = (served / (maps * others.len() * block_size)).clamp(1, 512);
    let shape = Shape { block_size, maps: maps as u32, reducers: reducers as u32 };
    let servers = if team.is_across_hosts() || first { others } else { Vec::new() };
    let shuffle = Shuffle::new(team, shape, team.is_across_hosts() || !first, &servers)?;

    let (began, started) = (Instant::now(), AtomicU32::new(0));
    let task = || loop {
        let partition = started.fetch_add(1, Ordering::Relaxed) % shape.reducers;
        shuffle.fetch(&servers, 0..shape.maps, partition)?;
        if began.elapsed() >= duration {
            return anyhow::Ok(());
        }
    };
    let tasks = if servers.is_empty() { 0 } else { tasks };
    thread::scope(|scope| {
        let tasks: Vec<_> = (0..tasks).map(|_| scope.spawn(task)).collect();
        tasks.into_iter().try_for_each(|task| task.join().expect("a task does not panic"))
    })?;
    let seconds = began.elapsed().as_secs_f64();
    let bytes = f64::from(started.into_inner()) * (servers.len() * maps * shape.block_size) as f64;
    let own =
        (tasks > 0).then(|| Rate { rank: team.rank(), seconds, bytes_per_second: bytes / seconds });

    let ranks: Vec<_> = team.share(&own)?.into_iter().flatten().collect();
    let bytes_per_second: f64 = ranks.iter().map(|rate| rate.bytes_per_second).sum();
    let blocks_per_second = bytes_per_second / shape.block_size as f64;
    Ok(Report { route: team.route("")?, shape, blocks_per_second, bytes_per_second, ranks })
}
