//! One HTTP request to an MCP server, and the messages in its response.

use std::cell::RefCell;
use std::pin::pin;
use std::time::Duration;

use futures::{TryStreamExt, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use tokio::time::{sleep, timeout};

use super::events::events;
use super::headers::ProtocolState;
use super::{Endpoint, Incoming};
use crate::recorder::rpc::{self, Request, Rpc};
use crate::recorder::shorten;
use crate::transport::{describe, http_client};

const EVENT_STREAM: &str = "text/event-stream";

/// relay waits this long for what it can do without.
const OPTIONAL_REQUEST_TIMEOUT: Duration = Duration::from_secs(1);

/// A stream is reopened at most this many times in a row without bringing an event.
const MAX_RECONNECTS: u32 = 3;
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const MIN_RETRY: Duration = Duration::from_millis(50);

pub struct Remote<'a> {
    endpoint: &'a Endpoint,
    client: &'static Client,
    protocol: RefCell<ProtocolState>,
    pub deliver: &'a dyn Fn(Incoming),
}

/// Where an event stream got to.
#[derive(Default)]
struct StreamPosition {
    last_event_id: Option<String>,
    retry: Option<Duration>,
    reconnects: u32,
}

impl<'a> Remote<'a> {
    pub fn new(endpoint: &'a Endpoint, deliver: &'a dyn Fn(Incoming)) -> reqwest::Result<Self> {
        let client = http_client(&endpoint.url)?;
        Ok(Self { endpoint, client, protocol: RefCell::default(), deliver })
    }

    pub fn is_stateless(&self) -> bool {
        self.protocol.borrow().is_stateless()
    }

    /// Sends a line. Each request on it gets an answer, or is reported as lost.
    pub fn post(&self, line: Vec<u8>, messages: &[Rpc]) -> impl Future<Output = ()> + use<'_, 'a> {
        let mut protocol = self.protocol.borrow_mut();
        let mut waiting = Vec::new();
        for message in messages {
            if let Rpc::Request(request) = message {
                protocol.note_request(request);
                waiting.push(request.clone());
            }
        }
        let mut headers = protocol.headers_for(messages.first().unwrap_or(&Rpc::Invalid));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let post = self.request(Method::POST, headers).body(line.trim_ascii().to_vec());

        async move {
            let reason = match self.exchange(post, &mut waiting).await {
                Ok(()) => "the server ended its response without an answer".to_owned(),
                Err(reason) if waiting.is_empty() => {
                    return tracing::warn!("{}", reason.escape_debug());
                }
                Err(reason) => reason,
            };
            for Request { id, .. } in waiting {
                (self.deliver)(Incoming::Lost { id, reason: reason.clone() });
            }
        }
    }

    async fn exchange(
        &self,
        post: RequestBuilder,
        waiting: &mut Vec<Request>,
    ) -> Result<(), String> {
        let response = post.send().await.map_err(|error| self.unreachable(error))?;
        if !response.status().is_success() {
            return self.refusal(response, waiting).await;
        }
        for request in &*waiting {
            self.protocol.borrow_mut().note_headers(request, response.headers());
        }
        if waiting.is_empty() {
            return Ok(());
        }
        if is_event_stream(&response) {
            return self.follow(response, waiting).await;
        }
        let body = self.body(response).await?;
        if !body.trim_ascii().is_empty() && rpc::parse(&body).is_none() {
            return Err(format!("the response is not JSON: {}", self.excerpt(&body)));
        }
        self.receive(&body, waiting);
        Ok(())
    }

