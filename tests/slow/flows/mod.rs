//! The costly cases of `flows` in `tests/suite`.

mod kills;
mod resuming;
mod running;
