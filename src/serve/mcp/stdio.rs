use std::borrow::Cow;
use std::io;
use std::mem::take;
use std::task::Poll;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, stream};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::McpServer;
use crate::engine::Engine;
use crate::job::text;

/// Well above `limits.input_bytes`, so that too long a task gets an answer that says so.
const LONGEST_MESSAGE: usize = 64 << 20;
const LONGEST_MENDED: usize = 4 << 20;
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Serves one client until it closes stdin or `stop` resolves, and then cancels every run.
pub async fn serve_stdio(engine: Engine, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
    let closed = CancellationToken::new();
    // rmcp lets calls go on for seconds after the end of input. Their runs must stop at once.
    let at_end = closed.clone();
    let notice_end = stream::poll_fn(move |_| {
        at_end.cancel();
        Poll::Ready(None)
    });
    let stdin = StreamReader::new(FramedRead::new(stdin, Mender::default()).chain(notice_end));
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

/// rmcp drops a message with broken text in it, and the client would wait for its answer forever.
#[derive(Default)]
struct Mender {
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// Whether the line is too long to hold twice, and goes through as it comes.
    passes: bool,
}

impl Decoder for Mender {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        if let Some(end) = buffer[self.searched..].iter().position(|byte| *byte == b'\n') {
            let line = buffer.split_to(self.searched + end + 1).freeze();
            return Ok(Some(match (take(self).passes, text::mend_json(&line)) {
                (false, Cow::Owned(mended)) => mended.into(),
                _ => line,
            }));
        }
        self.passes |= buffer.len() > LONGEST_MENDED;
        let part = (self.passes && !buffer.is_empty()).then(|| buffer.split().freeze());
        self.searched = buffer.len();
        Ok(part)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        // A message without its line end is none to rmcp either.
        self.decode(buffer)
    }
}
