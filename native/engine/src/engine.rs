//! Starting and stopping an engine, and what its threads share.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use faro_memory::{Budget, Pool};
use faro_proto::chunk::CHUNK_SIZE;
use faro_proto::handshake::{Credentials, MAX_NAME};
use faro_proto::responder::{Capacity, Responder, Usage};
use faro_proto::{ApplicationId, DiskId, Incarnation, RequestId, ShuffleId};
use faro_store::codec::Codec;
use faro_store::outputs::{Caches, Directories, SparkOutputs};
use parking_lot::{Mutex, RwLock};
use rustix::process::{Resource, getrlimit};

use crate::checkup::{Checkup, Facts};
use crate::counters::Counters;
use crate::downgrades::Downgrades;
use crate::fetch::Fetch;
use crate::latencies::{Latencies, Latency};
use crate::reactor::{Command, Fabric, Helm, Mailbox, Reactor};
use crate::workers::Workers;
use crate::{Application, Config, Mode, Peer, PipeUser, Plan, Reader, StartError};

/// The most data files kept open, where the descriptor limit is high.
const MAX_OPEN_FILES: u64 = 16_384;
/// A daemon may have one open request for each so many bytes of its budget.
const BUDGET_PER_REQUEST: usize = 16 << 10;

pub(crate) struct Shared {
    pub(crate) config: Config,
    pub(crate) incarnation: Incarnation,
    pub(crate) inbound: Arc<Pool>,
    pub(crate) outbound: Arc<Pool>,
    /// Whether peers may have been given write access to the inbound pool.
    pub(crate) inbound_is_exposed: bool,
    pub(crate) caches: Arc<Caches>,
    pub(crate) workers: Arc<Workers>,
    pub(crate) mailbox: Mailbox,
    pub(crate) helm: Helm,
    pub(crate) pipe_user: OnceLock<(Arc<Application>, Arc<dyn PipeUser>)>,
    pub(crate) applications: RwLock<HashMap<String, Arc<Application>>>,
    pub(crate) counters: Counters,
    pub(crate) latencies: Latencies,
    pub(crate) downgrades: Downgrades,
    /// How many fetches are open. They share the inbound pool evenly.
    pub(crate) fetches: AtomicUsize,
    pub(crate) stopped: AtomicBool,
    ids: AtomicU64,
}

impl Shared {
    pub(crate) fn new_request(&self) -> RequestId {
        RequestId(self.ids.fetch_add(1, Ordering::Relaxed))
    }

    /// Logs, counts and keeps the reason for doing `what` without the fabric.
    pub(crate) fn downgraded(&self, level: log::Level, what: &str, cause: &str) {
        let reason = format!("{what}, not the fabric: {cause}");
        log::log!(level, "{reason}");
        self.counters.downgrades.add(1);
        self.downgrades.note(reason);
    }
}

/// A running engine. Dropping it stops it.
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
    address: SocketAddr,
    description: String,
    /// Why the fabric did not open, if it was tried and did not.
    fabric_failure: Option<String>,
    reactor: Mutex<Option<JoinHandle<()>>>,
}

impl Engine {
    /// Starts listening, and opens the fabric if the settings and the host call for it.
    pub fn start(config: Config) -> Result<Self, StartError> {
        Self::start_after(config, |_| ())
    }

