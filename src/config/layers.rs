//! The folders that hold configuration. Each has the same layout, and later ones win.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use include_dir::{Dir, include_dir};
use serde::Serialize;
use strum::Display;

use super::Environment;
use super::file::{decode, read_file, unreadable};
use crate::diagnostic::{Diagnostic, Origin, Source};
use crate::manifest::Syntax;

const BUNDLED_ROOT: &str = "<bundled>";
const BUNDLED_SETTINGS: &[u8] = include_bytes!("../../relay.toml");
static BUNDLED_FOLDERS: [(&str, Dir); 2] = [
    (Layer::PROVIDERS, include_dir!("$CARGO_MANIFEST_DIR/providers.d")),
    (Layer::ROLES, include_dir!("$CARGO_MANIFEST_DIR/roles")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LayerKind {
    Bundled,
    User,
    Project,
    Explicit,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub kind: LayerKind,
    /// It may not exist.
    pub root: PathBuf,
    /// False for a project until `relay trust`, which then gives only roles and skills.
    pub trusted: bool,
}

impl Layer {
    pub const SETTINGS: &str = "relay.toml";
    pub const PROVIDERS: &str = "providers.d";
    pub const ROLES: &str = "roles";
    pub const SKILLS: &str = "skills";

    pub fn bundled() -> Self {
        Self::at(LayerKind::Bundled, BUNDLED_ROOT.into())
    }

    pub fn at(kind: LayerKind, root: PathBuf) -> Self {
        Self { kind, root, trusted: kind != LayerKind::Project }
    }

    /// What one of this layer's folders holds, by name, without hidden files and editors' backups.
    pub fn list(&self, folder: &str, problems: &mut Vec<Diagnostic>) -> Vec<PathBuf> {
        let path = self.root.join(folder);
        let listed = match self.kind {
            LayerKind::Bundled => {
                let embedded = BUNDLED_FOLDERS.iter().filter(|(name, _)| *name == folder);
                let files = embedded.flat_map(|(_, dir)| dir.files());
                Ok(files.map(|file| path.join(file.path())).collect())
            }
            _ => list_folder(&path),
        };
        let mut paths = listed.map_err(|problem| problems.push(problem)).unwrap_or_default();
        paths.retain(|path| !is_scrap(path));
        paths.sort();
        paths
    }

    /// Reads a file that this layer listed.
    pub fn read(&self, path: &Path, max_bytes: u64) -> Result<Arc<Source>, Diagnostic> {
        match self.embedded(path) {
            Some(bytes) => decode(path, bytes),
            None => read_file(path, max_bytes),
        }
    }

    /// `relay.toml`, or the same in YAML.
    pub fn settings_file(&self) -> Result<Option<PathBuf>, Diagnostic> {
        match self.kind {
            LayerKind::Bundled => return Ok(Some(self.root.join(Self::SETTINGS))),
            // A mistyped folder must not pass for one that restricts nothing.
            LayerKind::Explicit if !self.root.exists() => {
                let origin = Origin::of_path(&self.root);
                return Err(Diagnostic::error("unreadable", &origin, "this folder does not exist")
                    .with_hint("create it, or correct --config-dir or RELAY_CONFIG_DIR"));
            }
            _ => {}
        }
        let mut paths = list_folder(&self.root)?;
        paths.retain(|path| Self::is_settings_file(path));
        paths.sort();
        match &paths[..] {
            [first, second, ..] => {
                let message = format!("{} holds this folder's settings too", first.display());
                Err(Diagnostic::error("duplicate-file", &Origin::of_path(second), message)
                    .with_hint("keep one of the two"))
            }
            _ => Ok(paths.pop()),
        }
    }

    pub fn is_settings_file(path: &Path) -> bool {
        Syntax::of(path).is_some()
            && path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("relay"))
    }

    fn embedded(&self, path: &Path) -> Option<&'static [u8]> {
        let path =
            path.strip_prefix(BUNDLED_ROOT).ok().filter(|_| self.kind == LayerKind::Bundled)?;
        if path == Path::new(Self::SETTINGS) {
            return Some(BUNDLED_SETTINGS);
        }
        BUNDLED_FOLDERS
            .iter()
            .find_map(|(name, dir)| Some(dir.get_file(path.strip_prefix(name).ok()?)?.contents()))
    }
}

/// A folder that was never made is empty.
fn list_folder(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let listed = fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>());
    match listed {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            Ok(Vec::new())
        }
        listed => listed.map_err(|error| unreadable(path, &error)),
    }
}

fn is_scrap(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(['.', '#']) || name.ends_with('~')
}

/// From the lowest to the highest.
#[derive(Clone, Debug)]
pub struct Layers {
    layers: Vec<Layer>,
    project_folders: Vec<PathBuf>,
}

impl Layers {
    pub const PROJECT_FOLDER: &str = ".relay";

    /// The project is found from relay's own working directory, never from a request's.
    pub fn discover(environment: &Environment, explicit: Option<&Path>) -> Self {
        let project_folders = std::env::current_dir().map(|cwd| up_to_git_root(&cwd));
        let project_folders = project_folders.unwrap_or_default();
        let mut projects = project_folders.iter().map(|folder| folder.join(Self::PROJECT_FOLDER));
        let explicit = explicit.filter(|path| !path.as_os_str().is_empty());
        let explicit = explicit.and_then(|path| std::path::absolute(environment.expand(path)).ok());

        let mut layers = vec![Layer::bundled()];
        for (kind, root) in [
            (LayerKind::User, environment.user_folder()),
            (LayerKind::Project, projects.find(|root| root.is_dir())),
            (LayerKind::Explicit, explicit),
        ] {
            let Some(root) = root else { continue };
            // One folder reached two ways would otherwise patch itself.
            layers.retain(|lower| !is_same_folder(&lower.root, &root));
            layers.push(Layer::at(kind, root));
        }
        Self { layers, project_folders }
    }

    /// The bundled layer under the given ones.
    pub fn of(layers: impl IntoIterator<Item = Layer>) -> Self {
        let layers = std::iter::once(Layer::bundled()).chain(layers).collect();
        Self { layers, project_folders: Vec::new() }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Layer> {
        self.layers.iter()
    }

    /// The layers whose settings and providers count.
    pub fn trusted(&self) -> impl Iterator<Item = &Layer> {
        self.iter().filter(|layer| layer.trusted)
    }

    pub fn project(&self) -> Option<&Layer> {
        self.iter().find(|layer| layer.kind == LayerKind::Project)
    }

    /// The working directory and the folders above it in its repository, nearest first.
    pub fn project_folders(&self) -> &[PathBuf] {
        &self.project_folders
    }
}

fn up_to_git_root(start: &Path) -> Vec<PathBuf> {
    let above = start.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    start.ancestors().take(above + 1).map(Path::to_owned).collect()
}

fn is_same_folder(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}
