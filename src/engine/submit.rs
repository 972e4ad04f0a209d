//! Starts a run: in a task of this process, or in a worker.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::conclusion::Conclusion;
use super::detach::Work;
use super::driver::Driver;
use super::handle::RunHandle;
use super::inbox::Inbox;
use super::landing::Destination;
use super::live::{Kind, LiveRun, new_id};
use super::merge::Inherited;
use super::planner::Planner;
use super::race::Race;
use super::spec::RunSpec;
use super::{Engine, Site, catching_panics, send};
use crate::catalog::Catalog;
use crate::run::{Failure, Message, Outcome, Request};
use crate::transport::{Control, Limits};

/// Where a run stands among others.
pub enum Membership<'a> {
    /// It stands alone, and its submitter may be reading its events.
    Alone(Option<Arc<Inbox>>),
    /// It is in a batch, a flow or a race.
    Part { of: &'a LiveRun, destination: Destination },
}

impl Engine {
    /// Starts a run. A request that is refused gives one that has already ended.
    pub async fn submit(&self, request: Request) -> RunHandle {
        let catalog = self.catalog().await;
        let role = request.role.clone();
        // A role may grant other tools, and a detached run's program is started by its worker.
        if role.is_none() && request.detach != Some(true) {
            self.0.backend.warm_up(request.granted());
        }
        let started = match self
            .resolved(&catalog, request, Inherited::default(), &self.0.stopping)
            .await
        {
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

    /// [`Self::resolve`], off the runtime if it may be slow. `cancel` and the time limit stop the git
    /// that it runs.
    pub(super) async fn resolved(
        &self,
        catalog: &Arc<Catalog>,
        request: Request,
        inherited: Inherited,
        cancel: &Control,
    ) -> Result<RunSpec, Failure> {
        let timeout = request.timeout_ms.unwrap_or(catalog.settings.timeout_ms);
        let timeout = Duration::from_millis(timeout);
        let limits = Limits { wall: Some(timeout), idle: timeout };
        let mut steps = self.steps(&catalog.settings, limits, None, cancel);
        let resolve = async {
            if is_plain(&request) && inherited.base.is_none() {
                // The way to another thread and back would cost a gateway more than this does.
                return self.resolve(&steps.unused_git(), catalog, request, &inherited);
            }
            let (engine, catalog) = (self.clone(), Arc::clone(catalog));
            steps.prepare(move |git| engine.resolve(git, &catalog, request, &inherited)).await
        };
        let mut spec = catching_panics(resolve).await??;
        // A run that can edit files meets the same filters as it measures its changes, and says so.
        if !spec.targets.edit_files {
            spec.warnings.extend(steps.warnings());
        }
        Ok(spec)
    }

    /// Gives the run a record and a task of its own.
    pub(super) fn launch(
        &self,
        catalog: &Arc<Catalog>,
        spec: RunSpec,
        membership: Membership,
    ) -> Arc<LiveRun> {
        let (inbox, batch, destination) = match membership {
            Membership::Alone(inbox) => (inbox, None, Destination::Tree),
            Membership::Part { of, destination } => (None, Some(of), destination),
        };
        if let Some(batch) = batch.filter(|_| spec.can_write() && catalog.confines(&spec.request)) {
            let _ = batch.has_confined_part.set(());
        }
        let spec = Arc::new(spec);
        let describe = {
            let (spec, catalog) = (Arc::clone(&spec), Arc::clone(catalog));
            let batch = batch.map(|batch| batch.id.clone());
            move || spec.to_store(&catalog.secrets, batch)
        };
        let known = (spec.request.budget, spec.warnings.clone());
        let run = Arc::new(LiveRun::begin(self, catalog, batch, Kind::Run(inbox), known, describe));
        if !spec.entrants.is_empty() {
            run.mailbox.close();
        }
        let planner = Planner::new(self, Arc::clone(catalog), spec, run.id.clone());
        self.0.tasks.spawn(run_to_end(Arc::clone(&run), planner, destination));
        run
    }
}

/// Such a request needs no git and no history, names no file or folder, and has nothing to compile.
fn is_plain(request: &Request) -> bool {
    let Request {
        workdir, role, resume, diff, output_schema, expect, files, images, protect, ..
    } = request;
    [files, images, protect].iter().all(|list| list.is_empty())
        && workdir.is_none()
        && role.is_none()
        && resume.is_none()
        && diff.is_none()
        && output_schema.is_none()
        && expect.is_none()
}

/// The task of one run.
async fn run_to_end(run: Arc<LiveRun>, planner: Planner, destination: Destination) {
    let Planner { engine, catalog, spec, .. } = planner.clone();
    let site = Site { engine: &engine, catalog: &catalog, run: &run };
    // Without a box, each future around these large ones would hold a copy of them.
    let work = if spec.entrants.is_empty() {
        Driver::new(&site, planner).drive(destination).boxed()
    } else {
        Race::run(&site, &spec, destination).boxed()
    };
    let conclusion = run.attend(send::receiving(&run, catching_panics(work))).await;
    let mut conclusion =
        conclusion.unwrap_or_else(|panic| Conclusion::cut_off(&run.progress(), panic));
    let warn = |text: &String| Message::undelivered_warning(&run.secrets.mask(text));
    conclusion.warnings.extend(run.mailbox.undelivered().iter().map(warn));
    run.end(conclusion.into_end(&run, &spec).await).await;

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
