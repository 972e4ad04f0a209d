//! The costly cases of `packs` in `tests/suite`.

mod fetching;
mod lifecycle;
mod projects;
mod refusals;
mod review;
