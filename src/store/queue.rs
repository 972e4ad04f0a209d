//! A queue that all of a user's relay processes share, kept as a folder.
//!
//! A run that is under way holds the lock of a `.run` file, so a killed process frees its places.
//! One that waits keeps touching a `.wait` file, so a suspended process holds nobody up.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::liveness::LockFile;
use crate::sys;

/// A run that has not asked for this long is passed over until it asks again.
const ABSENT_AFTER: Duration = Duration::from_secs(3);

/// A run's place in a queue, which is given up on drop.
pub struct Ticket {
    queue: PathBuf,
    /// Tickets sort by their names in the order in which they were taken.
    waiting: PathBuf,
}

pub enum Standing {
    /// The run may go, and counts against the limit for as long as this is held.
    Admitted(LockFile),
    /// The run must wait, behind this many others that do.
    Behind(usize),
}

impl Ticket {
    /// Touches no file.
    pub fn new(queue: PathBuf) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        Self { waiting: queue.join(format!("{now:020}-{}.wait", uuid::Uuid::new_v4())), queue }
    }

    /// Those who wait are counted only up to `most`.
    pub fn ask(&self, limit: usize, most: usize) -> io::Result<Standing> {
        let _alone = lock(&self.queue)?;
        let files = fs::read_dir(&self.queue)?.flatten().map(|entry| entry.path());
        let ahead = files.filter(|file| self.is_behind(file)).take(limit.saturating_add(most));
        match ahead.count().checked_sub(limit) {
            None => {
                let running = LockFile::hold(self.waiting.with_extension("run"))?;
                let _ = fs::remove_file(&self.waiting);
                Ok(Standing::Admitted(running))
            }
            Some(waiting) => {
                sys::append_private(&self.waiting)?.set_modified(SystemTime::now())?;
                Ok(Standing::Behind(waiting))
            }
        }
    }

    /// Also removes the file if its run is gone.
    fn is_behind(&self, other: &Path) -> bool {
        match other.extension().and_then(|it| it.to_str()) {
            Some("run") => !LockFile::reap(other),
            Some("wait") if other < self.waiting.as_path() => {
                let age = other.metadata().and_then(|it| it.modified()).map(|it| it.elapsed());
                let is_present = matches!(age, Ok(Ok(age)) if age < ABSENT_AFTER);
                if !is_present {
                    let _ = fs::remove_file(other);
                }
                is_present
            }
            _ => false,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.waiting);
    }
}

fn lock(queue: &Path) -> io::Result<File> {
    let file = sys::append_private(&queue.join("lock"))?;
    file.lock()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting_ahead(ticket: &Ticket) -> Option<usize> {
        match ticket.ask(1, 9).unwrap() {
            Standing::Admitted(_) => None,
            Standing::Behind(count) => Some(count),
        }
    }

    #[test]
    fn a_run_goes_after_those_that_came_earlier_and_are_still_there() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("killed.run"), "").unwrap();
        let [first, second, third, fourth] = [(); 4].map(|()| Ticket::new(root.path().into()));
        let Standing::Admitted(running) = first.ask(1, 9).unwrap() else {
            panic!("nobody is ahead")
        };
        assert_eq!([&second, &third, &fourth].map(waiting_ahead), [0, 1, 2].map(Some));

        drop((running, third));
        assert_eq!(waiting_ahead(&fourth), Some(0));
        let suspended = File::options().write(true).open(&second.waiting).unwrap();
        suspended.set_modified(SystemTime::now() - ABSENT_AFTER).unwrap();
        assert_eq!(waiting_ahead(&fourth), None);
    }
}
