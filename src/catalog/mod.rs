//! Everything that configuration defines, as one snapshot that never changes.

mod deferred;
mod flows;
mod launcher_checks;
mod launchers;
mod live;
mod manifests;
mod mcp_servers;
mod names;
mod outline;
mod places;
mod planning;
mod portable;
mod providers;
mod readiness;
mod report;
mod review;
mod roles;
mod shelves;
mod skills;
mod values;
mod watcher;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use deferred::Deferred;
pub use flows::FlowEntry;
pub use launcher_checks::LauncherListing;
pub use launchers::{LauncherEntry, Placement};
pub use live::LiveCatalog;
pub use manifests::{Compiling, id_of, is_valid_id};
pub use mcp_servers::{NamedServer, is_web_url};
pub use names::{Named, Namespace};
pub use portable::Portable;
pub use providers::ProviderEntry;
use providers::Providers;
pub use readiness::{ModelListing, ProviderListing, check_reachable};
pub use report::Report;
pub use review::{Review, newly_broken};
pub use roles::RoleEntry;
use roles::Roles;

use crate::config::{Environment, Layer, Layers, Lock, Settings};
use crate::diagnostic::{Diagnostic, suggest};
use crate::flow::Flow;
use crate::launcher::Launcher;
use crate::provider::Provider;
use crate::role::Role;
use crate::route::Routes;
use crate::run::{ErrorCode, Failure, Secrets};

pub struct Catalog {
    pub settings: Settings,
    pub environment: Environment,
    pub layers: Layers,
    pub routes: Routes,
    /// The secret variables of every provider and launcher.
    pub secrets: Secrets,
    providers: Providers,
    roles: Roles,
    flows: Deferred<Flow>,
    launchers: Deferred<Launcher>,
    /// The first error in settings that have no last good version.
    settings_error: Option<Diagnostic>,
    warnings: Vec<String>,
    diagnostics: Vec<Diagnostic>,
}

impl Catalog {
    /// Never fails: a broken file fails only the callers who need it.
    pub fn load(config_dir: Option<&Path>) -> Self {
        Self::reload(config_dir, Compiling::AtOnce, None)
    }

    /// The bundled layer and this folder, whatever the environment holds.
    #[cfg(test)]
    pub fn of_folder(root: &Path) -> Self {
        let layer = Layer::at(crate::config::LayerKind::Explicit, root.to_owned());
        Self::build(
            Layers::of([layer]),
            Environment::default(),
            Vec::new(),
            Compiling::AtOnce,
            None,
        )
    }

    fn reload(config_dir: Option<&Path>, compiling: Compiling, previous: Option<&Self>) -> Self {
        let mut diagnostics = Vec::new();
        let environment = Environment::load(&mut diagnostics);
        let mut layers = Layers::discover(&environment, config_dir);
        if let Some(previous) = previous {
            layers.keep_last_good_packs(&previous.layers);
        }
        Self::build(layers, environment, diagnostics, compiling, previous)
    }

    /// Start-up, reload and lint all come through here.
    fn build(
        layers: Layers,
        environment: Environment,
        mut diagnostics: Vec<Diagnostic>,
        compiling: Compiling,
        previous: Option<&Self>,
    ) -> Self {
        diagnostics.extend_from_slice(layers.problems());
        let mut in_settings = Vec::new();
        let mut settings = Settings::load(&layers, &environment, &mut in_settings);
        let mut settings_error = first_error(&in_settings);
        let mut warnings = Vec::new();
        if let Some(last_good) = previous.filter(|previous| previous.settings_error.is_none())
            && let Some(error) = settings_error.take()
        {
            settings = last_good.settings.clone();
            warnings.push(stale_warning("the settings", &error));
        }

        let mut in_providers = Vec::new();
        let last_providers = previous.map(|previous| &previous.providers);
        let providers =
            Providers::load(&layers, &settings, compiling, last_providers, &mut in_providers);
        providers.check_names_in(&settings, &mut diagnostics);
        let routes = providers.compile_routes(&settings, &mut diagnostics);
        diagnostics
            .extend(names::default_model(&settings, &providers, &routes).and_then(Result::err));

        // These errors break nothing that a caller names, so they would otherwise go unseen.
        warnings.extend(first_error(&diagnostics).map(|error| error.to_string()));
        warnings.extend(layers.project().and_then(untrusted_warning));

        let last_roles = previous.map(|previous| &previous.roles);
        // A role's targets matter only once a request names one, which says that it is meant.
        let choose = |model: &str| providers.choose(model, &routes, &settings, |_| true);
        let roles =
            Roles::load(&layers, &environment, &settings, &choose, last_roles, &mut diagnostics);

        diagnostics.extend(in_settings.into_iter().chain(in_providers));
        let catalog = Self {
            secrets: Secrets::default(),
            diagnostics: in_reading_order(diagnostics),
            flows: Deferred::read(&layers, &settings.limits, previous),
            launchers: Deferred::read(&layers, &settings.limits, previous),
            settings,
            environment,
            layers,
            routes,
            providers,
            roles,
            settings_error,
            warnings,
        };
        let of_providers = catalog.providers.secrets(&catalog.environment);
        let secrets = Secrets::new(of_providers.into_iter().chain(catalog.launcher_secrets()));
        Self { secrets, ..catalog }.masking_servers(&[])
    }

