//! Sends a run or a check to a worker, and takes in what comes back.

use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use uuid::Uuid;

use super::dispatch::Dispatch;
use super::exchange::{Changes, Exchange, Returned};
use super::fault::said_on;
use super::job::{Report, Task, Tree};
use crate::engine::conclusion::Answer;
use crate::engine::isolation::CopyPaths;
use crate::engine::landing::kept;
use crate::engine::planner::Planner;
use crate::engine::spec::RunSpec;
use crate::engine::steps::{Steps, TIME_TO_SAVE};
use crate::engine::{Site, blocking};
use crate::launcher::Launcher;
use crate::run::{Budget, Bytes, ErrorCode, Failure, Meta, Request, Status, millis};
use crate::workspace::shipping::{Parcel, ignore_rules};
use crate::workspace::{self, Git, name_some};

const DROPPED: &str = "the run may not write, so what it changed on the worker was dropped";

/// Afterwards the run's copy has all of the worker's changes, or none.
pub async fn run(
    site: &Site<'_>,
    mut dispatch: Dispatch,
    planner: &Planner,
    steps: &mut Steps,
) -> Answer {
    let (Planner { spec, copy, .. }, launcher) = (planner, &*Arc::clone(&dispatch.launcher));
    let first_run = spec.copy.as_ref().and_then(|it| it.runs.last()).unwrap_or(&site.run.id);
    let [run, first_run] =
        [&site.run.id, first_run].map(|id| id.parse().unwrap_or_else(|_| Uuid::new_v4()));
    let describe = |it: &CopyPaths| Tree::of(it.workdir.root(), it.origin(), it.workdir.prefix());
    let mut warnings = take(&mut dispatch.warnings);
    let exchange = Exchange {
        site,
        dispatch,
        run,
        first_run,
        files: copy.as_ref().map(|copy| copy.workdir.root()),
        tree: copy.as_ref().map(describe).unwrap_or_default(),
        task: Task::Run(Box::new(for_worker(site, spec, steps))),
    };
    let mut returned = Returned::default();
    let mut result = exchange.run(steps, &mut returned).await;
    let changes = returned.changes.filter(|it| !it.sides.iter().all(Parcel::is_empty));
    match (changes, copy.as_ref().filter(|_| spec.can_write())) {
        (Some(changes), Some(copy)) => result = take_in(changes, copy, &site.run.id, steps).await,
        (Some(_), None) => warnings.push(DROPPED.to_owned()),
        (None, _) => {}
    }

    let progress = site.run.progress();
    let queued_ms = returned.queued.map(millis);
    let mut answer = match returned.report {
        Some(report) => report.into_answer(launcher, returned.stopped_for),
        None => Answer {
            asked_model: progress.asked_model.clone(),
            meta: progress.meta(),
            ..Answer::default()
        },
    };
    answer.failure = result.err().or(answer.failure);
    answer.meta.warnings.extend(warnings);
    let (started, launcher) = (progress.meta().started, Some(launcher.id.clone()));
    Answer { meta: Meta { started, launcher, queued_ms, ..answer.meta }, ..answer }
}

/// Runs the request's check on the files of `copy`, in the place of its `folder`.
pub async fn check(
    site: &Site<'_>,
    launcher: &Arc<Launcher>,
    request: &Request,
    (copy, folder): (&Path, &Path),
    steps: &mut Steps,
) -> Result<(), Failure> {
    let (catalog, own, limits) = (Arc::clone(site.catalog), Arc::clone(launcher), steps.limits());
    let dispatch = blocking(move || Dispatch::new(&catalog, own, &[], limits, false)).await?;
    let exchange = Exchange {
        site,
        dispatch,
        run: Uuid::new_v4(),
        first_run: Uuid::new_v4(),
        files: Some(copy),
        tree: Tree::of(copy, copy, folder.strip_prefix(copy).unwrap_or(folder)),
        task: Task::Check { request: Box::new(here(request.clone())), limits },
    };
    let mut returned = Returned::default();
    exchange.run(steps, &mut returned).await?;
    let answer = returned.report.map(|report| report.into_answer(launcher, returned.stopped_for));
    answer.and_then(|answer| answer.failure).map_or(Ok(()), Err)
}

