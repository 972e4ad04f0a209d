//! Compiles each manifest with the operator's values, or falls back on its last good version.
//!
//! A bundled manifest that no other file and no setting touches is known to be sound, so it is
//! parsed and compiled on first use. Only its outline is read at once. With
//! [`Compiling::OnUse`] the user's manifests wait too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

use super::manifests::{Compiling, Listed, Merged, Sifted};
use super::values::{WrittenValues, values_for};
use super::{config_error, first_error, stale_warning};
use crate::config::{Environment, Layer, LayerKind, Layers, Settings};
use crate::diagnostic::Diagnostic;
use crate::manifest::{self, Node};
use crate::provider::spec::ProviderSpec;
use crate::provider::{Footprint, Provider, VarTable};
use crate::route::{Choice, Route, Routes};
use crate::run::Failure;

pub(super) struct Providers {
    entries: BTreeMap<String, ProviderEntry>,
    /// The manifests that can only be extended. A deferred one has no tree.
    parents: BTreeMap<String, Option<Node>>,
    files: Arc<Listed>,
}

pub struct ProviderEntry {
    pub id: String,
    pub layer: LayerKind,
    pub path: PathBuf,
    stage: Stage,
}

enum Stage {
    Compiled(Compiled),
    Deferred {
        files: Arc<Listed>,
        outline: Option<Node>,
        vars: VarTable,
        compiled: OnceLock<Compiled>,
    },
}

