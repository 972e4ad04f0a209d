//! relay against the real programs, with only the model scripted: `tests/rig/test [FILTER]`.
//!
//! A test with a module `full` in its path runs in `.ci/full` only.

mod matrix;
mod recording;
pub mod rig;
#[path = "../support/mod.rs"]
pub mod support;

<<<<<<< HEAD
mod parallel;
=======
mod hosts;
mod pi;
>>>>>>> a62ab73 (Serve pi and oh-my-pi as a provider)
