//! Examines each round of a run, and says what to send back to the agent.

use std::sync::Arc;

use super::command::{CheckCommand, Checked, Place};
use super::protect::violations;
use crate::engine::attachments::fenced;
use crate::engine::attempt::{Attempted, digest};
use crate::engine::isolation::CopyPaths;
use crate::engine::sandbox::Tree;
use crate::engine::spec::RunSpec;
use crate::engine::steps::{GRACE, Steps, TIME_TO_SAVE};
use crate::engine::{Site, blocking};
use crate::role::{Expectation, OutputSchema};
use crate::run::{ErrorCode, Event, Failure};
use crate::store::PatchState;
use crate::workspace::{Git, Workdir, name_some};

pub struct Rounds {
    spec: Arc<RunSpec>,
    number: u32,
    /// What the last round left: a digest of its files, and its answer if that was at fault.
    last: Option<(u64, Option<String>)>,
    pub warnings: Vec<String>,
}

/// One round, and where it was done.
pub struct Round<'a> {
    pub site: &'a Site<'a>,
    pub attempted: &'a mut Attempted,
    /// Absent if no program was started and there is no check.
    pub workdir: Option<&'a Workdir>,
    pub copy: Option<&'a CopyPaths>,
    pub steps: &'a mut Steps,
}

/// Why a round does not pass.
struct Fault {
    failure: Failure,
    /// Absent if the agent could do nothing about it.
    feedback: Option<String>,
    is_in_answer: bool,
}

impl Rounds {
    pub fn new(spec: &Arc<RunSpec>) -> Self {
        Self { spec: Arc::clone(spec), number: 1, last: None, warnings: Vec::new() }
    }

    /// Gives the attempt its verdict. Returns the message for the next round, if there is to be one.
    pub async fn examine(&mut self, mut round: Round<'_>) -> Option<String> {
        // An answer that waits for the results of its calls is not the last one.
        if round.attempted.decoded.failure.is_some() || !round.attempted.decoded.calls.is_empty() {
            return None;
        }
        let may_retry = self.number <= self.spec.request.retries.unwrap_or(0);
        // It is taken before the check, which may rewrite the files of a run in place.
        let files =
            if may_retry { digest(&round.attempted.changes, round.workdir).await } else { 0 };
        let Fault { failure, feedback, is_in_answer } = self.passes(&mut round).await.err()?;
        let reason = failure.message.clone();
        let decoded = &mut round.attempted.decoded;
        decoded.failure = Some(failure);

        let feedback = feedback.filter(|_| may_retry)?;
        let left = Some((files, is_in_answer.then(|| decoded.output.clone())));
        if std::mem::replace(&mut self.last, left) == self.last {
            let number = self.number;
            self.warnings.push(format!("round {number} changed nothing, so it was the last"));
            return None;
        }
        self.number += 1;
        round.site.run.emit(Event::Retry { round: self.number, reason });
        Some(feedback)
    }

    async fn passes(&mut self, round: &mut Round<'_>) -> Result<(), Fault> {
        let spec = Arc::clone(&self.spec);
        let fits_schema = round.read_answer(&spec).await;
        round.check_protected(&spec).await?;
        fits_schema?;
        if let Some(command) = spec.check() {
            let Checked { check, result, warnings } =
                round.check(&command, &mut self.warnings).await;
            self.warnings.extend(warnings);
            result.map_err(|failure| {
                let feedback = (check.passed == Some(false)).then(|| {
                    let output = fenced("The end of its output", "", &check.output);
                    format!(
                        "Your work is not done yet: {failure}.\n\n{output}Fix the cause, and do not \
                         weaken the check or the tests. Then answer the task again."
                    )
                });
                Fault { failure, feedback, is_in_answer: false }
            })?;
        }
        round.meets_expectation(&spec)
    }
}