    /// A JSON-RPC error in the body is the answer, even if the server could not tell the id.
    async fn refusal(&self, response: Response, waiting: &mut Vec<Request>) -> Result<(), String> {
        let status = response.status();
        let body = self.body(response).await.unwrap_or_default();
        let error = rpc::parse(&body).and_then(|body| body.at(&["error"]));
        let error = error.filter(|error| error.at(&["code"]).is_some_and(|c| c.value().is_i64()));
        if let Some(error) = error.filter(|_| !waiting.is_empty()) {
            for Request { id, .. } in waiting.drain(..) {
                (self.deliver)(Incoming::Line(rpc::failed(&id, &error).to_string().into_bytes()));
            }
            return Ok(());
        }
        let advice = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => " (give a key with --header)",
            _ if status.is_redirection() => " (relay follows no redirect; give the final URL)",
            _ => "",
        };
        let reason = format!("the server answered HTTP {status}{advice}: {}", self.excerpt(&body));
        Err(reason.trim_end_matches([':', ' ']).to_owned())
    }

    /// Asks for the stream on which the server speaks unasked, and returns the work of reading it.
    /// A server need not offer one, and may hold back its response until it has something to say.
    pub async fn open_stream(&self) -> impl Future<Output = ()> + use<'_, 'a> {
        let mut opening = Box::pin(futures::future::maybe_done(self.get(None)));
        let _ = timeout(OPTIONAL_REQUEST_TIMEOUT, opening.as_mut()).await;
        async move {
            opening.as_mut().await;
            let (mut stream, mut position) =
                (opening.as_mut().take_output().flatten(), <_>::default());
            while let Some(response) = stream {
                let _ = self.read_events(response, &mut position, &mut Vec::new()).await;
                stream = self.reconnect(&mut position).await;
            }
        }
    }

    /// Reads events until all are answered. A server that numbers them may hang up in between.
    async fn follow(
        &self,
        mut response: Response,
        waiting: &mut Vec<Request>,
    ) -> Result<(), String> {
        let mut position = StreamPosition::default();
        loop {
            let ending = self.read_events(response, &mut position, waiting).await;
            if waiting.is_empty() || position.last_event_id.is_none() || self.is_stateless() {
                return ending;
            }
            match self.reconnect(&mut position).await {
                Some(resumed) => response = resumed,
                None => return ending,
            }
        }
    }

    async fn read_events(
        &self,
        response: Response,
        position: &mut StreamPosition,
        waiting: &mut Vec<Request>,
    ) -> Result<(), String> {
        let ends_with_answers = !waiting.is_empty();
        let broke =
            |error| format!("the event stream broke: {}", describe(error, &self.endpoint.url));
        let chunks = stream::try_unfold(response, async |mut response| {
            Ok(response.chunk().await.map_err(broke)?.map(|chunk| (chunk, response)))
        });
        let mut events = pin!(events(chunks, rpc::MAX_LINE_BYTES));
        while let Some(event) = events.try_next().await? {
            position.reconnects = 0;
            position.retry = event.retry.map(Duration::from_millis).or(position.retry);
            position.last_event_id = event.id.or(position.last_event_id.take());
            if matches!(event.event.as_deref(), None | Some("" | "message")) {
                self.receive(event.data.unwrap_or_default().as_bytes(), waiting);
            }
            if ends_with_answers && waiting.is_empty() {
                break;
            }
        }
        Ok(())
    }

    async fn reconnect(&self, position: &mut StreamPosition) -> Option<Response> {
        position.reconnects += 1;
        if position.reconnects > MAX_RECONNECTS {
            return None;
        }
        sleep(position.retry.unwrap_or(DEFAULT_RETRY).max(MIN_RETRY)).await;
        self.get(position.last_event_id.as_deref()).await
    }

    async fn get(&self, last_event_id: Option<&str>) -> Option<Response> {
        let headers = self.protocol.borrow().headers();
        let mut get = self.request(Method::GET, headers).header(ACCEPT, EVENT_STREAM);
        if let Some(id) = last_event_id {
            get = get.header("last-event-id", id);
        }
        let response = get.send().await.ok()?;
        (response.status().is_success() && is_event_stream(&response)).then_some(response)
    }

    pub async fn end_session(&self) {
        if self.protocol.borrow().has_session() {
            let headers = self.protocol.borrow().headers();
            let _ = self
                .request(Method::DELETE, headers)
                .timeout(OPTIONAL_REQUEST_TIMEOUT)
                .send()
                .await;
        }
    }

    fn receive(&self, body: &[u8], waiting: &mut Vec<Request>) {
        for message in rpc::messages(body) {
            let Rpc::Response { id } = Rpc::of(&message) else { continue };
            let id = id.canonical();
            for request in waiting.extract_if(.., |request| request.id.canonical() == id) {
                self.protocol.borrow_mut().note_answer(&request, &message);
            }
        }
        // In JSON a line end is only white space, but on stdio it ends the message.
        let on_one_line = |byte: &u8| if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte };
        let line: Vec<_> = body.trim_ascii().iter().map(on_one_line).collect();
        if !line.is_empty() {
            (self.deliver)(Incoming::Line(line));
        }
    }

    async fn body(&self, mut response: Response) -> Result<Vec<u8>, String> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))? {
            body.extend_from_slice(&chunk);
            if body.len() > rpc::MAX_LINE_BYTES {
                return Err(format!("the response is over {} MiB", rpc::MAX_LINE_BYTES >> 20));
            }
        }
        Ok(body)
    }

    fn request(&self, method: Method, headers: HeaderMap) -> RequestBuilder {
        let Endpoint { url, headers: own, .. } = self.endpoint;
        self.client.request(method, url.clone()).headers(own.clone()).headers(headers)
    }

    fn unreachable(&self, error: reqwest::Error) -> String {
        format!("no response from {}", describe(error, &self.endpoint.url))
    }

    /// The body is masked first, since cutting it could leave a part of a key.
    fn excerpt(&self, body: &[u8]) -> String {
        shorten(self.endpoint.secrets().mask(&String::from_utf8_lossy(body)).trim())
    }
}

fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENT_STREAM))
}