    /// Fails if a settings file is broken and has no last good version. It may hold a restriction,
    /// so nothing may run or be served on what `settings` then holds.
    pub fn check_settings(&self) -> Result<(), Failure> {
        self.settings_error
            .as_ref()
            .map_or(Ok(()), |error| Err(config_error("the settings", error)))
    }

    pub fn provider(&self, id: &str) -> Result<&Arc<Provider>, Failure> {
        self.check_settings()?;
        self.entry(id)?.provider()
    }

    /// A provider, broken or not.
    pub fn entry(&self, id: &str) -> Result<&ProviderEntry, Failure> {
        self.providers.get(id).ok_or_else(|| {
            let nearest = suggest(id, self.providers().map(|entry| &entry.id));
            Failure::new(ErrorCode::InvalidArgs, format!("unknown provider `{id}`"))
                .with_hint(self.with_unloaded(nearest))
        })
    }

    /// Adds to the hint for an unknown name what is not loaded, as that may be where it is defined.
    fn with_unloaded(&self, hint: String) -> String {
        let untrusted = self.layers.project().and_then(untrusted_warning);
        let of_packs = self.layers.problems().first().map(ToString::to_string);
        Vec::from_iter([hint].into_iter().chain(untrusted).chain(of_packs)).join("; ")
    }

    /// A provider, or a manifest that can only be extended.
    pub fn parent(&self, id: &str) -> Result<Arc<Provider>, Failure> {
        let Some(tree) = self.providers.parent(id) else {
            let ids = self.providers.parent_ids().chain(self.providers().map(|entry| &entry.id));
            let entry = self.entry(id).map_err(|unknown| unknown.with_hint(suggest(id, ids)))?;
            return entry.provider().cloned();
        };
        Provider::compile(id, &tree, &mut Vec::new()).map(Arc::new).ok_or_else(|| {
            Failure::new(ErrorCode::ConfigError, format!("`{id}` is not a whole manifest"))
                .with_hint(format!("write the file by hand, starting with extends = \"{id}\""))
        })
    }

    pub fn has_provider(&self, id: &str) -> bool {
        self.providers.get(id).is_some()
    }

    /// By id, broken ones too.
    pub fn providers(&self) -> impl Iterator<Item = &ProviderEntry> {
        self.providers.iter()
    }

    pub fn role(&self, name: &str) -> Result<&Arc<Role>, Failure> {
        self.check_settings()?;
        self.role_entry(name)?.role()
    }

    /// A role, broken or not.
    pub fn role_entry(&self, name: &str) -> Result<&RoleEntry, Failure> {
        self.roles.get(name).map_err(|unknown| {
            let hint = self.with_unloaded(unknown.hint.clone().unwrap_or_default());
            unknown.with_hint(hint)
        })
    }

    /// By name, broken ones too.
    pub fn roles(&self) -> impl Iterator<Item = &RoleEntry> {
        self.roles.iter()
    }

    /// What every caller should know about the configuration.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Those, and whether this provider is a last good version.
    pub fn warnings_for(&self, id: &str) -> Vec<String> {
        let stale = self.providers.get(id).and_then(ProviderEntry::warning);
        self.warnings.iter().cloned().chain(stale).collect()
    }

    /// Everything found while loading, by file and line. Flows, launchers and the providers that
    /// are as bundled are compiled later.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

fn first_error(problems: &[Diagnostic]) -> Option<Diagnostic> {
    problems.iter().find(|problem| problem.is_error()).cloned()
}

fn config_error(what: &str, error: &Diagnostic) -> Failure {
    Failure::new(ErrorCode::ConfigError, format!("cannot load {what}: {error}"))
        .with_hint("mend the file; `relay lint` shows every problem in it")
}

fn stale_warning(what: &str, error: &Diagnostic) -> String {
    format!("using the last good version of {what}: {error}")
}

fn untrusted_warning(project: &Layer) -> Option<String> {
    let has = |folder| !project.list(folder, &mut Vec::new()).is_empty();
    let ignored = if project.trusted {
        return None;
    } else if Lock::is_in(project) {
        "packs, providers, launchers, flows and settings"
    } else if has(Layer::LAUNCHERS) {
        "providers, launchers, flows and settings"
    } else if has(Layer::FLOWS) {
        "providers, flows and settings"
    } else if has(Layer::PROVIDERS) || !matches!(project.settings_file(), Ok(None)) {
        "providers and settings"
    } else {
        return None;
    };
    Some(format!(
        "the {ignored} in {} are ignored until you run `relay trust`",
        project.root.display()
    ))
}

/// A parent's mistake is found once for each file that extends it, and kept once.
fn in_reading_order(mut problems: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let place = |problem: &Diagnostic| (problem.origin.path().to_owned(), problem.origin.offset());
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert((place(problem), problem.message.clone())));
    problems.sort_by_cached_key(place);
    problems
}
