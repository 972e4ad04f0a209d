//! Lands the changes of a batch or a flow whose tasks are done, and gives it its outcome.

use std::sync::Arc;

use super::driver::BatchDriver;
use crate::engine::checks::{CheckCommand, distinct};
use crate::engine::isolation::Delivered;
use crate::engine::landing::Destination;
use crate::engine::live::RunEnd;
use crate::engine::{blocking, catching_panics};
use crate::run::{BatchItem, ErrorCode, Failure, Isolation, Meta, Outcome, Status, millis};
use crate::store::forget_missing_patches;

impl BatchDriver<'_> {
    pub async fn run_to_end(mut self) {
        let batch = self.site.run;
        let delivered = batch.attend(async {
            if let Err(panic) = catching_panics(Box::pin(self.dispatch())).await {
                self.failure = Some(panic);
                batch.cancel();
            }
            let landed = catching_panics(Box::pin(self.land())).await.flatten();
            landed.unwrap_or_else(|failure| Delivered {
                failure: Some(failure),
                ..Delivered::default()
            })
        });
        let Delivered { changes, patch, failure, .. } = delivered.await;
        if self.stack.is_some() && patch.is_none() {
            self.forget_applied_patches().await;
        }
        let (items, changes) = (self.board.items(), changes.unwrap_or_default());
        let error = failure.map(with_resume_hint).or_else(|| self.error(&items));
        let status = match &error {
            None if self.has_succeeded(&items) => Status::Success,
            None if batch.control.is_cancelled() => Status::Cancelled,
            Some(error) if error.code == ErrorCode::Cancelled => Status::Cancelled,
            _ => Status::Error,
        };
        let mut meta = Meta {
            duration_ms: millis(batch.elapsed()),
            warnings: self.spec.warnings,
            patch_file: patch,
            usage: BatchItem::own_usage(&items),
            ..Meta::default()
        };
        meta.warnings
            .extend(batch.account.overdraft().filter(|_| error.is_none()).map(|it| it.message));
        let mut outcome = Outcome {
            files_changed: changes.files(),
            changes: changes.list,
            checks: batch.checks(),
            error,
            meta,
            ..Outcome::new(&batch.id, status)
        };
        outcome.hide(&batch.secrets);
        batch.end(RunEnd { outcome, asked_model: None, was_streamed: true }).await;
    }

    async fn land(&self) -> Result<Delivered, Failure> {
        self.release_held_tasks().await;
        let waiting =
            self.board.items().into_iter().filter(|it| it.outcome.status == Status::Running);
        waiting.for_each(|item| self.show_skipped(item, "the batch ended before its turn"));
        let Some(stack) = &self.stack else { return Ok(Delivered::default()) };
        let lands = self.has_succeeded(&self.board.items())
            && self.spec.options.isolation != Some(Isolation::Patch);
        let earlier = self.spec.earlier.as_ref().map(|it| it.ids.clone()).unwrap_or_default();
        let checks = self.last_checks();
        let mut steps = self.git_steps_for(&checks);
        stack
            .deliver(self.site, checks, earlier, lands.then_some(Destination::Tree), &mut steps)
            .await
    }

    /// A step's patch has been applied with the flow's, and is no longer where its result says.
    async fn forget_applied_patches(&self) {
        let mut items = self.board.items();
        items.retain(|item| item.outcome.meta.patch_file.is_some());
        let forget = move || {
            items
                .iter_mut()
                .for_each(|item| forget_missing_patches(Arc::make_mut(&mut item.outcome)));
            items
        };
        blocking(forget).await.into_iter().for_each(|item| self.board.put(item, None));
    }

    /// A step's check gives way to that of a later step which needs it, as "the new test fails"
    /// does to "all tests pass". The flow's own never does.
    fn last_checks(&self) -> Vec<CheckCommand> {
        let steps = &self.spec.flow.steps;
        let checked = (0..steps.len()).filter(|step| !self.steps[*step].checks.is_empty());
        let mut is_outdated = vec![false; steps.len()];
        let mut ahead: Vec<_> = checked.clone().flat_map(|step| &steps[step].needs).collect();
        while let Some(&step) = ahead.pop() {
            if !std::mem::replace(&mut is_outdated[step], true) {
                ahead.extend(&steps[step].needs);
            }
        }
        let own = checked.filter(|step| !is_outdated[*step]).flat_map(|it| &self.steps[it].checks);
        distinct(own.chain(self.steps.iter().flat_map(|step| &step.flows_check)))
    }

    fn has_succeeded(&self, items: &[BatchItem]) -> bool {
        let is_fine =
            |item: &BatchItem| matches!(item.outcome.status, Status::Success | Status::Skipped);
        self.failure.is_none() && !self.has_skipped && items.iter().all(is_fine)
    }

    /// A batch's tasks speak for themselves, but a flow fails as a whole.
    fn error(&self, items: &[BatchItem]) -> Option<Failure> {
        let of_step = |item: &BatchItem| {
            let failure = item.outcome.error.clone()?;
            Some(Failure {
                message: format!("step `{}` failed: {failure}", item.name()),
                ..failure
            })
        };
        let failure = match &self.failure {
            Some(failure) => failure.clone(),
            None if self.stack.is_none() || self.has_succeeded(items) => return None,
            None if self.site.run.control.is_cancelled() => {
                Failure::new(ErrorCode::Cancelled, "the flow was cancelled")
            }
            None => items.iter().find_map(of_step)?,
        };
        let more =
            if failure.code == ErrorCode::BudgetExceeded { ", given a larger budget" } else { "" };
        let hint =
            format!("`relay flow --resume {:.8}` runs what is unfinished{more}", self.site.run.id);
        Some(failure.not_retryable().with_hint(hint))
    }
}

/// Resumed as it is, the flow would reuse every step and fail in the same way.
fn with_resume_hint(mut failure: Failure) -> Failure {
    if let (ErrorCode::CheckFailed, Some(hint)) = (&failure.code, &mut failure.hint) {
        hint.push_str(
            "; or edit a step, or add one that mends them, and use `relay flow --resume`",
        );
    }
    failure
}
