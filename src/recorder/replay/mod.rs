//! Answers requests from a recording.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};

use serde_json::Value;

use super::redact::placeholder;
use super::rpc::{self, Request, Rpc};
use super::{Json, Session, compare};
use crate::store::recordings::Direction;

const SUBSCRIPTION_ID: &[&str] = &["_meta", "io.modelcontextprotocol/subscriptionId"];

#[derive(Clone, Copy, PartialEq)]
pub enum Matching {
    /// Only a request with the same params has an answer.
    Strict,
    /// If no request has the same params, one for the same tool, prompt or resource has the answer.
    Loose,
}

/// What one recorded request brought about.
#[derive(Default)]
struct Reaction {
    notifications: Vec<Json>,
    /// A subscription stays open, and has none.
    response: Option<Json>,
}

/// Gives reactions in the order of the recording, and the last one from then on.
#[derive(Default)]
struct Queue {
    reactions: Vec<usize>,
    used: usize,
}

impl Queue {
    fn next(&mut self) -> Option<usize> {
        self.used += 1;
        self.reactions.get(self.used - 1).or(self.reactions.last()).copied()
    }
}

/// A method, and params in canonical form.
type ExactKey = (String, String);

pub struct Replayer {
    matching: Matching,
    reactions: Vec<Reaction>,
    exact: HashMap<ExactKey, Queue>,
    loose: HashMap<String, Queue>,
    /// The params in `exact` that hold a placeholder, by method.
    redacted: HashMap<String, Vec<(ExactKey, Value)>>,
}

impl Replayer {
    /// Answers the requests that went in this direction.
    pub fn new(session: &Session, direction: Direction, matching: Matching) -> Self {
        let mut replayer = Self {
            matching,
            reactions: Vec::new(),
            exact: HashMap::new(),
            loose: HashMap::new(),
            redacted: HashMap::new(),
        };
        let mut notifications = notifications_by_request(session, direction);
        for call in session.calls().iter().filter(|call| call.sent.direction == direction) {
            let notifications = notifications.remove(&call.sent.seq).unwrap_or_default();
            if call.request.method == rpc::LISTEN && !notifications.is_empty() {
                replayer.add(&call.request, Reaction { notifications, response: None });
            } else if let Some(answer) = call.answer {
                let response = Some(answer.body.clone());
                replayer.add(&call.request, Reaction { notifications, response });
            }
        }
        replayer
    }

    fn add(&mut self, request: &Request, reaction: Reaction) {
        let key = exact_key(request);
        if placeholder::is_in(&key.1) && !self.exact.contains_key(&key) {
            let pattern = (key.clone(), request.arguments().value());
            self.redacted.entry(request.method.clone()).or_default().push(pattern);
        }
        self.exact.entry(key).or_default().reactions.push(self.reactions.len());
        self.loose.entry(loose_key(request)).or_default().reactions.push(self.reactions.len());
        self.reactions.push(reaction);
    }

    /// Plays the server until the input ends.
    pub fn serve(&mut self, mut input: impl BufRead, output: impl Write) -> io::Result<()> {
        let (mut line, mut output) = (Vec::new(), io::BufWriter::new(output));
        while rpc::read_line(&mut input, &mut line)? {
            for message in self.react_to_line(&line) {
                writeln!(output, "{message}")?;
            }
            output.flush()?;
        }
        Ok(())
    }

    fn react_to_line(&mut self, line: &[u8]) -> Vec<Json> {
        let Some(json) = rpc::parse(line) else {
            let refusal = || rpc::error(None, rpc::PARSE_ERROR, "the line is not JSON");
            return Vec::from_iter((!line.trim_ascii().is_empty()).then(refusal));
        };
        let batch = json.items().filter(|batch| !batch.is_empty());
        let (mut messages, mut responses) = (Vec::new(), Vec::new());
        for message in batch.as_deref().unwrap_or(std::slice::from_ref(&json)) {
            match Rpc::of(message) {
                Rpc::Request(request) => {
                    let reaction = self.react(&request);
                    messages.extend(reaction.notifications);
                    responses.extend(reaction.response);
                }
                // An error about an error could go back and forth for ever.
                Rpc::Invalid if message.at(&["error"]).is_none() => {
                    let id = message.at(&["id"]);
                    responses.push(rpc::error(id.as_ref(), rpc::INVALID_REQUEST, "not a request"));
                }
                _ => {}
            }
        }
        if batch.is_some() && !responses.is_empty() {
            responses = vec![Json::array(&responses)];
        }
        messages.extend(responses);
        messages
    }

