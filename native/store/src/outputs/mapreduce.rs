//! Map outputs as Hadoop MapReduce leaves them on a NodeManager.
//!
//! A map id is the task's number in its high 32 bits and the attempt's in the low ones.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use faro_proto::{ChecksumAlgorithm, DiskId};
use parking_lot::Mutex;
use quick_cache::unsync::Cache;

use super::cache::{Checksums, OutputKey, Page};
use super::index::PAGE;
use super::{Caches, DataFile, Extent, MapOutputs, MayWait, Place, ReadError, Wanted};
use crate::Checksum;

const DATA: &str = "file.out";
const INDEX: &str = "file.out.index";

/// An index has a segment's position, raw length and stored length for each partition, and then a
/// CRC-32. All are big-endian longs.
const FIELDS: usize = 3;
const RECORD: u64 = FIELDS as u64 * 8;
/// All of an index is read for its CRC, so this bounds the time that one takes of a worker.
const MAX_PARTITIONS: u64 = 1 << 20;
/// How many searches are remembered. One that is forgotten starts again.
const SEARCHES: usize = 4096;

/// Where a file has been looked for so far. Each disk has a turn of its own with the workers.
#[derive(Default)]
struct Search {
    tried: Vec<DiskId>,
    /// A sick disk counts only if no other has the file.
    failure: Option<ReadError>,
}

/// One job's `file.out` and `file.out.index` files, each of which may be under any root.
pub struct MapReduceOutputs {
    /// What the names of its attempts share with its own: the cluster's number, and the job's.
    number: String,
    roots: Vec<Place>,
    caches: Arc<Caches>,
    cache_id: u64,
    searches: Mutex<Cache<(OutputKey, &'static str), Search>>,
}

impl MapReduceOutputs {
    /// The outputs of `job`, as in `job_1700000000000_0001`. `roots` are its application's
    /// directories.
    pub fn new(job: &str, roots: Vec<Place>, caches: Arc<Caches>) -> Self {
        Self {
            number: job.strip_prefix("job_").unwrap_or(job).to_owned(),
            roots,
            cache_id: caches.new_executor(),
            caches,
            searches: Mutex::new(Cache::new(SEARCHES)),
        }
    }

    fn key(&self, wanted: &Wanted) -> OutputKey {
        OutputKey { executor: self.cache_id, shuffle: wanted.shuffle, map: wanted.map }
    }

    fn relative(&self, wanted: &Wanted, name: &str) -> String {
        let (task, attempt) = (wanted.map.0 >> 32, wanted.map.0 as u32);
        format!("output/attempt_{}_m_{task:06}_{attempt}/{name}", self.number)
    }

    /// Looks on the disk that it may wait on, and otherwise names the next one to try.
    fn find<T>(
        &self,
        wanted: &Wanted,
        name: &'static str,
        wait: MayWait,
        open: impl Fn(&Place) -> Result<T, ReadError>,
    ) -> Result<T, ReadError> {
        let (key, relative) = ((self.key(wanted), name), self.relative(wanted, name));
        let mut failure = None;
        for root in self.roots.iter().filter(|root| Some(root.disk()) == wait) {
            match open(&root.join(&relative)) {
                Err(ReadError::Lost { .. }) => {}
                Err(error @ ReadError::Io { .. }) => failure = Some(error),
                found => {
                    self.searches.lock().remove(&key);
                    return found;
                }
            }
        }
        let mut searches = self.searches.lock();
        let mut search = searches.remove(&key).map(|(_, search)| search).unwrap_or_default();
        search.tried.extend(wait.filter(|disk| !search.tried.contains(disk)));
        search.failure = search.failure.or(failure);
        match self.roots.iter().map(Place::disk).find(|disk| !search.tried.contains(disk)) {
            Some(next) => {
                searches.insert(key, search);
                Err(ReadError::MustWait(next))
            }
            None => Err(search.failure.unwrap_or_else(|| {
                ReadError::lost(Path::new(&relative), "no local directory has this file")
            })),
        }
    }

    fn page(&self, wanted: &Wanted, number: u32, wait: MayWait) -> Result<Arc<Page>, ReadError> {
        let key = (self.key(wanted), number, None);
        if let Some(page) = self.caches.pages.get(&key) {
            return Ok(page);
        }
        let open = |place: &Place| Ok((place.open(wait)?, place.path().to_owned()));
        let (file, path) = self.find(wanted, INDEX, wait, open)?;
        let offsets = read_page(file, &path, number)?;
        let page = Arc::new(Page { offsets, checksums: Checksums::Absent });
        self.caches.pages.insert(key, Arc::clone(&page));
        Ok(page)
    }
}

/// Verifies an index, and returns the records of one page's partitions.
fn read_page(file: File, path: &Path, page: u32) -> Result<Box<[u64]>, ReadError> {
    let io = |error| ReadError::io(path, error);
    let length = file.metadata().map_err(io)?.len();
    let partitions = length / RECORD;
    if length % RECORD != 8 || partitions > MAX_PARTITIONS {
        return Err(ReadError::lost(path, format!("no index is {length} bytes long")));
    }
    let (mut file, mut crc) = (BufReader::new(file), Checksum::new(ChecksumAlgorithm::Crc32));
    let (mut buffer, mut kept) = ([0; PAGE as usize * RECORD as usize], Box::<[u64]>::default());
    for (number, first) in (0..).zip((0..partitions).step_by(PAGE as usize)) {
        let bytes = &mut buffer[..((partitions - first).min(PAGE.into()) * RECORD) as usize];
        file.read_exact(bytes).map_err(io)?;
        crc.update(bytes);
        if page == number {
            kept = bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect();
        }
    }
    let mut recorded = [0; 8];
    file.read_exact(&mut recorded).map_err(io)?;
    if u64::from_be_bytes(recorded) != u64::from(crc.value()) {
        return Err(ReadError::lost(path, "the index does not match its CRC"));
    }
    // So that a position and a length add up to an offset that the kernel takes.
    if kept.iter().any(|&number| number > i64::MAX as u64 / 2) {
        return Err(ReadError::lost(path, "the index has an impossible position or length"));
    }
    Ok(kept)
}

impl MapOutputs for MapReduceOutputs {
    fn extents(
        &self,
        wanted: &Wanted,
        wait: MayWait,
        into: &mut Vec<Extent>,
    ) -> Result<(), ReadError> {
        let partition = wanted.partitions.start;
        let page = self.page(wanted, partition / PAGE, wait)?;
        let record = page.offsets.as_chunks::<FIELDS>().0.get((partition % PAGE) as usize);
        let Some(&[position, raw_length, length]) = record else {
            let problem = format!("the index ends before partition {partition}");
            return Err(ReadError::lost(Path::new(&self.relative(wanted, INDEX)), problem));
        };
        into.push(Extent { position, length, checksum: None, raw_length: Some(raw_length) });
        Ok(())
    }

    fn data(&self, wanted: &Wanted, wait: MayWait) -> Result<Arc<DataFile>, ReadError> {
        let open = |place: &Place| DataFile::open(place, wait, &self.caches);
        self.caches.file(self.key(wanted), || self.find(wanted, DATA, wait, open))
    }

    fn cache_id(&self) -> Option<u64> {
        Some(self.cache_id)
    }
}
