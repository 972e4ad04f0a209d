//! A job whose files have arrived, done as any isolated run or merged check is done.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::job::{Job, Report, Task};
use crate::catalog::{Catalog, LiveCatalog};
use crate::engine::checks::{CheckCommand, pass_in_copy};
use crate::engine::conclusion::Conclusion;
use crate::engine::driver::Driver;
use crate::engine::landing::Destination;
use crate::engine::live::{Kind, LiveRun, RunEnd};
use crate::engine::planner::Planner;
use crate::engine::spec::{Lineage, RunSpec};
use crate::engine::{Engine, Site, catching_panics, nested};
use crate::run::{Failure, Isolation, Outcome, Status};
use crate::store::{RunRecord, Store};
use crate::transport;
use crate::workspace::shipping::{Berth, Left};

const SESSION_IS_GONE: &str =
    "the session is not on this worker, so the backend gets the earlier turns";

pub struct Assignment {
    engine: Engine,
    catalog: Arc<Catalog>,
    task: Task,
    folder: PathBuf,
    berth: Berth,
}

impl Job {
    /// Gives the catalog to do it with, unless this process may not do it. It blocks.
    pub(super) fn accept(&self, config_dir: Option<&Path>) -> Result<Catalog, Failure> {
        let catalog = Catalog::load(config_dir).adopt(&self.catalog)?;
        nested::check_job(self.task.request(), catalog.settings.limits.depth)?;
        transport::add_variables(self.catalog.variables.clone());
        Ok(catalog)
    }
}

impl Assignment {
    /// `folder` is in the berth's tree. It blocks.
    pub fn new(catalog: Catalog, mut job: Job, berth: Berth, folder: PathBuf) -> Self {
        if catalog.settings.sandbox.enabled {
            job.task.request_mut().sandbox = Some(true);
        }
        if let Task::Run(spec) = &mut job.task {
            (spec.folder, spec.project) = (folder.clone(), berth.tree());
            spec.known_as = Some(job.tree.origin.to_path_buf());
            settle_in(spec, &catalog, job.first_run.to_string(), &berth);
        }
        let live = LiveCatalog::fixed(catalog);
        let catalog = live.current();
        transport::keep_warm();
        // With a state folder of its own, no node takes another's copy for an abandoned one.
        let engine = Engine::with(live, Store::at(berth.path()), transport::Native, None);
        Self { engine, catalog, task: job.task, folder, berth }
    }

    pub fn begin(&self, record: RunRecord) -> io::Result<LiveRun> {
        let known = (self.task.request().budget, Vec::new());
        let mut run =
            LiveRun::unrecorded(&self.engine, &self.catalog, None, Kind::Run(None), known);
        run.record = record;
        self.berth.note_run(&run.id).map(|()| run)
    }

    pub async fn carry_out(&self, run: &LiveRun) -> Report {
        let Self { engine, catalog, task, folder, .. } = self;
        let site = Site { engine, catalog, run };
        let RunEnd { outcome, asked_model, was_streamed } = match task {
            Task::Run(spec) => {
                let planner = Planner::new(
                    engine,
                    Arc::clone(catalog),
                    Arc::new((**spec).clone()),
                    run.id.clone(),
                );
                let work = Box::pin(Driver::new(&site, planner).drive(Destination::Tree));
                let cut_off = |panic| Conclusion::cut_off(&run.progress(), panic);
                catching_panics(work).await.unwrap_or_else(cut_off).into_end(run, spec).await
            }
            Task::Check { request, limits } => {
                let checks = Vec::from_iter(CheckCommand::of(request, folder, *limits));
                let mut steps = site.steps(*limits, Some(request.granted()));
                let mut outcome = match pass_in_copy(&site, folder, None, &checks, &mut steps).await
                {
                    Ok(()) => Outcome::new(&run.id, Status::Success),
                    Err(failure) => Outcome::failed(&run.id, failure),
                };
                outcome.hide(&run.secrets);
                RunEnd { outcome, asked_model: None, was_streamed: false }
            }
        };
        Report { is_unexpected: outcome.meta.is_unexpected, outcome, asked_model, was_streamed }
    }

    /// Work that has not reached the other side stays. It blocks.
    pub fn clear_away(self, run: &LiveRun, is_delivered: bool) {
        let writes = matches!(&self.task, Task::Run(spec) if spec.can_write());
        let has_earlier_work = self.berth.undelivered().len() > 1;
        let has_taken_that_on = writes && run.progress().meta().started;
        let files = self.engine.history().files(&run.id);
        self.berth.leave(if !is_delivered || has_earlier_work && !has_taken_that_on {
            Left::Undelivered
        } else if files.is_ok_and(|it| it.aside().exists() || it.bundle().exists()) {
            Left::SetAside
        } else {
            Left::Nothing
        });
    }
}

/// Has the run work in a copy at the path that its session knows, and use what is installed here.
fn settle_in(spec: &mut RunSpec, catalog: &Catalog, first_run: String, berth: &Berth) {
    spec.request.isolation = Some(Isolation::Patch);
    // The agent remembers the edits that it made before a connection was lost.
    let earlier = if spec.can_write() { berth.undelivered() } else { Vec::new() };
    if let Some(lineage) = &mut spec.copy {
        *lineage =
            Lineage { with_changes: earlier.len(), runs: [earlier, vec![first_run]].concat() };
    }
    if let Some(continuation) = spec.continuation.as_mut().filter(|_| !berth.is_known) {
        spec.warnings.extend(continuation.session.take().map(|_| SESSION_IS_GONE.to_owned()));
    }
    if let Some(installed) = catalog.default_provider().filter(|_| spec.targets.is_default) {
        spec.targets.list.iter_mut().for_each(|target| target.provider = installed.to_owned());
    }
}
