//! Filling one chunk with blocks from map outputs, for a peer or for a local reader.
//!
//! Packing starts on the caller's thread and goes as far as memory and the caller's time allow.
//! From there it moves to the workers, and to the queue of each disk that it needs in turn.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use faro_memory::Slot;
use faro_proto::chunk::{Builder, Heading, Mark};
use faro_proto::cipher::ChunkCipher;
use faro_proto::frame::Refusal;
use faro_proto::{ApplicationId, Cursor, MapSet, Query, segment};
use faro_store::outputs::{Extent, MapOutputs, MayWait, ReadError, Wanted};
use faro_transport::link::Hole;

use crate::workers::Workers;

/// Below this, copying a stretch of a file costs less than having a worker send it.
const SENDFILE_FROM: usize = 64 << 10;
/// A block up to this long waits for the next chunk, so that it is not split.
const UNSPLIT_UP_TO: u64 = 32 << 10;
/// Bounds the time that one chunk of empty blocks keeps the reactor.
const MAX_LOOKUPS: usize = 4096;
/// Copying this much costs about as much as handing a chunk to a worker and back.
const WORTH_A_WORKER: usize = 32 << 10;
/// What a read costs apart from its bytes, as so many more of them.
const READ_COST: usize = 2 << 10;

/// What becomes of a chunk.
#[derive(Clone)]
pub(crate) enum Finish {
    /// All of it is in its slot.
    Plain,
    /// Long stretches are left for the socket to send from their files.
    WithHoles,
    Encrypted(Arc<ChunkCipher>),
}

pub(crate) struct Packed {
    pub(crate) slot: Slot,
    pub(crate) length: usize,
    pub(crate) holes: Vec<Hole>,
    /// Where the next chunk starts, unless this is the last.
    pub(crate) next: Option<Cursor>,
}

pub(crate) type Outcome = Result<Packed, Refusal>;

/// A chunk that needs a worker.
pub(crate) struct Unfinished(Box<Packer>, MayWait);

/// Why a map's blocks were not added.
#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("this thread has copied all that it may")]
    Spent,
}

pub(crate) struct Packer {
    outputs: Arc<dyn MapOutputs>,
    map_set: Arc<MapSet>,
    query: Query,
    finish: Finish,
    slot: Slot,
    builder: Builder,
    holes: Vec<Hole>,
    /// How much more the thread that has it may copy.
    allowance: usize,
}

impl Packer {
    pub(crate) fn new(
        outputs: Arc<dyn MapOutputs>,
        (map_set, query): (&Arc<MapSet>, &Query),
        heading: Heading,
        finish: Finish,
        slot: Slot,
    ) -> Box<Self> {
        let (map_set, query, builder) = (Arc::clone(map_set), query.clone(), Builder::new(heading));
        let (holes, allowance) = (Vec::new(), usize::MAX);
        Box::new(Self { outputs, map_set, query, finish, slot, builder, holes, allowance })
    }

    /// Like [`Packer::pack_inline`], but leaves a chunk that takes much copying to a worker.
    pub(crate) fn pack_briefly(mut self: Box<Self>) -> Result<Outcome, Unfinished> {
        self.allowance = WORTH_A_WORKER;
        self.pack_inline()
    }

    /// Packs the chunk here and now, if that needs neither a disk nor a cipher.
    pub(crate) fn pack_inline(self: Box<Self>) -> Result<Outcome, Unfinished> {
        match self.finish {
            Finish::Encrypted(_) => Err(Unfinished(self, None)),
            _ => self.pack(None),
        }
    }

    fn pack(mut self: Box<Self>, wait: MayWait) -> Result<Outcome, Unfinished> {
        let map_set = Arc::clone(&self.map_set);
        let maps = map_set.within(&self.query.maps);
        let blocks = maps.len() as u64 * self.query.width();
        let mut extents = Vec::new();
        for _ in 0..MAX_LOOKUPS {
            if self.builder.cursor().block >= blocks {
                break;
            }
            let (position, partition) = self.query.locate(self.builder.cursor().block);
            let (index, map) = maps[position];
            let partitions = partition..self.query.partitions.end;
            let wanted =
                Wanted { shuffle: map_set.shuffle, map, partitions, checksum: self.query.checksum };
            let mark = self.builder.mark();
            match panic::catch_unwind(AssertUnwindSafe(|| self.add(&wanted, wait, &mut extents))) {
                Ok(Ok(true)) => {}
                Ok(Ok(false)) => break,
                Ok(Err(Halt::Spent)) => return Err(self.leave_at(mark, None)),
                Ok(Err(Halt::Read(ReadError::MustWait(disk)))) => {
                    return Err(self.leave_at(mark, Some(disk)));
                }
                // Spark's fetcher must not be left to try a forbidden file.
                Ok(Err(Halt::Read(
                    lost @ (ReadError::Lost { .. } | ReadError::Forbidden { .. }),
                ))) => {
                    return Ok(Err(Refusal::Lost(index, lost.to_string())));
                }
                Ok(Err(Halt::Read(error))) => return Ok(Err(Refusal::Failed(error.to_string()))),
                Err(_) => return Ok(Err(Refusal::Failed(format!("a bug in reading map {map}")))),
            }
        }
        let next = Some(self.builder.cursor()).filter(|cursor| cursor.block < blocks);
        let mut length = self.builder.finish(&mut self.slot, next.is_none());
        if let Finish::Encrypted(cipher) = &self.finish {
            length = cipher.seal(&mut self.slot);
        }
        Ok(Ok(Packed { slot: self.slot, length, holes: self.holes, next }))
    }

