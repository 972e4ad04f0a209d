//! What `relay lint` finds: all that loading reports, and what the embedded tests add.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::{Catalog, Compiling, in_reading_order};
use crate::config::{Environment, Layer, LayerKind, Layers, Layout, Lock, is_markdown};
use crate::diagnostic::{Diagnostic, Origin};
use crate::flow::Flow;
use crate::launcher::Launcher;
use crate::lint::{run_launcher_tests, run_tests};
use crate::manifest::Syntax;
use crate::provider::Provider;

#[derive(Default)]
pub struct Report {
    pub providers: usize,
    pub roles: usize,
    pub flows: usize,
    pub launchers: usize,
    pub tests: usize,
    pub diagnostics: Vec<Diagnostic>,
}

impl Report {
    /// Checks `paths`, or with none, every layer. A path with nothing to check is an error.
    pub fn of(paths: &[PathBuf], config_dir: Option<&Path>) -> Result<Self, Diagnostic> {
        let mut problems = Vec::new();
        let environment = Environment::load(&mut problems);
        let mut layers = Layers::discover(&environment, config_dir);
        // Checking runs nothing, so it need not wait for trust.
        layers.trust_all();
        let mut folders: IndexMap<_, Vec<_>> = IndexMap::new();
        for path in paths {
            folders.entry(folder_of(path, &layers)?).or_default().push(path);
        }

        let mut report = Self::default();
        let mut check = |layers, scope| {
            Catalog::build(layers, environment.clone(), problems.clone(), Compiling::AtOnce, None)
                .report_to(&mut report, &Scope(scope));
        };
        if paths.is_empty() {
            check(layers.clone(), HashSet::new());
        }
        // Each folder in turn is the top layer, so that nothing replaces the files in it.
        for ((folder, layout), paths) in folders {
            let mut layers = layers.clone();
            let top = Layer::at(LayerKind::Explicit, or_here(folder).into()).laid_out(layout);
            let root = layers.end_with(top).root.clone();
            let spelled =
                paths.iter().map(|path| root.join(path.strip_prefix(folder).unwrap_or(path)));
            // A host's folder of agents is no layer, and keeps its own spelling.
            let real = paths.iter().filter_map(|path| path.canonicalize().ok());
            check(layers, spelled.chain(real).collect());
        }
        Ok(Self { diagnostics: in_reading_order(report.diagnostics), ..report })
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
    /// Checks the files in one layer's folder.
    pub(super) fn report_on(&self, root: &Path) -> Report {
        let mut report = Report::default();
        self.report_to(&mut report, &Scope([root.to_owned()].into()));
        report
    }

    fn report_to(&self, report: &mut Report, scope: &Scope) {
        let problems = &mut report.diagnostics;
        let own =
            self.layers.iter().filter(|it| matches!(it.kind, LayerKind::User | LayerKind::Project));
        let found = [
            &self.diagnostics,
            &self.compiled::<Flow>().problems,
            &self.compiled::<Launcher>().problems,
        ]
        .into_iter()
        .flatten()
        .cloned();
        let found = found.chain(self.launcher_mistakes_elsewhere()).chain(own.flat_map(strays));
        problems.extend(found.filter(|it| scope.has(it.origin.path())));
        let frame_limit = self.settings.limits.frame_bytes;
        for entry in self.providers().filter(|entry| scope.has(&entry.path)) {
            report.providers += 1;
            // These may lie in a parent, outside the scope.
            problems.extend_from_slice(entry.problems());
            if let Ok(provider) = entry.provider() {
                report.tests += run_tests(provider, frame_limit, problems);
            }
        }
        for entry in self.roles().filter(|entry| scope.has(&entry.path)) {
            report.roles += 1;
            problems.extend_from_slice(&entry.problems);
        }
        for entry in self.flows().filter(|entry| scope.has(&entry.path)) {
            report.flows += 1;
            problems.extend_from_slice(&entry.problems);
        }
        for entry in self.launchers().filter(|entry| scope.has(&entry.path)) {
            report.launchers += 1;
            problems.extend_from_slice(&entry.problems);
            if let Ok(launcher) = entry.get() {
                report.tests += run_launcher_tests(launcher, problems);
            }
        }
        for id in self.providers.parent_ids() {
            if let Some(tree) = self.providers.parent(id)
                && scope.has(tree.origin.path())
                && tree.get("tests").is_some()
                && let Some(parent) = Provider::compile(id, &tree, problems)
            {
                report.tests += run_tests(&parent, frame_limit, problems);
            }
        }
    }
}

/// The folder that loads `path`, with its neighbours as possible parents.
fn folder_of<'a>(path: &'a Path, layers: &Layers) -> Result<(&'a Path, Layout), Diagnostic> {
    let refuse = |message: &str, hint: &str| {
        Err(Diagnostic::error("unreadable", &Origin::of_path(path), message).with_hint(hint))
    };
    if path.symlink_metadata().is_err() {
        return refuse("there is no such file or folder", "check the path");
    }
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    if let Some(root) =
        folder.parent().filter(|_| Layer::FOLDERS.iter().any(|it| folder.ends_with(it)))
    {
        return Ok((root, Layout::Standard));
    }
    let is_layer = Layer::FOLDERS.iter().any(|name| folder.join(name).is_dir())
        || layers.position(or_here(folder), Layout::Standard).is_some();
    if is_layer && (path.is_dir() || Layer::is_settings_file(path) || path.ends_with(Lock::FILE)) {
        return Ok((folder, Layout::Standard));
    }
    let is_checkable = |file: &Path| Syntax::of(file).is_some() || is_markdown(file);
    let mut children = fs::read_dir(path).into_iter().flatten().flatten();
    if is_checkable(path) || children.any(|child| is_checkable(&child.path())) {
        return Ok((folder, Layout::Loose));
    }
    refuse(
        "there is nothing to check here",
        "manifests, roles, flows and settings end in .toml, .yaml, .yml or .md",
    )
}

fn or_here(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}

/// What was meant as configuration, but lies where nothing reads it.
fn strays(layer: &Layer) -> impl Iterator<Item = Diagnostic> {
    let is_stray = |path: &PathBuf| {
        Syntax::of(path).is_some() && !Layer::is_settings_file(path)
            || path.extension().is_some_and(|it| it == "txt")
                && Syntax::of(&path.with_extension("")).is_some()
            || ["providers", "provider.d", "roles.d", "launchers", "launcher.d"]
                .iter()
                .any(|name| path.ends_with(name))
    };
    layer.list("", &mut Vec::new()).into_iter().filter(is_stray).map(|path| {
        Diagnostic::warning("ignored-file", &Origin::of_path(&path), "this is not loaded")
            .with_hint("manifests go in providers.d/ or launchers.d/, roles in roles/, flows in flows/ and settings in relay.toml")
    })
}
