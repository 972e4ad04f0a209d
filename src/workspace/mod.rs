//! The folder that a run works in: where it may be, what it tells the agent, and what changed in it.
//!
//! ```text
//! in place ─┐
//!           ├─▶ snapshot ──compare──▶ differences ──▶ patch file ──merge──▶ journal ──▶ tree
//! a copy ───┘
//! ```
//!
//! Each step leaves what it made whole or not at all, and a later relay goes on from wherever a
//! killed one stopped. The user's repository is only ever read. Everything here blocks.

mod attachments;
mod claim;
pub mod confinement;
mod context;
mod files;
#[cfg(test)]
mod fixture;
mod git;
pub mod in_place;
pub mod isolation;
mod links;
mod listing;
pub mod patch;
pub mod shipping;
mod snapshot;
mod threads;
mod workdir;

pub use context::{Context, ContextFile, leads_outside};
pub use files::{RawPath, name_some};
pub use git::{FilterTrust, Git, Runner, Writing};
pub use links::stray_link;
pub use snapshot::{Changes, Limits};
pub use workdir::{Workdir, confine, is_checkout};
