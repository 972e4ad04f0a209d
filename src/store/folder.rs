//! Where state is kept. Only its owner can read it, and nothing is created until it is needed.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::StoreError;
use crate::sys;

/// The state folder, which may not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateFolder(PathBuf);

impl StateFolder {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        // Paths in it are handed to programs that run in other folders.
        Self(std::path::absolute(&path).unwrap_or(path))
    }

    /// `RELAY_STATE_DIR`, else `$XDG_STATE_HOME/relay`, else `~/.local/state/relay`.
    pub fn from_env() -> Result<Self, StoreError> {
        Self::choose(|name| std::env::var_os(name), std::env::home_dir).ok_or(StoreError::NoFolder)
    }

    fn choose(
        variable: impl Fn(&str) -> Option<OsString>,
        home: impl Fn() -> Option<PathBuf>,
    ) -> Option<Self> {
        let path = |name| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let expand = |path: PathBuf| sys::expand_tilde(&path, home().as_deref());
        let xdg = || path("XDG_STATE_HOME").filter(|path| path.is_absolute());
        let shared = || xdg().or_else(|| Some(home()?.join(".local/state")));
        let chosen = path("RELAY_STATE_DIR").and_then(expand);
        chosen.or_else(|| Some(shared()?.join("relay"))).map(Self::at)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Holds the copy of a tree that each isolated run works in.
    pub fn copies(&self) -> PathBuf {
        self.0.join("copies")
    }

    /// Holds the snapshot of its tree that each run in place began with, until that run is saved.
    pub fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    /// Holds a journal for each patch that is being applied.
    pub fn journals(&self) -> PathBuf {
        self.0.join("journals")
    }

    /// Holds what relay knows of who wrote which git filter.
    pub fn filters(&self) -> PathBuf {
        self.0.join("filters")
    }

    /// Holds the queue of each provider that has a `max_concurrency`.
    pub fn queues(&self) -> PathBuf {
        self.0.join("queues")
    }

    /// Holds what this machine keeps as the far side of other machines' runs.
    pub fn depot(&self) -> PathBuf {
        self.0.join("worker")
    }

    /// A named pipe, which wakes the owners of runs.
    pub fn doorbell(&self) -> PathBuf {
        self.0.join("doorbell")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("relay.db")
    }
}

/// Creates the folders above `path` that are missing.
pub fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), sys::create_private_folders)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_usable_variable_names_the_folder() {
        let cases: [(&[(&str, &str)], &str); 5] = [
            (&[("RELAY_STATE_DIR", "/own"), ("XDG_STATE_HOME", "/xdg")], "/own"),
            (&[("RELAY_STATE_DIR", "~/own")], "/home/own"),
            (&[("RELAY_STATE_DIR", ""), ("XDG_STATE_HOME", "/xdg")], "/xdg/relay"),
            (&[("XDG_STATE_HOME", "relative")], "/home/.local/state/relay"),
            (&[], "/home/.local/state/relay"),
        ];
        for (set, expected) in cases {
            let variable = |name: &str| Some(set.iter().find(|(key, _)| *key == name)?.1.into());
            let folder = StateFolder::choose(variable, || Some("/home".into()));
            assert_eq!(folder, Some(StateFolder::at(expected)), "{set:?}");
        }
        assert_eq!(StateFolder::choose(|_| None, || None), None);
    }
}
