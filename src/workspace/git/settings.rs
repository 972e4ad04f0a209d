//! The settings in which a repository names programs under names of its own choosing.
//!
//! Those with fixed names are in `command`. relay asks for no diff, merge, signature or pager in a
//! repository that is not its own, so theirs are never reached.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::{FilterTrust, Repository, format};
use crate::sys;

/// An empty command is none, and a filter that is not required may have none.
const NO_FILTER: [(&str, &str); 4] =
    [("clean", ""), ("smudge", ""), ("process", ""), ("required", "false")];
const NO_HOOK: [(&str, &str); 2] = [("event", ""), ("enabled", "false")];

pub struct Settings {
    pub root: PathBuf,
    all: Vec<Setting>,
}

pub struct Setting {
    /// Whether it is the repository's, and not the user's or the system's.
    is_local: bool,
    pub file: PathBuf,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

impl Settings {
    pub fn read(repository: &Repository) -> io::Result<Self> {
        let list = ["config", "--list", "-z", "--show-scope", "--show-origin"];
        Ok(Self::parse(repository.root(), &repository.command().args(list).run()?))
    }

    fn parse(root: &Path, output: &[u8]) -> Self {
        let fields: Vec<_> = output.split(|&byte| byte == 0).collect();
        let setting = |[scope, origin, entry]: &[&[u8]; 3]| {
            let mut parts = entry.splitn(2, |&byte| byte == b'\n').map(<[u8]>::to_vec);
            Setting {
                is_local: matches!(*scope, b"local" | b"worktree"),
                file: root.join(format::path(origin.strip_prefix(b"file:").unwrap_or(origin))),
                key: parts.next().unwrap_or_default(),
                value: parts.next().unwrap_or_default(),
            }
        };
        let from_files =
            fields.as_chunks::<3>().0.iter().filter(|[scope, ..]| *scope != b"command");
        Self { root: root.to_owned(), all: from_files.map(setting).collect() }
    }

    /// Returns the settings that turn off every hook, and every filter that `trust` does not allow.
    pub fn overrides(&self, trust: Option<&FilterTrust>) -> Vec<(OsString, &'static str)> {
        let is_allowed = |setting| trust.is_some_and(|trust| trust.allows(self, setting));
        let (mut hooks, mut filters, mut refused) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let (mut refused_smudges, mut refuses_all) = (BTreeSet::new(), false);
        for setting in &self.all {
            match setting.parts() {
                Some((b"hook", name, _)) => _ = hooks.insert(name),
                Some((b"filter", name, b"clean" | b"process")) => {
                    filters.insert(name);
                    if !is_allowed(setting) {
                        refused.insert(name);
                    }
                }
                Some((b"filter", name, b"smudge")) => {
                    filters.insert(name);
                    if !is_allowed(setting) {
                        refused_smudges.insert(name);
                    }
                }
                // Git LFS starts its extensions and transfer agents by whatever name its filter goes.
                Some((b"lfs", _, b"clean" | b"smudge" | b"path")) => {
                    refuses_all |= !is_allowed(setting);
                }
                _ => {}
            }
        }
        let filters = if refuses_all { filters } else { refused };
        let filters = filters.into_iter().flat_map(|name| NO_FILTER.map(keyed("filter", name)));
        let smudges = refused_smudges.into_iter().map(|name| keyed("filter", name)(("smudge", "")));
        let hooks = hooks.into_iter().flat_map(|name| NO_HOOK.map(keyed("hook", name)));
        filters.chain(smudges).chain(hooks).collect()
    }

    pub fn filters(&self) -> Vec<OsString> {
        let parts = self.all.iter().filter_map(Setting::parts);
        let names = parts.filter(|(section, ..)| *section == b"filter").map(|(_, name, _)| name);
        BTreeSet::from_iter(names).into_iter().map(|name| sys::os_str(name).to_owned()).collect()
    }

    /// Lists all that could have been written to put `setting` in force, such as a file that
    /// includes it.
    pub fn sources(&self, setting: &Setting) -> BTreeSet<PathBuf> {
        let alike = self.all.iter().filter(|other| other.is_local == setting.is_local);
        let mut sources: BTreeSet<_> = alike.map(|other| other.file.clone()).collect();
        if setting.is_local {
            sources.insert(self.root.join(".git"));
        }
        sources
    }
}

impl Setting {
    /// Returns the section, the subsection, which may hold dots, and the variable.
    fn parts(&self) -> Option<(&[u8], &[u8], &[u8])> {
        let first = self.key.iter().position(|&byte| byte == b'.')?;
        let last = self.key.iter().rposition(|&byte| byte == b'.')?;
        Some((&self.key[..first], self.key.get(first + 1..last)?, &self.key[last + 1..]))
    }
}

fn keyed(section: &str, name: &[u8]) -> impl Fn((&str, &'static str)) -> (OsString, &'static str) {
    move |(variable, value)| {
        let key = [section.as_bytes(), name, variable.as_bytes()].join(&b'.');
        (sys::os_str(&key).to_owned(), value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::seeded;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 256, ..seeded() })]

        #[test]
        fn a_filter_is_found_whatever_its_name_and_its_neighbours(
            name in "[^\0\n]{0,8}|[.= ]{1,3}",
            value in "[^\0]{0,8}",
        ) {
            let output = format!(
                "local\0file:a\0x.flag\0local\0file:a\0x.y\n{value}\0\
                 local\0file:b\0filter.{name}.clean\n{value}\0"
            );
            let overrides = Settings::parse(Path::new("/"), output.as_bytes()).overrides(None);
            prop_assert_eq!(overrides.len(), NO_FILTER.len());
            prop_assert_eq!(&overrides[0], &(format!("filter.{name}.clean").into(), ""));
        }
    }
}
