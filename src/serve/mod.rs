//! Thin adapters over the engine.

pub mod mcp;
pub mod pi;
