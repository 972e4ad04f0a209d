//! Where the changes of a run that worked in a copy go, and what they must pass on the way.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Site;
use super::changes::Edit;
use super::checks::{Baseline, CheckCommand, pass_when_merged};
use super::isolation::CopyStore;
use super::stack::Stack;
use super::steps::Steps;
use crate::run::{Check, ErrorCode, Event, Failure};

pub enum Destination {
    Tree,
    /// Applied earlier, they would be in the copies of only the tasks that start later.
    TreeAfterBatch,
    /// They are kept, and offered for the race to choose from.
    Race(oneshot::Sender<Pending>),
    /// They join those of the flow's other steps, of which the run saw this many.
    Flow(Arc<Stack>, usize),
}

/// A patch that is to be applied.
pub struct Pending {
    pub edit: Edit,
    pub tree: PathBuf,
    pub kept_in: CopyStore,
    /// These must pass on the tree that it makes.
    pub checks: Vec<CheckCommand>,
    /// They have, if the user's tree is still like this.
    pub passed_on: Option<Baseline>,
}

/// What a task that waits for its batch is about to apply.
pub struct Proposal {
    pub patch: PathBuf,
    pub tree: PathBuf,
    pub checks: Vec<CheckCommand>,
}

/// What came of checking a batch's proposals for one tree together.
#[derive(Clone)]
pub struct JointCheck {
    pub checks: Vec<Check>,
    pub result: Result<(), Failure>,
}

#[derive(Default)]
pub struct Landed {
    pub is_applied: bool,
    pub failure: Option<Failure>,
    /// How long the patch waited for its batch, which is not the run's own time.
    pub held: Duration,
}

impl Pending {
    pub async fn land(mut self, to: Destination, site: &Site<'_>, steps: &mut Steps) -> Landed {
        let (mut held, mut result) = (Duration::ZERO, Ok(()));
        if let Destination::TreeAfterBatch = to {
            let since = Instant::now();
            result = self.wait_for_batch(site).await;
            held = since.elapsed();
        }
        let is_applied = matches!(to, Destination::Tree | Destination::TreeAfterBatch);
        let result = match (result, to) {
            (Err(failure), _) => Err(kept(failure, &site.run.id)),
            (_, Destination::Race(race)) => Ok(_ = race.send(self)),
            (_, Destination::Flow(stack, seen)) => match unless_cancelled(site).await {
                Ok(()) => stack.push(&site.run.id, self, seen, steps).await,
                cancelled => cancelled,
            },
            (_, Destination::Tree | Destination::TreeAfterBatch) => self.apply(site, steps).await,
        };
        Landed { is_applied: is_applied && result.is_ok(), failure: result.err(), held }
    }

    async fn wait_for_batch(&mut self, site: &Site<'_>) -> Result<(), Failure> {
        let (patch, tree) = (self.edit.order.patch.clone(), self.tree.clone());
        let joint = site.run.hold(Proposal { patch, tree, checks: self.checks.clone() }).await;
        let Some(JointCheck { checks, result }) = joint else { return Ok(()) };
        checks.into_iter().for_each(|check| site.run.emit(Event::Checked { check }));
        self.checks.clear();
        result
    }

    async fn apply(self, site: &Site<'_>, steps: &mut Steps) -> Result<(), Failure> {
        let Self { edit, tree, kept_in, checks, passed_on } = self;
        unless_cancelled(site).await?;
        if !checks.is_empty() {
            let passed = pass_when_merged(site, &edit.order.patch, &checks, passed_on, steps);
            passed.await.map_err(|failure| kept(failure, &site.run.id))?;
            unless_cancelled(site).await?;
        }
        site.run.record.applies_to(tree);
        edit.make(&kept_in.store, &site.run.secrets, steps).await.map(drop)
    }
}

async fn unless_cancelled(site: &Site<'_>) -> Result<(), Failure> {
    if !site.run.is_cancelled().await {
        return Ok(());
    }
    let message = "the run was cancelled before its changes were applied";
    let hint = format!("`relay runs apply {:.8}` applies them", site.run.id);
    Err(Failure::new(ErrorCode::Cancelled, message).with_hint(hint))
}

/// For the changes of the run `id` that relay would not apply.
pub fn kept(failure: Failure, id: &str) -> Failure {
    let failure = failure.not_retryable();
    // What clashes cannot be applied by hand either.
    if failure.code == ErrorCode::Conflict && failure.hint.is_some() {
        return failure;
    }
    failure.with_hint(format!(
        "your files are as they were; `relay runs diff {id:.8}` shows the changes, and \
         `relay runs apply {id:.8}` applies them all the same"
    ))
}
