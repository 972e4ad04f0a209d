//! A batch or a flow with its definition read, and all that can be known before a task starts.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::earlier::Earlier;
use crate::catalog::Catalog;
use crate::config;
use crate::diagnostic::{Diagnostic, Source};
use crate::engine::Engine;
use crate::engine::budget::check_budget;
use crate::engine::launching::Launching;
use crate::engine::merge::Inherited;
use crate::flow::Flow;
use crate::manifest::{self, Syntax};
use crate::run::{
    Batch, BatchItem, BatchOptions, Budget, Definition, ErrorCode, Failure, Inputs, Isolation,
    Request, Secrets, Tools,
};
use crate::store::{NewRun, Newest};

pub struct BatchSpec {
    pub flow: Arc<Flow>,
    pub options: BatchOptions,
    pub inputs: Inputs,
    /// Present if it resumes another.
    pub earlier: Option<Earlier>,
    pub warnings: Vec<String>,
    /// The run that `last` meant before any task had begun.
    last_run: Option<String>,
    /// The request, as it is kept for resuming.
    stored: Batch,
    /// The folder and the project of its first task that has one.
    listed_under: (PathBuf, PathBuf),
}

/// Gives every mistake in the file, so that no task runs beside a misspelled one.
pub fn compile_file(
    source: &Arc<Source>,
    catalog: &Catalog,
    problems: &mut Vec<Diagnostic>,
) -> Option<Flow> {
    let syntax = Syntax::of(&source.path).unwrap_or(Syntax::Yaml);
    let tree = manifest::parse(source, syntax, catalog.settings.limits.nesting);
    let tree = tree.and_then(|tree| manifest::check_format(&tree).map(|()| tree));
    let tree = tree.map_err(|problem| problems.push(problem)).ok()?;
    let flow = Flow::compile(&tree, |name| catalog.role(name).cloned(), problems);
    flow.filter(|_| !problems.iter().any(Diagnostic::is_error))
}

impl Engine {
    pub(in crate::engine) async fn resolved_batch(
        &self,
        catalog: &Arc<Catalog>,
        batch: Batch,
    ) -> Result<BatchSpec, Failure> {
        // The earlier one may have been killed as it landed.
        if matches!(batch.definition, Definition::Resumed(_))
            && self.off_runtime(Self::may_need_recovery).await
        {
            self.recover().await;
        }
        let catalog = Arc::clone(catalog);
        self.off_runtime(move |engine| {
            let spec = engine.resolve_batch(&catalog, batch)?;
            if spec.flow.has_edges() {
                engine.preview(&catalog, &spec)?;
            }
            Ok(spec)
        })
        .await
    }

    pub(super) fn resolve_batch(
        &self,
        catalog: &Catalog,
        batch: Batch,
    ) -> Result<BatchSpec, Failure> {
        catalog.check_settings()?;
        let (mut batch, earlier) = match &batch.definition {
            Definition::Resumed(name) => {
                let (earlier, stored) = Earlier::find(self.history(), name)?;
                let inputs = stored.inputs.into_iter().chain(batch.inputs).collect();
                let definition = read_again(stored.definition, catalog)?;
                (
                    Batch {
                        definition,
                        options: overlay(batch.options, stored.options, catalog),
                        inputs,
                    },
                    Some(earlier),
                )
            }
            _ => (batch, None),
        };
        let (flow, mut warnings) = compile(&batch.definition, catalog)?;
        check_size(&flow, catalog)?;
        let inputs = flow.inputs.fill(&batch.inputs)?;
        let options = overlay(batch.options.clone(), flow.options.clone(), catalog);
        check_budget(options.budget)?;
        let limits_cost = options.budget.is_some_and(Budget::limits_cost);
        if let Some(count @ 1..) =
            earlier.as_ref().filter(|_| limits_cost).map(|it| it.without_cost)
        {
            warnings.push(format!(
                "the budget leaves out {count} of the earlier runs, whose cost is not known"
            ));
        }
        if flow.has_edges() && options.isolation == Some(Isolation::None) {
            let failure = Failure::new(ErrorCode::InvalidArgs, "a flow with edges works on a copy");
            return Err(
                failure.with_hint("leave `isolation` out, or keep the changes as a `patch`")
            );
        }

        // The batch may be resumed from another folder, and without `detach`.
        let workdir = self.open_workdir(catalog, options.workdir.as_deref()).ok();
        let workdir = workdir.map(|it| it.path().to_owned()).filter(|it| it.to_str().is_some());
        batch.options = BatchOptions { workdir, detach: None, ..batch.options };
        let mut resumed =
            flow.steps.iter().flat_map(|step| &step.request).flat_map(|it| &it.resume);
        let last = resumed.find(|name| Newest::is_meant_by(name));
        let last_run =
            last.and_then(|it| self.history().find_to_resume(it).ok()).map(|it| it.summary.id);
        let listed_under = Default::default();
        let mut spec = BatchSpec {
            flow,
            options,
            inputs,
            earlier,
            warnings,
            last_run,
            stored: batch,
            listed_under,
        };
        let requests = spec.flow.steps.iter().flat_map(|step| &step.request);
        let first = requests
            .map(|it| spec.workdir_of(it, catalog))
            .find_map(|folder| self.open_workdir(catalog, folder.as_deref()).ok());
        spec.listed_under =
            first.map(|it| (it.path().into(), it.root().into())).unwrap_or_default();
        Ok(spec)
    }
}

impl BatchSpec {
    /// One worker runs the whole batch, so a single task that asks to detach detaches them all.
    pub fn is_detached(&self) -> bool {
        let tasks = self.flow.steps.iter().flat_map(|step| &step.request).map(|it| it.detach);
        tasks.chain([self.options.detach]).any(|detach| detach == Some(true))
    }

