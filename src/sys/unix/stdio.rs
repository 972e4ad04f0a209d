//! This process's own standard streams.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

/// Whether stdin has bytes waiting. This neither waits nor takes any.
pub fn stdin_has_data() -> bool {
    let mut waiting: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and the pointer is to one.
    let asked = unsafe { libc::ioctl(libc::STDIN_FILENO, libc::FIONREAD, &raw mut waiting) };
    asked == 0 && waiting != 0
}

/// Opens a second handle on stdout. A thread that blocks on it holds no lock that the exit would
/// wait for.
pub fn unbuffered_stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

/// Discards all later output, so that the reader sees the end once any second handle is dropped.
pub fn close_stdout() -> io::Result<()> {
    Ok(nix::unistd::dup2_stdout(File::create("/dev/null")?)?)
}
