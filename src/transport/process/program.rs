//! Finds a program, even when a desktop host has given relay a bare `PATH`.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::{Path, PathBuf, absolute};
use std::{env, fs};

use indexmap::IndexSet;

use crate::run::{ErrorCode, Failure};
use crate::sys;

const HOME_FOLDERS: [&str; 13] = [
    ".local/bin",
    "bin",
    ".npm-global/bin",
    ".npm-packages/bin",
    ".volta/bin",
    ".bun/bin",
    ".deno/bin",
    ".yarn/bin",
    ".cargo/bin",
    ".local/share/pnpm",
    "Library/pnpm",
    ".local/share/mise/shims",
    ".asdf/shims",
];

/// Version managers keep one folder for each version. These are its parent and its programs'
/// folder.
const VERSIONED_FOLDERS: [(&str, &str); 3] = [
    (".nvm/versions/node", "bin"),
    (".local/share/fnm/node-versions", "installation/bin"),
    ("Library/Application Support/fnm/node-versions", "installation/bin"),
];

const SYSTEM_FOLDERS: [&str; 5] = [
    "/opt/homebrew/bin",
    "/usr/local/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/snap/bin",
    "/usr/bin",
];

/// A shell assumes these when there is no `PATH`.
const DEFAULT_PATH: [&str; 2] = ["/usr/bin", "/bin"];

/// Finds the executable that a name or path stands for. A name is looked for in `PATH`, then in the
/// usual install folders, which `RELAY_SEARCH_PATH` replaces.
pub fn find_program(name_or_path: impl AsRef<Path>) -> Option<PathBuf> {
    Some(Search::from_env().find(name_or_path)?.path)
}

/// As [`find_program`], with the `PATH` that the program needs if it was not found in relay's.
pub fn find_program_and_path(name_or_path: &str) -> Option<(PathBuf, Option<OsString>)> {
    let search = Search::from_env();
    let program = search.find(name_or_path)?;
    let path = (!matches!(program.found, Found::InPath)).then(|| search.path_for(&program));
    Some((program.path, path))
}

pub fn not_found(name_or_path: &str) -> Failure {
    if let Err(refusal) = sys::supervisor::check_supported() {
        return Failure::new(ErrorCode::Unsupported, format!("`{name_or_path}`: {refusal}"));
    }
    let (problem, hint) = if name_or_path.contains('/') {
        ("is not an executable file", "check the path, and that the file may be executed")
    } else if name_or_path.contains(' ') {
        ("is not the name of a program", "no shell splits it, so move the arguments to `cli.args`")
    } else {
        ("is not in PATH or the usual install folders", "install it, or add its folder to PATH")
    };
    Failure::new(ErrorCode::BinaryNotFound, format!("`{name_or_path}` {problem}")).with_hint(hint)
}

pub struct Program {
    pub path: PathBuf,
    found: Found,
}

enum Found {
    InPath,
    InInstallFolder,
    AsGiven,
}

pub struct Search {
    path: Vec<PathBuf>,
    replacement: Option<Vec<PathBuf>>,
    home: Option<PathBuf>,
}

impl Search {
    pub fn from_env() -> Self {
        Self::new(|name| env::var_os(name))
    }

    fn new(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        // A relative entry would let the repository being worked on supply the program.
        let folders = |list| env::split_paths(&list).filter(|path| path.is_absolute()).collect();
        Self {
            path: variable("PATH").map(folders).unwrap_or_default(),
            replacement: variable("RELAY_SEARCH_PATH").map(folders),
            home: variable("HOME").map(PathBuf::from).filter(|home| home.is_absolute()),
        }
    }

    pub fn find(&self, name_or_path: impl AsRef<Path>) -> Option<Program> {
        let wanted = name_or_path.as_ref();
        if sys::os_bytes(wanted).contains(&b'/') {
            let path = absolute(sys::expand_tilde(wanted, self.home.as_deref())?).ok()?;
            return sys::may_execute(&path).then_some(Program { path, found: Found::AsGiven });
        }
        let look_in = |folders: &[PathBuf], found| {
            let mut paths = folders.iter().map(|folder| folder.join(wanted));
            Some(Program { path: paths.find(|path| sys::may_execute(path))?, found })
        };
        look_in(&self.path, Found::InPath)
            .or_else(|| look_in(&self.install_folders(), Found::InInstallFolder))
    }