    /// Gives a task's request its folder, and the id of the run that it resumes.
    pub(super) fn settle(&self, request: Request, catalog: &Catalog) -> Request {
        let last = request.resume.as_ref().filter(|name| Newest::is_meant_by(name));
        let resume = last.and(self.last_run.clone()).or_else(|| request.resume.clone());
        Request { workdir: self.workdir_of(&request, catalog), resume, ..request }
    }

    /// A task that resumes a run works where that did.
    fn workdir_of(&self, request: &Request, catalog: &Catalog) -> Option<PathBuf> {
        let own = request.workdir.as_deref().map(|it| catalog.environment.expand(it));
        match (&self.options.workdir, own) {
            (Some(start), Some(own)) => Some(catalog.environment.expand(start).join(own)),
            (Some(start), None) if request.resume.is_none() => Some(start.clone()),
            (_, own) => own,
        }
    }

    /// The caller's `model` is for the tasks that name no backend, and so comes before their roles'.
    pub(super) fn give_model(&self, request: &mut Request) {
        let Request { provider: None, model: None, resume: None, models, .. } = request else {
            return;
        };
        if models.is_empty() {
            request.model.clone_from(&self.options.model);
        }
    }

    pub(super) fn inherited(&self) -> Inherited {
        // Only the catalog's flows are the operator's own. A file is the caller's.
        let is_trusted = matches!(self.stored.definition, Definition::Named(_));
        let own = self.flow.steps.iter().flat_map(|step| &step.request).map(|it| &it.check);
        let checks = own.chain([&self.flow.options.check]).flatten().filter(|_| is_trusted);
        Inherited {
            isolation: None,
            needs_copy: self.flow.has_edges(),
            system: self.options.system.clone(),
            check: self.options.check.clone(),
            trusted_checks: checks.cloned().collect(),
            protect: self.options.protect.clone(),
            inputs: self.inputs.clone(),
            base: None,
            limits_cost: self.options.budget.is_some_and(Budget::limits_cost),
            launching: Launching::of_batch(&self.options),
        }
    }

    pub(super) fn to_store(&self, items: Vec<BatchItem>, secrets: &Secrets) -> NewRun<Value> {
        // JSON cannot hold a path that is not UTF-8, and such a batch cannot be resumed.
        let mut spec =
            serde_json::to_value(&self.stored).unwrap_or(Value::Object(Default::default()));
        secrets.hide_in_json(&mut spec);
        let names = Vec::from_iter(items.iter().map(BatchItem::name)).join(", ");
        let title = match &self.stored.definition {
            Definition::Named(name) => format!("{name}: {names}"),
            _ => names,
        };
        NewRun {
            spec,
            title,
            workdir: self.listed_under.0.clone(),
            project: self.listed_under.1.clone(),
            role: None,
            on_failure: None,
            tools: Tools::none(),
            parent: self.earlier.as_ref().and_then(|it| it.ids.first().cloned()),
            batch: None,
            is_whole: self.flow.has_edges(),
            items: Some(items),
        }
    }
}

fn overlay(above: BatchOptions, below: BatchOptions, catalog: &Catalog) -> BatchOptions {
    let Launching { sandbox, launcher } =
        Launching::of_batch(&above).over(Launching::of_batch(&below), catalog);
    BatchOptions { sandbox: sandbox.then_some(true), launcher, ..above.over(below) }
}

fn compile(
    definition: &Definition,
    catalog: &Catalog,
) -> Result<(Arc<Flow>, Vec<String>), Failure> {
    let flow = match definition {
        Definition::Named(name) => {
            return Ok((Arc::clone(catalog.flow(name)?), catalog.flow_warnings(name)));
        }
        Definition::Tasks(tasks) => Flow::of_tasks(tasks.clone()),
        Definition::File { path, text } => {
            let mut problems = Vec::new();
            let flow = compile_file(&Source::new(path, text), catalog, &mut problems);
            flow.ok_or_else(|| unreadable(problems))?
        }
        Definition::Resumed(_) => Flow::of_tasks(Vec::new()),
    };
    Ok((Arc::new(flow), Vec::new()))
}

/// A step that has been edited since runs again. A file that has gone is taken as it was.
fn read_again(definition: Definition, catalog: &Catalog) -> Result<Definition, Failure> {
    match definition {
        Definition::File { path, .. } if path.is_absolute() && path.is_file() => {
            let source = config::read_file(&path, catalog.settings.limits.input_bytes as u64);
            let text = source.map_err(|problem| unreadable(vec![problem]))?.text.clone();
            Ok(Definition::File { path, text })
        }
        other => Ok(other),
    }
}

fn unreadable(problems: Vec<Diagnostic>) -> Failure {
    let first = problems.into_iter().find(Diagnostic::is_error);
    let message =
        format!("cannot load the flow: {}", first.map(|it| it.to_string()).unwrap_or_default());
    Failure::new(ErrorCode::ConfigError, message)
        .with_hint("mend the file; `relay lint FILE` shows every problem in it")
}

fn check_size(flow: &Flow, catalog: &Catalog) -> Result<(), Failure> {
    let count = flow.steps.iter().map(|step| step.most_tasks()).fold(0, usize::saturating_add);
    let limit = catalog.settings.limits.parallel_tasks;
    if flow.steps.is_empty() {
        Err(Failure::new(ErrorCode::InvalidArgs, "there are no tasks")
            .with_hint("list them under `tasks`, each with a `task`"))
    } else if count > limit {
        let message = format!("{count} tasks are more than `limits.parallel_tasks` ({limit})");
        Err(Failure::new(ErrorCode::InputTooLarge, message)
            .with_hint("split the batch, or raise the limit in relay.toml"))
    } else {
        Ok(())
    }
}
