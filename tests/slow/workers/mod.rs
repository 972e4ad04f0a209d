//! The costly cases of `workers` in `tests/suite`.

mod connection;
mod faults;
mod groups;
mod running;
mod stopping;
mod untrusted;
