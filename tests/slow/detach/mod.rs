//! The costly cases of `detach` in `tests/suite`.

mod hosts;
mod starting;
mod waiting;
