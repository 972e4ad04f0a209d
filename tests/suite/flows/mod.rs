//! Flows: their files, running them, and resuming them.

mod files;
mod manual;
mod resuming;
mod running;
