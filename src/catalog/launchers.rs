//! Every trusted layer's launchers, and which of them a request goes through.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::deferred::{Deferred, Definition, Entry};
use super::values::values_for;
use super::{Catalog, config_error, first_error};
use crate::config::Layer;
use crate::diagnostic::Diagnostic;
use crate::launcher::spec::LauncherSpec;
use crate::launcher::{Kind, Launcher};
use crate::manifest::{self, Node};
use crate::provider::Vars;
use crate::run::{ErrorCode, Failure, ProcessPlan, Request};

pub type LauncherEntry = Entry<Launcher>;

/// Where a run's programs are started.
#[derive(Clone, Debug)]
pub enum Placement {
    Here,
    /// On this machine, through a launcher with `wrap`.
    Wrapped(Arc<Launcher>),
    /// Through a launcher with `worker`. If the request has `sandbox`, the far side confines it.
    Worker(Arc<Launcher>),
}

impl Definition for Launcher {
    const NOUN: &str = "launcher";
    const FOLDER: &str = Layer::LAUNCHERS;

    fn all_in(catalog: &Catalog) -> &Deferred<Self> {
        &catalog.launchers
    }

    fn load(
        _: &Catalog,
        name: &str,
        tree: Node,
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        Self::compile(name, &tree, problems).ok_or_else(|| {
            first_error(problems).expect("a manifest that gives no launcher reports an error")
        })
    }

    fn check_parent(tree: &Node, problems: &mut Vec<Diagnostic>) {
        manifest::read::<LauncherSpec>(tree, problems);
    }
}

impl Catalog {
    pub fn launcher(&self, name: &str) -> Result<&Arc<Launcher>, Failure> {
        self.launcher_entry(name)?.get()
    }

    /// A launcher, broken or not.
    pub fn launcher_entry(&self, name: &str) -> Result<&LauncherEntry, Failure> {
        self.named(name)
    }

    /// By name, broken ones too.
    pub fn launchers(&self) -> impl Iterator<Item = &LauncherEntry> {
        self.compiled().entries.iter()
    }

    /// The values of a launcher's variables: from the environment, else the settings.
    pub fn launcher_vars(&self, launcher: &Launcher) -> Result<Vars, Failure> {
        // No provider is at fault, so a route has no reason to try its next one.
        let resolved = self.resolve_launcher_vars(launcher);
        resolved.map_err(|failure| Failure { code: ErrorCode::ConfigError, ..failure })
    }

    /// Its code tells a variable that nobody has set from one that is wrong.
    pub(super) fn resolve_launcher_vars(&self, launcher: &Launcher) -> Result<Vars, Failure> {
        let mut problems = Vec::new();
        let values = self.launcher_values(launcher, &mut problems);
        if let Some(error) = first_error(&problems) {
            return Err(config_error(&format!("launcher `{}`", launcher.id), &error));
        }
        launcher.vars.resolve(&launcher.id, |name| self.environment.get(name), &values)
    }

    /// Makes the relative program of one of the launcher's plans a full path, as a provider's is.
    pub fn anchor_launcher(&self, launcher: &Launcher, plan: &mut ProcessPlan) {
        if let Some(anchored) = self.anchored_for(launcher, &plan.program) {
            plan.program = anchored;
        }
    }

    pub(super) fn anchored_for(&self, launcher: &Launcher, program: &str) -> Option<String> {
        launcher.program_origins().find_map(|origin| self.anchor_at(origin.path(), program))
    }

    /// This takes a request that has been merged with its role and the settings.
    pub fn placement(&self, request: &Request) -> Result<Placement, Failure> {
        let is_sandboxed = request.sandbox == Some(true);
        let launcher = match &request.launcher {
            Some(name) => self.launcher(name)?,
            None if is_sandboxed => self.sandbox_launcher()?,
            None => return Ok(Placement::Here),
        };
        let is_the_sandbox = || self.sandbox_launcher().is_ok_and(|it| it.id == launcher.id);
        match &launcher.kind {
            Kind::Worker(_) => Ok(Placement::Worker(Arc::clone(launcher))),
            Kind::Wrap(wrap) if is_sandboxed && !wrap.reads_paths && !is_the_sandbox() => {
                let id = &launcher.id;
                let message =
                    format!("this run must be sandboxed, and launcher `{id}` ignores `paths`");
                Err(Failure::new(ErrorCode::Unsupported, message)
                    .with_hint("leave the launcher out, or name one that confines"))
            }
            Kind::Wrap(_) => Ok(Placement::Wrapped(Arc::clone(launcher))),
        }
    }

    /// Whether the request's programs are kept to their tree, here or on a worker.
    pub fn confines(&self, request: &Request) -> bool {
        let launcher = request.launcher.as_deref().and_then(|name| self.launcher(name).ok());
        request.sandbox == Some(true)
            || launcher.is_some_and(|it| matches!(&it.kind, Kind::Wrap(wrap) if wrap.reads_paths))
    }

    /// The one that `sandbox` stands for on this system.
    pub fn sandbox_launcher(&self) -> Result<&Arc<Launcher>, Failure> {
        self.check_settings()?;
        let refuse = |message: String| {
            Failure::new(ErrorCode::ConfigError, message)
                .with_hint("in relay.toml, set `sandbox.launchers` to a launcher that has `wrap`")
        };
        let name = self.settings.sandbox.launchers.of_this_system();
        let name = name.ok_or_else(|| refuse("this system has no sandbox".to_owned()))?;
        let launcher = self.launcher(name)?;
        if launcher.is_worker() {
            return Err(refuse(format!("launcher `{}` is a worker, and no sandbox", launcher.id)));
        }
        Ok(launcher)
    }

    /// Launchers are compiled for this only if one of them may have a secret. No bundled one has.
    pub(super) fn launcher_secrets(&self) -> Vec<String> {
        if !self.launchers.listed.mentions("secret") && !self.launchers.has_earlier() {
            return Vec::new();
        }
        let secrets = |launcher: &Arc<Launcher>| {
            let values = self.launcher_values(launcher, &mut Vec::new());
            launcher.vars.secrets(|name| self.environment.get(name), &values)
        };
        self.launchers().filter_map(|entry| entry.get().ok()).flat_map(secrets).collect()
    }

    pub(super) fn launcher_values(
        &self,
        launcher: &Launcher,
        problems: &mut Vec<Diagnostic>,
    ) -> Map<String, Value> {
        let written = self.settings.launchers.get(launcher.id.as_str());
        values_for(&launcher.vars, written.map(|it| &it.vars), problems)
    }
}

impl Placement {
    pub fn worker(self) -> Option<Arc<Launcher>> {
        if let Self::Worker(launcher) = self { Some(launcher) } else { None }
    }

    pub fn launcher(&self) -> Option<&Arc<Launcher>> {
        match self {
            Self::Here => None,
            Self::Wrapped(launcher) | Self::Worker(launcher) => Some(launcher),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_bundled_launcher_has_a_secret_that_would_go_unmasked() {
        let folder = tempfile::tempdir().unwrap();
        let catalog = Catalog::of_folder(folder.path());
        let mut vars = catalog.launchers().flat_map(|it| it.get().unwrap().vars.iter()).peekable();
        assert!(vars.peek().is_some() && vars.all(|var| !var.secret));
    }
}