struct Compiled {
    state: State,
    problems: Vec<Diagnostic>,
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
        compiling: Compiling,
        previous: Option<&Self>,
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let files = Arc::new(Listed::read(layers, Layer::PROVIDERS, &settings.limits));
        let has_values = |id: &str| settings.provider(id).is_some_and(|it| !it.vars.is_empty());
        let Sifted { whole, outlines } = files.sift(compiling, has_values, problems);
        let (mut entries, mut parents) = (BTreeMap::new(), BTreeMap::new());
        for merged in whole {
            if !merged.id.starts_with('_') {
                let last_good = previous.and_then(|all| all.get(&merged.id)?.configured());
                let entry = ProviderEntry::compile(merged, &files, settings, last_good);
                problems.extend_from_slice(entry.problems());
                entries.insert(entry.id.clone(), entry);
            } else if let Ok(tree) = merged.tree {
                manifest::read::<ProviderSpec>(&tree, problems);
                parents.insert(merged.id, Some(tree));
            }
        }
        for outline in outlines {
            if outline.id.starts_with('_') {
                parents.insert(outline.id, None);
            } else {
                entries.insert(outline.id.clone(), ProviderEntry::defer(outline, &files, problems));
            }
        }
        Self { entries, parents, files }
    }

    pub fn get(&self, id: &str) -> Option<&ProviderEntry> {
        self.entries.get(id).or_else(|| self.entries.get(&id.to_lowercase()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &ProviderEntry> {
        self.entries.values()
    }

    pub fn choose<'r>(
        &self,
        model: &str,
        routes: &'r Routes,
        settings: &Settings,
        is_installed: impl Fn(&str) -> bool,
    ) -> Choice<'r> {
        let is_api = |id: &String| {
            let provider = self.get(id).and_then(|entry| entry.provider().ok());
            provider.is_some_and(|it| !it.capabilities().starts_program)
        };
        let has_other_taker = || {
            matches!(routes.choose(model, |_| false), Choice::Route(..))
                || settings.default_providers.iter().any(is_api)
        };
        let takes_it = |entry: &ProviderEntry| {
            !entry.shares_id(settings) || is_installed(&entry.id) && !has_other_taker()
        };
        routes.choose(model, |id| self.get(id).is_some_and(takes_it))
    }

    /// The manifest of a provider that is not broken, with all that it inherits.
    pub fn tree(&self, id: &str) -> Option<Node> {
        let Configured { provider, files, .. } = self.get(id)?.configured()?;
        files.merge_one(&provider.id)?.tree.ok()
    }

    /// The ids of the manifests that can only be extended.
    pub fn parent_ids(&self) -> impl Iterator<Item = &String> {
        self.parents.keys()
    }

    pub fn parent(&self, id: &str) -> Option<Node> {
        self.parents.get(id)?.clone().or_else(|| self.files.merge_one(id)?.tree.ok())
    }

    /// Puts a manifest that is in no file in the place of any with its id.
    pub fn replace(&mut self, id: &str, tree: Node, settings: &Settings) {
        let (id, path) = (id.to_owned(), tree.origin.path().to_owned());
        let merged = Merged { id: id.clone(), layer: LayerKind::Explicit, path, tree: Ok(tree) };
        let entry = ProviderEntry::compile(merged, &Arc::default(), settings, None);
        self.entries.insert(id, entry);
    }

    pub fn secrets(&self, environment: &Environment) -> Vec<String> {
        let none = Map::new();
        let secrets = |entry: &ProviderEntry| {
            let values = entry.values().unwrap_or(&none);
            Some(entry.vars()?.secrets(|name| environment.get(name), values))
        };
        let values = self.iter().filter_map(secrets).flatten();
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
    ) -> Self {
        let values = settings.provider(&id).map(|it| &it.vars);
        let stage = Stage::Compiled(Compiled::new(&id, tree, files, values, last_good));
        Self { id, layer, path, stage }
    }

    fn defer(outline: Merged, files: &Arc<Listed>, problems: &mut Vec<Diagnostic>) -> Self {
        let Merged { id, layer, path, tree } = outline;
        let outline = tree.ok();
        let specs = outline.as_ref().and_then(|tree| manifest::read(tree.get("vars")?, problems));
        let vars = VarTable::compile("providers", &specs.unwrap_or_default(), problems);
        let stage =
            Stage::Deferred { files: Arc::clone(files), outline, vars, compiled: OnceLock::new() };
        Self { id, layer, path, stage }
    }

    pub fn provider(&self) -> Result<&Arc<Provider>, Failure> {
        match &self.compiled().state {
            State::Sound(configured) | State::Stale(configured, _) => Ok(&configured.provider),
            State::Broken(error) => Err(config_error(&self.name(), error)),
        }
    }

    /// Whether its id is the name of some models too.
    pub fn shares_id(&self, settings: &Settings) -> bool {
        self.layer == LayerKind::Bundled && settings.shared_ids.contains(&self.id)
    }

    /// Says so if this is a last good version.
    pub fn warning(&self) -> Option<String> {
        match &self.compiled().state {
            State::Stale(_, error) => Some(stale_warning(&self.name(), error)),
            _ => None,
        }
    }

    pub(super) fn values(&self) -> Option<&Map<String, Value>> {
        match &self.stage {
            Stage::Deferred { .. } => None,
            Stage::Compiled(_) => Some(&self.configured()?.values),
        }
    }

    /// All that is wrong with it, in whichever file.
    pub(super) fn problems(&self) -> &[Diagnostic] {
        &self.compiled().problems
    }

    /// These are known without compiling. A broken provider has none.
    pub fn vars(&self) -> Option<&VarTable> {
        match &self.stage {
            Stage::Deferred { vars, .. } => Some(vars),
            Stage::Compiled(_) => Some(&self.configured()?.provider.vars),
        }
    }

    /// This too is known without compiling. One that is not configured has its files in the usual places.
    pub fn footprint(&self, environment: &Environment) -> Option<Footprint> {
        let (table, none) = (self.vars()?, Map::new());
        let vars =
            table.resolve(&self.id, |name| environment.get(name), self.values().unwrap_or(&none));
        let (vars, home) = (vars.unwrap_or_default(), environment.home().unwrap_or(Path::new("")));
        Some(match &self.stage {
            Stage::Deferred { outline, .. } => {
                Footprint::of_manifest(outline.as_ref()?, table, &vars, home)
            }
            Stage::Compiled(_) => self.configured()?.provider.footprint(&vars, home),
        })
    }

    fn compiled(&self) -> &Compiled {
        match &self.stage {
            Stage::Compiled(compiled) => compiled,
            Stage::Deferred { files, compiled, .. } => compiled.get_or_init(|| {
                let merged = files.merge_one(&self.id).expect("its outline came from these files");
                Compiled::new(&self.id, merged.tree, files, None, None)
            }),
        }
    }

    fn configured(&self) -> Option<&Configured> {
        match &self.compiled().state {
            State::Sound(configured) | State::Stale(configured, _) => Some(configured),
            State::Broken(_) => None,
        }
    }

    fn name(&self) -> String {
        format!("provider `{}`", self.id)
    }
}

impl Compiled {
    fn new(
        id: &str,
        tree: Result<Node, Diagnostic>,
        files: &Arc<Listed>,
        values: Option<&WrittenValues>,
        last_good: Option<&Configured>,
    ) -> Self {
        let mut problems = Vec::new();
        let tree = tree.map_err(|error| problems.push(error)).ok();
        let compiled = tree.and_then(|tree| Provider::compile(id, &tree, &mut problems));
        let compiled = compiled.map(|provider| (Arc::new(provider), Arc::clone(files)));
        // Today's values apply to a stale manifest too, as they may be the stricter ones.
        let provider = compiled.or_else(|| last_good.cloned().map(|it| (it.provider, it.files)));
        let configured = provider.and_then(|it| Configured::new(it, values, &mut problems));
        let state = match (configured.or_else(|| last_good.cloned()), first_error(&problems)) {
            (Some(configured), None) => State::Sound(configured),
            (Some(configured), Some(error)) => State::Stale(configured, error),
            (None, Some(error)) => State::Broken(error),
            (None, None) => unreachable!("each step above that gives nothing reports an error"),
        };
        Self { state, problems }
    }
}

