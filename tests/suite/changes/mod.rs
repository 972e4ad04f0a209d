//! Seeing, undoing, redoing and discarding what a run changed.

mod diff;
mod keeping;
mod manual;
mod mcp;
mod summaries;
mod undo;
