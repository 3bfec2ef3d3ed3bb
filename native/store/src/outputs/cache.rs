//! The bounded caches of index pages and open data files, shared by all of an engine's executors.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use faro_memory::{Budget, Pool};
use faro_proto::{ChecksumAlgorithm, MapId, ShuffleId};
use quick_cache::sync::Cache;
use quick_cache::{DefaultHashBuilder, Lifecycle, Weighter};

use super::neighbours::STRETCH;
use super::{DataFile, ReadError};

/// One map output, among those of every executor that uses the caches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct OutputKey {
    pub(super) executor: u64,
    pub(super) shuffle: ShuffleId,
    pub(super) map: MapId,
}

pub(super) type PageKey = (OutputKey, u32, Option<ChecksumAlgorithm>);

pub(super) struct Page {
    /// As the index has them: for MapReduce, each with its two lengths.
    pub(super) offsets: Box<[u64]>,
    pub(super) checksums: Checksums,
}

pub(super) enum Checksums {
    /// Their file is on another disk than the index, and its turn has not come yet.
    Unread,
    Absent,
    Present(Box<[u32]>),
}

/// What a page costs beyond its arrays.
const PAGE_OVERHEAD: usize = 160;

#[derive(Clone)]
pub(super) struct PageBytes;

impl Weighter<PageKey, Arc<Page>> for PageBytes {
    fn weight(&self, _: &PageKey, page: &Arc<Page>) -> u64 {
        (PAGE_OVERHEAD + page.offsets.len() * (size_of::<u64>() + size_of::<u32>())) as u64
    }
}

/// Whether a page has had to make room for another.
#[derive(Clone, Default)]
pub(super) struct Overflow(Arc<AtomicBool>);

impl Lifecycle<PageKey, Arc<Page>> for Overflow {
    type RequestState = ();

    fn on_evict_cold(&self, (): &mut (), _: PageKey, _: Arc<Page>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The caches. Every reducer scans all the maps in order, which would empty a least-recently-used
/// cache that is slightly too small; these keep most of their contents under such a scan.
pub struct Caches {
    pub(super) pages: Cache<PageKey, Arc<Page>, PageBytes, DefaultHashBuilder, Overflow>,
    overflow: Overflow,
    files: Cache<OutputKey, Arc<DataFile>>,
    /// What open files keep their next small blocks in.
    pub(super) stretches: Arc<Pool>,
    executors: AtomicU64,
}

impl Caches {
    /// Caches within their shares of `budget`, with at most `descriptors` open files.
    pub fn new(budget: &Budget, descriptors: usize) -> io::Result<Self> {
        let Budget { index_bytes, read_ahead_bytes, .. } = *budget;
        let (items, overflow) = (index_bytes / 4096, Overflow::default());
        let hasher = DefaultHashBuilder::default();
        Ok(Self {
            pages: Cache::with(items, index_bytes as u64, PageBytes, hasher, overflow.clone()),
            overflow,
            files: Cache::new(descriptors),
            stretches: Pool::new((read_ahead_bytes / STRETCH).min(descriptors), STRETCH)?,
            executors: AtomicU64::new(0),
        })
    }

    pub(super) fn new_executor(&self) -> u64 {
        self.executors.fetch_add(1, Ordering::Relaxed)
    }

    /// The cache's own `get_or_insert` would have the reactor wait for a worker's `open`.
    pub(super) fn file(
        &self,
        key: OutputKey,
        open: impl FnOnce() -> Result<DataFile, ReadError>,
    ) -> Result<Arc<DataFile>, ReadError> {
        if let Some(file) = self.files.get(&key) {
            return Ok(file);
        }
        let file = Arc::new(open()?);
        self.files.insert(key, Arc::clone(&file));
        Ok(file)
    }

    /// Drops what is cached for one shuffle, or all, of the outputs with these
    /// [`super::MapOutputs::cache_id`]s.
    pub fn forget(&self, outputs: &HashSet<u64>, shuffle: Option<ShuffleId>) {
        let stays = |key: &OutputKey| {
            shuffle.is_some_and(|shuffle| shuffle != key.shuffle)
                || !outputs.contains(&key.executor)
        };
        self.pages.retain(|(key, ..), _| stays(key));
        self.files.retain(|key, _| stays(key));
    }

    /// Closes the cached files, so that the space of deleted ones is freed.
    pub fn close_files(&self) {
        self.files.clear();
    }

    /// Closes the files, and empties the page cache if it has overflowed since the last call. What
    /// keeps its contents under a long scan would also keep a finished shuffle's pages for ever.
    pub fn refresh(&self) {
        self.close_files();
        if self.overflow.0.swap(false, Ordering::Relaxed) {
            self.pages.clear();
        }
    }

    /// How many files are cached.
    pub fn open_files(&self) -> usize {
        self.files.len()
    }

    /// How many bytes of indexes and checksums are cached.
    pub fn index_bytes(&self) -> u64 {
        self.pages.weight()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refresh_lets_the_next_shuffle_into_a_full_cache_and_leaves_it_there() {
        let caches = Caches::new(&Budget::split(256 << 20, 256 << 10).unwrap(), 8).unwrap();
        let page = Arc::new(Page { offsets: [0; 256].into(), checksums: Checksums::Absent });
        let key = |shuffle, map| {
            (OutputKey { executor: 0, shuffle: ShuffleId(shuffle), map: MapId(map) }, 0, None)
        };
        let room = caches.pages.capacity() / PageBytes.weight(&key(0, 0), &page);
        let misses = |shuffle, maps| {
            let missing = (0..maps).map(|map| key(shuffle, map));
            let missing = missing.filter(|key| caches.pages.get(key).is_none());
            missing.map(|key| caches.pages.insert(key, Arc::clone(&page))).count() as u64
        };
        misses(0, 2 * room);
        caches.refresh();
        assert_eq!(caches.index_bytes(), 0);
        misses(1, room / 2);
        caches.refresh();
        assert_eq!(misses(1, room / 2), 0);
    }
}
