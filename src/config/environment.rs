//! Variables: the process's own, then those of `keys.env`, for hosts that pass relay none.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Limits, read_file};
use crate::diagnostic::{Diagnostic, Origin, Source};
use crate::run::text::is_word;
use crate::sys;

const KEYS_FILE: &str = "keys.env";

/// It has no `Debug`, since it holds keys.
#[derive(Clone, Default)]
pub struct Environment {
    process: HashMap<OsString, OsString>,
    keys: HashMap<String, String>,
    home: Option<PathBuf>,
}

impl Environment {
    /// This process's variables, and `keys.env` as it is now.
    pub fn load(problems: &mut Vec<Diagnostic>) -> Self {
        let mut environment = Self::new(std::env::vars_os(), std::env::home_dir());
        if let Some(path) = environment.keys_file().filter(|path| path.symlink_metadata().is_ok()) {
            environment.keys = read_keys(&path, problems);
        }
        environment
    }

    pub fn new(
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
        home: Option<PathBuf>,
    ) -> Self {
        let process = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { process: process.collect(), keys: HashMap::new(), home }
    }

    /// They take the place of the process's own.
    pub fn add(&mut self, variables: &BTreeMap<String, String>) {
        self.process.extend(variables.iter().map(|(name, value)| (name.into(), value.into())));
    }

    /// An empty value counts as none, since hosts' templates leave `"KEY": ""` behind.
    pub fn get(&self, name: &str) -> Option<String> {
        self.get_os(name).map(|value| value.to_string_lossy().into_owned())
    }

    pub(super) fn get_os(&self, name: &str) -> Option<&OsStr> {
        let own = self.process.get(OsStr::new(name)).map(OsString::as_os_str);
        let saved = self.keys.get(name).map(OsStr::new);
        own.into_iter().chain(saved).find(|value| !value.is_empty())
    }

    /// As [`Self::get`], but an empty value is kept, since some hosts tell it from none.
    pub fn get_raw(&self, name: &str) -> Option<OsString> {
        let home = self.home().filter(|_| name == "HOME").map(Path::as_os_str);
        let empty = || self.process.get(OsStr::new(name)).cloned();
        home.or_else(|| self.get_os(name)).map(OsStr::to_owned).or_else(empty)
    }

    pub fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// Expands a leading `~`, if there is a home folder.
    pub fn expand(&self, path: &Path) -> PathBuf {
        sys::expand_tilde(path, self.home()).unwrap_or_else(|| path.to_owned())
    }

    /// Returns the folder of the user layer, which may not exist.
    pub fn user_folder(&self) -> Option<PathBuf> {
        let shared = self.xdg_folder("XDG_CONFIG_HOME");
        Some(shared.or_else(|| Some(self.home()?.join(".config")))?.join("relay"))
    }

    /// The XDG specification says to ignore a relative path.
    pub fn xdg_folder(&self, variable: &str) -> Option<PathBuf> {
        self.process.get(OsStr::new(variable)).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub fn keys_file(&self) -> Option<PathBuf> {
        Some(self.user_folder()?.join(KEYS_FILE))
    }
}

fn read_keys(path: &Path, problems: &mut Vec<Diagnostic>) -> HashMap<String, String> {
    let source = match read_file(path, Limits::FIXED_FILE_BYTES) {
        Ok(source) => source,
        Err(problem) => {
            let (line, _) = problem.origin.line_and_column();
            problems.push(Diagnostic { origin: hidden_line(path, line), ..problem });
            return HashMap::new();
        }
    };
    let mut keys = HashMap::new();
    // A line at a time, so that one stray quote does not swallow the keys after it.
    for (number, line) in (1..).zip(source.text.lines()) {
        match dotenvy::from_read_iter(line.trim().as_bytes()).next() {
            Some(Ok((name, value))) if !has_bare_dollar(line) => drop(keys.insert(name, value)),
            Some(Err(_)) if let Some((name, value)) = path_with_spaces(line) => {
                keys.insert(name.to_owned(), value.to_owned());
            }
            Some(_) => problems.push(
                Diagnostic::error("syntax", &hidden_line(path, number), "expected NAME=value")
                    .with_hint("put a value that holds spaces or `$` in single quotes"),
            ),
            None => {}
        }
    }
    keys
}

/// A `$` outside single quotes would start a variable, and so cut a key short.
fn has_bare_dollar(line: &str) -> bool {
    let value = line.split_once('=').map_or("", |(_, value)| value.trim_start());
    // In double quotes, ` #` starts no comment.
    let closes = |at: &usize| value.starts_with('"') && !value[..*at].ends_with('\\');
    let quoted = value.match_indices('"').map(|(at, _)| at).skip(1).find(closes).unwrap_or(0);
    let end = value[quoted..].find(" #").map_or(value.len(), |comment| quoted + comment);
    !value.starts_with('\'') && value[..end].contains('$')
}

/// Accepts `NAME=/My Code`, which a shell would split. In anything but a path, a space is a
/// mistake.
fn path_with_spaces(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    let is_path =
        value.starts_with(['/', '~']) && !value.contains(['"', '\'', '$', '#', '\\', '=']);
    (is_word(name, "_") && is_path).then_some((name, value))
}

/// Points at a line without showing what is on it.
fn hidden_line(path: &Path, number: usize) -> Origin {
    let text = "\n".repeat(number - 1) + "(hidden)";
    Origin::new(&Source::new(path, &text), number - 1..text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_line_is_located_but_never_shown_and_harms_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(KEYS_FILE);
        std::fs::write(&path, "# keys\r\nexport A=1\r\nB='sk-secret\r\nC=\"x y\" # z\r\nD=/a b")
            .unwrap();
        let mut problems = Vec::new();
        let keys = read_keys(&path, &mut problems);
        assert_eq!(
            keys,
            [("A", "1"), ("C", "x y"), ("D", "/a b")].map(|(k, v)| (k.into(), v.into())).into()
        );
        let [problem] = &problems[..] else { panic!("{problems:?}") };
        assert_eq!(problem.origin.line_and_column().0, 3);
        assert!(!problem.render(false).contains("sk-secret"));
    }

    #[test]
    fn a_dollar_is_kept_in_single_quotes_and_refused_outside_them() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(KEYS_FILE);
        std::fs::write(&path, "A=a$b\n \t\nB='a$b'\nC=\"c\" # $5 \"pro\"\nD=\"d #$e\"\nE=e # $5")
            .unwrap();
        let mut problems = Vec::new();
        let keys = read_keys(&path, &mut problems);
        let expected = [("B", "a$b"), ("C", "c"), ("E", "e")];
        assert_eq!(keys, expected.map(|(name, value)| (name.into(), value.into())).into());
        assert_eq!(problems.len(), 2);
    }

    #[test]
    fn the_process_wins_unless_its_value_is_empty() {
        let mut environment = Environment::new([("A", "own"), ("B", "")], None);
        environment.keys = ["A", "B"].map(|name| (name.into(), "saved".into())).into();
        let values = ["A", "B", "C"].map(|name| environment.get(name));
        assert_eq!(values, [Some("own".into()), Some("saved".into()), None]);
    }
}
