//! Several tasks in one call.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Budget, Change, Check, Failure, Inputs, Isolation, Outcome, Request, Secrets, Status, Tally,
    Usage,
};

const DEFAULT_CONCURRENCY: usize = 5;
const EXCERPT_CHARS: usize = 80;

/// A request for a batch or a flow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub definition: Definition,
    /// These win over the definition's own.
    pub options: BatchOptions,
    pub inputs: Inputs,
}

/// Where the tasks come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Definition {
    Tasks(Vec<BatchTask>),
    /// A flow of the catalog.
    Named(String),
    /// A file as it was read. One that came through a pipe has no full path.
    File {
        path: PathBuf,
        text: String,
    },
    /// An earlier batch or flow, by its id. Its finished tasks do not run again.
    Resumed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BatchTask {
    pub label: Option<String>,
    /// A task that could not be read fails only itself.
    pub request: Result<Request, Failure>,
}

/// MCP clients are shown the comment of each field. `isolation` is for the tasks that name none, and
/// its default is `worktree` for concurrent writers in one repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BatchOptions {
    /// Default 5.
    pub max_concurrency: Option<NonZeroUsize>,
    /// False runs them in turn and stops at a failure.
    pub continue_on_error: Option<bool>,
    /// Run them in turn and stop after this many failures.
    pub max_failures: Option<usize>,
    pub isolation: Option<Isolation>,
    /// Go on even if this host exits.
    pub detach: Option<bool>,
    /// A task's own workdir starts here.
    pub workdir: Option<PathBuf>,
    /// For the tasks that name none.
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// For the tasks that edit and name none.
    pub check: Option<String>,
    pub protect: Vec<String>,
    pub budget: Option<Budget>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launcher: Option<String>,
}

impl BatchOptions {
    /// Takes from `other` what this leaves out. `sandbox` and `launcher` stay as they are, since
    /// their rule depends on what kind each launcher is.
    pub fn over(self, other: Self) -> Self {
        Self {
            max_concurrency: self.max_concurrency.or(other.max_concurrency),
            continue_on_error: self.continue_on_error.or(other.continue_on_error),
            max_failures: self.max_failures.or(other.max_failures),
            isolation: self.isolation.or(other.isolation),
            detach: self.detach.or(other.detach),
            workdir: self.workdir.or(other.workdir),
            model: self.model.or(other.model),
            system: self.system.or(other.system),
            check: self.check.or(other.check),
            protect: IndexSet::<_>::from_iter([other.protect, self.protect].concat())
                .into_iter()
                .collect(),
            budget: Budget::overlay(self.budget, other.budget),
            ..self
        }
    }

    /// The number of failures after which the remaining tasks are skipped.
    pub fn failure_limit(&self) -> Option<usize> {
        let stops_at_first = (self.continue_on_error == Some(false)).then_some(1);
        self.max_failures.map(|limit| limit.max(1)).or(stops_at_first)
    }

    /// A failure limit makes this 1, since it could not be kept exactly otherwise.
    pub fn concurrency(&self) -> usize {
        match self.failure_limit() {
            Some(_) => 1,
            None => self.max_concurrency.map_or(DEFAULT_CONCURRENCY, NonZeroUsize::get),
        }
    }
}

/// The result of a batch or a flow.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BatchOutcome {
    /// `success` only if every item succeeded, or was passed over by its own `when` or `each`.
    pub status: Status,
    /// In the order of the request.
    pub items: Vec<BatchItem>,
    pub summary: BatchSummary,
    /// What the steps of a flow with edges changed together.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_changed: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The checks that ran on the merged tree.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    pub meta: BatchMeta,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BatchMeta {
    /// Reused items do not count.
    pub usage: Usage,
    pub warnings: Vec<String>,
    /// The changes of a flow that were not applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchItem {
    /// The task's place in the request, from 0. A step with `each` has room for the most items.
    pub task_id: usize,
    pub task_label: Option<String>,
    /// How the task begins.
    pub task_excerpt: String,
    /// The `id` of the step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip_reason: Option<String>,
    /// Whether it finished before the flow was resumed, and did not run again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reused: bool,
    /// A digest of all that the task was made from, by which a resumed flow finds it again.
    #[serde(skip)]
    pub key: Option<String>,
    #[serde(flatten)]
    pub outcome: Arc<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct BatchSummary {
    pub success_count: usize,
    /// Includes the tasks that were cancelled.
    pub error_count: usize,
    pub timeout_count: usize,
    pub skipped_count: usize,
    pub total_duration_ms: u64,
}