impl Tree {
    fn of(copy: &Path, origin: &Path, prefix: &Path) -> Self {
        Self {
            origin: origin.into(),
            prefix: prefix.into(),
            ignore_rules: Bytes(ignore_rules(copy)),
        }
    }
}

/// To the worker, the work is local.
fn here(request: Request) -> Request {
    Request { launcher: None, workdir: None, detach: None, ..request }
}

/// Leaves out what this side sees to itself, and gives the worker what is left of the limits.
fn for_worker(site: &Site<'_>, spec: &RunSpec, steps: &Steps) -> RunSpec {
    let spec = spec.clone();
    let budget = Some(site.run.account.left()).filter(|left| *left != Budget::default());
    RunSpec {
        request: Request { budget, ..here(spec.request) },
        folder: Default::default(),
        project: Default::default(),
        limits: steps.limits(),
        stand_in: None,
        warnings: Vec::new(),
        ..spec
    }
}

/// The worker's files had changed before the agent began, if it had a set-up command or earlier edits.
async fn take_in(
    changes: Changes,
    copy: &CopyPaths,
    run_id: &str,
    steps: &mut Steps,
) -> Result<(), Failure> {
    let watch = copy.watch();
    let merge = move |git: &Git| {
        let Changes { sides, blobs, .. } = &changes;
        watch.take_in(git, sides, blobs)
    };
    let clashes = steps.wrap_up(TIME_TO_SAVE, merge).await.map_err(|error| {
        Failure::new(
            ErrorCode::InvalidOutput,
            format!("the worker's changes were refused: {error}"),
        )
        .with_hint("your files are as they were")
    })?;
    if clashes.is_empty() {
        return Ok(());
    }
    let message = format!(
        "the changes clash with your tree in {}, and would replace what you have there",
        name_some(&clashes)
    );
    Err(kept(Failure::new(ErrorCode::Conflict, message), run_id))
}

impl Report {
    /// The files that it names are on the other machine, and its changes are measured here.
    fn into_answer(self, launcher: &Launcher, stopped_for: Option<Failure>) -> Answer {
        let Self { outcome, calls, asked_model, was_streamed, is_unexpected, hidden } = self;
        let unexplained = || {
            let message =
                format!("the worker's run is `{}`, and it gave no reason", outcome.status);
            (outcome.status != Status::Success)
                .then(|| Failure::new(ErrorCode::InvalidOutput, message))
        };
        let failure =
            outcome.error.or_else(unexplained).map(|failure| match (&failure.code, stopped_for) {
                (ErrorCode::Cancelled, Some(why)) => why,
                (ErrorCode::Cancelled, None) => {
                    let message =
                        format!("the worker on `{}` was stopped from outside", launcher.id);
                    let failure = Failure::new(ErrorCode::Incomplete, message);
                    failure.with_hint("resume the run to go on").not_retryable()
                }
                // It is about the worker's programs, logins or settings.
                _ if failure.code.blames_caller() || failure.code.blames_target() => {
                    Failure { message: said_on(launcher, &failure.message), ..failure }
                }
                _ => failure,
            });
        let warnings = outcome.meta.warnings.iter().map(|it| said_on(launcher, it)).collect();
        let hidden = hidden.iter().map(|path| path.to_path_buf()).collect();
        Answer {
            failure,
            changes: workspace::Changes { hidden, ..Default::default() },
            output: outcome.output,
            was_streamed,
            structured: outcome.structured_output,
            calls,
            asked_model,
            meta: Meta {
                activity: None,
                output_file: None,
                is_unexpected,
                warnings,
                ..outcome.meta
            },
            ..Answer::default()
        }
    }
}
