//! relay's side of the Agent Client Protocol. It does no I/O: it reads the agent's messages, and
//! leaves its own in the outbox.

mod options;
mod rpc;
mod setup;
mod tools;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use self::rpc::Message;
use self::setup::Setup;
use self::tools::ToolCalls;
use super::outbox::Fate;
use super::state::DecodeState;
use crate::provider::Provider;
use crate::provider::plan::Acp;
use crate::run::SessionPlan;
use crate::shape::content_text;

const NEEDS_LOGIN: i64 = -32000;
const STEERING: &str = "steering:";

/// Most agents pass on their model's failure as an internal error, with its status in the text.
static HTTP_STATUS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?i)(?:(?:error|status|code|http)"?:? ?|\()([45][0-9]{2})\b"#;
    Regex::new(pattern).expect("a valid pattern")
});

pub struct Client<'p> {
    setup: Setup<'p>,
    calls: ToolCalls<'p>,
    /// This is false if the manifest's rules count them.
    counts_tokens: bool,
    message_id: Option<String>,
    is_cancelled: bool,
}

impl<'p> Client<'p> {
    pub fn begin(
        provider: &'p Provider,
        acp: &'p Acp,
        plan: SessionPlan,
        state: &mut DecodeState,
    ) -> Self {
        Self {
            calls: ToolCalls::new(acp, plan.tools),
            setup: Setup::begin(provider, plan, state),
            counts_tokens: !provider.reported.tokens,
            message_id: None,
            is_cancelled: false,
        }
    }

    pub fn is_starting(&self) -> bool {
        !self.setup.is_done()
    }

    pub fn is_greeted(&self) -> bool {
        self.setup.is_greeted()
    }

    pub fn skip_setup(&mut self, state: &mut DecodeState) {
        self.setup.skip(state);
    }

    /// Whether it is an update from before the prompt, such as loaded history, or of a subagent.
    pub fn is_aside(&self, frame: &Value) -> bool {
        let sessions = frame["params"]["sessionId"].as_str().zip(self.setup.session.as_deref());
        frame["method"] == "session/update"
            && (self.is_starting() || sessions.is_some_and(|(named, own)| named != own))
    }

    /// Gives the value of `turn` for the manifest's rules, if this is the turn's end.
    pub fn read(&mut self, frame: &Value, state: &mut DecodeState) -> Option<Value> {
        match Message::read(frame)? {
            Message::Notification { method: "session/update", params } => {
                self.update(&params["update"], state);
            }
            Message::Notification { .. } => {}
            Message::Request { id, method, params } => {
                let outcome = (method == "session/request_permission").then(|| {
                    if self.is_cancelled || state.outbox.is_closed() {
                        json!({ "outcome": "cancelled" })
                    } else {
                        self.calls.permit(params, state)
                    }
                });
                state.outbox.answer(id, outcome.map(|outcome| json!({ "outcome": outcome })));
            }
            Message::Reply { id, result } if id.starts_with(STEERING) => {
                let is_in =
                    result.is_ok_and(|it| it.get("outcome").is_none_or(|it| it == "injected"));
                let fate = if is_in { Fate::Heard } else { Fate::Declined };
                state.outbox.fates.push((id[STEERING.len()..].parse().ok()?, fate));
            }
            Message::Reply { .. } if state.outbox.is_closed() => {}
            Message::Reply { id: "prompt", result: Ok(result) } if !self.is_starting() => {
                return self.end_turn(result, state);
            }
            Message::Reply { id, result } => {
                if let Err(why) = self.setup.take_reply(id, result, state) {
                    fail(why, result.err(), state);
                }
            }
        }
        None
    }

    /// A second `session/prompt` would cancel the turn of many agents, so none is ever sent.
    pub fn offer(&mut self, id: u64, text: &str, state: &mut DecodeState) {
        if !self.setup.offers_steering() || self.is_cancelled {
            return state.outbox.fates.push((id, Fate::Declined));
        }
        let params = json!({
            "sessionId": self.setup.session,
            "prompt": [as_prompt(text)],
            "_meta": { "steering": { "idleBehavior": "promptRequired" } },
        });
        state.outbox.request(&format!("{STEERING}{id}"), "_session/steering", params);
    }

