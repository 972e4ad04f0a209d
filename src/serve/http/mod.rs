//! One port for MCP and for OpenAI clients. It runs commands, so every request passes the guard.

mod guard;
mod token;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use guard::Guard;
pub use token::{TOKEN_VARIABLE, kept_token};

use super::{mcp, openai};
use crate::engine::Engine;

/// How long clients get to read the answers of the runs that a shutdown has cancelled.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Serves until `stop` resolves, and then cancels every run.
pub async fn serve(
    engine: Engine,
    listener: TcpListener,
    guard: Guard,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let (closing, sessions) = (CancellationToken::new(), CancellationToken::new());
    let _end_sessions = sessions.clone().drop_guard();
    // Otherwise the small writes of a stream wait for one another.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let server = axum::serve(listener, router(&engine, guard, sessions))
        .with_graceful_shutdown(closing.clone().cancelled_owned());
    let mut server = tokio::spawn(server.into_future());
    tokio::select! {
        ended = &mut server => return ended?,
        () = stop => closing.cancel(),
    }
    engine.shut_down().await;
    let _ = tokio::time::timeout(LAST_WORDS, server).await;
    Ok(())
}

fn router(engine: &Engine, guard: Guard, sessions: CancellationToken) -> Router {
    let body_limit = engine.catalog.current().settings.limits.request_bytes;
    openai::routes(engine.clone())
        .route("/mcp", mcp::endpoint(engine.clone(), sessions))
        .route(guard::OPEN_PATH, get("ok\n"))
        .layer(DefaultBodyLimit::max(body_limit))
        .layer(axum::middleware::from_fn_with_state(Arc::new(guard), guard::check))
}
