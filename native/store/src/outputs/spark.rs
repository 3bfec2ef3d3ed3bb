//! Map outputs as Spark's sort shuffle leaves them.

use std::sync::Arc;

use faro_proto::{MapId, ShuffleId};

use super::cache::{Checksums, OutputKey, Page};
use super::index::{self, PAGE};
use super::{Caches, DataFile, Directories, Extent, MapOutputs, MayWait, Place, ReadError, Wanted};

pub(super) fn file_name(shuffle: ShuffleId, map: MapId, suffix: &str) -> String {
    format!("shuffle_{shuffle}_{map}_0.{suffix}")
}

/// One executor's `.data`, `.index` and `.checksum` files.
pub struct SparkOutputs {
    directories: Directories,
    caches: Arc<Caches>,
    executor: u64,
}

impl SparkOutputs {
    /// The outputs under `directories`.
    pub fn new(directories: Directories, caches: Arc<Caches>) -> Self {
        Self { directories, executor: caches.new_executor(), caches }
    }

    fn key(&self, wanted: &Wanted) -> OutputKey {
        OutputKey { executor: self.executor, shuffle: wanted.shuffle, map: wanted.map }
    }

    fn locate(&self, wanted: &Wanted, suffix: &str) -> Place {
        self.directories.locate(&file_name(wanted.shuffle, wanted.map, suffix))
    }

    fn page(&self, wanted: &Wanted, number: u32, wait: MayWait) -> Result<Arc<Page>, ReadError> {
        let key = (self.key(wanted), number, wanted.checksum);
        let offsets = match self.caches.pages.get(&key) {
            Some(page) if matches!(page.checksums, Checksums::Unread) => page.offsets.clone(),
            Some(page) => return Ok(page),
            None => index::read_offsets(&self.locate(wanted, "index"), wait, number)?,
        };
        let (checksums, outcome) = match self.checksums(wanted, number, offsets.len(), wait) {
            Ok(checksums) => (checksums, Ok(())),
            Err(error @ ReadError::MustWait(_)) => (Checksums::Unread, Err(error)),
            Err(error) => return Err(error),
        };
        let page = Arc::new(Page { offsets, checksums });
        self.caches.pages.insert(key, Arc::clone(&page));
        outcome.map(|()| page)
    }

    fn checksums(
        &self,
        wanted: &Wanted,
        page: u32,
        offsets: usize,
        wait: MayWait,
    ) -> Result<Checksums, ReadError> {
        let Some(algorithm) = wanted.checksum else { return Ok(Checksums::Absent) };
        let place = self.locate(wanted, &format!("checksum.{}", algorithm.name()));
        let checksums = index::read_checksums(&place, wait, page, offsets.saturating_sub(1))?;
        Ok(checksums.map_or(Checksums::Absent, Checksums::Present))
    }
}

impl MapOutputs for SparkOutputs {
    fn extents(
        &self,
        wanted: &Wanted,
        wait: MayWait,
        into: &mut Vec<Extent>,
    ) -> Result<(), ReadError> {
        let partition = wanted.partitions.start;
        let (page, first) =
            (self.page(wanted, partition / PAGE, wait)?, (partition % PAGE) as usize);
        let Some(offsets @ [_, _, ..]) = page.offsets.get(first..) else {
            let problem = format!("the index ends before partition {partition}");
            return Err(ReadError::lost(self.locate(wanted, "index").path(), problem));
        };
        let checksum = |row: usize| match &page.checksums {
            Checksums::Present(checksums) => Some(checksums[row]),
            _ => None,
        };
        let rows = offsets.windows(2).zip(first..).take(wanted.partitions.len());
        into.extend(rows.map(|(bounds, row)| Extent {
            position: bounds[0],
            length: bounds[1] - bounds[0],
            checksum: checksum(row),
            raw_length: None,
        }));
        Ok(())
    }

    fn data(&self, wanted: &Wanted, wait: MayWait) -> Result<Arc<DataFile>, ReadError> {
        let open = || DataFile::open(&self.locate(wanted, "data"), wait, &self.caches);
        self.caches.file(self.key(wanted), open)
    }

    fn cache_id(&self) -> Option<u64> {
        Some(self.executor)
    }
}
