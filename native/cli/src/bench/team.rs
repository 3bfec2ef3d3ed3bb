//! One process's part in a benchmark: its engine, and the group through which it keeps in step.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use faro_collective::{Collectives, Group, Options, Outcome};
use faro_engine::{Application, Config, Engine, Peer};
use faro_proto::handshake::Credentials;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::roster::Roster;

/// What carried the bytes.
#[derive(Serialize)]
pub struct Route {
    /// `socket`, `fabric` or `both`, by the engines' own counts.
    transport: &'static str,
    description: String,
    processes: usize,
    hosts: usize,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { processes, hosts, description, .. } = self;
        let hosts = if *hosts == 1 { "one host".into() } else { format!("{hosts} hosts") };
        write!(f, "{processes} processes on {hosts}, by {description}")
    }
}

pub struct Team {
    pub group: Group,
    pub members: Vec<Peer>,
    pub application: Arc<Application>,
    pub engine: Engine,
    encrypt: bool,
    /// Last, so that after a failure the children have been told before they are waited for.
    roster: Roster,
}

impl Team {
    /// Returns once every process has joined, with the same `settings`.
    pub fn assemble(
        mut roster: Roster,
        mut config: Config,
        encrypt: bool,
        settings: String,
        mut options: Options,
    ) -> Result<Self> {
        if let Some(peers) = roster.peers() {
            let own = peers.addresses[roster.rank];
            (config.address, config.ports) = (own.ip(), own.port()..=own.port());
            options.eager_limit = peers.switch_limit.unwrap_or(options.eager_limit);
        }
        let mut prepared = None;
        let engine = Engine::start_after(config, |engine| {
            let added = engine.add_application("bench", Credentials::new(&roster.secret, encrypt));
            let join = |it| Ok((Collectives::start(engine, &it)?, it));
            prepared = Some(added.map_err(anyhow::Error::msg).and_then(join));
        })?;
        let (collectives, application) = prepared.context("the engine was not prepared")??;
        let addresses = roster.gather(engine.peer().address)?.into_iter();
        let members: Vec<_> =
            addresses.map(|address| Peer { address, incarnation: None }).collect();
        let group = collectives.join(0, members.clone(), roster.rank, options)?;
        let team = Self { group, members, application, engine, encrypt, roster };
        let all = team.share(&settings).inspect_err(|_| team.roster.linger())?;
        if let Some(rank) = all.iter().position(|theirs| *theirs != all[0]) {
            // The others are to learn this too, and not merely that this process has gone.
            team.run(|_| Ok(()))?;
            bail!("rank 0 runs {:?}, but rank {rank} runs {:?}", all[0], all[rank]);
        }
        Ok(team)
    }

    pub fn rank(&self) -> usize {
        self.group.rank()
    }

    pub fn others(&self) -> Vec<usize> {
        (0..self.members.len()).filter(|&rank| rank != self.rank()).collect()
    }

    pub fn is_across_hosts(&self) -> bool {
        self.roster.peers().is_some()
    }

    /// Every process's `value`, by rank. None goes on before all have called this.
    pub fn share<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let Outcome::Parts(parts) = self.group.all_gather(serde_json::to_vec(value)?).finish()?
        else {
            bail!("an all-gather brought no parts");
        };
        Ok(parts.iter().map(|part| serde_json::from_slice(part)).collect::<Result<_, _>>()?)
    }

    /// Rank 0's `value`, shared likewise.
    pub fn first<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T> {
        self.share(value)?.into_iter().next().context("a group has no members")
    }

    /// The paths that have moved the bytes whose counters' names start with `prefix`.
    pub fn route(&self, prefix: &str) -> Result<Route> {
        let counters = self.engine.counters();
        let paths = ["socket", "fabric", "encrypted"];
        let all = self.share(&paths.map(|path| counters[&*format!("{prefix}{path}.bytes")]))?;
        let [socket, fabric, encrypted] = [0, 1, 2].map(|path| all.iter().any(|it| it[path] > 0));
        let (transport, mut description) = match (socket, fabric) {
            (true, false) => ("socket", "socket".to_owned()),
            (false, true) => ("fabric", self.engine.description().to_owned()),
            (true, true) => ("both", format!("socket and {}", self.engine.description())),
            (false, false) => bail!("no path moved any bytes"),
        };
        if self.encrypt {
            ensure!(encrypted, "nothing was encrypted");
            description += ", encrypted";
        }
        let hosts: HashSet<_> = self.members.iter().map(|it| it.address.ip()).collect();
        Ok(Route { transport, description, processes: self.members.len(), hosts: hosts.len() })
    }

    /// Does this process's `part`, and then waits until the others need nothing more of it.
    pub fn run<T>(self, part: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let result = part(&self).inspect_err(|error| self.group.abort(&format!("{error:#}")))?;
        self.group.close().finish()?;
        Ok(result)
    }
}
