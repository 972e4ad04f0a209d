//! MCP over stdio, one message or batch a line. rmcp's own transport takes no batch, and drops a
//! line that it cannot read, for whose answer the client then waits forever.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::SinkExt;
use parking_lot::{Mutex, MutexGuard};
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ProtocolVersion, ServerJsonRpcMessage,
};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::transport::io::{StdioReader, StdioWriter, stdio_pipes};
use rmcp::{RoleServer, ServiceExt};
use serde::Serialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedWrite, LinesCodec};
use tokio_util::sync::CancellationToken;

use super::McpServer;
use super::batches::{Batch, Batches};
use super::message::{Incoming, Refusal};
use crate::engine::Engine;

/// Well above `limits.input_bytes`, so that too long a task gets an answer that says so.
const LONGEST_MESSAGE: usize = 64 << 20;
/// How much of each end of a longer line is searched for its id.
const KEPT_END: usize = 4096;
const GRACE_PERIOD: Duration = Duration::from_secs(1);

/// Serves one client until it closes stdin or `stop` resolves, and then cancels every run.
pub async fn serve_stdio(engine: Engine, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    // rmcp lets calls go on for seconds after the end of input. Their runs must stop at once.
    let closed = CancellationToken::new();
    let transport = Stdio::open(closed.clone());
    let mut session = std::pin::pin!(async {
        match (McpServer { engine: engine.clone() }).serve(transport).await {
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
        let _ = tokio::time::timeout(GRACE_PERIOD, session).await;
    }
    ended
}

struct Stdio {
    /// Filled by a task of its own, since rmcp may drop a `receive` at any point.
    inbox: mpsc::Receiver<ClientJsonRpcMessage>,
    output: Arc<Output>,
    closed: CancellationToken,
}

struct Output {
    /// A line is buffered whole, so a write that is dropped leaves no half of one.
    lines: tokio::sync::Mutex<FramedWrite<StdioWriter, LinesCodec>>,
    batches: Mutex<Batches>,
}

impl Stdio {
    fn open(closed: CancellationToken) -> Self {
        let (stdin, stdout) = stdio_pipes();
        let lines = FramedWrite::new(stdout, LinesCodec::new()).into();
        let output = Arc::new(Output { lines, batches: Mutex::default() });
        let (sender, inbox) = mpsc::channel(1);
        let reading = read_messages(BufReader::new(stdin), sender, Arc::clone(&output));
        tokio::spawn(async {
            if let Err(error) = reading.await {
                tracing::error!("the connection to the client is broken: {error}");
            }
        });
        Self { inbox, output, closed }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let output = Arc::clone(&self.output);
        async move {
            let id = match &message {
                ServerJsonRpcMessage::Response(response) => Some(&response.id),
                ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
                _ => None,
            };
            let Some(id) = id.filter(|id| output.batches().awaits(id)) else {
                return output.write(Some(message)).await;
            };
            let reply = output.batches().settle(id, Some(json!(message)));
            output.write(reply).await
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.inbox.recv().await;
        if message.is_none() {
            self.closed.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        let flush = async { SinkExt::<String>::flush(&mut *self.output.lines.lock().await).await };
        tokio::time::timeout(GRACE_PERIOD, flush).await?.map_err(io::Error::other)
    }
}

impl Output {
    fn batches(&self) -> MutexGuard<'_, Batches> {
        self.batches.lock()
    }

    async fn write(&self, message: Option<impl Serialize>) -> io::Result<()> {
        let Some(message) = message else { return Ok(()) };
        let line = serde_json::to_string(&message)?;
        self.lines.lock().await.send(line).await.map_err(io::Error::other)
    }
}

/// Hands rmcp each message that it can serve, and answers the rest.
async fn read_messages(
    mut stdin: BufReader<StdioReader>,
    inbox: mpsc::Sender<ClientJsonRpcMessage>,
    output: Arc<Output>,
) -> io::Result<()> {
    let mut revision = ProtocolVersion::V_2026_07_28;
    while let Some(incoming) = read_line(&mut stdin, &revision).await? {
        let (messages, reply) = match incoming {
            Incoming::One(Ok(message)) => (Vec::from_iter(message), None),
            Incoming::One(Err(refusal)) => (Vec::new(), Some(refusal.response(&revision))),
            Incoming::Batch(readings) => {
                let (mut messages, mut batch) = (Vec::new(), Batch::default());
                for reading in readings {
                    if let Ok(Some(ClientJsonRpcMessage::Request(request))) = &reading {
                        batch.awaited.push(request.id.clone());
                    }
                    match reading {
                        Ok(message) => messages.extend(message),
                        Err(refusal) => batch.responses.push(refusal.response(&revision)),
                    }
                }
                (messages, output.batches().add(batch))
            }
        };
        output.write(reply).await?;
        for message in messages {
            if let ClientJsonRpcMessage::Request(sent) = &message
                && let ClientRequest::InitializeRequest(initialize) = &sent.request
            {
                revision = initialize.params.protocol_version.clone();
            }
            if let ClientJsonRpcMessage::Notification(sent) = &message
                && let ClientNotification::CancelledNotification(cancel) = &sent.notification
                && let Some(id) = &cancel.params.request_id
            {
                let reply = output.batches().settle(id, None);
                output.write(reply).await?;
            }
            if inbox.send(message).await.is_err() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// `None` at the end of input.
async fn read_line(
    stdin: &mut BufReader<StdioReader>,
    revision: &ProtocolVersion,
) -> io::Result<Option<Incoming>> {
    let mut read_up_to = async |limit: usize, line: &mut Vec<u8>| {
        (&mut *stdin).take(limit as u64).read_until(b'\n', line).await
    };
    let mut line = Vec::new();
    if read_up_to(LONGEST_MESSAGE, &mut line).await? < LONGEST_MESSAGE || line.ends_with(b"\n") {
        return Ok((!line.is_empty()).then(|| Incoming::read(&line, revision)));
    }
    tracing::error!("a message of more than {LONGEST_MESSAGE} bytes is refused");
    let start = line[..KEPT_END].to_vec();
    loop {
        line.drain(..line.len().saturating_sub(KEPT_END));
        if read_up_to(LONGEST_MESSAGE - KEPT_END, &mut line).await? == 0 || line.ends_with(b"\n") {
            let end = &line[line.len().saturating_sub(KEPT_END)..];
            return Ok(Some(Incoming::One(Err(Refusal::too_long(&start, end, LONGEST_MESSAGE)))));
        }
    }
}
