//! Carries frames both ways, and notices when the other side has gone.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{SetOnce, mpsc};
use tokio::time::timeout;
use tokio_util::codec::{AnyDelimiterCodec, Decoder};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::fault::Fault;
use super::frame::{Frame, LARGEST};

const HEARTBEAT: Duration = Duration::from_secs(5);
pub const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// Past this many frames in either direction, the side that is ahead waits.
const BACKLOG: usize = 8;
const READ_BYTES: usize = 64 << 10;

/// Dropping it closes both streams.
pub struct Link {
    incoming: mpsc::Receiver<Result<Frame, Fault>>,
    outgoing: mpsc::Sender<Vec<u8>>,
    /// Is cancelled once nothing more will be read.
    ended: CancellationToken,
    _reader: AbortOnDropHandle<()>,
    writer: AbortOnDropHandle<()>,
}

impl Link {
    /// Until the first frame has come, nothing is sent unasked and silence means nothing.
    pub fn new(
        input: impl AsyncRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
    ) -> Self {
        let (arrived, incoming) = mpsc::channel(BACKLOG);
        let (outgoing, leaving) = mpsc::channel(BACKLOG);
        let is_open = Arc::new(SetOnce::new());
        let opened = Arc::clone(&is_open);
        let ended = CancellationToken::new();
        let end = ended.clone().drop_guard();
        let reader = tokio::spawn(async move {
            let Err(fault) = read(input, &arrived, &opened).await;
            drop(end);
            let _ = arrived.send(Err(fault)).await;
        });
        // The reader finds out why the other side no longer listens.
        let writer = tokio::spawn(async move { _ = write(output, leaving, &is_open).await });
        let [_reader, writer] = [reader, writer].map(AbortOnDropHandle::new);
        Self { incoming, outgoing, ended, _reader, writer }
    }

    /// It is safe to use in `select!`.
    pub async fn receive(&mut self) -> Result<Frame, Fault> {
        match self.incoming.recv().await.ok_or(Fault::Ended)?? {
            Frame::Failed(failure) => Err(Fault::Refused(failure)),
            frame => Ok(frame),
        }
    }

    /// Passes over a cancel or a message, which comes too late for whoever is only moving files.
    pub async fn receive_next_step(&mut self) -> Result<Frame, Fault> {
        loop {
            match self.receive().await? {
                Frame::Cancel | Frame::Message { .. } => {}
                frame => return Ok(frame),
            }
        }
    }

    pub async fn send(&mut self, frame: Frame) -> Result<(), Fault> {
        let line = frame.to_line()?;
        let sent = tokio::select! {
            biased;
            sent = self.outgoing.send(line) => sent.is_ok(),
            // A connection that is lost may take nothing more, and never say so.
            () = self.ended.cancelled() => false,
        };
        if sent { Ok(()) } else { Err(self.await_end().await) }
    }

    /// Drops whatever still comes, and says how that ended.
    pub async fn await_end(&mut self) -> Fault {
        loop {
            match self.receive().await {
                Ok(Frame::Bye) => return Fault::Ended,
                Ok(_) => {}
                Err(fault) => return fault,
            }
        }
    }

    /// Waits a moment for what was sent to be written.
    pub async fn close(self) {
        drop(self.outgoing);
        let _ = timeout(HEARTBEAT, self.writer).await;
    }
}

async fn read(
    mut input: impl AsyncRead + Unpin,
    arrived: &mpsc::Sender<Result<Frame, Fault>>,
    opened: &SetOnce<()>,
) -> Result<Infallible, Fault> {
    let mut lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LARGEST);
    let mut buffer = BytesMut::new();
    loop {
        buffer.reserve(READ_BYTES);
        // Each byte counts as a sign of life, as a large frame may take long on a slow line.
        let count = match timeout(LONGEST_SILENCE, input.read_buf(&mut buffer)).await {
            Ok(count) => count.unwrap_or(0),
            Err(_) if opened.initialized() => return Err(Fault::Silent),
            Err(_) => continue,
        };
        while let Some(line) = lines.decode(&mut buffer).map_err(|_| Fault::TooLarge)? {
            let frame = Frame::parse(&line)?;
            let _ = opened.set(());
            if !matches!(frame, Frame::Beat) {
                arrived.send(Ok(frame)).await.map_err(|_| Fault::Ended)?;
            }
        }
        if count == 0 {
            return Err(match Frame::parse(&buffer) {
                Err(noise @ Fault::Noise(_)) if !buffer.is_empty() => noise,
                _ => Fault::Ended,
            });
        }
    }
}

async fn write(
    mut output: impl AsyncWrite + Unpin,
    mut leaving: mpsc::Receiver<Vec<u8>>,
    opened: &SetOnce<()>,
) -> Result<(), Fault> {
    loop {
        let line = match timeout(HEARTBEAT, leaving.recv()).await {
            Ok(Some(line)) => line,
            Ok(None) => return Ok(()),
            Err(_) if opened.initialized() => Frame::Beat.to_line()?,
            Err(_) => continue,
        };
        output.write_all(&line).await?;
        output.flush().await?;
    }
}
