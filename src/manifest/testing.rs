//! Shorthand for unit tests.

use proptest::test_runner::{Config, RngSeed};

use super::{Node, Syntax, parse};
use crate::diagnostic::Source;

pub fn toml(text: &str) -> Node {
    parse(&Source::new("test.toml", text), Syntax::Toml, 64).unwrap()
}

pub fn yaml(text: &str) -> Node {
    parse(&Source::new("test.yaml", text), Syntax::Yaml, 64).unwrap()
}

/// Makes a property test quick, and the same on every run.
pub fn seeded() -> Config {
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