    pub fn respond(&mut self, request: &Request) -> Option<Json> {
        self.react(request).response
    }

    fn react(&mut self, request: &Request) -> Reaction {
        let Some(recorded) = self.choose(request).and_then(|index| self.reactions.get(index))
        else {
            return Reaction { response: Some(self.miss(request)), ..Reaction::default() };
        };
        let (token, live) = match request.method.as_str() {
            rpc::LISTEN => (SUBSCRIPTION_ID, Some(request.id.clone())),
            _ => (&["progressToken"][..], request.param(rpc::PROGRESS_TOKEN)),
        };
        let path = [&["params"], token].concat();
        let remap = |message: &Json| Some(message.with(&path, live.as_ref()?));
        Reaction {
            notifications: recorded.notifications.iter().filter_map(remap).collect(),
            response: recorded.response.as_ref().map(|answer| answer.with(&["id"], &request.id)),
        }
    }

    fn choose(&mut self, request: &Request) -> Option<usize> {
        let key = exact_key(request);
        if let Some(queue) = self.exact.get_mut(&key) {
            return queue.next();
        }
        if let Some(patterns) = self.redacted.get(&request.method) {
            let live = request.arguments().value();
            let mut patterns = patterns.iter();
            if let Some((key, _)) =
                patterns.find(|(_, old)| compare::changes(old, &live).is_empty())
            {
                return self.exact.get_mut(key)?.next();
            }
        }
        // The params of a handshake name the client's version, which is no reason to refuse it.
        if self.matching == Matching::Loose || request.is_handshake() {
            return self.loose.get_mut(&loose_key(request))?.next();
        }
        None
    }

    fn miss(&self, request: &Request) -> Json {
        let label = request.label();
        let reason = match request.method.as_str() {
            rpc::PING => return rpc::empty_result(&request.id),
            rpc::INITIALIZE if self.loose.contains_key(rpc::DISCOVER) => {
                format!("the recorded client opened with {}, and this one does not", rpc::DISCOVER)
            }
            _ if self.loose.contains_key(&loose_key(request)) => {
                format!("{label} was recorded only with other params")
            }
            _ => format!("the recording has no answer to {label}"),
        };
        // A client that probes for the newer protocol expects to be refused.
        if request.method != rpc::DISCOVER {
            tracing::warn!("{}", reason.escape_debug());
        }
        rpc::error(Some(&request.id), rpc::METHOD_NOT_FOUND, &reason)
    }
}

fn exact_key(request: &Request) -> ExactKey {
    (request.method.clone(), request.arguments().canonical())
}

/// The cursor counts, or a client that asks for the next page would get the same one for ever.
fn loose_key(request: &Request) -> String {
    match request.param(&["cursor"]).filter(|cursor| !cursor.is_null()) {
        Some(cursor) => format!("{} {cursor}", request.label()),
        None => request.label(),
    }
}

/// Collects progress reports and acknowledgements of subscriptions, by the `seq` of their request.
fn notifications_by_request(session: &Session, direction: Direction) -> HashMap<u64, Vec<Json>> {
    let (mut tokens, mut subscriptions) = (HashMap::new(), HashMap::new());
    let mut found: HashMap<u64, Vec<Json>> = HashMap::new();
    for message in &session.messages {
        let Some(body) = message.body() else { continue };
        match (Rpc::of(body), message.direction == direction) {
            (Rpc::Request(request), true) if request.method == rpc::LISTEN => {
                subscriptions.insert(request.id.canonical(), message.seq);
            }
            (Rpc::Request(request), true) => {
                let token = request.param(rpc::PROGRESS_TOKEN);
                tokens.extend(token.map(|token| (token.canonical(), message.seq)));
            }
            (Rpc::Notification { method, params: Some(params) }, false) => {
                let (owners, token) = match method.as_str() {
                    "notifications/progress" => (&tokens, params.at(&["progressToken"])),
                    "notifications/subscriptions/acknowledged" => {
                        (&subscriptions, params.at(SUBSCRIPTION_ID))
                    }
                    _ => continue,
                };
                if let Some(seq) = token.and_then(|token| owners.get(&token.canonical())) {
                    found.entry(*seq).or_default().push(body.clone());
                }
            }
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests;
