//! What relay knows of a host: one file in `hosts/`, named after it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;
use include_dir::{Dir, include_dir};
use serde::Deserialize;

use super::server::Server;
use crate::diagnostic::suggest;
use crate::job::{ErrorCode, Failure};

static HOSTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/install/hosts");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Host {
    pub title: String,
    /// What to do after installing. `{keys}` is the file of API keys.
    next: String,
    user: Place,
    project: Option<Place>,
    /// How the host lists an MCP server. Without it, the host's file is the pi extension.
    pub(super) server: Option<Server>,
}

/// Where a host looks.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Place {
    /// Each starts with `~` or `$VARIABLE`, and the first that is set counts.
    #[serde(default)]
    folders: Vec<String>,
    macos_folders: Option<Vec<String>>,
    /// The first that exists, else the first.
    files: Vec<PathBuf>,
    /// In place of the host's.
    next: Option<String>,
}

/// For whom relay is installed.
#[derive(Clone, Copy)]
pub enum Scope {
    User,
    /// The working directory.
    Project,
}

impl Host {
    pub fn names() -> impl Iterator<Item = &'static str> {
        HOSTS.files().filter_map(|file| file.path().file_stem()?.to_str())
    }

    pub fn named(name: &str) -> anyhow::Result<Self> {
        let file = HOSTS.get_file(format!("{name}.toml")).ok_or_else(|| {
            Failure::new(ErrorCode::InvalidArgs, format!("unknown host `{name}`"))
                .with_hint(suggest(name, Self::names()))
        })?;
        Ok(toml::from_slice(file.contents())?)
    }

    pub fn next_step(&self, scope: Scope, keys_file: &Path) -> String {
        let special = self.place(scope).ok().and_then(|place| place.next.as_ref());
        special.unwrap_or(&self.next).replace("{keys}", &keys_file.to_string_lossy())
    }

    pub(super) fn file(&self, scope: Scope) -> anyhow::Result<PathBuf> {
        let place = self.place(scope)?;
        let folder = match scope {
            Scope::User => place
                .folder(cfg!(target_os = "macos"), |name| std::env::var_os(name))
                .context("HOME is not set")?,
            Scope::Project => std::env::current_dir()?,
        };
        let mut files = place.files.iter().map(|file| folder.join(file));
        let file = files.clone().find(|file| file.exists()).or_else(|| files.next());
        Ok(std::path::absolute(file.context("the host has no file")?)?)
    }

    fn place(&self, scope: Scope) -> Result<&Place, Failure> {
        match scope {
            Scope::User => Ok(&self.user),
            Scope::Project => self.project.as_ref().ok_or_else(|| {
                let message = format!("{} has no settings for a single project", self.title);
                Failure::new(ErrorCode::InvalidArgs, message).with_hint("leave out --project")
            }),
        }
    }
}

impl Place {
    fn folder(&self, macos: bool, variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
        let path = |name: &str| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let folders = self.macos_folders.as_ref().filter(|_| macos).unwrap_or(&self.folders);
        folders.iter().find_map(|folder| {
            let (start, rest) = folder.split_once('/').unwrap_or((folder, ""));
            let start = path(start.strip_prefix('$').unwrap_or("HOME"))?;
            match start.strip_prefix("~") {
                Ok(below_home) => Some(path("HOME")?.join(below_home).join(rest)),
                Err(_) => Some(start.join(rest)),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_follows_the_platform_and_the_variables_that_are_set() {
        let place: Place = toml::from_str(
            "folders = ['$MOVED/a', '~/.a']\nmacos_folders = ['~/Library/a']\nfiles = []",
        )
        .unwrap();
        for (macos, moved, expected) in [
            (false, "", "/home/.a"),
            (false, "/else", "/else/a"),
            (false, "~/else", "/home/else/a"),
            (true, "/else", "/home/Library/a"),
        ] {
            let variable = |name: &str| Some(if name == "HOME" { "/home" } else { moved }.into());
            assert_eq!(place.folder(macos, variable), Some(expected.into()));
        }
    }
}