    /// The same, but peers that connect are left waiting until `prepare` has returned.
    pub fn start_after(config: Config, prepare: impl FnOnce(&Self)) -> Result<Self, StartError> {
        if !Config::WORKERS.contains(&config.workers) {
            return Err(StartError::Workers(config.workers));
        }
        let mut budget = Budget::split(config.memory, CHUNK_SIZE)?;
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4;
        let mut capacity = Capacity::UNLIMITED;
        if let Mode::Daemon { share } = config.mode {
            budget = budget.for_serving();
            let (requests, links) = (config.memory / BUDGET_PER_REQUEST, 2 * descriptors as usize);
            capacity = Capacity { share, slots: budget.outbound_slots, requests, links };
        }
        let fabric = Fabric::settings(&config);
        // Half is kept for the private copies that encrypted chunks are opened in.
        let inbound_slots = budget.inbound_slots / if fabric.is_some() { 2 } else { 1 };
        let poll = mio::Poll::new()?;
        let (mailbox, commands) = Mailbox::new(&poll)?;
        let shared = Arc::new(Shared {
            incarnation: Incarnation(fastrand::u64(..)),
            inbound: Pool::new(inbound_slots, CHUNK_SIZE)?,
            outbound: Pool::new(budget.outbound_slots, CHUNK_SIZE)?,
            inbound_is_exposed: fabric.is_some(),
            caches: Arc::new(Caches::new(&budget, descriptors.min(MAX_OPEN_FILES) as usize)?),
            workers: Workers::new(config.workers, budget.outbound_slots / 2),
            mailbox,
            helm: Helm::default(),
            pipe_user: OnceLock::new(),
            applications: RwLock::default(),
            counters: Counters::default(),
            latencies: Latencies::default(),
            downgrades: Downgrades::default(),
            fetches: AtomicUsize::new(0),
            stopped: AtomicBool::new(false),
            ids: AtomicU64::new(0),
            config,
        });
        let tried = fabric.is_some();
        let fabric = Fabric::open(fabric, &shared, poll.registry())?;
        let fabric_failure = fabric.card().err().filter(|_| tried);
        let description = fabric.description();
        let responder = Responder::sharing(budget.map_set_bytes, capacity);
        let reactor = Reactor::new(Arc::clone(&shared), poll, commands, fabric, responder)?;
        let engine = Self {
            shared,
            address: reactor.address()?,
            description,
            fabric_failure,
            reactor: Mutex::new(None),
        };
        prepare(&engine);
        engine.shared.workers.start()?;
        let thread = thread::Builder::new().name("faro-reactor".into()).spawn(|| reactor.run())?;
        *engine.reactor.lock() = Some(thread);
        Ok(engine)
    }

    /// How to reach this run of this engine.
    pub fn peer(&self) -> Peer {
        Peer { address: self.address, incarnation: Some(self.shared.incarnation) }
    }

    /// The best transport that it started with, for people to read.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Looks at this host as this engine found it. This loads libfabric, if there is one.
    pub fn examine(&self) -> Checkup {
        let opened = self.shared.inbound_is_exposed.then_some(Ok(&*self.description));
        let fabric = self.fabric_failure.as_deref().map(Err).or(opened);
        Checkup::new(&self.shared.config, fabric, Facts::gather(self.address))
    }

    /// Admits peers that know an application's name and secret. If it is already here with other
    /// credentials, it keeps its executors, and the links that were opened with those close.
    pub fn add_application(
        &self,
        name: &str,
        credentials: Credentials,
    ) -> Result<Arc<Application>, String> {
        if name.len() > MAX_NAME {
            return Err(format!("an application's name may have at most {MAX_NAME} bytes"));
        }
        let mut applications = self.shared.applications.write();
        let earlier = applications.get(name).cloned();
        if let Some(same) = earlier.as_ref().filter(|it| it.credentials == credentials) {
            return Ok(Arc::clone(same));
        }
        let id = ApplicationId(self.shared.ids.fetch_add(1, Ordering::Relaxed));
        let caches = Arc::clone(&self.shared.caches);
        let application =
            Arc::new(Application::new(id, name.into(), credentials, caches, earlier.as_deref()));
        applications.insert(name.to_owned(), Arc::clone(&application));
        earlier.inspect(|earlier| self.shared.mailbox.send(Command::Dismiss(earlier.id)));
        Ok(application)
    }

