//! This process's own standard streams.

use std::fs::File;
use std::io;
use std::os::windows::io::AsHandle;

use super::unsupported;

/// The standard library cannot tell without waiting.
pub fn stdin_has_data() -> bool {
    false
}

pub fn unbuffered_stdout() -> io::Result<File> {
    io::stdout().as_handle().try_clone_to_owned().map(File::from)
}

pub fn close_stdout() -> io::Result<()> {
    unsupported("close its standard output")
}
