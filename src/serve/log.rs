//! One entry for each HTTP request, made when its answer has been sent or its client has left.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http_body_util::BodyExt;
use parking_lot::Mutex;

use crate::run::Outcome;

/// An entry that finds it full is dropped, so that a log which nobody reads holds up no request.
pub type Log = SyncSender<Entry>;

#[derive(Default)]
pub struct Entry {
    pub method: String,
    /// Without the query, which may hold a key.
    pub path: String,
    /// Absent if the client left before there was one.
    pub status: Option<u16>,
    pub duration: Duration,
    /// As the client named it.
    pub model: Option<String>,
    pub run_id: Option<String>,
    /// Absent if the client left before the run's end.
    pub outcome: Option<Arc<Outcome>>,
}

/// A request under way. Its entry goes to the log when the last clone is dropped.
#[derive(Clone)]
pub struct Visit(Arc<Unfinished>);

struct Unfinished {
    log: Log,
    started: Instant,
    entry: Mutex<Entry>,
}

pub async fn record(State(log): State<Log>, mut request: Request, next: Next) -> Response {
    let (method, path) = (request.method().to_string(), request.uri().path().to_owned());
    let entry = Mutex::new(Entry { method, path, ..Entry::default() });
    let visit = Visit(Arc::new(Unfinished { log, started: Instant::now(), entry }));
    request.extensions_mut().insert(visit.clone());
    let response = next.run(request).await;
    visit.note(|entry| entry.status = Some(response.status().as_u16()));
    // The closure keeps the visit for as long as the body lasts.
    response.map(|body| {
        Body::new(body.map_err(move |error| {
            let _ = &visit;
            error
        }))
    })
}

impl Visit {
    pub fn note(&self, fact: impl FnOnce(&mut Entry)) {
        fact(&mut self.0.entry.lock());
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let entry = std::mem::take(self.entry.get_mut());
        let _ = self.log.try_send(Entry { duration: self.started.elapsed(), ..entry });
    }
}
