//! The sandbox, with the real bubblewrap. Whatever it blocks has a twin without it, which lands.

mod commands;
mod hidden;
mod logins;
mod planting;
mod refusals;
mod stopping;
mod writes;
