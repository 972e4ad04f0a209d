//! How a host is to start relay.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use super::cache::{LastingCopy, is_cached};
use crate::catalog::{Catalog, ProviderEntry};

pub struct Launch {
    /// An absolute path, since a desktop host has a bare `PATH`, unless it is [`Self::portable`].
    pub program: String,
    /// The program, if it has yet to be copied there.
    pub copy: Option<LastingCopy>,
    /// What comes before the subcommand.
    pub options: Vec<String>,
    /// The variables that relay and its backends read.
    pub variables: BTreeSet<Variable>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable {
    pub name: String,
    /// Whether its reader is known to take an empty value for none.
    pub may_be_empty: bool,
}

impl Launch {
    pub const NAME: &str = env!("CARGO_PKG_NAME");

    /// Starts the relay that is running now, or a copy of it if it is in a cache.
    pub fn of_this_program(config_dir: Option<&Path>, catalog: &Catalog) -> anyhow::Result<Self> {
        let options = match config_dir {
            Some(folder) => vec!["--config-dir".to_owned(), text(std::path::absolute(folder)?)?],
            None => Vec::new(),
        };
        let real =
            std::env::current_exe()?.canonicalize().context("cannot find relay's own path")?;
        let environment = &catalog.environment;
        let (program, copy) = if is_cached(&real, environment) {
            let copy = LastingCopy::of(real, environment)?;
            (copy.path.clone(), Some(copy))
        } else {
            (called_by(&real).filter(|link| !is_cached(link, environment)).unwrap_or(real), None)
        };
        Ok(Self { program: text(program)?, copy, options, ..Self::portable(catalog) })
    }

    /// Starts whichever relay is in the host's `PATH`, and so holds on any machine.
    pub fn portable(catalog: &Catalog) -> Self {
        let listed = include_str!("variables.txt")
            .lines()
            .filter(|line| !line.starts_with('#'))
            .flat_map(str::split_whitespace)
            .map(|word| Variable {
                name: word.trim_end_matches('?').to_owned(),
                may_be_empty: word.ends_with('?'),
            });
        let tables = catalog.providers().filter_map(ProviderEntry::vars);
        let declared = tables.flat_map(|vars| vars.iter()).flat_map(|var| var.env.clone());
        let declared = declared.chain(catalog.settings.server_secrets().cloned());
        let declared = declared.map(|name| Variable { name, may_be_empty: true });
        let variables = listed.chain(declared).collect();
        Self { program: Self::NAME.to_owned(), copy: None, options: Vec::new(), variables }
    }

    /// Whether what an earlier entry has before the subcommand is to go.
    pub(super) fn replaces_options(&self) -> bool {
        !self.options.is_empty() || self.program == Self::NAME
    }

    pub(super) fn command(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.program).chain(&self.options).map(String::as_str)
    }
}

/// The path that relay was called by, if it can be told: a package manager's symlink outlasts an
/// upgrade, and its target does not.
fn called_by(real: &Path) -> Option<PathBuf> {
    std::env::args_os()
        .next()
        .and_then(|name| std::path::absolute(which::which(name).ok()?).ok())
        .filter(|path| !path.iter().any(|part| part == ".."))
        .filter(|path| path.canonicalize().is_ok_and(|target| target == real))
}

fn text(path: PathBuf) -> anyhow::Result<String> {
    let text = path.into_os_string().into_string();
    text.map_err(|path| anyhow!("{} is not UTF-8, as a host's settings must be", path.display()))
}