impl Configured {
    fn new(
        (provider, files): (Arc<Provider>, Arc<Listed>),
        written: Option<&WrittenValues>,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let known = problems.len();
        let values = values_for(&provider.vars, written, problems);
        (problems.len() == known).then_some(Self { provider, files, values })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::catalog::Catalog;

    fn catalog_with(path: &str, text: &str) -> Catalog {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(Layer::PROVIDERS)).unwrap();
        fs::write(folder.path().join(path), text).unwrap();
        Catalog::of_folder(folder.path())
    }

    #[test]
    fn the_outline_of_each_bundled_manifest_has_all_its_variables_and_its_footprint() {
        let catalog = catalog_with("relay.toml", "");
        assert!(catalog.diagnostics().is_empty(), "{:?}", catalog.diagnostics());
        for entry in catalog.providers() {
            let Stage::Deferred { vars, .. } = &entry.stage else { panic!("{}", entry.id) };
            let footprint = entry.footprint(&catalog.environment).unwrap();
            let whole = entry.provider().unwrap();
            assert_eq!(format!("{vars:?}"), format!("{:?}", whole.vars), "{}", entry.id);
            let expected = whole.footprint(&catalog.vars(whole).unwrap_or_default(), Path::new(""));
            assert_eq!(format!("{footprint:?}"), format!("{expected:?}"), "{}", entry.id);
            assert_eq!(footprint.state.is_empty(), whole.transport() == "http", "{}", entry.id);
        }
    }

    #[test]
    fn a_manifest_that_is_checked_on_use_has_the_same_secrets_and_the_same_faults() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(Layer::PROVIDERS)).unwrap();
        for (name, text) in [
            ("child.toml", "extends = '_base'\nvars.api_key.default = 'key-of-the-child'"),
            (
                "_base.yaml",
                "extends: openai\nvars: { more: { secret: true, default: another-key } }",
            ),
            ("open.toml", "extends = '_base'\nunset = ['vars.more', 'description']"),
            ("heir.toml", "extends = 'open'"),
            ("broken.toml", "extends = 'codex'\ncli.stdin = '{{promt}}'"),
        ] {
            fs::write(folder.path().join(Layer::PROVIDERS).join(name), text).unwrap();
        }
        let layers = Layers::of([Layer::at(LayerKind::Explicit, folder.path().to_owned())]);
        let [at_once, on_use] = [Compiling::AtOnce, Compiling::OnUse].map(|compiling| {
            Catalog::build(layers.clone(), Environment::default(), Vec::new(), compiling, None)
        });
        let secrets = |catalog: &Catalog| catalog.providers.secrets(&catalog.environment);
        assert_eq!(secrets(&on_use), secrets(&at_once));
        assert_eq!(on_use.secrets.mask("key-of-the-child another-key"), "*** ***");
        for (id, is_sound) in [("child", true), ("heir", true), ("broken", false)] {
            let Stage::Deferred { compiled, .. } = &on_use.entry(id).unwrap().stage else {
                panic!("{id}")
            };
            assert!(compiled.get().is_none(), "{id}");
            assert_eq!(on_use.provider(id).is_ok(), is_sound, "{id}");
            assert_eq!(on_use.provider(id).err(), at_once.provider(id).err());
        }
    }

    #[test]
    fn loading_compiles_only_what_a_file_or_a_setting_touches() {
        let watched = ["claude", "codex", "lmstudio", "mine", "openai"];
        for (path, text, expected) in [
            ("relay.toml", "", ""),
            ("relay.toml", "providers.codex.vars.bin = 'x'", "codex"),
            ("providers.d/claude.toml", "extends = 'claude'", "claude"),
            ("providers.d/mine.toml", "extends = 'openai'", "mine openai"),
            ("providers.d/_openai-chat.toml", "extends = '_openai-chat'", "lmstudio openai"),
        ] {
            let catalog = catalog_with(path, text);
            let is_compiled = |id: &&str| match catalog.providers.get(id).map(|it| &it.stage) {
                Some(Stage::Deferred { compiled, .. }) => compiled.get().is_some(),
                stage => stage.is_some(),
            };
            let compiled: Vec<_> = watched.into_iter().filter(is_compiled).collect();
            assert_eq!(compiled.join(" "), expected, "{path}: {text}");
            assert!(catalog.diagnostics().is_empty(), "{:?}", catalog.diagnostics());
        }
    }
}
