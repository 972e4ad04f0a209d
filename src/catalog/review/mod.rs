//! What a pack would change, found by loading the catalog with it and without it. Nothing is run.
//!
//! The pack is loaded twice. On the bundled layer and the packs before it, it must be free of errors,
//! and nothing of the user's hides a part of it. Among all layers, it shows what it does to the
//! user's own files.

mod facts;
mod inventory;
mod manifest;
mod template;

use std::collections::HashSet;

use walkdir::WalkDir;

use self::facts::Fact;
use self::inventory::{Definition, Inventory, Key, Kind};
use super::{Catalog, Compiling, Named, Namespace, in_reading_order};
use crate::config::{Environment, Layer, Layers, Owner};
use crate::diagnostic::Diagnostic;
use crate::route::Choice;
use crate::sys::Mode;

pub struct Review {
    pub items: Vec<Item>,
    /// The pack's files that can be run, by their paths in it.
    pub executables: Vec<String>,
    pub tests: usize,
    /// An error among them refuses the pack.
    pub diagnostics: Vec<Diagnostic>,
}

/// A provider, launcher, role, skill or flow that the pack defines or changes.
pub struct Item {
    pub kind: Kind,
    pub name: String,
    /// What it replaces, or is replaced by.
    pub notes: Vec<String>,
    pub facts: Vec<Fact>,
}

impl Review {
    /// Reviews `packs[index]`, as if those were all of the owner's packs.
    pub fn of(
        packs: &[Layer],
        index: usize,
        owner: Owner,
        layers: &Layers,
        environment: &Environment,
    ) -> Self {
        let pack = &packs[index];
        let on_bundled =
            |packs: &[Layer]| load(Layers::of(packs.to_vec()), &Environment::default());
        let among_all = |packs| load_with(packs, owner, layers, environment);
        let (below, alone) = (on_bundled(&packs[..index]), on_bundled(&packs[..=index]));
        let without = among_all([&packs[..index], &packs[index + 1..]].concat());
        let with = among_all(packs.to_vec());
        let report = alone.report_on(&pack.root);
        let mut diagnostics = [report.diagnostics, new_errors(&below, &alone)].concat();
        // The user's settings may define what a role names.
        let found = |it: &Catalog| HashSet::<_>::from_iter(it.diagnostics.iter().map(identity));
        let mended = &found(&alone) - &found(&with);
        diagnostics.retain(|it| it.is_error() || !mended.contains(&identity(it)));

        let stacks = [&below, &alone, &without, &with].map(Inventory::of);
        let [in_below, in_alone, in_without, in_with] = &stacks;
        let mut items = Vec::new();
        for (key, definition) in in_alone.changes_from(in_below) {
            diagnostics.extend_from_slice(&definition.facts.escapes);
            let notes = if definition.path.starts_with(&pack.root) {
                let top = in_with.get(key).filter(|top| top.path != definition.path);
                let replaced = if top.is_some() { in_below } else { in_without }.get(key);
                let replaced = replaced.map(|it| format!("replaces {}", it.source));
                let above = top.map(|it| format!("lies under {}, which wins", it.source));
                [replaced, taken_route(key, &without, &with), above].into_iter().flatten().collect()
            } else {
                vec![inherits(definition)]
            };
            items.push(Item::new(key, definition, notes));
        }
        for (key, definition) in in_with.changes_from(in_without) {
            if in_alone.get(key).is_none_or(|shown| shown.facts.list != definition.facts.list) {
                items.push(Item::new(key, definition, vec![inherits(definition)]));
            }
        }
        items.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        let (executables, diagnostics) = (executables(pack), in_reading_order(diagnostics));
        Self { items, executables, tests: report.tests, diagnostics }
    }
}

impl Item {
    fn new((kind, name): &Key, definition: &Definition, notes: Vec<String>) -> Self {
        Self { kind: *kind, name: name.clone(), notes, facts: definition.facts.list.clone() }
    }
}

/// The errors that the configuration would gain, were the owner's packs `after` and not `before`.
pub fn newly_broken(
    [before, after]: [Vec<Layer>; 2],
    owner: Owner,
    layers: &Layers,
    environment: &Environment,
) -> Vec<Diagnostic> {
    let with = |packs| load_with(packs, owner, layers, environment);
    new_errors(&with(before), &with(after))
}

fn load_with(
    packs: Vec<Layer>,
    owner: Owner,
    layers: &Layers,
    environment: &Environment,
) -> Catalog {
    let mut layers = layers.clone();
    layers.set_packs(owner, packs);
    load(layers, environment)
}

fn load(layers: Layers, environment: &Environment) -> Catalog {
    Catalog::build(layers, environment.clone(), Vec::new(), Compiling::AtOnce, None)
}

fn new_errors(before: &Catalog, after: &Catalog) -> Vec<Diagnostic> {
    let errors = |it: &Catalog| {
        let all = [it.diagnostics.clone(), it.flow_diagnostics(), it.launcher_diagnostics()];
        all.into_iter().flatten().filter(Diagnostic::is_error)
    };
    let known: HashSet<_> = errors(before).map(|error| identity(&error)).collect();
    errors(after).filter(|error| !known.contains(&identity(error))).collect()
}

/// The hint is no part of it, as that may list the known names, which differ.
fn identity(problem: &Diagnostic) -> (String, String) {
    (problem.origin.to_string(), problem.message.clone())
}

fn inherits(definition: &Definition) -> String {
    format!("{} inherits from this pack", definition.source)
}

/// A provider's or a role's name can be asked for as a model, ahead of a route's glob.
fn taken_route((kind, name): &Key, without: &Catalog, with: &Catalog) -> Option<String> {
    let Choice::Route(route, _) = without.choose(name) else { return None };
    let is_taken = match kind {
        Kind::Provider => matches!(with.choose(name), Choice::Target(_)),
        Kind::Role => matches!(with.look_up(name, Namespace::Shared), Some(Named::Role(_))),
        _ => false,
    };
    is_taken.then(|| format!("takes this name from the route `{}`", route.name.as_str()))
}

fn executables(pack: &Layer) -> Vec<String> {
    let files = WalkDir::new(&pack.root).sort_by_file_name().into_iter().flatten();
    let files = files.filter(|file| {
        file.path()
            .metadata()
            .is_ok_and(|found| found.is_file() && Mode::of(&found).is_executable())
    });
    files
        .filter_map(|it| Some(it.path().strip_prefix(&pack.root).ok()?.display().to_string()))
        .collect()
}
