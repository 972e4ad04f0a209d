//! Windows, where relay cannot yet supervise a program or keep a file private, and refuses to try.
//!
//! The compiler checks this code, but it has never been run. Each item is documented at its twin
//! in `unix`.

pub mod doorbell;
pub mod files;
pub mod pipe;
pub mod signals;
pub mod spawn;
pub mod stdio;
pub mod supervisor;
pub mod user;

use std::io;

/// Refuses what relay has no way to do here. `action` follows the word "cannot".
fn unsupported<T>(action: &str) -> io::Result<T> {
    let message = format!("relay cannot {action} on Windows; run it in WSL");
    Err(io::Error::new(io::ErrorKind::Unsupported, message))
}
