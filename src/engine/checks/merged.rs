//! Checks the tree that changes would make, where that is not the tree that they were checked in.

use std::path::Path;
use std::sync::Arc;

use super::command::{CheckCommand, Place};
use crate::catalog::{Catalog, Placement};
use crate::engine::changes::unreadable;
use crate::engine::isolation::CopyOrder;
use crate::engine::launching::Launching;
use crate::engine::sandbox::Tree;
use crate::engine::steps::{GRACE, Steps};
use crate::engine::{Engine, Site, blocking, worker};
use crate::run::{ErrorCode, Failure};
use crate::workspace::in_place::{InPlace, Scope};
use crate::workspace::patch::Patch;
use crate::workspace::{Git, Workdir};

/// A tree that moves during each of this many checks is given up on.
const MOST_TRIES: usize = 3;

/// The user's tree as it was when a copy was made of it.
pub struct Baseline(Box<InPlace>);

impl Baseline {
    /// Without one, the tree counts as having moved.
    pub fn take(git: &Git, engine: &Engine, catalog: &Catalog, workdir: &Workdir) -> Option<Self> {
        let leave_out = engine.history().folder().ok().map(|state| state.path());
        let scope = Scope { workdir, walk_cap: catalog.settings.limits.walked_files, leave_out };
        InPlace::begin(git, &scope, None).ok().map(Box::new).map(Self)
    }

    fn still_holds(&self, git: &Git) -> bool {
        self.0.compare(git).is_ok_and(|now| now.outline().is_certainly_empty())
    }
}

/// Returns once `checks` have passed on the tree as it is now, with `patch` in it. They have already
/// if it is still as in `passed_on`.
pub async fn pass_when_merged(
    site: &Site<'_>,
    patch: &Path,
    checks: &[CheckCommand],
    mut passed_on: Option<Baseline>,
    steps: &mut Steps,
) -> Result<(), Failure> {
    if checks.is_empty() {
        return Ok(());
    }
    for tries in 0.. {
        if let Some(baseline) = passed_on
            && steps.wrap_up(GRACE, move |git| baseline.still_holds(git)).await
        {
            return Ok(());
        } else if tries == MOST_TRIES {
            break;
        }
        passed_on = try_out(site, patch, checks, steps).await?;
    }
    let message =
        format!("your tree changed during each of {MOST_TRIES} checks of the merged tree");
    Err(Failure::new(ErrorCode::Conflict, message))
}

async fn try_out(
    site: &Site<'_>,
    patch: &Path,
    checks: &[CheckCommand],
    steps: &mut Steps,
) -> Result<Option<Baseline>, Failure> {
    let (engine, catalog, file) = (site.engine.clone(), Arc::clone(site.catalog), patch.to_owned());
    let look = move |git: &Git| -> Result<_, Failure> {
        let workdir = Workdir::open(&Patch::open(&file).map_err(unreadable)?.facts().tree, &[])?;
        Ok((Baseline::take(git, &engine, &catalog, &workdir), workdir))
    };
    let (baseline, workdir) = steps.prepare(look).await?;
    let mut checks = checks.to_vec();
    if site.run.has_confined_part.initialized() {
        checks.iter_mut().for_each(|check| check.request.sandbox = Some(true));
    }
    for checks in checks.chunk_by(|a, b| a.launcher() == b.launcher()) {
        pass_in_copy(site, workdir.path(), Some(patch), checks, steps).await?;
    }
    Ok(baseline)
}

/// Runs checks that have the same launcher in a copy of the tree of `folder`, with `patch` in it.
pub async fn pass_in_copy(
    site: &Site<'_>,
    folder: &Path,
    patch: Option<&Path>,
    checks: &[CheckCommand],
    steps: &mut Steps,
) -> Result<(), Failure> {
    let placement =
        checks.first().map(|check| site.catalog.placement(&check.request)).transpose()?;
    let worker = placement.and_then(Placement::worker);
    let (engine, catalog) = (site.engine.clone(), Arc::clone(site.catalog));
    let (folder, patch, is_sent) = (folder.to_owned(), patch.map(Path::to_owned), worker.is_some());
    let copy = move |git: &Git| {
        let workdir = Workdir::open(&folder, &[])?;
        let order =
            CopyOrder { is_sent, ..CopyOrder::on_base(&catalog, &workdir, patch.as_deref()) };
        order.trial(git, engine.history(), !is_sent)
    };
    // The copy has the changes of all their runs, so one that was sandboxed confines them all.
    let sandbox = checks.iter().any(|check| check.request.sandbox == Some(true));
    let launcher = checks.first().and_then(CheckCommand::launcher).map(String::from);
    steps.set_sandbox(site.engine.sandbox(site.catalog, &Launching { sandbox, launcher })?);
    let copy = steps.prepare(copy).await?;
    let tree = Tree { root: copy.workdir().root().to_owned(), origin: Some(copy.origin().into()) };
    let mut result = Ok(());
    for check in checks {
        let folder = &copy.moved(&check.folder);
        result = match &worker {
            Some(launcher) => {
                worker::check(
                    site,
                    launcher,
                    &check.request,
                    (copy.workdir().root(), folder),
                    steps,
                )
                .await
            }
            None => check.run(site, Place::Merged { folder }, tree.clone(), steps).await.result,
        };
        if result.is_err() {
            break;
        }
    }
    blocking(move || copy.remove()).await;
    result
}
