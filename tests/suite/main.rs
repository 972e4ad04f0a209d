//! relay as its users run it, against fake CLIs and loopback servers.

#[path = "../support/mod.rs"]
pub mod support;

mod agent;
mod cursor;
mod history;
mod http;
mod install;
mod isolation;
mod launch;
mod mcp;
mod parallel;
mod patches;
mod pi;
mod processes;
mod recording;
mod resume;
mod routes;
mod run;
mod serve;
mod verdicts;