/// How a run or a batch stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunState {
    /// For a batch this holds the id, status and duration, and for a flow also the changes.
    pub outcome: Arc<Outcome>,
    /// Only a batch has items.
    pub items: Option<Vec<BatchItem>>,
}

impl Batch {
    pub fn of(definition: Definition) -> Self {
        Self { definition, options: BatchOptions::default(), inputs: Inputs::new() }
    }
}

impl BatchItem {
    /// A task that has not begun, and so has no id.
    pub fn waiting(task_id: usize, task: &BatchTask, secrets: &Secrets) -> Self {
        Self {
            task_id,
            task_label: task.label.as_deref().map(|label| secrets.mask(label).into_owned()),
            task_excerpt: task.excerpt(secrets),
            step: None,
            needs: Vec::new(),
            skip_reason: None,
            reused: false,
            key: None,
            outcome: Arc::new(Outcome::new("", Status::Running)),
        }
    }

    /// Adds up the usage of the items that were not reused from an earlier batch.
    pub fn own_usage(items: &[Self]) -> Usage {
        let mut tally = Tally::default();
        tally.extend(items.iter().filter(|item| !item.reused).map(|item| &*item.outcome));
        tally.usage()
    }

    pub fn name(&self) -> &str {
        self.task_label.as_ref().unwrap_or(&self.task_excerpt)
    }
}

impl BatchTask {
    fn excerpt(&self, secrets: &Secrets) -> String {
        let Ok(request) = &self.request else { return String::new() };
        let task = secrets.mask(match request.task.trim() {
            "" => request.role.as_deref().unwrap_or_default(),
            task => task,
        });
        match task.char_indices().nth(EXCERPT_CHARS) {
            Some((end, _)) => format!("{}...", &task[..end]),
            None => task.into_owned(),
        }
    }
}

impl RunState {
    pub fn is_running(&self) -> bool {
        self.outcome.status == Status::Running
    }

    /// The result as callers get it, if this is a batch.
    pub fn batch(&self) -> Option<BatchOutcome> {
        let items = self.items.clone()?;
        let count = |status| items.iter().filter(|item| item.outcome.status == status).count();
        let summary = BatchSummary {
            success_count: count(Status::Success),
            error_count: [Status::Error, Status::Cancelled, Status::Interrupted]
                .map(count)
                .iter()
                .sum(),
            timeout_count: count(Status::Timeout),
            skipped_count: count(Status::Skipped),
            total_duration_ms: self.outcome.meta.duration_ms,
        };
        let status = match self.outcome.status {
            Status::Cancelled => Status::Error,
            status => status,
        };
        let Outcome { files_changed, changes, checks, error, meta, .. } = (*self.outcome).clone();
        let usage = BatchItem::own_usage(&items);
        let meta = BatchMeta { usage, warnings: meta.warnings, patch_file: meta.patch_file };
        Some(BatchOutcome { status, items, summary, files_changed, changes, checks, error, meta })
    }

    /// What the run is doing, or each task of the batch that is under way.
    pub fn activity(&self) -> Option<String> {
        let Some(items) = &self.items else { return self.outcome.meta.activity.clone() };
        let line = |item: &BatchItem| {
            Some(format!("[{}] {:.80}", item.task_id, item.outcome.meta.activity.as_ref()?))
        };
        let lines: Vec<_> = items.iter().filter_map(line).take(DEFAULT_CONCURRENCY).collect();
        (!lines.is_empty()).then(|| lines.join(" · "))
    }
}

impl From<Arc<Outcome>> for RunState {
    fn from(outcome: Arc<Outcome>) -> Self {
        Self { outcome, items: None }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_failure_limit_makes_a_batch_sequential() {
        for (options, limit, concurrency) in [
            (json!({}), None, 5),
            (json!({ "max_concurrency": 8, "continue_on_error": true }), None, 8),
            (json!({ "max_concurrency": 8, "continue_on_error": false }), Some(1), 1),
            (json!({ "max_failures": 0 }), Some(1), 1),
            (json!({ "max_failures": 3, "continue_on_error": false }), Some(3), 1),
        ] {
            let options: BatchOptions = serde_json::from_value(options).unwrap();
            assert_eq!((options.failure_limit(), options.concurrency()), (limit, concurrency));
        }
    }
}
