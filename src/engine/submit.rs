//! Starts a run: in a task of this process, or in a worker.

use std::sync::Arc;

use super::conclusion::Conclusion;
use super::detach::Work;
use super::driver::{ApplyWhen, Driver};
use super::handle::RunHandle;
use super::inbox::Inbox;
use super::live::{Kind, LiveRun, new_id};
use super::planner::Planner;
use super::spec::RunSpec;
use super::{Engine, catching_panics};
use crate::catalog::Catalog;
use crate::run::{Failure, Isolation, Outcome, Request};

/// Where a run stands among others.
pub enum Membership<'a> {
    /// It stands alone, and its submitter may be reading its events.
    Alone(Option<Arc<Inbox>>),
    Task {
        batch: &'a LiveRun,
        apply_when: ApplyWhen,
    },
}

impl Engine {
    /// Starts a run. A request that is refused gives one that has already ended.
    pub async fn submit(&self, request: Request) -> RunHandle {
        let catalog = self.catalog().await;
        let role = request.role.clone();
        let started = match self.resolved(&catalog, request, None).await {
            Ok(spec) if spec.is_detached() => self.detach(Work::Run(Box::new(spec))).await,
            Ok(spec) => {
                let (inbox, has_schema) = (Arc::default(), spec.request.output_schema.is_some());
                let run = self.launch(&catalog, spec, Membership::Alone(Some(Arc::clone(&inbox))));
                Ok(RunHandle::submitted(self, run, Some(inbox), has_schema))
            }
            Err(failure) => Err(failure),
        };
        started.unwrap_or_else(|failure| {
            RunHandle::ended(self, refusal(&catalog, role.as_deref(), failure).into())
        })
    }

    /// The outcome of a call that never became a request.
    pub async fn refuse(&self, failure: Failure) -> Outcome {
        refusal(&*self.catalog().await, None, failure)
    }

    /// [`Self::resolve`], off the runtime.
    pub(super) async fn resolved(
        &self,
        catalog: &Arc<Catalog>,
        request: Request,
        isolation: Option<Isolation>,
    ) -> Result<RunSpec, Failure> {
        let catalog = Arc::clone(catalog);
        let resolve = self.off_runtime(move |engine| engine.resolve(&catalog, request, isolation));
        catching_panics(resolve).await?
    }

    /// Gives the run a record and a task of its own.
    pub(super) fn launch(
        &self,
        catalog: &Arc<Catalog>,
        spec: RunSpec,
        membership: Membership,
    ) -> Arc<LiveRun> {
        let (inbox, batch, apply_when) = match membership {
            Membership::Alone(inbox) => (inbox, None, ApplyWhen::AtOnce),
            Membership::Task { batch, apply_when } => (None, Some(batch), apply_when),
        };
        let spec = Arc::new(spec);
        let describe = {
            let (spec, catalog) = (Arc::clone(&spec), Arc::clone(catalog));
            let batch = batch.map(|batch| batch.id.clone());
            move || spec.to_store(&catalog.secrets, batch)
        };
        let kind = Kind::Run { inbox, warnings: spec.warnings.clone() };
        let run = Arc::new(LiveRun::begin(self, catalog, batch, kind, describe));
        let planner = Planner::new(self, Arc::clone(catalog), spec, run.id.clone());
        self.0.tasks.spawn(run_to_end(Arc::clone(&run), planner, apply_when));
        run
    }
}

/// The task of one run.
async fn run_to_end(run: Arc<LiveRun>, planner: Planner, apply_when: ApplyWhen) {
    let Planner { engine, catalog, spec, .. } = planner.clone();
    let log_file = run.log_file().await;
    // Without the box, each future around this large one would hold a copy of it.
    let drive = catching_panics(Box::pin(Driver::new(&run, planner).drive(apply_when)));
    let conclusion = run.attend(drive).await;
    let conclusion = conclusion.unwrap_or_else(|panic| Conclusion::cut_off(&run.progress(), panic));
    run.end(conclusion.into_end(&run, &spec, log_file)).await;

    if engine.history().may_be_due_for_pruning() {
        let retention = catalog.settings.history.retention();
        engine.off_runtime(move |engine| engine.history().prune_if_due(retention)).await;
    }
}

/// A role's `on_failure` holds even for a request that never became a run.
pub fn refusal(catalog: &Catalog, role: Option<&str>, failure: Failure) -> Outcome {
    let outcome = Outcome::failed(new_id(), failure);
    let mut outcome = match role.and_then(|name| catalog.role(name).ok()?.stand_in()) {
        Some(stand_in) => stand_in.cover(outcome),
        None => outcome,
    };
    outcome.hide(&catalog.secrets);
    outcome
}
