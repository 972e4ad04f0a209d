//! relay hands a task to a coding-agent CLI or a model API and says truthfully what happened.
//!
//! Its interfaces are the `relay` command, MCP, HTTP and the manifest formats. The library exports
//! only the entry point.

// A fuzzing build leaves the entry point out, so that it compiles only what its targets reach.
#![cfg_attr(fuzzing, allow(dead_code, unused_imports))]

mod catalog;
mod cli;
mod config;
mod diagnostic;
mod engine;
mod flow;
#[cfg(fuzzing)]
pub mod fuzzing;
mod install;
mod launcher;
mod lint;
mod manifest;
mod pack;
mod provider;
mod recorder;
mod role;
mod route;
mod run;
mod serve;
mod shape;
mod store;
mod sys;
mod transport;
mod workspace;

#[cfg(not(fuzzing))]
pub use cli::main;
