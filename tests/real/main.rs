//! relay against the real programs, with only the model scripted: `tests/rig/test [FILTER]`.
//!
//! A test with a module `full` in its path runs in `.ci/full` only.

mod attachments;
mod background;
mod cancels;
mod changes;
mod checks;
mod copies;
mod costs;
mod detached;
mod doctor;
mod events;
mod git_programs;
mod guides;
mod history;
mod https;
mod links;
mod local_models;
mod matrix;
mod mcp;
mod nested;
mod plugins;
mod processes;
mod recording;
pub mod rig;
mod schemas;
mod serve;
#[path = "../support/mod.rs"]
pub mod support;
mod tool_calls;
mod top;
mod workers;

mod hosts;
mod parallel;
mod pi;
