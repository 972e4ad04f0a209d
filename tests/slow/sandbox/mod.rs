//! The costly cases of `sandbox` in `tests/suite`.

mod commands;
mod hidden;
mod logins;
mod planting;
mod refusals;
mod writes;
