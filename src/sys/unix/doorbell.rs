//! A named pipe through which any process wakes all those that listen.
//!
//! Nothing is ever written. A ring opens the pipe and closes it, which each reader sees as its end.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use tokio::net::unix::pipe;
use uuid::Uuid;

use super::process_table;

/// Hears the first ring after it was opened.
pub struct Listener(pipe::Receiver);

impl Listener {
    /// Creates the pipe if there is none.
    pub fn open(path: &Path) -> io::Result<Self> {
        if !path.parent().is_some_and(process_table::hears_every_ring) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let _ = mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR);
        pipe::OpenOptions::new().open_receiver(path).map(Self)
    }

    pub async fn rung(&self) {
        let _ = self.0.readable().await;
    }
}

/// It fails if nobody listens, which is no error.
pub fn ring(path: &Path) {
    let _ = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path);
}

/// Rings once nobody can find the pipe any more, so that all who still listen make a new one.
pub fn remove(path: &Path) {
    let taken = path.with_added_extension(Uuid::new_v4().to_string());
    if fs::rename(path, &taken).is_ok() {
        ring(&taken);
        let _ = fs::remove_file(taken);
    }
}
