//! One folder of configuration. Each has the same layout.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use include_dir::{Dir, include_dir};
use serde::Serialize;
use strum::Display;

use super::file::{decode, is_markdown, read_file, unreadable};
use super::trust::{Pins, Trust};
use super::{Limits, Owner, Pack};
use crate::diagnostic::{Diagnostic, Origin, Source};
use crate::manifest::{self, Node, Syntax};
use crate::store::StateFolder;
use crate::workspace::stray_link;

const BUNDLED_SETTINGS: &[u8] = include_bytes!("../../relay.toml");
static BUNDLED_FOLDERS: [(&str, Dir); 4] = [
    (Layer::PROVIDERS, include_dir!("$CARGO_MANIFEST_DIR/providers.d")),
    (Layer::ROLES, include_dir!("$CARGO_MANIFEST_DIR/roles")),
    (Layer::FLOWS, include_dir!("$CARGO_MANIFEST_DIR/flows")),
    (Layer::LAUNCHERS, include_dir!("$CARGO_MANIFEST_DIR/launchers.d")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LayerKind {
    Bundled,
    Pack,
    User,
    Project,
    Explicit,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub kind: LayerKind,
    /// It may not exist.
    pub root: PathBuf,
    /// This is false for a project until `relay trust`, and it then gives only roles and skills.
    pub trusted: bool,
    /// This is the real path of an untrusted project, out of which no link is followed.
    pub fence: Option<PathBuf>,
    /// A pack's layer has the owner of its lock file, and its entry there.
    pub pack: Option<(Owner, Pack)>,
    pub(super) pins: Option<Pins>,
    pub(super) layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    Standard,
    /// The root stands in for this one folder, as another host's folder of agents does for `roles`.
    Folder(&'static str),
    /// Settings, manifests, roles and flows lie side by side, as they may for `relay lint`.
    Loose,
}

impl Layer {
    pub const SETTINGS: &str = "relay.toml";
    pub const PROVIDERS: &str = "providers.d";
    pub const ROLES: &str = "roles";
    pub const SKILLS: &str = "skills";
    pub const FLOWS: &str = "flows";
    pub const LAUNCHERS: &str = "launchers.d";
    pub const FOLDERS: [&str; 5] =
        [Self::PROVIDERS, Self::ROLES, Self::SKILLS, Self::FLOWS, Self::LAUNCHERS];
    /// The folders whose every file can start a program.
    pub const NEEDING_TRUST: [&str; 3] = [Self::PROVIDERS, Self::FLOWS, Self::LAUNCHERS];
    /// Roles and skills may be sorted into this many levels of folders.
    pub const NESTED: usize = 3;

    pub fn bundled() -> Self {
        Self::at(LayerKind::Bundled, Source::BUNDLED_ROOT.into())
    }

    pub fn at(kind: LayerKind, root: PathBuf) -> Self {
        let trusted = kind != LayerKind::Project;
        Self { kind, root, trusted, fence: None, pack: None, pins: None, layout: Layout::Standard }
    }

    pub fn laid_out(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub(super) fn with_trust_from(self, state: &StateFolder) -> Self {
        let pins = Trust::new(&self, state).intact_pins();
        Self { trusted: pins.is_some(), pins, ..self }
    }

    pub fn is_pack_of(&self, owner: Owner) -> bool {
        self.pack.as_ref().is_some_and(|(its, _)| *its == owner)
    }

    /// Returns where one of this layer's folders is, if the layer can have it.
    pub fn folder(&self, name: &str) -> Option<PathBuf> {
        match self.layout {
            Layout::Standard => Some(self.root.join(name)),
            Layout::Loose => Some(self.root.clone()),
            Layout::Folder(only) => (only == name).then(|| self.root.clone()),
        }
    }

    /// Lists what one of this layer's folders holds, by name, without hidden files and editors'
    /// backups.
    pub fn list(&self, folder: &str, problems: &mut Vec<Diagnostic>) -> Vec<PathBuf> {
        let Some(path) = self.folder(folder) else { return Vec::new() };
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
        paths.retain(|path| self.layout != Layout::Loose || folder_for(path) == Some(folder));
        paths.sort();
        paths
    }

    /// Reads a file that this layer listed.
    pub fn read(&self, path: &Path, max_bytes: u64) -> Result<Arc<Source>, Diagnostic> {
        self.confine(path)?;
        let file = match self.embedded(path) {
            Some(bytes) => decode(path, bytes)?,
            None => read_file(path, max_bytes)?,
        };
        let is_free = |folder| path.starts_with(self.root.join(folder));
        if !is_free(Self::ROLES) && !is_free(Self::SKILLS) {
            self.check_pinned(&file)?;
        }
        Ok(file)
    }

    /// Refuses a file of a trusted project that is not as `relay trust` showed it.
    pub fn check_pinned(&self, file: &Source) -> Result<(), Diagnostic> {
        if self.pins.as_ref().is_none_or(|pins| pins.hold(self, file)) {
            return Ok(());
        }
        let origin = Origin::of_path(&file.path);
        Err(Diagnostic::error("untrusted", &origin, "this file has just changed")
            .with_hint("review it with `relay trust`"))
    }

    /// Refuses a link that an untrusted project may not use.
    pub fn confine(&self, path: &Path) -> Result<(), Diagnostic> {
        match self.fence.as_ref().and_then(|fence| stray_link(path, fence)) {
            Some(why) => Err(untrusted(&Origin::of_path(path), &format!("this {why}"))),
            None => Ok(()),
        }
    }

    /// The user's limits are for the user's files, and must not break the bundled ones.
    pub fn max_nesting(&self, limits: &Limits) -> usize {
        if self.kind == LayerKind::Bundled { Limits::MAX_NESTING } else { limits.nesting }
    }

    /// Finds `relay.toml`, or the same in YAML.
    pub fn settings_file(&self) -> Result<Option<PathBuf>, Diagnostic> {
        match self.kind {
            _ if matches!(self.layout, Layout::Folder(_)) => return Ok(None),
            LayerKind::Pack => return Ok(None),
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
        let path = path
            .strip_prefix(Source::BUNDLED_ROOT)
            .ok()
            .filter(|_| self.kind == LayerKind::Bundled)?;
        if path == Path::new(Self::SETTINGS) {
            return Some(BUNDLED_SETTINGS);
        }
        BUNDLED_FOLDERS
            .iter()
            .find_map(|(name, dir)| Some(dir.get_file(path.strip_prefix(name).ok()?)?.contents()))
    }
}

/// `what` is something that only a trusted project may do.
pub fn untrusted(origin: &Origin, what: &str) -> Diagnostic {
    Diagnostic::error("untrusted", origin, format!("{what}, and the project is not trusted"))
        .with_hint("if you trust it, run `relay trust`")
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

/// Says where a loose file belongs. A role is known by its ending or by its `system` key, a flow
/// by its `tasks`, and a launcher by its table or its bundled parent.
fn folder_for(path: &Path) -> Option<&'static str> {
    if is_markdown(path) {
        return Some(Layer::ROLES);
    }
    let syntax = Syntax::of(path).filter(|_| !Layer::is_settings_file(path))?;
    let tree = read_file(path, Limits::FIXED_FILE_BYTES)
        .and_then(|source| manifest::parse(&source, syntax, Limits::MAX_NESTING));
    Some(match tree {
        Ok(tree) if tree.get("tasks").is_some() => Layer::FLOWS,
        Ok(tree) if tree.get("system").is_some() => Layer::ROLES,
        Ok(tree) if is_launcher(&tree) => Layer::LAUNCHERS,
        _ => Layer::PROVIDERS,
    })
}

fn is_launcher(tree: &Node) -> bool {
    let is_bundled = |parent: &str| {
        let bundled = Layer::bundled().list(Layer::LAUNCHERS, &mut Vec::new());
        bundled
            .iter()
            .any(|path| path.file_stem().is_some_and(|id| id.eq_ignore_ascii_case(parent)))
    };
    tree.get("wrap").or(tree.get("worker")).is_some()
        || tree.get("extends").and_then(Node::as_text).is_some_and(is_bundled)
}

pub(super) fn is_scrap(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(['.', '#']) || name.ends_with('~')
}
