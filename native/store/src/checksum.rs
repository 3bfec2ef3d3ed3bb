//! The checksums that Spark keeps of each block's stored bytes.

use crc_fast::{CrcAlgorithm, Digest};
use faro_proto::ChecksumAlgorithm;
use libdeflater::Adler32;

/// A running checksum, equal to that of the `java.util.zip` class of the same name.
///
/// Making one allocates nothing, and the CPU's vector instructions are chosen at run time.
#[derive(Clone)]
pub struct Checksum(State);

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a box would cost an allocation for each block")]
enum State {
    Adler(u32),
    Crc(Digest),
}

impl Checksum {
    /// The checksum of no bytes.
    #[inline]
    pub fn new(algorithm: ChecksumAlgorithm) -> Self {
        Self(match algorithm {
            ChecksumAlgorithm::Adler32 => State::Adler(Adler32::new().sum()),
            ChecksumAlgorithm::Crc32 => State::Crc(Digest::new(CrcAlgorithm::Crc32IsoHdlc)),
            ChecksumAlgorithm::Crc32c => State::Crc(Digest::new(CrcAlgorithm::Crc32Iscsi)),
        })
    }

    /// Takes in the next `bytes`.
    #[inline]
    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.0 {
            State::Adler(sum) => {
                let mut adler = Adler32::with_initial(*sum);
                adler.update(bytes);
                *sum = adler.sum();
            }
            State::Crc(crc) => crc.update(bytes),
        }
    }

    /// The checksum of the bytes so far.
    #[inline]
    pub fn value(&self) -> u32 {
        match &self.0 {
            State::Adler(sum) => *sum,
            State::Crc(crc) => crc.finalize() as u32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(algorithm: ChecksumAlgorithm, pieces: &[&[u8]]) -> u32 {
        let mut checksum = Checksum::new(algorithm);
        pieces.iter().for_each(|piece| checksum.update(piece));
        checksum.value()
    }

    #[test]
    fn each_algorithm_gives_its_published_check_value() {
        let values = ChecksumAlgorithm::ALL.map(|algorithm| of(algorithm, &[b"123456789"]));
        assert_eq!(values, [0x091e_01de, 0xcbf4_3926, 0xe306_9283]);
        assert_eq!(ChecksumAlgorithm::ALL.map(|algorithm| of(algorithm, &[])), [1, 0, 0]);
    }

    #[test]
    fn adler_follows_its_definition_where_vector_sums_are_nearest_to_overflowing() {
        let bytes = vec![0xff; 300_000];
        for (start, length) in [(0, 63), (1, 5552), (3, 5553), (17, 65_537), (63, 262_144)] {
            let bytes = &bytes[start..][..length];
            let (low, high) = bytes.iter().fold((1, 0), |(low, high), &byte| {
                let low = (low + u32::from(byte)) % 65_521;
                (low, (high + low) % 65_521)
            });
            assert_eq!(of(ChecksumAlgorithm::Adler32, &[bytes]), high << 16 | low);
        }
    }

    #[test]
    fn the_value_does_not_depend_on_how_the_bytes_are_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes: Vec<u8> = (0..20_000).map(|_| random.u8(..)).collect();
        for algorithm in ChecksumAlgorithm::ALL {
            for size in [1, 7, 50, 1024, 5553] {
                let pieces: Vec<_> = bytes.chunks(size).collect();
                assert_eq!(of(algorithm, &pieces), of(algorithm, &[&bytes]));
            }
        }
    }
}
