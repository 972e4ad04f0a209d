//! Both ends of `relay worker`, which does a run or a check on another machine.
//!
//! The two share no folder, only the worker's stdin and stdout:
//!
//! ```text
//! near                          far
//!   Hello ─────────────────────▶
//!         ◀───────────────────── Hello          until here the run is queued
//!   Job, Files ────────────────▶
//!         ◀───────────────────── Wanted
//!   Chunk… ────────────────────▶                 the contents that it lacks
//!         ◀───────────────────── Trace…          its events and its log
//!   Message… ──────────────────▶                 if the run is sent any
//!         ◀───────────────────── Reply…
//!         ◀───────────────────── Report
//!         ◀───────────────────── Files          twice: as they were, and as they became
//!   Wanted ────────────────────▶
//!         ◀───────────────────── Chunk…
//!   Bye ───────────────────────▶
//! ```
//!
//! The near side sends the files of the run's copy, and merges what comes back into that copy. From
//! there on the run is an isolated run like any other.

mod assignment;
mod dispatch;
mod exchange;
mod far;
mod fault;
mod frame;
mod job;
mod link;
mod mirror;
mod near;
mod transfer;

pub use self::dispatch::Dispatch;
pub use self::far::serve;
#[cfg(fuzzing)]
pub use self::frame::Frame;
pub use self::frame::MARK;
pub use self::link::LONGEST_SILENCE;
pub use self::near::{check, run};
