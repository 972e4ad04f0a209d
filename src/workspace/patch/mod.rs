//! Keeps differences in a file, and makes them in a tree, forwards or backwards.

mod apply;
mod combine;
mod content;
mod diff;
mod file;
mod journal;
mod merge;
#[cfg(test)]
mod tests;

pub use apply::{Applier, Direction, Order};
pub use combine::add_to;
pub(super) use content::Content;
pub(super) use diff::{Diff, MAX_TEXT_BYTES, write_reverse_patch};
pub(super) use file::Sides;
pub use file::{Facts, Patch};
pub(super) use journal::Edits;
pub use journal::apply_journal;
pub(super) use merge::{Merge, merge};
