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

pub fn ring(path: &Path) {
    drop(press(path));
}

/// Rings afterwards, so that those who still listen make a new pipe.
pub fn remove(path: &Path) {
    let _rings_on_drop = press(path);
    let _ = fs::remove_file(path);
}

/// It fails if nobody listens.
fn press(path: &Path) -> io::Result<File> {
    File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path)
}