impl Round<'_> {
    async fn read_answer(&mut self, spec: &RunSpec) -> Result<(), Fault> {
        let Some(schema) = spec.request.output_schema.clone() else { return Ok(()) };
        // It is too large to copy.
        let mut output = std::mem::take(&mut self.attempted.decoded.output);
        self.site.run.secrets.hide(&mut output);
        let validate = move || {
            (OutputSchema::compile(&schema).and_then(|schema| schema.validate(&output)), output)
        };
        let validated;
        (validated, self.attempted.decoded.output) = blocking(validate).await;
        self.attempted.structured = Some(validated.map_err(|failure| {
            let feedback = format!(
                "Your answer was not accepted: {failure}. Answer again, with one JSON value that \
                 fits the schema."
            );
            Fault { failure, feedback: Some(feedback), is_in_answer: true }
        })?);
        Ok(())
    }

    async fn check_protected(&mut self, spec: &Arc<RunSpec>) -> Result<(), Fault> {
        let globs = &spec.request.protect;
        let Some(workdir) = self.workdir.filter(|_| !globs.is_empty()).cloned() else {
            return Ok(());
        };
        let (copy, changes) = (self.copy.map(CopyPaths::watch), self.attempted.changes.clone());
        let (store, own) = (self.site.engine.history().clone(), Arc::clone(spec));
        let find = move |git: &Git| {
            let earlier = own.continuation.iter().flat_map(|it| it.failed_in_place.iter().rev());
            let patches =
                earlier.flat_map(|id| store.files(id)).map(|it| it.patch(PatchState::Applied));
            let unchecked: Vec<_> = patches.filter(|patch| patch.exists()).collect();
            let changes = copy.map_or(changes, |copy| copy.unapplied(git));
            violations(git, &workdir, &own.request.protect, &changes, &unchecked)
        };
        let files = self.steps.wrap_up(GRACE, find).await.map_err(Fault::of_relay)?;
        if files.is_empty() {
            return Ok(());
        }
        let (files, globs) = (name_some(&files), globs.join(", "));
        let feedback = format!(
            "You changed {files}, which is protected. Put it back exactly as it was, and do the task \
             without changing {globs}."
        );
        let failure = Failure::new(
            ErrorCode::CheckFailed,
            format!("the agent changed the protected {files}"),
        )
        .with_hint("if the task needs that change, take the path out of `protect`");
        Err(Fault { failure, feedback: Some(feedback), is_in_answer: false })
    }

    /// In a copy, what the check writes is taken back. In place it stays, as the user may have been
    /// writing too.
    async fn check(&mut self, command: &CheckCommand, warnings: &mut Vec<String>) -> Checked {
        let Some(copy) = self.copy else {
            let root = self.workdir.map_or(&*command.folder, Workdir::root).to_owned();
            let tree = Tree { root: root.clone(), origin: None };
            let _writing = self.steps.prepare(move |git| git.writing_in(&root)).await;
            return command.run(self.site, Place::Tree, tree, self.steps).await;
        };
        let watch = copy.watch();
        let before = self.steps.prepare(move |git| watch.checkpoint(git)).await;
        let place = Place::Copy { folder: copy.workdir.path(), lease: copy.lease() };
        let checked = command.run(self.site, place, copy.tree(), self.steps).await;
        let watch = copy.watch();
        let restored = self.steps.wrap_up(TIME_TO_SAVE, move |git| watch.restore(git, &before?));
        if let (Err(error), true) = (restored.await, checked.check.passed.is_some()) {
            warnings.push(format!("the changes may hold what the check wrote: {error}"));
        }
        checked
    }

    fn meets_expectation(&mut self, spec: &RunSpec) -> Result<(), Fault> {
        let (Some(expect), Some(answer)) = (&spec.request.expect, &self.attempted.structured)
        else {
            return Ok(());
        };
        let expectation = Expectation::compile(expect, spec.request.output_schema.as_ref());
        expectation.map_err(Fault::of_relay)?.check(answer).map_err(|failure| {
            self.attempted.is_unexpected = true;
            let feedback = format!(
                "Your answer was not accepted: {failure}. If there is work left that you can do, do \
                 it, and answer again. Never change the answer only to make it fit."
            );
            Fault { failure, feedback: Some(feedback), is_in_answer: true }
        })
    }
}

impl Fault {
    fn of_relay(failure: Failure) -> Self {
        let failure = failure.not_retryable();
        Self { failure, feedback: None, is_in_answer: false }
    }
}
