//! Several tasks in one call.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Failure, Isolation, Outcome, Request, Secrets, Status};

const DEFAULT_CONCURRENCY: usize = 5;
const EXCERPT_CHARS: usize = 80;

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub tasks: Vec<BatchTask>,
    pub options: BatchOptions,
}

#[derive(Clone, Debug)]
pub struct BatchTask {
    pub label: Option<String>,
    /// A task that could not be read fails only itself.
    pub request: Result<Request, Failure>,
}

/// MCP clients are shown the comment of each field. `isolation` is for the tasks that name none, and
/// its default is `worktree` for concurrent writers in one repository.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BatchOptions {
    /// Default 5.
    pub max_concurrency: Option<NonZeroUsize>,
    /// False runs them in turn and stops at a failure.
    pub continue_on_error: Option<bool>,
    /// Run them in turn and stop after this many failures.
    pub max_failures: Option<usize>,
    pub isolation: Option<Isolation>,
    /// Go on even if this host exits. Answers `running` at once, unless wait_ms is given.
    pub detach: Option<bool>,
}

impl BatchOptions {
    /// The number of failures after which the remaining tasks are skipped.
    pub fn failure_limit(&self) -> Option<usize> {
        let stops_at_first = (self.continue_on_error == Some(false)).then_some(1);
        self.max_failures.map(|limit| limit.max(1)).or(stops_at_first)
    }

    /// One where there is a failure limit, which could not be kept exactly otherwise.
    pub fn concurrency(&self) -> usize {
        match self.failure_limit() {
            Some(_) => 1,
            None => self.max_concurrency.map_or(DEFAULT_CONCURRENCY, NonZeroUsize::get),
        }
    }
}

/// The result of a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BatchOutcome {
    /// `success` only if every item succeeded.
    pub status: Status,
    /// In the order of the request.
    pub items: Vec<BatchItem>,
    pub summary: BatchSummary,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BatchItem {
    /// The task's place in the request, from 0.
    pub task_id: usize,
    pub task_label: Option<String>,
    /// How the task begins.
    pub task_excerpt: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BatchSummary {
    pub success_count: usize,
    /// Includes the tasks that were cancelled.
    pub error_count: usize,
    pub timeout_count: usize,
    pub skipped_count: usize,
    pub total_duration_ms: u64,
}

impl BatchTask {
    pub fn label(&self, secrets: &Secrets) -> Option<String> {
        self.label.as_deref().map(|label| secrets.mask(label).into_owned())
    }

    pub fn excerpt(&self, secrets: &Secrets) -> String {
        let task = secrets.mask(self.request.as_ref().map_or("", |request| request.task.trim()));
        match task.char_indices().nth(EXCERPT_CHARS) {
            Some((end, _)) => format!("{}...", &task[..end]),
            None => task.into_owned(),
        }
    }
}

impl BatchOutcome {
    /// Reads `running` while any item does.
    pub fn new(items: Vec<BatchItem>, total_duration_ms: u64) -> Self {
        let count = |status| items.iter().filter(|item| item.outcome.status == status).count();
        let summary = BatchSummary {
            success_count: count(Status::Success),
            error_count: [Status::Error, Status::Cancelled, Status::Interrupted]
                .map(count)
                .iter()
                .sum(),
            timeout_count: count(Status::Timeout),
            skipped_count: count(Status::Skipped),
            total_duration_ms,
        };
        let status = match summary.success_count {
            all if all == items.len() => Status::Success,
            _ if count(Status::Running) > 0 => Status::Running,
            _ => Status::Error,
        };
        Self { status, items, summary }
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
