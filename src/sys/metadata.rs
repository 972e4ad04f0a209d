//! What relay keeps of a file's metadata. Each platform's `files` reads it from the system.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Tells one file from another, whatever their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    pub(super) device: u64,
    pub(super) inode: u64,
}

/// The device is left out, since its number may change at a reboot.
impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inode.fmt(f)
    }
}

/// Changes whenever a file is written, moved or replaced: its inode, and both of its times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(pub(super) u64, pub(super) [i64; 4]);

impl Stamp {
    /// As much of the inode as git's index keeps.
    pub fn inode(self) -> u32 {
        self.0 as u32
    }
}

/// Who may read, write and execute a file, and whether it is a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mode(pub(super) u32);

impl Mode {
    pub const FILE: Self = Self(0o100644);
    pub const EXECUTABLE: Self = Self(0o100755);
    pub const LINK: Self = Self(0o120777);

    pub fn is_link(self) -> bool {
        self.0 & 0o170000 == 0o120000
    }

    /// Whether the owner may read the file.
    pub fn is_readable(self) -> bool {
        self.0 & 0o400 != 0
    }

    /// Like git, this asks only about the owner.
    pub fn is_executable(self) -> bool {
        self.0 & 0o100 != 0
    }

    pub fn is_executable_by_anyone(self) -> bool {
        self.0 & 0o111 != 0
    }

    /// Whether only the owner has any access.
    pub fn is_private(self) -> bool {
        self.0 & 0o077 == 0
    }

    /// Lets all who may read the file execute it, or nobody.
    pub fn with_executable(self, executable: bool) -> Self {
        Self(if executable { self.0 | (self.0 & 0o444) >> 2 } else { self.0 & !0o111 })
    }
}
