//! What members tell each other in a round of a collective.

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::{Buf, Bytes};
use faro_proto::frame;

use super::multicast::Layout;

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) enum Note {
    Barrier,
    /// Laid out as Borsh would, but left in the message that brought them: they may be long, and
    /// filling fresh memory costs more than moving them does.
    Parts(#[borsh(skip)] Vec<Bytes>),
    Whole(Vec<u8>),
    Blocks(Layout),
}

impl Note {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut message = frame::encode(self);
        if let Self::Parts(parts) = self {
            let parts: Vec<&[u8]> = parts.iter().map(Bytes::as_ref).collect();
            let written = borsh::object_length(&parts).and_then(|length| {
                message.reserve_exact(length);
                parts.serialize(&mut message)
            });
            written.expect("writing to a vector cannot fail");
        }
        message
    }

    /// Nothing if the message is malformed.
    pub(super) fn decode(message: Vec<u8>) -> Option<Self> {
        let mut rest = Bytes::from(message);
        let mut note = Self::deserialize_reader(&mut (&mut rest).reader()).ok()?;
        if let Self::Parts(parts) = &mut note {
            for _ in 0..rest.try_get_u32_le().ok()? {
                let length = rest.try_get_u32_le().ok()? as usize;
                parts.push((length <= rest.len()).then(|| rest.split_to(length))?);
            }
        }
        Some(note)
    }
}