    /// Closes the links on which an application is served, and drops all that is cached for it.
    pub fn remove_application(&self, name: &str) {
        let Some(application) = self.shared.applications.write().remove(name) else { return };
        self.shared.mailbox.send(Command::Dismiss(application.id));
        application.forget(None);
    }

    /// What each application holds and has been given, unless the reactor takes over `patience`.
    pub fn usage(&self, patience: Duration) -> Option<BTreeMap<String, Usage>> {
        let (names, ids): (Vec<_>, _) =
            self.shared.applications.read().values().map(|it| (it.name.clone(), it.id)).unzip();
        let (reply, usage) = crossbeam_channel::bounded(1);
        self.shared.mailbox.send(Command::Report(ids, reply));
        Some(names.into_iter().zip(usage.recv_timeout(patience).ok()?).collect())
    }

    /// This engine's caches, for map outputs that are on `disks`.
    pub fn caches_for(&self, disks: impl Iterator<Item = DiskId>) -> Arc<Caches> {
        disks.for_each(|disk| self.shared.workers.add_disk(disk));
        Arc::clone(&self.shared.caches)
    }

    /// Spark's files under `directories`, read through this engine's caches.
    pub fn spark_outputs(&self, directories: Directories) -> Arc<SparkOutputs> {
        let caches = self.caches_for(directories.disks());
        Arc::new(SparkOutputs::new(directories, caches))
    }

    /// Starts fetching the blocks of `plan`, to be decoded with `codec` if there is one.
    pub fn read(
        &self,
        application: &Arc<Application>,
        plan: Plan,
        codec: Option<Codec>,
    ) -> Result<Reader, String> {
        if self.shared.config.mode != Mode::Peer {
            return Err("a daemon has no memory to fetch into".into());
        }
        Ok(Reader::new(Fetch::new(Arc::clone(&self.shared), Arc::clone(application), plan)?, codec))
    }

    /// Drops all that is cached for a shuffle.
    pub fn forget(&self, application: &Application, shuffle: ShuffleId) {
        application.forget(Some(shuffle));
        self.shared.mailbox.send(Command::Forget(application.id, shuffle));
    }

    /// The engine's counts and levels, by name.
    pub fn counters(&self) -> BTreeMap<&'static str, u64> {
        let Shared { inbound, outbound, caches, counters, fetches, .. } = &*self.shared;
        let in_use = |pool: &Pool| (pool.capacity() - pool.available()) as u64;
        let memory = |slots: u64| slots * CHUNK_SIZE as u64 + caches.index_bytes();
        let levels = [
            ("memory.used", memory(in_use(inbound) + in_use(outbound))),
            ("memory.peak", memory((inbound.most_taken() + outbound.most_taken()) as u64)),
            ("memory.budget", self.shared.config.memory as u64),
            ("slots.inUse", in_use(inbound) + in_use(outbound)),
            ("files.open", caches.open_files() as u64),
            ("index.bytes", caches.index_bytes()),
            ("readers", fetches.load(Ordering::Relaxed) as u64),
        ];
        counters.snapshot().chain(levels).collect()
    }

    /// At most `count` of the peers that it has fetched from, slowest first.
    pub fn slowest_peers(&self, count: usize) -> Vec<Latency> {
        self.shared.latencies.slowest(count)
    }

    /// The latest reasons for using sockets in place of the fabric, and when each last held.
    pub fn downgrades(&self) -> Vec<(String, SystemTime)> {
        self.shared.downgrades.latest()
    }

    /// Closes every link and the fabric, and ends the threads. Open readers fail. It waits for no
    /// peer, and can be called again.
    pub fn stop(&self) {
        let mut reactor = self.reactor.lock();
        self.shared.stopped.store(true, Ordering::SeqCst);
        self.shared.mailbox.send(Command::Wake);
        if reactor.take().is_some_and(|thread| thread.join().is_err()) {
            log::error!("the reactor panicked while stopping");
        }
        self.shared.workers.stop();
        self.shared.caches.close_files();
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.stop();
    }
}
