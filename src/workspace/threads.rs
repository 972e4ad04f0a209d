//! Spreads the work on a large tree over several threads.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::thread::{self, ScopedJoinHandle};

/// A thread is not worth starting for fewer files.
const FILES_PER_THREAD: usize = 512;
const MAX_THREADS: usize = 8;

/// Gives each thread a run of neighbours, so that few of them wait for the same folder.
pub fn in_parallel<T: Sync, R: Send>(files: &[T], work: impl Fn(&[T]) -> R + Sync) -> Vec<R> {
    if files.len() <= FILES_PER_THREAD {
        return vec![work(files)];
    }
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let parts = files.chunks(files.len().div_ceil(threads).max(FILES_PER_THREAD));
    thread::scope(|scope| {
        let started: Vec<_> = parts.map(|part| scope.spawn(|| work(part))).collect();
        started.into_iter().map(result_of).collect()
    })
}

pub fn result_of<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
