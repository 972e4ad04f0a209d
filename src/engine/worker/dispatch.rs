//! All that it takes to start a worker, worked out before the run is accepted.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::catalog::{Catalog, Portable};
use crate::engine::blocking;
use crate::engine::live::new_id;
use crate::engine::planner::Planner;
use crate::launcher::{Kind, Launcher, WorkerInput, WorkerPlan};
use crate::run::Failure;
use crate::transport::{self, FOREVER, Limits};

/// A worker keeps the time limit itself. It gets this much more to move files and to save changes.
const MARGIN: Duration = Duration::from_secs(120);

pub struct Dispatch {
    pub launcher: Arc<Launcher>,
    pub plan: WorkerPlan,
    pub catalog: Portable,
    /// How long the files may take to get there, and then the worker to send back what it has.
    pub time_limit: Duration,
    pub warnings: Vec<String>,
}

impl Dispatch {
    pub async fn for_run(planner: &Planner, launcher: Arc<Launcher>) -> Result<Self, Failure> {
        let Planner { catalog, spec, is_dry, .. } = planner.clone();
        let providers = match &spec.targets {
            targets if targets.is_default => catalog.settings.default_providers.clone(),
            targets => targets.list.iter().map(|target| target.provider.clone()).collect(),
        };
        blocking(move || Self::new(&catalog, launcher, &providers, spec.limits, is_dry)).await
    }

    /// A dry run's commands hold no secret. It blocks.
    pub(super) fn new(
        catalog: &Catalog,
        launcher: Arc<Launcher>,
        providers: &[String],
        limits: Limits,
        is_dry: bool,
    ) -> Result<Self, Failure> {
        let Kind::Worker(worker) = &launcher.kind else {
            unreachable!("its placement is a worker")
        };
        let vars = catalog.launcher_vars(&launcher)?;
        let time_limit = limits.wall.unwrap_or(FOREVER).min(FOREVER) + MARGIN;
        let mut plan = worker.plan(WorkerInput {
            vars: &if is_dry { vars.masked(&launcher.vars) } else { vars },
            job: &format!("relay-{}", new_id()),
            time_limit: time_limit + MARGIN,
            home: catalog.environment.home().unwrap_or(Path::new("")),
        })?;
        for command in [&mut plan.start].into_iter().chain(&mut plan.stop) {
            catalog.anchor_launcher(&launcher, command);
            transport::find_program(&command.program)
                .ok_or_else(|| transport::not_found(&command.program))?;
            // A cluster starts its job in the same folder, and only this one is sure to be there.
            command.workdir = "/".into();
        }
        let (mut variables, mut warnings) = (BTreeMap::new(), Vec::new());
        for name in &plan.send_env {
            match catalog.environment.get(name) {
                Some(value) => _ = variables.insert(name.clone(), value),
                None => warnings
                    .push(format!("`{name}` in the `send_env` of {} is not set", launcher.id)),
            }
        }
        Ok(Self {
            catalog: catalog.portable(providers, variables)?,
            launcher,
            plan,
            time_limit,
            warnings,
        })
    }
}