    /// Builds a `PATH` in which a script finds the interpreter that it was installed for.
    pub fn path_for(&self, program: &Program) -> OsString {
        let own_folder = program.path.parent().map(PathBuf::from);
        let mut folders = IndexSet::new();
        if let Found::InInstallFolder = program.found {
            folders.extend(own_folder.clone());
        }
        folders.extend(self.path.iter().cloned());
        if self.path.is_empty() {
            folders.extend(DEFAULT_PATH.map(PathBuf::from));
        }
        if let Found::InInstallFolder | Found::AsGiven = program.found {
            folders.extend(own_folder.into_iter().chain(self.install_folders()));
        }
        folders.retain(|folder| env::join_paths([folder]).is_ok());
        env::join_paths(folders).unwrap_or_default()
    }

    fn install_folders(&self) -> Vec<PathBuf> {
        if let Some(folders) = &self.replacement {
            return folders.clone();
        }
        let mut folders = self.home.as_deref().map(home_folders).unwrap_or_default();
        folders.extend(SYSTEM_FOLDERS.map(PathBuf::from));
        folders.retain(|folder| folder.is_dir());
        folders
    }
}

fn home_folders(home: &Path) -> Vec<PathBuf> {
    let versioned = VERSIONED_FOLDERS.iter().flat_map(|(root, programs)| {
        newest_first(&home.join(root)).into_iter().map(move |version| version.join(programs))
    });
    HOME_FOLDERS.iter().map(|folder| home.join(folder)).chain(versioned).collect()
}

fn newest_first(root: &Path) -> Vec<PathBuf> {
    let mut versions: Vec<_> = fs::read_dir(root).into_iter().flatten().flatten().collect();
    versions.sort_by_cached_key(|version| {
        let name = version.file_name().to_string_lossy().into_owned();
        let numbers = name.trim_start_matches('v').split('.').map(|part| part.parse::<u32>().ok());
        Reverse(numbers.collect::<Vec<_>>())
    });
    versions.iter().map(fs::DirEntry::path).collect()
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::sys::Mode;

    const NAME: &str = "some-test-program";

    fn install(home: &TempDir, folder: &str, mode: Mode) -> PathBuf {
        let path = home.path().join(folder).join(NAME);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        sys::set_mode(&path, mode).unwrap();
        path
    }

    /// In the values, `~` stands for `home`.
    fn search(home: &TempDir, variables: &[(&str, &str)]) -> Search {
        Search::new(|wanted| {
            let (_, value) = [("HOME", "~")].iter().chain(variables).find(|it| it.0 == wanted)?;
            Some(value.replace('~', home.path().to_str().unwrap()).into())
        })
    }

    #[test]
    fn path_comes_first_and_then_the_install_folders() {
        let home = TempDir::new().unwrap();
        let in_path = install(&home, "tools", Mode::EXECUTABLE);
        let installed = install(&home, ".bun/bin", Mode::EXECUTABLE);
        let elsewhere = install(&home, "elsewhere", Mode::EXECUTABLE);
        install(&home, "plain", Mode::FILE);
        let find = |variables| Some(search(&home, variables).find(NAME)?.path);

        assert_eq!(find(&[("PATH", "~/plain:~/tools")]), Some(in_path));
        assert_eq!(find(&[("PATH", "~/plain")]), Some(installed));
        assert_eq!(find(&[("RELAY_SEARCH_PATH", "~/elsewhere")]), Some(elsewhere));
        assert_eq!(find(&[("RELAY_SEARCH_PATH", "")]), None);
    }

    #[test]
    fn the_newest_version_wins_and_brings_its_own_interpreter() {
        let home = TempDir::new().unwrap();
        install(&home, ".nvm/versions/node/v9.11.2/bin", Mode::EXECUTABLE);
        let newest = install(&home, ".nvm/versions/node/v22.1.0/bin", Mode::EXECUTABLE);
        let search = search(&home, &[("PATH", "/bare")]);

        let program = search.find(NAME).unwrap();
        let path: Vec<_> = env::split_paths(&search.path_for(&program)).collect();
        assert_eq!(program.path, newest);
        assert_eq!(path[..2], [newest.parent().unwrap(), Path::new("/bare")]);
    }

    #[test]
    fn a_given_path_may_start_at_home() {
        let home = TempDir::new().unwrap();
        let installed = install(&home, "tools", Mode::EXECUTABLE);
        let search = search(&home, &[("PATH", ".:/bare::bin"), ("RELAY_SEARCH_PATH", "")]);

        let program = search.find(format!("~/tools/{NAME}")).unwrap();
        assert_eq!(program.path, installed);
        assert_eq!(search.path_for(&program), *format!("/bare:{}/tools", home.path().display()));
        assert!(search.find("~/tools").is_none());
    }
}
