//! A job whose files have arrived, done as any isolated run or merged check is done.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use uuid::Uuid;

use super::job::{Job, Report, Task};
use crate::catalog::{Catalog, LiveCatalog};
use crate::engine::checks::{CheckCommand, pass_in_copy};
use crate::engine::conclusion::Conclusion;
use crate::engine::driver::Driver;
use crate::engine::isolation::Delivered;
use crate::engine::landing::Destination;
use crate::engine::live::{Kind, LiveRun, RunEnd};
use crate::engine::planner::Planner;
use crate::engine::spec::RunSpec;
use crate::engine::{Engine, Site, catching_panics, nested};
use crate::run::{ErrorCode, Failure, Isolation, Outcome, Status};
use crate::store::{PatchState, RunRecord, Store};
use crate::transport;
use crate::workspace::RawPath;
use crate::workspace::shipping::JobFolder;

const SESSION_IS_GONE: &str = "the session is not here, so the backend gets the earlier turns";

pub struct Assignment {
    engine: Engine,
    catalog: Arc<Catalog>,
    run: Uuid,
    task: Task,
    folder: PathBuf,
    job_folder: JobFolder,
}

impl Job {
    /// Gives the catalog to do it with, unless this process may not do it. It blocks.
    pub(super) fn accept(&self, config_dir: Option<&Path>) -> Result<Catalog, Failure> {
        let catalog = Catalog::load(config_dir).adopt(&self.catalog)?;
        nested::check_job(self.task.request(), catalog.settings.limits.depth)?;
        transport::add_variables(self.catalog.variables.clone());
        Ok(catalog.masking_servers(self.task.servers()))
    }
}

impl Assignment {
    /// `folder` is in the job folder's tree. It blocks.
    pub fn new(catalog: Catalog, mut job: Job, job_folder: JobFolder, folder: PathBuf) -> Self {
        if catalog.settings.sandbox.enabled {
            job.task.request_mut().sandbox = Some(true);
        }
        if let Task::Run(spec) = &mut job.task {
            (spec.folder, spec.project) = (folder.clone(), job_folder.tree());
            spec.known_as = Some(job.tree.origin.to_path_buf());
            adapt_to_worker(spec, &catalog, &job_folder);
        }
        let live = LiveCatalog::fixed(catalog);
        let catalog = live.current();
        transport::keep_warm();
        // With a state folder of its own, no node takes another's copy for an abandoned one.
        let engine = Engine::with(live, Store::at(job_folder.path()), transport::Native, None);
        Self { engine, catalog, run: job.run, task: job.task, folder, job_folder }
    }

    /// The run keeps the near side's id, by which a resumed run finds its patch.
    pub fn begin(&self, record: RunRecord) -> LiveRun {
        let known = (self.task.request().budget, Vec::new());
        let mut run =
            LiveRun::unrecorded(&self.engine, &self.catalog, None, Kind::Run(None), known);
        (run.id, run.record) = (self.run.to_string(), record);
        run
    }

    pub async fn execute(&self, run: &LiveRun) -> Report {
        let site = Site { engine: &self.engine, catalog: &self.catalog, run };
        match &self.task {
            Task::Run(spec) => self.run(&site, spec).await,
            Task::Check { request, limits } => {
                let checks = Vec::from_iter(CheckCommand::of(request, &self.folder, *limits));
                let mut steps = site.steps(*limits, Some(request.granted()));
                let mut outcome =
                    match pass_in_copy(&site, &self.folder, None, &checks, &mut steps).await {
                        Ok(()) => Outcome::new(&run.id, Status::Success),
                        Err(failure) => Outcome::failed(&run.id, failure),
                    };
                outcome.hide(&run.secrets);
                Report::of(RunEnd { outcome, asked_model: None, was_streamed: false }, Vec::new())
            }
        }
    }

    async fn run(&self, site: &Site<'_>, spec: &RunSpec) -> Report {
        let (catalog, run) = (Arc::clone(&self.catalog), site.run);
        let planner = Planner::new(&self.engine, catalog, Arc::new(spec.clone()), run.id.clone());
        let work = Box::pin(Driver::new(site, planner).drive(Destination::Tree));
        let cut_off = |panic| Conclusion::cut_off(&run.progress(), panic);
        let mut conclusion = catching_panics(work).await.unwrap_or_else(cut_off);
        let Delivered { changes, warnings, failure, .. } = &mut conclusion.delivered;
        // For a run that only keeps its patch, this is a mere warning.
        if let Some(why) = warnings.pop_if(|_| changes.is_none()) {
            let hint = "mend that on the worker, and resume the run";
            *failure = Some(Failure::new(ErrorCode::Incomplete, why).with_hint(hint));
        }
        let hidden = changes.iter().flat_map(|it| &it.hidden).map(|path| path.clone().into());
        let hidden = hidden.collect();
        Report::of(conclusion.into_end(run, spec).await, hidden)
    }

    /// Keeps a patch until the near side has it, or has that of a run that resumed it. It blocks.
    pub fn clean_up(self, run: &LiveRun, is_delivered: bool) {
        let earlier = match &self.task {
            Task::Run(spec) if run.progress().meta().started => spec.copy.as_ref(),
            _ => None,
        };
        let earlier = earlier.into_iter().flat_map(|it| it.runs.iter().take(it.with_changes));
        for id in earlier.chain([&run.id]).filter(|_| is_delivered) {
            let _ = self
                .engine
                .history()
                .files(id)
                .map(|it| fs::remove_file(it.patch(PatchState::Kept)));
        }
        self.job_folder.leave();
    }
}

impl Report {
    fn of(RunEnd { outcome, asked_model, was_streamed }: RunEnd, hidden: Vec<RawPath>) -> Self {
        Self {
            is_unexpected: outcome.meta.is_unexpected,
            calls: outcome.tool_calls.clone(),
            outcome,
            asked_model,
            was_streamed,
            hidden,
        }
    }
}

/// Has the run keep its changes as a patch, and use what this machine has.
fn adapt_to_worker(spec: &mut RunSpec, catalog: &Catalog, job_folder: &JobFolder) {
    spec.request.isolation = Some(Isolation::Patch);
    // The earlier patches that are here never reached the other side, and only a run that writes
    // takes them there.
    let writes = spec.can_write();
    if let Some(lineage) = spec.copy.as_mut().filter(|_| !writes) {
        lineage.with_changes = 0;
    }
    if let Some(continuation) = spec.continuation.as_mut().filter(|_| !job_folder.is_known) {
        spec.warnings.extend(continuation.session.take().map(|_| SESSION_IS_GONE.to_owned()));
    }
    if spec.targets.is_default
        && let Some(installed) = catalog.default_provider_for(&spec.request)
    {
        spec.targets.list.iter_mut().for_each(|target| target.provider = installed.to_owned());
    }
}
