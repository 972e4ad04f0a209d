//! The user that relay runs as.

use std::path::PathBuf;

use nix::unistd::Uid;

pub fn is_root() -> bool {
    Uid::effective().is_root()
}

/// Where a login manager keeps the user's sockets, for when a host has left the variable out.
pub fn runtime_folder() -> PathBuf {
    format!("/run/user/{}", Uid::effective()).into()
}
