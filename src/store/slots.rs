//! A queue that all of a user's relay processes share.
//!
//! Each run in it holds a lock on a numbered file, and may go once fewer than the limit of lower
//! numbers are held. A killed process frees its places with its locks.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::liveness::LockFile;
use crate::sys;

/// A place in a queue, which is given up on drop.
pub struct Slot {
    queue: PathBuf,
    number: u64,
    _held: LockFile,
}

impl Slot {
    /// Joins the end of the queue that is kept in this folder.
    pub fn take(queue: PathBuf) -> io::Result<Self> {
        let _turn = lock(&queue)?;
        let number = numbers(&queue)?.into_iter().max().map_or(0, |last| last.saturating_add(1));
        Ok(Self { _held: LockFile::hold(queue.join(number.to_string()))?, queue, number })
    }

    /// How many are ahead of this one, counted up to `most`.
    pub fn ahead(&self, most: usize) -> io::Result<usize> {
        // Without the lock, a number could be reaped just as a newcomer takes it again.
        let _turn = lock(&self.queue)?;
        let earlier = numbers(&self.queue)?.into_iter().filter(|number| *number < self.number);
        let held = earlier.filter(|number| !LockFile::reap(&self.queue.join(number.to_string())));
        Ok(held.take(most).count())
    }
}

fn lock(queue: &Path) -> io::Result<File> {
    let turn = sys::append_private(&queue.join("lock"))?;
    turn.lock()?;
    Ok(turn)
}

fn numbers(queue: &Path) -> io::Result<Vec<u64>> {
    let entries = fs::read_dir(queue)?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_live_places_that_were_taken_earlier_are_ahead() {
        let root = tempfile::tempdir().unwrap();
        let take = || Slot::take(root.path().to_owned()).unwrap();
        fs::write(root.path().join("7"), "").unwrap();
        let (first, second, third) = (take(), take(), take());
        assert_eq!([&first, &second, &third].map(|slot| slot.ahead(9).unwrap()), [0, 1, 2]);
        assert!(!root.path().join("7").exists());
        drop(first);
        let fourth = take();
        assert_eq!([&second, &third, &fourth].map(|slot| slot.ahead(9).unwrap()), [0, 1, 2]);
        assert_eq!(fourth.ahead(1).unwrap(), 1);
    }
}
