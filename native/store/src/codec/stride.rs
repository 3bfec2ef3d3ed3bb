//! Makes LZ4 blocks out of records of one length, by comparing each with the one before it.
//!
//! SQL rows of numbers repeat mostly in place: the same null bits, offsets and high bytes as in the
//! row before. Finding only those matches takes one vector comparison for 64 bytes and no hash
//! table, and is about three times as fast as the library's search. On other data it compresses
//! worse, so [`Chooser`] keeps measuring it against the library.

use wide::u8x16;

const WINDOW: usize = 64;
const MIN_MATCH: usize = 4;
/// The format ends a block with literals: no match may start in the last 12 bytes.
const TAIL: usize = 12;
/// A length of this or more goes on in bytes after the token.
const LONG: usize = 15;

/// Of each period's bytes, the first are compressed both ways, to choose a way for the rest.
const PERIOD: usize = 1 << 20;
const TRIAL: usize = 16 << 10;
/// A frame's first record has none before it, which makes short frames look worse than the trial.
const SLACK: usize = 128;

/// What is known of the bytes that an encoder is about to get.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hint {
    /// A guess at the length of most records. A wrong one, or 0, does no harm.
    pub record_length: usize,
    /// Whether to refuse any growth of the output. Otherwise a tenth is traded for speed.
    pub frugal: bool,
}

/// Says for each frame which way to compress it.
#[derive(Default)]
pub struct Chooser {
    hint: Hint,
    /// In this period: the bytes that came in, those on trial, and what each way made of the latter.
    seen: usize,
    tried: usize,
    by_stride: usize,
    by_library: usize,
    block: Vec<u8>,
}

impl Chooser {
    pub fn restart(&mut self, hint: Hint) {
        *self = Self { hint, block: std::mem::take(&mut self.block), ..Self::default() };
    }

    /// The block for `original`, or `None` if the library is to make it. The caller then reports
    /// the library's length to [`Self::library_made`].
    pub fn compress(&mut self, original: &[u8]) -> Option<&[u8]> {
        if self.seen >= PERIOD {
            self.restart(self.hint);
        }
        let allowance = if self.hint.frugal { 0 } else { self.by_library / 10 };
        // A tie on bytes that neither way can shrink says nothing of the bytes to come.
        let proven =
            self.by_stride <= (self.by_library + allowance).min(self.tried - self.tried / 10);
        if self.seen < TRIAL || !proven {
            return None;
        }
        let length = self.encode(original)?;
        if length.saturating_sub(SLACK) * self.tried
            > original.len() * (self.by_stride + self.by_stride / 4)
        {
            // The data has changed its nature since the trial.
            self.restart(self.hint);
            return None;
        }
        self.seen += original.len();
        Some(&self.block[..length])
    }

    pub fn library_made(&mut self, original: &[u8], stored: usize) {
        if self.seen < TRIAL {
            self.tried += original.len();
            self.by_library += stored.min(original.len());
            let length = self.encode(original);
            self.by_stride += length.map_or(2 * original.len(), |l| l.min(original.len()));
        }
        self.seen += original.len();
    }

    fn encode(&mut self, original: &[u8]) -> Option<usize> {
        let stride = u16::try_from(self.hint.record_length).ok().filter(|&stride| stride > 0)?;
        // A sequence outgrows its bytes only by the length of its literals. Short literals are
        // copied 16 at a time.
        let room = original.len() + original.len() / 255 + 32;
        if self.block.len() < room {
            self.block.resize(room, 0);
        }
        Some(encode(original, stride, &mut self.block))
    }
}

/// Writes `input` as a block whose matches all lie `offset` back, and returns its length.
fn encode(input: &[u8], offset: u16, bytes: &mut [u8]) -> usize {
    let (stride, limit) = (usize::from(offset), input.len().saturating_sub(TAIL));
    let mut block = Block { input, bytes, length: 0, covered: 0 };
    let mut at = stride;
    while at < limit {
        // Bit `n` says that a match can start at `at + n`, so a row of bits is one match.
        let mut starts = equal_bytes(&input[at..limit], &input[at - stride..]);
        starts &= starts >> 1;
        starts &= starts >> 2;
        let mut next = at + WINDOW - (MIN_MATCH - 1);
        while starts != 0 {
            let first = starts.trailing_zeros() as usize;
            let carried = starts + (1 << first);
            starts &= carried;
            let mut end = at + carried.trailing_zeros() as usize + (MIN_MATCH - 1);
            if end == at + WINDOW {
                // It may go on. A window that starts with it will usually see it whole.
                if first > 0 {
                    next = at + first;
                    break;
                }
                end += common_prefix(&input[end..limit], &input[end - stride..]);
            }
            block.sequence(at + first, end, offset);
        }
        at = next.max(block.covered);
    }
    block.literals(input.len(), 0);
    block.length
}

