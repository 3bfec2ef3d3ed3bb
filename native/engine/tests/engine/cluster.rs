//! Engines with made-up map outputs, and fetches from them that are checked byte for byte.

#[path = "rig.rs"]
mod rig;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use faro_engine::{
    Application, Config, Engine, FetchError, HandBack, Peer, Plan, Reader, Source, Step, Transport,
};
use faro_proto::handshake::Credentials;
use faro_proto::{ChecksumAlgorithm, MapId, MapIndex, MapSet, ShuffleId};
use faro_store::outputs::{Directories, synthetic};
pub use rig::{MIB, TRANSPORTS, eventually};
use tempfile::TempDir;

pub const SHUFFLE: ShuffleId = ShuffleId(3);
pub const ADLER: Option<ChecksumAlgorithm> = Some(ChecksumAlgorithm::Adler32);
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn config(transport: Transport) -> Config {
    Config { memory: 32 * MIB, retry_wait: Duration::from_millis(50), ..rig::only_by(transport) }
}

pub struct Node {
    pub engine: Engine,
    pub application: Arc<Application>,
}

impl Node {
    pub fn new(transport: Transport) -> Self {
        Self::with(config(transport), Credentials::new(b"secret", false))
    }

    pub fn configured(config: Config) -> Self {
        Self::with(config, Credentials::new(b"secret", false))
    }

    pub fn with(config: Config, credentials: Credentials) -> Self {
        let engine = Engine::start(config).unwrap();
        Self { application: engine.add_application("app", credentials).unwrap(), engine }
    }

    /// Returns how to reach this node.
    pub fn serve(&self, files: &Files) -> Option<Peer> {
        self.application
            .add_executor(&files.executor, self.engine.spark_outputs(files.directories()));
        Some(self.engine.peer())
    }

    pub fn count(&self, name: &str) -> u64 {
        self.engine.counters()[name]
    }

    pub fn open(&self, plan: Plan) -> Reader {
        self.engine.read(&self.application, plan, None).unwrap()
    }

    pub fn assert_moved_only_by(&self, transport: Transport) {
        let moved = ["socket.bytes", "fabric.bytes"].map(|name| self.count(name) > 0);
        assert_eq!(moved, [transport == Transport::Socket, transport == Transport::Fabric]);
    }

    pub fn assert_slots_return(&self) {
        eventually("every slot returns", || self.count("slots.inUse") == 0);
    }
}

/// One executor's map outputs. Map `n` has index `n` and another id.
pub struct Files {
    pub executor: String,
    pub root: TempDir,
    pub lengths: Vec<Vec<usize>>,
    /// How many maps have files of their own. The rest are links to those, in turn.
    originals: usize,
    first_id: u64,
    checksum: Option<ChecksumAlgorithm>,
}

impl Files {
    pub fn new(
        executor: u64,
        lengths: Vec<Vec<usize>>,
        checksum: Option<ChecksumAlgorithm>,
    ) -> Self {
        let root = tempfile::tempdir().unwrap();
        let files = Self {
            executor: executor.to_string(),
            root,
            originals: lengths.len(),
            lengths,
            first_id: 100_000 * executor + 7,
            checksum,
        };
        for (map, lengths) in files.lengths.iter().enumerate() {
            synthetic::write(&files.directories(), (SHUFFLE, files.id(map)), lengths, checksum)
                .unwrap();
        }
        files
    }

    pub fn uniform(executor: u64, maps: usize, partitions: usize, length: usize) -> Self {
        Self::new(executor, vec![vec![length; partitions]; maps], ADLER)
    }

    /// Adds maps until there are `maps`, by hard links, which cost far less than files.
    pub fn repeated(mut self, maps: usize) -> Self {
        for map in self.originals..maps {
            let original = map % self.originals;
            self.lengths.push(self.lengths[original].clone());
            for suffix in ["data", "index"] {
                fs::hard_link(self.path(original, suffix), self.path(map, suffix)).unwrap();
            }
        }
        self
    }

    pub fn directories(&self) -> Directories {
        directories(self.root.path().to_owned())
    }

    pub fn id(&self, map: usize) -> MapId {
        MapId(self.first_id + map as u64)
    }

    pub fn path(&self, map: usize, suffix: &str) -> PathBuf {
        synthetic::path(&self.directories(), SHUFFLE, self.id(map), suffix)
    }
}

pub fn directories(root: PathBuf) -> Directories {
    Directories::new(vec![root.join("a"), root.join("b")], 4).unwrap()
}

/// A plan, and the blocks that it must bring, by source and number.
#[derive(Clone)]
pub struct Wanted {
    pub plan: Plan,
    pub blocks: BTreeMap<(usize, u64), (MapId, u32, usize)>,
}

impl Wanted {
    pub fn new(
        sources: &[(&Files, Option<Peer>)],
        maps: Range<u32>,
        partitions: Range<u32>,
    ) -> Self {
        let mut blocks = BTreeMap::new();
        let source = |(number, &(files, peer)): (usize, &(&Files, Option<Peer>))| {
            let (mut counts, mut total) = (Vec::new(), 0);
            for (position, map) in
                (maps.start as usize..files.lengths.len().min(maps.end as usize)).enumerate()
            {
                let before = blocks.len();
                for (block, partition) in
                    ((position * partitions.len()) as u64..).zip(partitions.clone())
                {
                    let length = files.lengths[map][partition as usize];
                    blocks.extend((length > 0).then_some((
                        (number, block),
                        (files.id(map % files.originals), partition, length),
                    )));
                    total += length as u64;
                }
                counts.push((blocks.len() - before) as u32);
            }
            let maps =
                (0..files.lengths.len()).map(|map| (MapIndex(map as u32), files.id(map))).collect();
            let map_set = MapSet { shuffle: SHUFFLE, executor: files.executor.clone(), maps };
            Source { peer, map_set, blocks: counts, estimated_bytes: total }
        };
        let plan = Plan {
            sources: sources.iter().enumerate().map(source).collect(),
            maps: MapIndex(maps.start)..MapIndex(maps.end),
            partitions: partitions.clone(),
            checksum: sources[0].0.checksum.or(ADLER),
            window: 48 * MIB,
            max_requests: usize::MAX,
            hand_back: HandBack::Never,
        };
        Self { plan, blocks }
    }

    /// The first partition of every map.
    pub fn from(files: &Files, peer: Option<Peer>) -> Self {
        Self::new(&[(files, peer)], 0..u32::MAX, 0..1)
    }

    /// Takes one block and strikes it off. Returns whether there was one.
    pub fn take(&mut self, reader: &mut Reader) -> Result<bool, FetchError> {
        let Step::Ready(place) = reader.next_block(PATIENCE)? else { return Ok(false) };
        let mut bytes = Vec::new();
        while let Step::Ready(more) = reader.fill_block(PATIENCE)? {
            bytes.extend_from_slice(more);
            let count = more.len();
            reader.consume(count);
        }
        let (map, partition, length) =
            self.blocks.remove(&place).expect("an unwanted or repeated block");
        assert!(
            bytes == synthetic::block(map, partition, length),
            "block {place:?} has other bytes"
        );
        Ok(true)
    }

    pub fn finish(mut self, reader: &mut Reader) -> Result<(), FetchError> {
        while self.take(reader)? {}
        assert!(self.blocks.is_empty(), "{} blocks are missing", self.blocks.len());
        Ok(())
    }

    pub fn fetch(&self, node: &Node) -> Result<(), FetchError> {
        self.clone().finish(&mut node.open(self.plan.clone()))
    }
}
