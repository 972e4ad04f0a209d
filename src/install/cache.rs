//! Tells whether relay runs from a cache, as it does under `npx` or `uvx`, and keeps a copy of it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use globset::{GlobBuilder, GlobSet};

use super::Launch;
use crate::config::Environment;
use crate::sys;

/// The caches of npx, pnpm, bunx and `yarn dlx`, which have no tag and may be anywhere.
const UNTAGGED: [&str; 5] =
    ["**/_npx", "**/dlx/*/*/node_modules", "**/store/v*/links", "**/{.bunx,bunx}-*", "**/xfs-*"];

/// Whether a package manager or a cleaner may remove the file unasked.
pub fn is_cached(file: &Path, environment: &Environment) -> bool {
    let globs = UNTAGGED.map(|glob| GlobBuilder::new(glob).literal_separator(true).build());
    let untagged = GlobSet::new(globs.into_iter().flatten()).unwrap_or_default();
    let users: Vec<_> = ["~/.cache", "~/Library/Caches"]
        .into_iter()
        .map(|folder| environment.expand(folder.as_ref()))
        .chain(environment.xdg_folder("XDG_CACHE_HOME"))
        .flat_map(fs::canonicalize)
        .collect();

    for folder in file.ancestors().skip(1) {
        let tag = fs::read_to_string(folder.join("CACHEDIR.TAG")).ok();
        // Whoever registers their own build wants the host to start the next one too.
        if tag.as_ref().is_some_and(|tag| tag.contains("created by cargo")) {
            return false;
        }
        // uv tags every virtual environment, even that of a tool that is installed for good.
        let is_tagged = tag.is_some() && !folder.join("pyvenv.cfg").exists();
        if is_tagged || untagged.is_match(folder) || users.iter().any(|cache| cache == folder) {
            return true;
        }
    }
    false
}

/// The copy that a host starts in place of a cached relay. All hosts share it.
pub struct LastingCopy {
    cached: PathBuf,
    pub path: PathBuf,
}

impl LastingCopy {
    pub fn of(cached: PathBuf, environment: &Environment) -> anyhow::Result<Self> {
        let data = environment
            .xdg_folder("XDG_DATA_HOME")
            .or_else(|| Some(environment.home()?.join(".local/share")))
            .context("relay runs from a cache, and there is no home folder to keep it in")?;
        let name = format!("{}{}", Launch::NAME, std::env::consts::EXE_SUFFIX);
        Ok(Self { cached, path: data.join("relay/bin").join(name) })
    }

    /// Replaces an earlier copy in one step, since a host may be running it.
    pub fn write(&self) -> anyhow::Result<()> {
        let write = || {
            let mut cached = File::open(&self.cached)?;
            self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
            sys::write_atomically(&self.path, |draft| {
                io::copy(&mut cached, draft)?;
                draft.set_permissions(cached.metadata()?.permissions())?;
                draft.sync_all()
            })
        };
        write().with_context(|| format!("cannot copy relay to {}", self.path.display()))
    }
}
