//! Packs, from real git repositories in the sandbox.

mod fetching;
mod lifecycle;
mod manual;
mod projects;
mod refusals;
mod review;
