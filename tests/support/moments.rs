//! Seeded moments at which to interrupt something.

use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// An endless series of delays, which is the same for the same seed.
pub struct Moments {
    random: TestRng,
    longest: Duration,
}

impl Moments {
    pub fn within(longest: Duration, seed: u8) -> Self {
        Self { random: TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]), longest }
    }
}

impl Iterator for Moments {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(self.longest.mul_f64(self.random.random()))
    }
}
