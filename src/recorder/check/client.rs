//! Plays the recorded client to a live server.

use std::time::{Duration, Instant};

use serde_json::json;

use super::link::Link;
use crate::recorder::Json;
use crate::recorder::http::Incoming;
use crate::recorder::replay::Replayer;
use crate::recorder::rpc::{self, Request, Rpc};
use crate::recorder::session::{error_message, is_early_poll};

/// A recording that lacks its handshake gets this version.
const DEFAULT_PROTOCOL: &str = "2025-06-18";

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Client {
    link: Link,
    /// Answers the server's own requests as the recorded client did.
    recorded: Replayer,
    timeout: Duration,
    last_id: u64,
}

impl Client {
    pub fn new(link: Link, recorded: Replayer, timeout: Duration) -> Self {
        Self { link, recorded, timeout, last_id: 0 }
    }

    /// Opens the session. The error says why it could not.
    pub fn greet(&mut self, handshake: &Request) -> Result<(), String> {
        if let Some(refusal) = error_message(&self.ask(handshake)?) {
            return Err(refusal);
        }
        if handshake.method == rpc::INITIALIZE {
            self.link.send(&rpc::notification(rpc::INITIALIZED));
        }
        Ok(())
    }

    /// Returns the response, or why there is none. A task is polled until it has settled.
    pub fn ask(&mut self, request: &Request) -> Result<Json, String> {
        let deadline = Instant::now() + self.timeout;
        loop {
            let response = self.exchange(request, deadline)?;
            if !is_early_poll(request, &response) {
                return Ok(response);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn exchange(&mut self, recorded: &Request, deadline: Instant) -> Result<Json, String> {
        self.last_id += 1;
        let id = Json::from(json!(self.last_id));
        let params = recorded.params.as_ref().map(|params| params.with(rpc::PROGRESS_TOKEN, &id));
        self.link.send(&Request { id: id.clone(), params, ..recorded.clone() }.message());
        loop {
            match self.link.receive(deadline)? {
                Some(Incoming::Line(line)) => {
                    if let Some(response) = self.read(&line, &id) {
                        return Ok(response);
                    }
                }
                Some(Incoming::Lost { id: lost, reason }) if lost == id => return Err(reason),
                Some(Incoming::Lost { .. }) => {}
                None => {
                    let timeout = humantime::format_duration(self.timeout);
                    return Err(format!("no answer within {timeout}; --timeout allows longer"));
                }
            }
        }
    }

    /// Answers the requests on a line, and picks out the response with this id.
    fn read(&mut self, line: &[u8], awaited: &Json) -> Option<Json> {
        let mut response = None;
        for message in rpc::messages(line) {
            match Rpc::of(&message) {
                Rpc::Response { id } if id == *awaited => response = Some(message),
                Rpc::Request(request) => {
                    self.recorded.respond(&request).inspect(|answer| self.link.send(answer));
                }
                _ => {}
            }
        }
        response
    }
}

pub fn default_handshake() -> Request {
    let client = json!({ "name": "relay", "version": env!("CARGO_PKG_VERSION") });
    let params =
        json!({ "protocolVersion": DEFAULT_PROTOCOL, "capabilities": {}, "clientInfo": client });
    Request { id: json!(0).into(), method: rpc::INITIALIZE.into(), params: Some(params.into()) }
}
