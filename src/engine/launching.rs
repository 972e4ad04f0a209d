//! `sandbox` and `launcher` under the rule of precedence. A caller can add confinement, and never
//! remove it.

use crate::catalog::Catalog;
use crate::role::Role;
use crate::run::{BatchOptions, Failure, Request};

/// What one source, such as a request or a role, says about how a run is launched.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launching {
    pub sandbox: bool,
    /// An empty name turns down the worker that the run would get.
    pub launcher: Option<String>,
}

impl Launching {
    fn new(sandbox: Option<bool>, launcher: Option<&str>) -> Self {
        let launcher = launcher.map(|name| name.trim().to_lowercase());
        Self { sandbox: sandbox == Some(true), launcher }
    }

    pub fn of(request: &Request) -> Self {
        Self::new(request.sandbox, request.launcher.as_deref())
    }

    pub fn of_role(role: &Role) -> Self {
        Self::new(role.sandbox, role.launcher.as_ref().map(|name| name.as_str()))
    }

    pub fn of_batch(options: &BatchOptions) -> Self {
        Self::new(options.sandbox, options.launcher.as_deref())
    }

    /// The sandbox makes up for a launcher that is replaced, unless that is known to be a worker.
    pub fn over(self, below: Self, catalog: &Catalog) -> Self {
        let sandbox = self.sandbox || below.sandbox;
        let (Some(own), Some(other)) = (&self.launcher, &below.launcher) else {
            return Self { sandbox, launcher: self.launcher.or(below.launcher) };
        };
        if other.is_empty() || own == other {
            return Self { sandbox, ..self };
        }
        match catalog.launcher(other) {
            Ok(other) if other.is_worker() => Self { sandbox, ..self },
            Ok(_) if own.is_empty() => Self { sandbox, ..below },
            _ => Self { sandbox: true, ..self },
        }
    }

    /// Writes the result into the request, and refuses a launcher that could not be used. It gives
    /// a warning if the launcher is a last good version.
    pub fn settle(
        self,
        request: &mut Request,
        catalog: &Catalog,
    ) -> Result<Option<String>, Failure> {
        request.sandbox = (self.sandbox || catalog.settings.sandbox.enabled).then_some(true);
        request.launcher = self.launcher.filter(|name| !name.is_empty());
        let placement = catalog.placement(request)?;
        let Some(launcher) = placement.launcher() else { return Ok(None) };
        catalog.launcher_vars(launcher)?;
        Ok(catalog.launcher_entry(&launcher.id)?.warning.clone())
    }
}