    /// Returns whether there is a turn to cancel.
    pub fn cancel(&mut self, state: &mut DecodeState) -> bool {
        self.is_cancelled = !self.is_starting() && !state.outbox.is_closed();
        if self.is_cancelled {
            state.outbox.notify("session/cancel", json!({ "sessionId": self.setup.session }));
        }
        self.is_cancelled
    }

    pub fn finish(&mut self, state: &mut DecodeState) {
        self.calls.flush(state);
    }

    fn update(&mut self, update: &Value, state: &mut DecodeState) {
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => {
                if let Some(id) = update["messageId"].as_str()
                    && self.message_id.replace(id.to_owned()).is_some_and(|last| last != id)
                {
                    state.break_message();
                }
                state.append(&content_text(&update["content"]));
            }
            "agent_thought_chunk" => state.reason(content_text(&update["content"]).into_owned()),
            "tool_call" => self.calls.update(update, true, state),
            "tool_call_update" => self.calls.update(update, false, state),
            "usage_update" if update["cost"]["currency"] == "USD" => {
                // Agents say 0 for a model whose price they do not know.
                let cost = update["cost"]["amount"].as_f64().filter(|cost| *cost > 0.0);
                state.usage.replace(&json!({ "cost_usd": cost }));
            }
            _ => {}
        }
    }

    fn end_turn(&mut self, result: &Value, state: &mut DecodeState) -> Option<Value> {
        state.outbox.close();
        state.end_message();
        if self.counts_tokens {
            state.usage.replace(&tokens(&result["usage"]));
        }
        // Whatever it says now, it did not finish by itself.
        if self.is_cancelled {
            return None;
        }
        let reason = result["stopReason"].as_str().unwrap_or("no stopReason");
        match reason {
            "end_turn" => {}
            "max_tokens" => state.cut = Some("the model reached its output limit".into()),
            "max_turn_requests" => state.cut = Some("the agent reached its limit of steps".into()),
            "refusal" => _ = state.fail.get_or_insert_with(|| "the model refused".into()),
            _ => state.cause.update(&json!({ "type": reason })),
        }
        state.done |= reason == "end_turn" || state.cut.is_some();
        Some(json!({
            "stop_reason": reason,
            "answer": state.answer,
            "spoke_last": !state.answer.is_empty() && !state.is_answer_stale,
            "refused": self.calls.has_refused,
            "calls": self.calls.count,
            "reply": result,
        }))
    }
}

/// Keeps a message that a rule has already given.
fn fail(why: String, error: Option<&Value>, state: &mut DecodeState) {
    let code = error.and_then(|error| error["code"].as_i64());
    let named = || HTTP_STATUS.captures(&why)?[1].parse().ok();
    let status = match code {
        _ if state.cause.status.is_some() => None,
        Some(status @ 400..600) => Some(status),
        Some(NEEDS_LOGIN) => named().or(Some(401)),
        _ => named(),
    };
    state.cause.update(&json!({ "type": code, "status": status }));
    state.fail.get_or_insert(why);
    state.outbox.close();
}

/// An agent runs a prompt that starts with `/` as a command.
fn as_prompt(text: &str) -> Value {
    let lead = if text.trim_start().starts_with('/') { "Task:\n" } else { "" };
    json!({ "type": "text", "text": format!("{lead}{text}") })
}

/// Only the total tells whether an agent counts cached tokens among its input.
fn tokens(usage: &Value) -> Value {
    let count = |name: &str| usage[name].as_u64();
    let sum = |names: &[&str]| names.iter().filter_map(|it| count(it)).reduce(u64::saturating_add);
    let with_cached = sum(&["inputTokens", "cachedReadTokens", "cachedWriteTokens"]);
    let all = sum(&["inputTokens", "cachedReadTokens", "cachedWriteTokens", "outputTokens"]);
    let is_among_input = count("totalTokens").is_some_and(|total| Some(total) < all);
    json!({
        "input_tokens": if is_among_input { count("inputTokens") } else { with_cached },
        "cached_input_tokens": count("cachedReadTokens"),
        "cache_write_tokens": count("cachedWriteTokens"),
        "output_tokens": count("outputTokens"),
        "total_tokens": count("totalTokens"),
    })
}

#[cfg(test)]
mod tests;
