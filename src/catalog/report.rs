//! What `relay lint` finds: all that loading reports, and what the embedded tests add.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Catalog, in_reading_order};
use crate::config::{Environment, Layer, LayerKind, Layers, Layout, read_file};
use crate::diagnostic::{Diagnostic, Origin};
use crate::lint::run_tests;
use crate::manifest::{self, Syntax};
use crate::provider::Provider;

#[derive(Default, Serialize)]
pub struct Report {
    pub providers: usize,
    pub roles: usize,
    pub tests: usize,
    pub diagnostics: Vec<Diagnostic>,
}

impl Report {
    /// Checks `paths` as if they lay over the layers, or with none, the layers themselves. A path
    /// that names nothing to check is an error.
    pub fn of(paths: &[PathBuf], config_dir: Option<&Path>) -> Result<Self, Diagnostic> {
        let mut problems = Vec::new();
        let environment = Environment::load(&mut problems);
        let mut layers = Layers::discover(&environment, config_dir);
        // Checking runs nothing, so it need not wait for trust.
        layers.trust_all();
        let mut scope: HashSet<_> =
            paths.iter().map(|path| include(path, &mut layers)).collect::<Result<_, _>>()?;
        // A host's folder of agents is no layer, and keeps its own spelling.
        scope.extend(paths.iter().filter_map(|path| path.canonicalize().ok()));
        Ok(Catalog::build(layers, environment, problems, None).report(&Scope(scope)))
    }
}

/// The files and folders to report on, spelled as their layers spell them. Empty for everything.
struct Scope(HashSet<PathBuf>);

impl Scope {
    fn has(&self, file: &Path) -> bool {
        let within = |file: &Path| file.ancestors().any(|path| self.0.contains(path));
        self.0.is_empty() || within(file) || file.canonicalize().is_ok_and(|real| within(&real))
    }
}

impl Catalog {
    fn report(&self, scope: &Scope) -> Report {
        let mut report = Report::default();
        let problems = &mut report.diagnostics;
        problems.extend(self.diagnostics.iter().filter(|it| scope.has(it.origin.path())).cloned());
        let frame_limit = self.settings.limits.frame_bytes;
        for entry in self.providers().filter(|entry| scope.has(&entry.path)) {
            report.providers += 1;
            // These may lie in a parent, outside the scope.
            problems.extend_from_slice(&entry.problems);
            if let Ok(provider) = entry.provider() {
                report.tests += run_tests(provider, frame_limit, problems);
            }
        }
        for entry in self.roles().filter(|entry| scope.has(&entry.path)) {
            report.roles += 1;
            problems.extend_from_slice(&entry.problems);
        }
        for (id, tree) in &self.providers.parents {
            if scope.has(tree.origin.path())
                && tree.get("tests").is_some_and(|tests| tests.origin.path() == tree.origin.path())
                && let Some(parent) = Provider::compile(id, tree, problems)
            {
                report.tests += run_tests(&parent, frame_limit, problems);
            }
        }
        report.diagnostics = in_reading_order(report.diagnostics);
        report
    }
}

/// Makes sure that some layer loads `path`, with its neighbours as possible parents, and returns
/// it as that layer spells it.
fn include(path: &Path, layers: &mut Layers) -> Result<PathBuf, Diagnostic> {
    let (root, layout) = layer_of(path)?;
    let within = path.strip_prefix(&root).unwrap_or(path);
    let root = if root.as_os_str().is_empty() { PathBuf::from(".") } else { root };
    let layer = Layer::at(LayerKind::Explicit, root).laid_out(layout);
    Ok(layers.raise(layer).root.join(within))
}

fn layer_of(path: &Path) -> Result<(PathBuf, Layout), Diagnostic> {
    let refuse = |message: &str, hint: &str| {
        Err(Diagnostic::error("unreadable", &Origin::of_path(path), message).with_hint(hint))
    };
    if path.symlink_metadata().is_err() {
        return refuse("there is no such file or folder", "check the path");
    }
    let parent = path.parent().unwrap_or(Path::new(""));
    let is_part = |folder: &Path| Layer::FOLDERS.iter().any(|name| folder.ends_with(name));
    let part = path.ancestors().take(if path.is_dir() { 1 } else { 2 }).find(|it| is_part(it));
    if let Some(root) = part.and_then(Path::parent) {
        return Ok((root.to_owned(), Layout::Standard));
    }
    if path.is_dir() {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let entries: Vec<_> = entries.map(|entry| entry.path()).collect();
        let holds = |wanted: &dyn Fn(&Path) -> bool| entries.iter().any(|entry| wanted(entry));
        let layout = if holds(&|entry| is_part(entry) || Layer::is_settings_file(entry)) {
            Layout::Standard
        } else if holds(&|entry| Syntax::of(entry).is_some() && !is_role(entry)) {
            Layout::Folder(Layer::PROVIDERS)
        } else if holds(&is_role) {
            Layout::Folder(Layer::ROLES)
        } else {
            return refuse(
                "this folder has nothing to check",
                "name a layer, or manifests or roles",
            );
        };
        return Ok((path.to_owned(), layout));
    }
    let layout = if Layer::is_settings_file(path) {
        Layout::Standard
    } else if is_role(path) {
        Layout::Folder(Layer::ROLES)
    } else if Syntax::of(path).is_some() {
        Layout::Folder(Layer::PROVIDERS)
    } else {
        return refuse(
            "this is no manifest, role or settings file",
            "those end in .toml, .yaml, .yml or .md",
        );
    };
    Ok((parent.to_owned(), layout))
}

/// Outside a `roles` folder, a role is known by its ending or by its `system` key.
fn is_role(path: &Path) -> bool {
    const MAX_BYTES: u64 = 1 << 20;
    const MAX_NESTING: usize = 64;

    match Syntax::of(path) {
        None => path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md")),
        Some(syntax) => read_file(path, MAX_BYTES)
            .and_then(|source| manifest::parse(&source, syntax, MAX_NESTING))
            .is_ok_and(|tree| tree.get("system").is_some()),
    }
}
