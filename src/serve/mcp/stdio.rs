use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, ReadBuf};
use tokio_util::sync::CancellationToken;

use super::McpServer;
use crate::engine::Engine;

/// Well above `limits.input_bytes`, so that too long a task gets an answer that says so.
const LONGEST_MESSAGE: usize = 64 << 20;
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Serves one client until it closes stdin or `stop` resolves, and then cancels every run.
pub async fn serve_stdio(engine: Engine, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
    let closed = CancellationToken::new();
    let stdin = NoticeEnd { inner: stdin, closed: closed.clone() };
    let transport =
        AsyncRwTransport::new_server(stdin, stdout).with_max_line_length(LONGEST_MESSAGE);
    let mut session = std::pin::pin!(async {
        match McpServer::new(engine.clone()).serve(transport).await {
            Ok(session) => session.waiting().await.map(drop).map_err(anyhow::Error::from),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    });
    let (ended, is_draining) = tokio::select! {
        ended = &mut session => (ended, false),
        () = closed.cancelled() => (Ok(()), true),
        () = stop => (Ok(()), false),
    };
    engine.shut_down().await;
    if is_draining {
        // A client that has only closed stdin may still read the answers that are on their way.
        let _ = tokio::time::timeout(LAST_WORDS, session).await;
    }
    ended
}

/// rmcp lets calls go on for seconds after the end of input. Their runs must stop at once.
struct NoticeEnd<R> {
    inner: R,
    closed: CancellationToken,
}

impl<R: AsyncRead + Unpin> AsyncRead for NoticeEnd<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let result = ready!(Pin::new(&mut self.inner).poll_read(context, buffer));
        if room > 0 && buffer.remaining() == room {
            self.closed.cancel();
        }
        Poll::Ready(result)
    }
}
