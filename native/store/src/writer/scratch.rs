//! A writer's native buffers, about 3 MiB, passed on from task to task.
//!
//! A short task would otherwise spend longer faulting them in than using them. There are never
//! more sets than there have been writers at once.

use std::ops::{Deref, DerefMut};

use parking_lot::Mutex;

use super::merge::Compressor;
use super::staging::Staging;
use crate::codec::{Compression, Hint};

#[derive(Default)]
pub struct Scratch {
    pub staging: Staging,
    compressor: Option<Compressor>,
    output: Vec<u8>,
}

impl Scratch {
    /// Its parts, ready for a merge. A `frugal` one trades no bytes for speed.
    pub fn for_merge(
        &mut self,
        frugal: bool,
    ) -> (&mut Staging, Option<&mut Compressor>, &mut Vec<u8>) {
        if let Some(compressor) = &mut self.compressor {
            compressor.restart(Hint { record_length: self.staging.record_length, frugal });
        }
        self.output.clear();
        (&mut self.staging, self.compressor.as_mut(), &mut self.output)
    }
}

static IDLE: Mutex<Vec<Scratch>> = Mutex::new(Vec::new());

/// A [`Scratch`] that goes back to the idle ones when dropped.
pub struct Lease(Option<Scratch>);

impl Lease {
    pub fn new(partitions: usize, compression: Option<Compression>) -> Self {
        let reused = IDLE.lock().pop();
        let mut scratch = reused.unwrap_or_default();
        scratch.staging.reset(partitions);
        if scratch.compressor.as_ref().map(|compressor| compressor.compression) != compression {
            scratch.compressor = compression.map(Compressor::new);
        }
        Self(Some(scratch))
    }
}

impl Deref for Lease {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        self.0.as_ref().expect("held until dropped")
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Scratch {
        self.0.as_mut().expect("held until dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        IDLE.lock().extend(self.0.take());
    }
}
