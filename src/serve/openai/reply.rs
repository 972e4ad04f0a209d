use std::borrow::Cow;

use axum::Json;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::ApiError;
use crate::job::{ErrorCode, Failure, Outcome, Status};

/// What every object of one reply begins with.
pub struct Completion {
    id: String,
    created: i64,
    model: String,
}

impl Completion {
    pub fn new(run_id: &str, model: String) -> Self {
        Self { id: format!("chatcmpl-{run_id}"), created: Timestamp::now().as_second(), model }
    }

    pub fn whole(&self, outcome: &Outcome) -> Result<Json<Value>, ApiError> {
        let message = json!({ "role": "assistant", "content": content(outcome), "refusal": null });
        let choice = json!({ "index": 0, "message": message, "logprobs": null, "finish_reason": finish_reason(outcome)? });
        let mut reply = self.object("chat.completion", vec![choice]);
        reply["usage"] = usage(outcome);
        reply["relay"] = report(outcome);
        Ok(Json(reply))
    }

    pub fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        let choice =
            json!({ "index": 0, "delta": delta, "logprobs": null, "finish_reason": finish_reason });
        self.object("chat.completion.chunk", vec![choice])
    }

    pub fn usage_chunk(&self, outcome: &Outcome) -> Value {
        let mut chunk = self.object("chat.completion.chunk", Vec::new());
        chunk["usage"] = usage(outcome);
        chunk
    }

    fn object(&self, kind: &str, choices: Vec<Value>) -> Value {
        let mut object =
            json!({ "id": self.id, "object": kind, "created": self.created, "model": self.model });
        object["choices"] = choices.into();
        object
    }
}

/// To OpenAI's clients, an answer that ran into the output limit is no error.
pub fn finish_reason(outcome: &Outcome) -> Result<&'static str, ApiError> {
    match outcome.status {
        Status::Success => Ok("stop"),
        _ if outcome.meta.cut_short => Ok("length"),
        _ => Err(outcome
            .error
            .clone()
            .unwrap_or_else(|| Failure::new(ErrorCode::Incomplete, "the run was interrupted"))
            .into()),
    }
}

/// Structured output is given bare, without the code fence that a model may have put around it.
pub fn content(outcome: &Outcome) -> Cow<'_, str> {
    outcome
        .structured_output
        .as_ref()
        .map_or(Cow::Borrowed(&outcome.output), |value| value.to_string().into())
}

/// What OpenAI's format has no place for.
pub fn report(outcome: &Outcome) -> Value {
    json!({ "run_id": outcome.run_id, "files_changed": outcome.files_changed, "warnings": outcome.meta.warnings })
}

fn usage(outcome: &Outcome) -> Value {
    let total = outcome.meta.token_estimate;
    let completion = outcome
        .meta
        .usage
        .output_tokens
        .unwrap_or_else(|| Outcome::estimate_tokens(outcome.output.len()))
        .min(total);
    json!({ "prompt_tokens": total - completion, "completion_tokens": completion, "total_tokens": total })
}
