//! What a flow would start. A step that could not is found here, before any other has been paid for.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::spec::BatchSpec;
use crate::catalog::{Catalog, Placement};
use crate::engine::Engine;
use crate::engine::checks::check_may_run;
use crate::engine::merge::{Inherited, Merged};
use crate::engine::targets::Targets;
use crate::flow::Step;
use crate::run::{Batch, BatchItem, Budget, ErrorCode, Failure, Isolation, Request};

#[derive(Serialize)]
pub struct FlowPreview {
    pub steps: Vec<StepPreview>,
    /// Each candidate and each judge is a run.
    pub most_runs: usize,
    /// How often a backend can be started, with every retry.
    pub most_rounds: usize,
    pub budget: Option<Budget>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct StepPreview {
    /// Its label, else its id, else how its task begins.
    pub name: String,
    pub id: Option<String>,
    /// The places of the steps that it needs.
    pub needs: Vec<usize>,
    pub when: Option<String>,
    pub each: Option<String>,
    pub role: Option<String>,
    /// Its first target, or that of each of its models.
    pub targets: Vec<String>,
    pub judge: Option<String>,
    pub launcher: Option<String>,
    pub sandbox: bool,
    /// Whether its changes are to land.
    pub writes: bool,
    pub check: Option<String>,
    pub retries: u32,
    pub most_runs: usize,
    pub most_rounds: usize,
}

impl Engine {
    /// Starts nothing.
    pub async fn dry_run_batch(&self, batch: Batch) -> Result<FlowPreview, Failure> {
        let catalog = self.catalog().await;
        self.off_runtime(move |engine| {
            engine.preview(&catalog, &engine.resolve_batch(&catalog, batch)?)
        })
        .await
    }

    /// It blocks.
    pub(super) fn preview(
        &self,
        catalog: &Catalog,
        spec: &BatchSpec,
    ) -> Result<FlowPreview, Failure> {
        let (inherited, mut tree, mut steps) = (spec.inherited(), None, Vec::new());
        for step in &spec.flow.steps {
            let name = BatchItem::waiting(0, &step.summary(), &catalog.secrets).name().to_owned();
            let previewed = self.preview_step(catalog, spec, &inherited, step, name.clone());
            let checked = previewed.and_then(|(preview, root)| {
                if preview.writes && spec.flow.has_edges() {
                    check_same_tree(tree.get_or_insert_with(|| root.clone()), &root)?;
                }
                Ok(preview)
            });
            steps.push(
                checked.map_err(|it| Failure { message: format!("step `{name}`: {it}"), ..it })?,
            );
        }
        Ok(FlowPreview {
            most_runs: steps.iter().map(|step| step.most_runs).sum(),
            most_rounds: steps.iter().map(|step| step.most_rounds).sum(),
            budget: spec.options.budget,
            warnings: spec.warnings.clone(),
            steps,
        })
    }

    /// Also gives the root of its tree.
    fn preview_step(
        &self,
        catalog: &Catalog,
        spec: &BatchSpec,
        inherited: &Inherited,
        step: &Step,
        name: String,
    ) -> Result<(StepPreview, PathBuf), Failure> {
        let mut request = step.summary().request?;
        spec.give_model(&mut request);
        let request = spec.settle(request, catalog);
        let merged = self.merge(catalog, request, inherited)?;
        self.check_race(catalog, &merged)?;
        if let Some(request) = merged.with_check_of_flow(inherited) {
            check_may_run(&request, None, &inherited.trusted_checks)?;
        }
        let Merged { request, workdir, entrants, limits_cost, .. } = merged;
        let all = Targets::choose(catalog, &request)?;
        if limits_cost {
            all.check_costs(catalog)?;
        }
        // A step that may never run need not have its backend, and a worker has its own.
        if step.when().is_none() && !matches!(catalog.placement(&request)?, Placement::Worker(_)) {
            all.check_ready(catalog)?;
        }
        let each = if entrants.is_empty() {
            vec![&all]
        } else {
            entrants.iter().map(|it| &it.targets).collect()
        };
        let (retries, judges) =
            (request.retries.unwrap_or(0), usize::from(request.judge.is_some()));
        let writes = all.edit_files
            && !request.granted().is_read_only()
            && request.isolation != Some(Isolation::Patch);
        if spec.flow.has_edges() && !entrants.is_empty() {
            check_decides(&request, writes)?;
        }
        let preview = StepPreview {
            name,
            id: step.id.clone(),
            needs: step.needs.clone(),
            when: step.when().map(String::from),
            each: step.each().map(String::from),
            targets: each.iter().filter_map(|it| Some(it.list.first()?.to_string())).collect(),
            writes,
            retries,
            most_runs: step.most_tasks() * (each.len() + judges),
            most_rounds: step.most_tasks() * (each.len() * (1 + retries as usize) + judges),
            role: request.role,
            judge: request.judge,
            launcher: request.launcher,
            sandbox: request.sandbox == Some(true),
            check: request.check,
        };
        Ok((preview, workdir.root().to_owned()))
    }
}

/// A race that nobody wins would pass for a step that has done its work.
fn check_decides(race: &Request, writes: bool) -> Result<(), Failure> {
    let (what, hint) = match (&race.judge, &race.check, &race.output_schema) {
        (None, None, _) if writes => {
            ("changes", "give it a `check` or a `judge`, or for opinions only `tools` that read")
        }
        (None, _, Some(_)) if !writes && race.expect.is_none() => {
            ("structured answer", "give it a `judge`")
        }
        _ => return Ok(()),
    };
    let message = format!("it has several models, and nothing to say whose {what} it takes");
    Err(Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint))
}

fn check_same_tree(first: &Path, own: &Path) -> Result<(), Failure> {
    if first == own {
        return Ok(());
    }
    let message =
        format!("it writes in {}, and an earlier step in {}", own.display(), first.display());
    Err(Failure::new(ErrorCode::InvalidArgs, message)
        .with_hint("a flow lands whole, and so in one repository; make it two flows"))
}
