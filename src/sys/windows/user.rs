//! The user that relay runs as.

use std::path::PathBuf;

pub fn is_root() -> bool {
    false
}

/// Each user has a temporary folder of their own.
pub fn runtime_folder() -> PathBuf {
    std::env::temp_dir()
}
