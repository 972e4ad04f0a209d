//! A named pipe through which any process wakes all those that listen.
//!
//! Nothing is ever written. A ring opens the pipe and closes it, which each reader sees as its end.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use tokio::net::unix::pipe;

/// Hears the first ring after it was opened.
pub struct Listener(pipe::Receiver);

impl Listener {
    /// Creates the pipe if there is none.
    pub fn open(path: &Path) -> io::Result<Self> {
        if crate::sys::IS_MACOS {
            return Err(io::Error::other("kqueue does not report the end of a named pipe"));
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