/// Bit `n` is set if both have the same byte at `n`.
#[inline(always)]
fn equal_bytes(left: &[u8], right: &[u8]) -> u64 {
    let (Some(left), Some(right)) = (left.first_chunk::<WINDOW>(), right.first_chunk::<WINDOW>())
    else {
        let pairs = left.iter().zip(right).enumerate();
        return pairs.fold(0, |bits, (n, (left, right))| bits | u64::from(left == right) << n);
    };
    let lanes = left.as_chunks().0.iter().zip(right.as_chunks().0).enumerate();
    lanes.fold(0, |bits, (lane, (&left, &right))| {
        let equal = u8x16::from_array(left).simd_eq(u8x16::from_array(right)).to_bitmask();
        bits | u64::from(equal as u16) << (16 * lane)
    })
}

fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    let mut length = 0;
    loop {
        let equal = equal_bytes(&left[length..], &right[length..]).trailing_ones() as usize;
        length += equal;
        if equal < WINDOW {
            return length;
        }
    }
}

/// A block being written, which so far stands for `input[..covered]`.
struct Block<'a> {
    input: &'a [u8],
    bytes: &'a mut [u8],
    length: usize,
    covered: usize,
}

impl Block<'_> {
    /// Literals up to `start`, then a match up to `end`.
    #[inline(always)]
    fn sequence(&mut self, start: usize, end: usize, offset: u16) {
        let extra = end - start - MIN_MATCH;
        self.literals(start, extra.min(LONG));
        self.bytes[self.length..self.length + 2].copy_from_slice(&offset.to_le_bytes());
        self.length += 2;
        self.rest_of_length(extra);
        self.covered = end;
    }

    /// A token whose low bits are `matched`, then literals up to `end`.
    #[inline(always)]
    fn literals(&mut self, end: usize, matched: usize) {
        let count = end - self.covered;
        self.push((count.min(LONG) << 4 | matched) as u8);
        let rest = &self.input[self.covered..];
        if count < LONG && rest.len() >= 16 {
            self.bytes[self.length..self.length + 16].copy_from_slice(&rest[..16]);
        } else {
            self.rest_of_length(count);
            self.bytes[self.length..self.length + count].copy_from_slice(&rest[..count]);
        }
        self.length += count;
    }

    #[inline(always)]
    fn rest_of_length(&mut self, length: usize) {
        if let Some(mut rest) = length.checked_sub(LONG) {
            while rest >= 255 {
                self.push(255);
                rest -= 255;
            }
            self.push(rest as u8);
        }
    }

    #[inline(always)]
    fn push(&mut self, byte: u8) {
        self.bytes[self.length] = byte;
        self.length += 1;
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::lz4;
    use super::*;

    /// Records in which each byte differs from the record before with the given odds in 256.
    fn records(random: &mut Rng, length: usize, stride: usize, odds: u8) -> Vec<u8> {
        let mut bytes = Vec::new();
        for at in 0..length {
            let repeats = at >= stride && random.u8(..) >= odds;
            bytes.push(if repeats { bytes[at - stride] } else { random.u8(..) });
        }
        bytes
    }

    #[test]
    fn the_library_decodes_every_block_to_its_input() {
        let mut random = Rng::with_seed(1);
        for _ in 0..20_000 {
            let longest = random.choice([20, 200, 3000]).unwrap();
            let (length, stride) = (random.usize(1..longest), random.usize(1..150));
            let odds = random.choice([0, 1, 4, 20, 60, 128, 255]).unwrap();
            let input = records(&mut random, length, stride, odds);
            let mut chooser = Chooser::default();
            chooser.restart(Hint { record_length: stride, frugal: false });
            let stored = chooser.encode(&input).unwrap();
            let mut output = Vec::new();
            lz4::decompress(&chooser.block[..stored], length, &mut output).unwrap();
            assert_eq!(output, input);
        }
    }

    #[test]
    fn it_is_chosen_only_while_it_compresses_nearly_as_well_as_the_library() {
        let frame = records(&mut Rng::with_seed(2), 32 << 10, 40, 20);
        let mut chooser = Chooser::default();
        let mut chosen = |record_length, frugal, percent: [usize; 2]| {
            chooser.restart(Hint { record_length: 40, frugal });
            let own = chooser.encode(&frame).unwrap();
            chooser.restart(Hint { record_length, frugal });
            percent.map(|percent| {
                let frames = (0..32).filter(|_| {
                    let made = chooser.compress(&frame).is_some();
                    if !made {
                        chooser.library_made(&frame, own * percent / 100);
                    }
                    made
                });
                frames.count()
            })
        };
        assert_eq!(chosen(40, false, [95, 85]), [31, 0]);
        assert_eq!(chosen(40, true, [95, 100]), [0, 31]);
        for wrong in [0, 41, 1 << 16] {
            assert_eq!(chosen(wrong, false, [100, 100]), [0, 0]);
        }
    }

    #[test]
    fn it_is_dropped_when_the_data_changes_and_never_chosen_on_a_tie_over_noise() {
        let mut random = Rng::with_seed(3);
        let [regular, noise] = [20, 255].map(|odds| records(&mut random, 32 << 10, 40, odds));
        for (trial, stays) in [(&regular, true), (&noise, false)] {
            let mut chooser = Chooser::default();
            chooser.restart(Hint { record_length: 40, frugal: false });
            chooser.library_made(trial, trial.len());
            assert_eq!(chooser.compress(trial).is_some(), stays);
            assert!(chooser.compress(&noise).is_none());
        }
    }
}
