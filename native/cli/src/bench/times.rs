//! How long something took, over many tries.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// How many of a time's leading bits are kept, which is to within a thousandth.
const BITS: u32 = 11;

/// How often each time was taken, in nanoseconds. A list of them would fill memory in a long run.
#[derive(Default)]
pub struct Times(BTreeMap<u128, usize>);

impl Times {
    pub fn time<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let began = Instant::now();
        work().inspect(|_| self.note(began.elapsed().as_nanos(), 1))
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(&nanos, &count)| self.note(nanos, count));
    }

    pub fn summary(self) -> Summary {
        let tries = self.0.values().sum();
        let micros = |percent: usize| {
            let mut passed = 0;
            let found = self.0.iter().find(|&(_, count)| {
                passed += count;
                passed > tries * percent / 100
            });
            found.map_or(0.0, |(&nanos, _)| nanos as f64 / 1e3)
        };
        Summary { tries, median_micros: micros(50), p99_micros: micros(99) }
    }

    fn note(&mut self, nanos: u128, count: usize) {
        let dropped = (u128::BITS - nanos.leading_zeros()).saturating_sub(BITS);
        *self.0.entry(nanos >> dropped << dropped).or_default() += count;
    }
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub tries: usize,
    pub median_micros: f64,
    p99_micros: f64,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, p99] =
            [self.median_micros, self.p99_micros].map(|it| Duration::from_secs_f64(it / 1e6));
        write!(f, "median {median:.1?}, 99th percentile {p99:.1?}, of {}", self.tries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_times_take_little_space_and_keep_their_percentiles() {
        let [mut all, mut odd] = [(); 2].map(|()| Times::default());
        for micros in 0..1_000_000 {
            let half = if micros % 2 == 0 { &mut all } else { &mut odd };
            half.note(micros * 1000, 1);
        }
        all.add(&odd);
        assert!(all.0.len() < 20_000);
        let Summary { tries, median_micros, p99_micros } = all.summary();
        assert_eq!(tries, 1_000_000);
        assert!((499_500.0..=500_000.0).contains(&median_micros), "{median_micros}");
        assert!((989_000.0..=990_000.0).contains(&p99_micros), "{p99_micros}");
    }
}
