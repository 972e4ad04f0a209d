//! The engine with no process, no network and no waiting for the time of day.

mod batches;
mod bench;
mod queues;
mod runs;
