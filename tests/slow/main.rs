//! Long loops and large inputs: `cargo test --test slow`.

#[path = "../support/mod.rs"]
pub mod support;

mod sigkill;
