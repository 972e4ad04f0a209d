//! Compiles each manifest with the operator's values, or falls back on its last good version.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::manifests::{Listed, Merged};
use super::values::values_for;
use super::{config_error, first_error, stale_warning};
use crate::config::{Environment, Layer, LayerKind, Layers, Settings};
use crate::diagnostic::Diagnostic;
use crate::manifest::{self, Node};
use crate::provider::Provider;
use crate::provider::spec::ProviderSpec;
use crate::route::{Route, Routes};
use crate::run::Failure;

pub(super) struct Providers {
    entries: BTreeMap<String, ProviderEntry>,
    /// The manifests that can only be extended.
    pub parents: BTreeMap<String, Node>,
}

pub struct ProviderEntry {
    pub id: String,
    pub layer: LayerKind,
    pub path: PathBuf,
    state: State,
    /// All that is wrong with it, in whichever file.
    pub(super) problems: Vec<Diagnostic>,
}

enum State {
    Sound(Configured),
    Stale(Configured, Diagnostic),
    Broken(Diagnostic),
}

#[derive(Clone)]
struct Configured {
    provider: Arc<Provider>,
    /// The files that it was compiled from.
    files: Arc<Listed>,
    /// From `[providers.ID] vars`.
    values: Map<String, Value>,
}

impl Providers {
    pub fn load(
        layers: &Layers,
        settings: &Settings,
        previous: Option<&Self>,
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let mut providers = Self { entries: BTreeMap::new(), parents: BTreeMap::new() };
        let files = Arc::new(Listed::read(layers, Layer::PROVIDERS, &settings.limits));
        for merged in files.merge(problems) {
            if !merged.id.starts_with('_') {
                let last_good = previous.and_then(|all| all.get(&merged.id)?.configured());
                let entry = ProviderEntry::compile(merged, &files, settings, last_good, problems);
                providers.entries.insert(entry.id.clone(), entry);
            } else if let Ok(tree) = merged.tree {
                manifest::read::<ProviderSpec>(&tree, problems);
                providers.parents.insert(merged.id, tree);
            }
        }
        providers
    }

    pub fn get(&self, id: &str) -> Option<&ProviderEntry> {
        self.entries.get(id).or_else(|| self.entries.get(&id.to_lowercase()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &ProviderEntry> {
        self.entries.values()
    }

    /// The manifest of a provider that is not broken, with all that it inherits.
    pub fn tree(&self, id: &str) -> Option<Node> {
        let Configured { provider, files, .. } = self.get(id)?.configured()?;
        files.merge_one(&provider.id)
    }

    /// Puts a manifest that is in no file in the place of any with its id.
    pub fn replace(&mut self, id: &str, tree: Node, settings: &Settings) {
        let (id, path) = (id.to_owned(), tree.origin.path().to_owned());
        let merged = Merged { id: id.clone(), layer: LayerKind::Explicit, path, tree: Ok(tree) };
        let entry =
            ProviderEntry::compile(merged, &Arc::default(), settings, None, &mut Vec::new());
        self.entries.insert(id, entry);
    }

    pub fn secrets(&self, environment: &Environment) -> Vec<String> {
        let values = self.iter().filter_map(ProviderEntry::configured).flat_map(|configured| {
            configured.provider.vars.secrets(|name| environment.get(name), &configured.values)
        });
        // A server's name is the usual placeholder for a key that it does not need.
        values.filter(|value| !self.entries.contains_key(value)).collect()
    }

    pub fn compile_routes(&self, settings: &Settings, problems: &mut Vec<Diagnostic>) -> Routes {
        let ids: Vec<_> = self.entries.keys().map(String::as_str).collect();
        let bundled = settings.bundled_routes.iter().map(|route| (route, false));
        let all = bundled.chain(settings.routes.iter().map(|route| (route, true)));
        all.map(|((name, targets), is_users)| {
            Route::compile(name, targets, is_users, &ids, problems)
        })
        .collect()
    }

    pub fn check_names_in(&self, settings: &Settings, problems: &mut Vec<Diagnostic>) {
        let named = settings.providers.keys().chain(&settings.written_default_providers);
        problems.extend(named.filter(|id| !self.entries.contains_key(id.as_str())).map(|id| {
            Diagnostic::unknown("unknown-provider", &id.origin, "provider", id, self.entries.keys())
        }));
    }
}

impl ProviderEntry {
    fn compile(
        Merged { id, layer, path, tree }: Merged,
        files: &Arc<Listed>,
        settings: &Settings,
        last_good: Option<&Configured>,
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let mut found = Vec::new();
        let tree = tree.map_err(|error| found.push(error)).ok();
        let compiled = tree.and_then(|tree| Provider::compile(&id, &tree, &mut found));
        let compiled = compiled.map(|provider| (Arc::new(provider), Arc::clone(files)));
        // Today's values apply to a stale manifest too, as they may be the stricter ones.
        let provider = compiled.or_else(|| last_good.cloned().map(|it| (it.provider, it.files)));
        let configured = provider.and_then(|it| Configured::new(it, settings, &mut found));
        let state = match (configured.or_else(|| last_good.cloned()), first_error(&found)) {
            (Some(configured), None) => State::Sound(configured),
            (Some(configured), Some(error)) => State::Stale(configured, error),
            (None, Some(error)) => State::Broken(error),
            (None, None) => unreachable!("each step above that gives nothing reports an error"),
        };
        problems.extend_from_slice(&found);
        Self { id, layer, path, state, problems: found }
    }

    pub fn provider(&self) -> Result<&Arc<Provider>, Failure> {
        match &self.state {
            State::Sound(configured) | State::Stale(configured, _) => Ok(&configured.provider),
            State::Broken(error) => Err(config_error(&self.name(), error)),
        }
    }

    /// Says so if this is a last good version.
    pub fn warning(&self) -> Option<String> {
        match &self.state {
            State::Stale(_, error) => Some(stale_warning(&self.name(), error)),
            _ => None,
        }
    }

    pub(super) fn values(&self) -> Option<&Map<String, Value>> {
        Some(&self.configured()?.values)
    }

    fn configured(&self) -> Option<&Configured> {
        match &self.state {
            State::Sound(configured) | State::Stale(configured, _) => Some(configured),
            State::Broken(_) => None,
        }
    }

    fn name(&self) -> String {
        format!("provider `{}`", self.id)
    }
}

impl Configured {
    fn new(
        (provider, files): (Arc<Provider>, Arc<Listed>),
        settings: &Settings,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let known = problems.len();
        let written = settings.provider(&provider.id).map(|it| &it.vars);
        let values = values_for(&provider.vars, written, problems);
        (problems.len() == known).then_some(Self { provider, files, values })
    }
}
