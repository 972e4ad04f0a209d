//! What happens in a run, as its journal has it and as every front end hears it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantNames};

use super::{Check, Delivery, Failure, Outcome, Secrets, Status, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The run waits for its turn on a target.
    Queued {
        provider: String,
    },
    /// The run waits for a launcher to start its worker, as in a cluster's queue.
    Launching {
        launcher: String,
    },
    /// The worker answered after `queued_ms`, and has been sent those of the `files` that it lacked.
    Launched {
        launcher: String,
        queued_ms: u64,
        files: usize,
        sent_files: usize,
        sent_bytes: u64,
    },
    /// An attempt on one target has begun.
    Started {
        provider: String,
        model: Option<String>,
    },
    /// The backend has named the model that answers.
    Model {
        model: String,
    },
    /// The model begins a message. One comes before the first `Text` of each.
    Message,
    /// More of the current message.
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    ToolCall {
        id: String,
        name: String,
        detail: Option<String>,
    },
    /// Follows the call with the same id, if the backend says how that ended.
    ToolResult {
        id: String,
        status: ToolStatus,
        detail: Option<String>,
    },
    /// The answer asks a chat's client to call one of its own tools.
    ClientCall {
        name: String,
        detail: Option<String>,
    },
    /// All that the attempt has used so far.
    Usage {
        usage: Usage,
    },
    Warning {
        message: String,
    },
    /// A message that the run was sent has reached its agent. The first to be sent has the id 1.
    Sent {
        id: u64,
        delivery: Delivery,
        text: String,
    },
    /// A check has begun.
    Checking {
        command: String,
        merged: bool,
    },
    Checked {
        check: Check,
    },
    /// The work goes back to the agent for another round, of which the first is 1.
    Retry {
        round: u32,
        reason: String,
    },
    /// The run sleeps until its backend's limit resets.
    Waiting {
        until: Timestamp,
    },
    /// A task, a step, a candidate or a judge has begun or ended. One that was skipped has no run.
    Part {
        name: String,
        run_id: Option<String>,
        status: Status,
        note: Option<String>,
    },
    /// A candidate's changes were chosen.
    Won {
        name: String,
        reason: String,
    },
    /// The run's changes wait for the other tasks of its batch.
    Held,
    /// The last event. `output` is the run's, unless its messages already end with that.
    Finished {
        status: Status,
        error: Option<Failure>,
        output: Option<String>,
    },
}

/// How a tool call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ToolStatus {
    Ok,
    Failed,
    Denied,
}

impl Event {
    /// `was_streamed` says whether the run's messages end with its output.
    pub fn finished(outcome: &Outcome, was_streamed: bool) -> Self {
        let output = (!was_streamed && !outcome.output.is_empty()).then(|| outcome.output.clone());
        Self::Finished { status: outcome.status, error: outcome.error.clone(), output }
    }

    /// How a part of a batch, a flow or a race stands. Its error is a note too.
    pub fn part(name: &str, outcome: &Outcome, note: Option<String>) -> Self {
        Self::Part {
            name: name.to_owned(),
            run_id: Some(outcome.run_id.clone()).filter(|_| outcome.status != Status::Skipped),
            status: outcome.status,
            note: note.or_else(|| outcome.error.as_ref().map(ToString::to_string)),
        }
    }

    /// Takes in `next` if it is more of the same text or reasoning, and returns the bytes added.
    pub fn absorb(&mut self, next: &Self) -> Option<usize> {
        match (self, next) {
            (Self::Text { text }, Self::Text { text: more })
            | (Self::Reasoning { text }, Self::Reasoning { text: more }) => {
                text.push_str(more);
                Some(more.len())
            }
            _ => None,
        }
    }

    pub fn hide(&mut self, secrets: &Secrets) {
        match self {
            Self::Started { provider: text, model: more }
            | Self::ToolResult { id: text, status: _, detail: more }
            | Self::ClientCall { name: text, detail: more }
            | Self::Part { name: text, run_id: _, status: _, note: more } => {
                secrets.hide_all(more.iter_mut().chain([text]));
            }
            Self::ToolCall { id, name, detail } => {
                secrets.hide_all(detail.iter_mut().chain([id, name]));
            }
            Self::Queued { provider: text }
            | Self::Launching { launcher: text }
            | Self::Launched { launcher: text, .. }
            | Self::Model { model: text }
            | Self::Text { text }
            | Self::Reasoning { text }
            | Self::Sent { text, .. }
            | Self::Checking { command: text, merged: _ }
            | Self::Retry { round: _, reason: text }
            | Self::Warning { message: text } => secrets.hide(text),
            Self::Checked { check } => check.hide(secrets),
            Self::Won { name, reason } => secrets.hide_all([name, reason]),
            Self::Finished { status: _, error, output } => {
                secrets.hide_all(output);
                if let Some(failure) = error {
                    failure.hide(secrets);
                }
            }
            Self::Message | Self::Usage { .. } | Self::Waiting { .. } | Self::Held => {}
        }
    }
}
