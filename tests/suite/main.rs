//! relay as its users run it, against fake CLIs and loopback servers.

#[path = "../support/mod.rs"]
pub mod support;

mod agent;
mod history;
mod http;
mod install;
mod isolation;
mod mcp;
mod parallel;
mod patches;
mod recording;
mod resume;
