//! Sizes as people type them: 16k, 16KiB, 16kb or 16384. Every unit is a power of 1,024.

use std::ops::RangeInclusive;

/// The size of a block or a message.
pub fn payload(text: &str) -> Result<usize, &'static str> {
    within(1..=1 << 30, text).ok_or("expected a size from 1 to 1GiB, such as 16k, 16KiB or 16384")
}

/// An engine's budget. Spark's memory settings take a bare number as MiB, and no number is a
/// possible budget both in MiB and in bytes, so it may be either.
pub fn budget(text: &str) -> Result<usize, &'static str> {
    let readings = [text, &format!("{}m", text.trim())];
    let bytes = readings.into_iter().find_map(|text| within(16 << 20..=64 << 30, text));
    bytes.ok_or("expected a size from 16m to 64g, such as 256m")
}

fn within(allowed: RangeInclusive<u64>, text: &str) -> Option<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text.trim()).ok()?;
    allowed.contains(&bytes).then_some(bytes as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_read_as_spark_reads_it_or_in_bytes() {
        for text in ["256m", " 256MB ", "256MiB", "262144k", "256", " 256 ", "268435456"] {
            assert_eq!(budget(text), Ok(256 << 20), "{text:?}");
        }
        for text in ["15", "15m", "256k", "256b", "65537", "65g", "", "plenty"] {
            assert!(budget(text).is_err(), "{text:?}");
        }
    }
}
