//! `faro bench multicast`.

use std::fmt;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use clap::Args;
use faro_collective::{Outcome, Request, Schedule};
use faro_proto::MapId;
use faro_store::outputs::synthetic;
use serde::Serialize;

use super::team::{Route, Team};
use super::times::{Summary, Times};
use super::{Members, Run};
use crate::size;

#[derive(Args)]
pub struct Options {
    /// The size of the message, as 64m, 64MiB or 67108864
    #[arg(long, default_value = "64MiB", value_parser = size::payload)]
    pub(super) size: usize,
    /// Who passes which block to whom: binomial-pipeline, chain, tree or sequential
    #[arg(long, default_value_t = Schedule::BinomialPipeline)]
    pub(super) schedule: Schedule,
    /// The size of the blocks that are passed on
    #[arg(long, default_value_t = faro_collective::Options::default().block_size, value_parser = size::payload)]
    pub(super) block_size: usize,
    #[command(flatten)]
    pub(super) members: Members,
    #[command(flatten)]
    pub(super) run: Run,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    route: Route,
    size: usize,
    schedule: String,
    multicast: Summary,
    unicast: Summary,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { route, size, schedule, multicast, unicast } = self;
        let copies = multicast.median_micros / unicast.median_micros;
        writeln!(
            f,
            "{size} bytes reach all in the time of {copies:.2} copies: {schedule}, {route}"
        )?;
        write!(f, "  to all:    {multicast}\n  to rank 1: {unicast}")
    }
}

/// A multicast and a plain send take turns. Each lasts until a barrier shows that it has arrived.
pub fn measure(options: &Options, team: &Team) -> Result<Report> {
    let (group, began) = (&team.group, Instant::now());
    let (mut multicast, mut unicast) = (Times::default(), Times::default());
    for turn in 0.. {
        let message = synthetic::block(MapId(turn), 0, options.size);
        let own = || if team.rank() == 0 { message.clone() } else { Vec::new() };
        deliver(team, &mut multicast, &message, own(), |own| Some(group.broadcast(0, own)))?;
        deliver(team, &mut unicast, &message, own(), |own| match team.rank() {
            0 => Some(group.send(1, 0, own)),
            1 => Some(group.receive(Some(0), None)),
            _ => None,
        })?;
        if team.first(&(began.elapsed() >= options.run.seconds))? {
            break;
        }
    }
    let (multicast, unicast) = team.first(&(multicast.summary(), unicast.summary()))?;
    let (size, schedule) = (options.size, options.schedule.to_string());
    Ok(Report { route: team.route("messages.")?, size, schedule, multicast, unicast })
}

/// Times this process's `part` in moving `message`, and then compares what came with it.
fn deliver(
    team: &Team,
    times: &mut Times,
    message: &[u8],
    own: Vec<u8>,
    part: impl FnOnce(Vec<u8>) -> Option<Request>,
) -> Result<()> {
    team.group.barrier().finish()?;
    let outcome = times.time(|| {
        let outcome = part(own).map(|request| request.finish()).transpose()?;
        Ok(team.group.barrier().finish().map(|_| outcome)?)
    })?;
    // So that no process's comparing takes a core from one that is still being timed.
    team.group.barrier().finish()?;
    match outcome {
        Some(Outcome::Bytes(bytes) | Outcome::Message(_, bytes)) => {
            ensure!(bytes == message, "the message is not as it was sent");
        }
        None | Some(Outcome::Done) => {}
        Some(_) => bail!("no message came"),
    }
    Ok(())
}
