//! Streams in the form of OpenAI's Chat Completions.

use serde_json::json;

use super::Reply;

impl Reply {
    pub fn chat(text: &str, finish_reason: &str) -> Self {
        Self::sse([
            json!({ "choices": [{ "delta": { "content": text } }] }),
            json!({ "choices": [{ "delta": {}, "finish_reason": finish_reason }] }),
            json!({ "choices": [], "usage": { "prompt_tokens": 9, "completion_tokens": 2 } }),
        ])
        .event("[DONE]")
    }
}
