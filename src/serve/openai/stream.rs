use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::ApiError;
use super::reply::{self, Completion};
use super::request::StreamOptions;
use crate::engine::RunHandle;
use crate::run::{ErrorCode, Event, Failure, Outcome, Status};

/// The status is held back this long, so that an early failure still gets one of its own.
const FIRST_WORD: Duration = Duration::from_secs(15);

struct Chunks {
    completion: Completion,
    options: StreamOptions,
    holds_text_back: bool,
    /// The text that the client has been sent.
    said: String,
    /// Whether the target that said it has failed.
    is_broken: bool,
}

pub async fn respond(
    mut run: RunHandle,
    completion: Completion,
    options: StreamOptions,
    holds_text_back: bool,
) -> Result<Response, ApiError> {
    let mut chunks =
        Chunks { completion, options, holds_text_back, said: String::new(), is_broken: false };
    let mut opening = vec![chunks.completion.chunk(json!({ "role": "assistant", "content": "" }))];
    let rest = match tokio::time::timeout(FIRST_WORD, chunks.next(&mut run)).await {
        Ok(None) => {
            opening.extend(chunks.closing(&run.outcome().await)?);
            None
        }
        first => {
            opening.extend(first.ok().flatten());
            Some((chunks, run))
        }
    };
    let rest = stream::unfold(rest, |state| async {
        let (mut chunks, mut run) = state?;
        Some(match chunks.next(&mut run).await {
            Some(chunk) => (vec![chunk], Some((chunks, run))),
            None => (
                chunks
                    .closing(&run.outcome().await)
                    .unwrap_or_else(|error| vec![error.body().to_string()]),
                None,
            ),
        })
    });
    let data = stream::iter(opening).chain(rest.flat_map(stream::iter));
    let events = data.map(|data| Ok::<_, Infallible>(sse::Event::default().data(data)));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

impl Chunks {
    /// `None` once the run has ended.
    async fn next(&mut self, run: &mut RunHandle) -> Option<String> {
        loop {
            let delta = match run.next_event().await? {
                Event::Text { text } if !self.holds_text_back => self.say(&text),
                Event::Message if !self.said.is_empty() => self.say("\n\n"),
                Event::Reasoning { text } => json!({ "reasoning_content": text }),
                // A fallback starts afresh, and what has been sent cannot be taken back.
                Event::Started { .. } if !self.said.is_empty() => {
                    self.is_broken = true;
                    run.cancel();
                    return None;
                }
                _ => continue,
            };
            return Some(self.completion.chunk(delta));
        }
    }

    fn say(&mut self, text: &str) -> Value {
        self.said.push_str(text);
        json!({ "content": text })
    }

    fn closing(&self, outcome: &Outcome) -> Result<Vec<String>, ApiError> {
        if self.is_broken {
            let ran = outcome.meta.attempts.iter().filter(|it| it.status == Status::Error);
            let cause = ran.filter_map(|it| it.error.clone()).next_back();
            let unknown =
                || Failure::new(ErrorCode::Incomplete, "the backend failed in mid-answer");
            return Err(cause.unwrap_or_else(unknown).into());
        }
        let last = self.completion.last_chunk(outcome)?;
        let answer = reply::content(outcome);
        let unsaid = (!self.said.trim_end().ends_with(answer.trim())).then(|| {
            let rest = answer
                .strip_prefix(&self.said)
                .map_or_else(|| format!("\n\n{answer}"), String::from);
            self.completion.chunk(json!({ "content": rest }))
        });
        let usage = (self.options.include_usage == Some(true))
            .then(|| self.completion.usage_chunk(outcome));
        Ok(unsaid.into_iter().chain([last]).chain(usage).chain(["[DONE]".to_owned()]).collect())
    }
}