    fn leave_at(mut self: Box<Self>, mark: Mark, disk: MayWait) -> Unfinished {
        self.builder.rewind(mark);
        Unfinished(self, disk)
    }

    /// Adds one map's next blocks with a single read. Returns whether there is room for more.
    fn add(
        &mut self,
        wanted: &Wanted,
        wait: MayWait,
        extents: &mut Vec<Extent>,
    ) -> Result<bool, Halt> {
        extents.clear();
        self.outputs.extents(wanted, wait, extents)?;
        if let Some(extent @ &Extent { raw_length: Some(raw_length), .. }) = extents.first() {
            return self.add_segment(wanted, wait, extent, raw_length);
        }
        let mut stretch: Option<(u64, Range<usize>)> = None;
        let mut has_room = true;
        for extent in extents {
            let offset = self.builder.cursor().offset;
            if extent.length <= offset {
                // Empty, or shorter than a resuming reader believes, which that reader will notice.
                self.builder.skip();
                continue;
            }
            has_room = self.admits(extent, offset);
            if !has_room {
                break;
            }
            let piece = self.builder.add(extent.length, extent.checksum);
            stretch.get_or_insert((extent.position + offset, piece.bytes.clone())).1.end =
                piece.bytes.end;
            has_room = piece.ends_block();
            if !has_room {
                break;
            }
        }
        if let Some((position, bytes)) = stretch {
            self.fill(bytes, wanted, position, wait)?;
        }
        Ok(has_room)
    }

    /// Adds what fits of a MapReduce segment and its heading. Returns whether that was all of it.
    fn add_segment(
        &mut self,
        wanted: &Wanted,
        wait: MayWait,
        extent: &Extent,
        raw_length: u64,
    ) -> Result<bool, Halt> {
        let heading = segment::heading(wanted.map, raw_length, extent.length);
        let (length, offset) = (heading.len() as u64 + extent.length, self.builder.cursor().offset);
        if length <= offset {
            self.builder.skip();
            return Ok(true);
        }
        if !self.has_room_to_start(length - offset) {
            return Ok(false);
        }
        let piece = self.builder.add_segment(length);
        let unsent = heading.get(offset as usize..).unwrap_or_default();
        let body = piece.bytes.start + unsent.len()..piece.bytes.end;
        self.slot[piece.bytes.start..body.start].copy_from_slice(unsent);
        let position = extent.position + offset.saturating_sub(heading.len() as u64);
        self.fill(body, wanted, position, wait).map(|()| piece.ends_block())
    }

    /// Gives the chunk's `bytes` their contents, from `position` in the map's data file.
    fn fill(
        &mut self,
        bytes: Range<usize>,
        wanted: &Wanted,
        position: u64,
        wait: MayWait,
    ) -> Result<(), Halt> {
        let data = self.outputs.data(wanted, wait)?;
        if matches!(self.finish, Finish::WithHoles) && bytes.len() >= SENDFILE_FROM {
            let file = data.lend(position..position + bytes.len() as u64, wait)?;
            self.holes.push(Hole { bytes, file, position, disk: data.disk() });
            return Ok(());
        }
        self.allowance = self.allowance.checked_sub(bytes.len() + READ_COST).ok_or(Halt::Spent)?;
        Ok(data.read(position, &mut self.slot[bytes], wait)?)
    }

    /// Whether the rest of a block, from `offset`, should start in this chunk.
    fn admits(&mut self, extent: &Extent, offset: u64) -> bool {
        // A block with no checksum needs one over the whole payload, which must then be in memory.
        if extent.checksum.is_none() && matches!(self.finish, Finish::WithHoles) {
            if !self.holes.is_empty() {
                return false;
            }
            self.finish = Finish::Plain;
        }
        self.has_room_to_start(extent.length - offset)
    }

    fn has_room_to_start(&self, length: u64) -> bool {
        self.builder.room() as u64 >= length.min(UNSPLIT_UP_TO)
    }
}

impl Unfinished {
    /// Has the workers finish the chunk and call `done`.
    pub(crate) fn finish(
        self,
        workers: &Arc<Workers>,
        owner: ApplicationId,
        done: impl FnOnce(Outcome) + Send + 'static,
    ) {
        let Self(mut packer, disk) = self;
        packer.allowance = usize::MAX;
        if workers.is_full(disk, Some(owner)) {
            drop(packer);
            return done(Err(Refusal::Busy));
        }
        let pool = Arc::clone(workers);
        workers.submit(disk, Some(owner), move || match packer.pack(disk) {
            Ok(outcome) => done(outcome),
            Err(unfinished) => unfinished.finish(&pool, owner, done),
        });
    }
}
