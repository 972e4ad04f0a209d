//! Thin adapters over the engine.

pub mod http;
pub mod mcp;
pub mod pi;
mod openai;
