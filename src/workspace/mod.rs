//! The folder that a run works in: where it may be, what it tells the agent, and what changed in it.
//!
//! Everything here blocks.

mod attachments;
mod changes;
mod context;
#[cfg(test)]
mod fixture;
mod git;
pub mod isolation;
mod links;
mod listing;
mod status;
mod workdir;

pub use changes::{Baseline, Changes};
pub use context::{Context, ContextFile, leads_outside};
pub use git::{FilterTrust, Git, Runner};
pub use links::stray_link;
pub use workdir::{Workdir, confine, is_checkout};
