//! What operations end in.

use bytes::Bytes;

/// Describes a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// Its sender's rank.
    pub source: usize,
    /// Its tag.
    pub tag: u32,
    /// How many bytes it has.
    pub length: usize,
}

/// What an operation gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// From a send, a barrier or a close.
    Done,
    /// From a receive.
    Message(Status, Vec<u8>),
    /// From a probe.
    Found(Status),
    /// From an all-gather, by rank.
    Parts(Vec<Bytes>),
    /// From a broadcast.
    Bytes(Vec<u8>),
}

/// Why an operation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The call was wrong, and did nothing.
    #[error("{0}")]
    Invalid(String),
    /// Its deadline passed.
    #[error("{0}")]
    TimedOut(String),
    /// A member was lost or aborted the group, so every operation fails.
    #[error("the group has failed: {0}")]
    Failed(String),
    /// It needs a member that has closed its end.
    #[error("rank {0} has closed its end of the group")]
    Left(usize),
    /// This end of the group is closed, or the operation was cancelled.
    #[error("the group is closed, or the operation was cancelled")]
    Closed,
}
