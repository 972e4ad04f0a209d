//! MCP over Streamable HTTP. rmcp serves one message a request, to a client that names both media
//! types; this adds batches, and every other `Accept` that leaves a way to answer.

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use futures::future::join_all;
use rmcp::model::ProtocolVersion;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::McpServer;
use super::message::{Incoming, Reading};
use crate::engine::Engine;
use crate::run::text;

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

type Service = StreamableHttpService<McpServer, LocalSessionManager>;

/// Sessions last until `sessions` is cancelled. The caller checks Host and Origin, and limits the body.
pub fn endpoint(engine: Engine, sessions: CancellationToken) -> MethodRouter {
    let server = McpServer { engine };
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX)
        .with_cancellation_token(sessions);
    any(answer).with_state(Service::new(move || Ok(server.clone()), Arc::default(), config))
}

async fn answer(State(service): State<Service>, mut head: Parts, body: Bytes) -> Response {
    let is_post = head.method == Method::POST;
    let takes_events = accepts(&head.headers, EVENTS);
    if takes_events || (is_post && accepts(&head.headers, JSON)) {
        head.headers
            .insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    }
    let body = text::mend_json(&body).trim_start_matches('\u{feff}').to_owned();
    if is_post && body.trim_start().starts_with('[') {
        let revision = revision_of(&head.headers);
        match Incoming::read(body.as_bytes(), &revision) {
            Incoming::Batch(items) => return answer_batch(&service, &head, items, &revision).await,
            Incoming::One(Err(refusal)) => {
                return (StatusCode::BAD_REQUEST, Json(refusal.response(&revision)))
                    .into_response();
            }
            Incoming::One(Ok(_)) => {}
        }
    }
    let response = forward(&service, head, body).await;
    if takes_events || response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind != EVENTS) {
        return response;
    }
    let (mut head, body) = response.into_parts();
    head.headers.remove(CONTENT_TYPE);
    head.headers.remove(CONTENT_LENGTH);
    match response_in(body).await {
        Some(response) => (head.headers, Json(response)).into_response(),
        None => StatusCode::ACCEPTED.into_response(),
    }
}

async fn forward(service: &Service, head: Parts, body: String) -> Response {
    service.handle(Request::from_parts(head, Body::from(body))).await.map(Body::new)
}

/// Starts the messages in order, and answers once every request has ended.
async fn answer_batch(
    service: &Service,
    head: &Parts,
    items: Vec<Reading>,
    revision: &ProtocolVersion,
) -> Response {
    let (mut responses, mut bodies) = (Vec::new(), Vec::new());
    for item in items {
        match item {
            Ok(Some(message)) => {
                let response = forward(service, head.clone(), json!(message).to_string()).await;
                // What fails the first message, such as an unknown session, would fail them all.
                if bodies.is_empty() && !response.status().is_success() {
                    return response;
                }
                bodies.push(response.into_body());
            }
            Ok(None) => {}
            Err(refusal) => responses.push(refusal.response(revision)),
        }
    }
    responses.extend(join_all(bodies.into_iter().map(response_in)).await.into_iter().flatten());
    if responses.is_empty() {
        StatusCode::ACCEPTED.into_response()
    } else {
        Json(responses).into_response()
    }
}

/// The response in a body of rmcp's, which writes each message on one line.
async fn response_in(body: Body) -> Option<Value> {
    let bytes = axum::body::to_bytes(body, usize::MAX).await.ok()?;
    let lines = str::from_utf8(&bytes).ok()?.lines().rev();
    lines
        .filter_map(|line| serde_json::from_str(line.strip_prefix("data:").unwrap_or(line)).ok())
        .find(|message: &Value| message.get("result").or(message.get("error")).is_some())
}

/// Later revisions name themselves in a header, and tell a server to assume this one without it.
fn revision_of(headers: &HeaderMap) -> ProtocolVersion {
    let named = headers.get("mcp-protocol-version").and_then(|value| value.to_str().ok());
    let named = named.and_then(|name| serde_json::from_value(name.into()).ok());
    named.unwrap_or(ProtocolVersion::V_2025_03_26)
}

/// The most specific range that covers the type decides, and no range at all accepts everything.
fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let ranges: Vec<_> =
        values.flat_map(|value| value.split(',')).filter(|it| !it.trim().is_empty()).collect();
    let family = media_type.split('/').next().unwrap_or_default();
    let verdict = [media_type, &format!("{family}/*"), "*/*"].into_iter().find_map(|wanted| {
        ranges.iter().find_map(|range| {
            let mut parts = range.split(';').map(str::trim);
            let is_zero =
                |part: &str| part.strip_prefix("q=").is_some_and(|q| q.parse() == Ok(0.0));
            parts.next()?.eq_ignore_ascii_case(wanted).then(|| !parts.any(is_zero))
        })
    });
    verdict.unwrap_or(ranges.is_empty())
}
