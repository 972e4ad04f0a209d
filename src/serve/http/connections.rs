//! Accepting connections, and closing those that would otherwise hold a descriptor for ever.
//!
//! A connection is anonymous until it sends a request with the token. Anonymous connections share a
//! fixed number of slots. While no slot or no descriptor is free, the server is crowded, and closes
//! those that have had their grace period. Nothing here limits how long an answer may take.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_http::timeout::TimeoutBody;

use super::Guard;
use crate::sys;

/// hyper counts from the end of the last answer, so this is also the idle timeout.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest silence within the body of a request.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Without it, a burst of clients would close one another before their headers had arrived.
const ANONYMOUS_GRACE_PERIOD: Duration = Duration::from_millis(500);
const MAX_ANONYMOUS: usize = 256;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

pub struct Connections {
    router: TowerToHyperService<Router>,
    guard: Arc<Guard>,
    slots: Arc<Semaphore>,
    is_crowded: watch::Sender<bool>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Connections {
    /// Anonymous connections get a quarter of the descriptors, which leaves the rest for runs.
    pub fn new(router: Router, guard: Arc<Guard>) -> io::Result<Arc<Self>> {
        let slots = (sys::max_open_files()? / 4).clamp(1, MAX_ANONYMOUS);
        Ok(Arc::new(Self {
            router: TowerToHyperService::new(router),
            guard,
            slots: Arc::new(Semaphore::new(slots)),
            is_crowded: watch::Sender::new(false),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }))
    }

    /// Never returns. A failure to accept, such as a lack of descriptors, passes in time.
    pub async fn accept(self: &Arc<Self>, listener: TcpListener) {
        loop {
            self.is_crowded.send_replace(self.slots.available_permits() == 0);
            let slot = Arc::clone(&self.slots).acquire_owned().await.expect("it is never closed");
            self.is_crowded.send_replace(false);
            match listener.accept().await {
                Ok((stream, _)) => drop(self.tasks.spawn(Arc::clone(self).serve(stream, slot))),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::debug!("cannot accept a connection: {error}");
                    self.is_crowded.send_replace(true);
                    sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }

    /// Each connection ends after the answer that it is giving.
    pub fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
    }

    pub async fn closed(&self) {
        self.tasks.wait().await;
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, slot: OwnedSemaphorePermit) {
        // Otherwise the small writes of a stream wait for one another.
        let _ = stream.set_nodelay(true);
        let token_seen = Notify::new();
        let service = service_fn(|request: Request<Incoming>| {
            if self.guard.has_token(request.headers()) {
                token_seen.notify_one();
            }
            self.router.call(request.map(|body| TimeoutBody::new(BODY_TIMEOUT, body)))
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIMEOUT)
                .serve_connection(TokioIo::new(stream), service)
        );
        // The connection is polled first, so that a request which has arrived is never dropped.
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = token_seen.notified() => drop(slot),
            () = self.crowded_out() => return,
            () = self.closing.cancelled() => {}
        }
        if self.closing.run_until_cancelled(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn crowded_out(&self) {
        sleep(ANONYMOUS_GRACE_PERIOD).await;
        let _ = self.is_crowded.subscribe().wait_for(|is_crowded| *is_crowded).await;
    }
}
