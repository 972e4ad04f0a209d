//! Measures what one attempt changes in its tree.

use std::io;
use std::sync::Arc;

use super::planner::Planner;
use super::steps::{GRACE, Steps, TIME_TO_SAVE};
use crate::run::{Failure, Plan};
use crate::store::PatchState;
use crate::workspace::in_place::{Comparison, InPlace, Scope, Undo};
use crate::workspace::isolation::CopyWatch;
use crate::workspace::{Changes, Git, Limits, Workdir};

pub enum Watch {
    InPlace(Box<InPlace>),
    Copy(Arc<CopyWatch>),
    /// The changes are known already, or cannot be.
    Settled(Changes),
}

impl Watch {
    /// Only a run that `writes` can be undone. It fails only if git was stopped.
    pub fn begin(
        git: &Git,
        planner: &Planner,
        workdir: &Workdir,
        writes: bool,
    ) -> Result<Self, Failure> {
        if let Some(copy) = &planner.copy {
            return Ok(Self::Copy(copy.watch()));
        }
        let (store, settings) = (planner.engine.history(), &planner.catalog.settings);
        let leave_out = store.folder().ok().map(|state| state.path());
        let scope = Scope { workdir, walk_cap: settings.limits.walked_files, leave_out };
        let limits = Limits {
            file_bytes: settings.limits.undo_file_bytes,
            total_bytes: settings.limits.undo_bytes,
        };
        let files =
            store.files(&planner.run_id).ok().filter(|_| writes && settings.history.enabled);
        let undo = files.map(|files| {
            let (patch, rescue) = (files.patch(PatchState::Applied), files.rescue());
            (files.snapshot(), Undo { patch, rescue, limits })
        });
        match InPlace::begin(git, &scope, undo) {
            Ok(in_place) => Ok(Self::InPlace(Box::new(in_place))),
            Err(error) => git.stopped().map_or(Ok(Self::Settled(Changes::unmeasured(error))), Err),
        }
    }

    pub fn tie(&self, plan: &mut Plan) {
        if let (Self::InPlace(in_place), Plan::Cli(plan)) = (self, plan) {
            plan.lease = in_place.lease();
        }
    }

    /// For a backend that never started. It blocks.
    pub fn abandon(self) {
        if let Self::InPlace(in_place) = self {
            in_place.abandon();
        }
    }

    pub async fn finish(self, steps: &mut Steps) -> Changes {
        match self {
            Self::Settled(changes) => changes,
            Self::Copy(copy) => steps.wrap_up(GRACE, move |git| copy.changes(git)).await,
            Self::InPlace(in_place) => match compare(in_place, steps).await {
                (in_place, Ok(now)) => {
                    steps.wrap_up(TIME_TO_SAVE, move |git| in_place.finish(git, now)).await
                }
                (_, Err(error)) => Changes::unmeasured(error),
            },
        }
    }
}

/// If git has to be stopped, a filter is the likely cause, so it gets one more try without them.
async fn compare(
    in_place: Box<InPlace>,
    steps: &mut Steps,
) -> (Box<InPlace>, io::Result<Comparison>) {
    let first = move |git: &Git| (in_place.compare(git), git.stopped(), in_place);
    let (now, stopped, in_place) = steps.wrap_up(GRACE, first).await;
    if stopped.is_none() || now.as_ref().is_ok_and(|now| now.gaps.is_empty()) {
        return (in_place, now);
    }
    let second = move |git: &Git| (in_place.compare(&git.without_filters()), in_place);
    let (mut now, in_place) = steps.wrap_up(GRACE, second).await;
    if let Ok(now) = &mut now {
        let warning = "git's filters were given up on, so files_changed may list files that were only touched";
        now.gaps.push(warning.to_owned());
    }
    (in_place, now)
}
