//! The costly cases of `changes` in `tests/suite`.

mod diff;
mod undo;
