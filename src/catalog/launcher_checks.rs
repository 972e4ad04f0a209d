//! What is wrong with the launchers and with the places that name them, and which can be used now.

use std::path::Path;

use serde::Serialize;

use super::{Catalog, LauncherEntry, in_reading_order};
use crate::config::{Layer, LayerKind};
use crate::diagnostic::{Diagnostic, Origin};
use crate::launcher::Launcher;
use crate::run::Failure;
use crate::transport;

#[derive(Serialize)]
pub struct LauncherListing {
    pub id: String,
    pub description: Option<String>,
    /// `wrap` or `worker`; absent when the manifest is broken.
    pub kind: Option<&'static str>,
    pub layer: LayerKind,
    /// The full path of the program that it starts on this machine.
    pub program: Option<String>,
    /// Why it cannot be used.
    pub problem: Option<Failure>,
}

impl Catalog {
    /// It starts nothing, and so cannot tell whether the far side is ready.
    pub fn list_launcher(&self, entry: &LauncherEntry) -> LauncherListing {
        let launcher = entry.get().ok();
        let located = entry.get().and_then(|launcher| self.locate_launcher(launcher));
        LauncherListing {
            id: entry.name.clone(),
            description: launcher.and_then(|it| it.description.clone()),
            kind: launcher.map(|it| if it.is_worker() { "worker" } else { "wrap" }),
            layer: entry.layer,
            program: located.as_ref().ok().cloned(),
            problem: located.err(),
        }
    }

    fn locate_launcher(&self, launcher: &Launcher) -> Result<String, Failure> {
        let home = self.environment.home().unwrap_or(Path::new(""));
        let program = launcher.program(&self.resolve_launcher_vars(launcher)?, home);
        let program = self.anchored_for(launcher, &program).unwrap_or(program);
        let found = transport::find_program(&program).ok_or_else(|| {
            let missing = transport::not_found(&program);
            Failure { hint: launcher.hint.clone().or(missing.hint), ..missing }
        })?;
        Ok(found.to_string_lossy().into_owned())
    }

    /// Everything that is wrong in the launchers' files and their settings, by file and line.
    pub fn launcher_diagnostics(&self) -> Vec<Diagnostic> {
        let mut problems = self.compiled::<Launcher>().diagnostics();
        problems.extend(self.launcher_mistakes_elsewhere());
        in_reading_order(problems)
    }

    /// These lie in the settings and in roles, which are loaded before any launcher is compiled.
    pub(super) fn launcher_mistakes_elsewhere(&self) -> Vec<Diagnostic> {
        let mut problems = Vec::new();
        for id in self.settings.launchers.keys() {
            match self.launchers().find(|entry| entry.name == id.value).map(LauncherEntry::get) {
                Some(Ok(launcher)) => _ = self.launcher_values(launcher, &mut problems),
                Some(Err(_)) => {}
                None => problems.push(self.no_such_launcher(id, &id.origin)),
            }
        }
        let sandbox = self.settings.sandbox.launchers.of_this_system();
        if let Some(name) =
            sandbox.filter(|it| !it.origin.path().starts_with(Layer::bundled().root))
        {
            problems.extend(self.unknown_launcher(name, &name.origin));
            if self.launcher(name).is_ok_and(|launcher| launcher.is_worker()) {
                let problem = Diagnostic::error("invalid-value", &name.origin, "this is a worker");
                problems.push(problem.with_hint("the sandbox is a launcher that has `wrap`"));
            }
        }
        // These are warnings, since a role that is shared may name a launcher of others.
        let of_roles = self.roles().filter_map(|entry| entry.role().ok()?.launcher.as_ref());
        let unknown = of_roles.filter_map(|name| self.unknown_launcher(name, &name.origin));
        problems.extend(unknown.map(Diagnostic::into_warning));
        problems
    }

    /// An empty name is not unknown: it turns an inherited launcher down.
    pub(super) fn unknown_launcher(&self, name: &str, origin: &Origin) -> Option<Diagnostic> {
        let is_known = name.trim().is_empty() || self.compiled::<Launcher>().find(name).is_some();
        (!is_known).then(|| self.no_such_launcher(name, origin))
    }

    fn no_such_launcher(&self, name: &str, origin: &Origin) -> Diagnostic {
        let known = self.launchers().map(|entry| &entry.name);
        Diagnostic::unknown("unknown-launcher", origin, "launcher", name, known)
    }
}
