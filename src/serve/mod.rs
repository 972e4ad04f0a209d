//! Thin adapters over the engine.

pub mod http;
pub mod mcp;
mod openai;
pub mod pi;
