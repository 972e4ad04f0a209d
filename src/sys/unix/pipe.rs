//! The pipes between relay and a supervised program.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio_util::either::Either;

use super::process_table;

/// A pipe usually holds this many bytes.
pub const CAPACITY: usize = 64 * 1024;

/// No pipe holds more than this, so more means a writer that could not be stopped.
const MAX_CAPACITY: usize = 1024 * 1024;

/// Hold this while making descriptors or starting a supervisor. macOS marks a descriptor
/// close-on-exec in a second step, and one that leaked in between would never be closed.
pub(super) fn lock_descriptors() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock()
}

/// The program's ends of its stdin, stdout and stderr.
pub struct Streams(pub(super) [OwnedFd; 3]);

/// relay's ends of the program's standard streams.
pub struct Pipes {
    pub stdin: Writer,
    pub stdout: Reader,
    pub stderr: Reader,
}

impl Streams {
    pub(super) fn piped() -> io::Result<(Self, Pipes)> {
        let _no_leaks = lock_descriptors();
        let (their_stdin, stdin) = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        let ours = Pipes {
            stdin: Writer(pipe::Sender::from_owned_fd(stdin.into())?),
            stdout: Reader::new(stdout)?,
            stderr: Reader::new(stderr)?,
        };
        Ok((Self([their_stdin.into(), their_stdout.into(), their_stderr.into()]), ours))
    }

    pub(super) fn null() -> io::Result<Self> {
        let open = || File::options().read(true).write(true).open("/dev/null").map(OwnedFd::from);
        Ok(Self([open()?, open()?, open()?]))
    }

    /// Gives blocking pipes for stdin and stdout. The program shares relay's stderr.
    pub fn blocking() -> io::Result<(Self, PipeWriter, PipeReader)> {
        let _no_leaks = lock_descriptors();
        let (their_stdin, stdin) = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;
        let stderr = io::stderr().as_fd().try_clone_to_owned()?;
        Ok((Self([their_stdin.into(), their_stdout.into(), stderr]), stdin, stdout))
    }
}

/// Writes to the program's stdin, and closes it when dropped.
pub struct Writer(pipe::Sender);

impl Writer {
    pub async fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).await
    }

    pub fn into_stream(self) -> impl AsyncWrite + Unpin + Send {
        self.0
    }
}

/// Reads the program's stdout or stderr.
pub struct Reader {
    pipe: Option<pipe::Receiver>,
    buffer: Vec<u8>,
}

impl Reader {
    fn new(pipe: PipeReader) -> io::Result<Self> {
        let pipe = pipe::Receiver::from_owned_fd(pipe.into())?;
        Ok(Self { pipe: Some(pipe), buffer: Vec::with_capacity(CAPACITY) })
    }

    /// Makes the pipe as large as the system allows. All of a user's pipes share one allowance.
    pub fn widen(&self) {
        if let Some(pipe) = &self.pipe {
            process_table::widen_pipe(pipe, MAX_CAPACITY);
        }
    }

    /// Returns the next bytes, or `None` at the end. It is cancel safe.
    pub async fn next(&mut self) -> Option<&[u8]> {
        self.buffer.clear();
        if let Ok(1..) = self.pipe.as_mut()?.read_buf(&mut self.buffer).await {
            return Some(&self.buffer);
        }
        self.pipe = None;
        None
    }

    pub fn into_stream(self) -> impl AsyncRead + Unpin + Send {
        self.pipe.map_or(Either::Right(tokio::io::empty()), Either::Left)
    }

    /// Whether [`Self::next`] has something to report.
    pub fn is_ready(&self) -> bool {
        self.pipe.as_ref().is_some_and(|pipe| {
            poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
        })
    }

    /// Hands over what is left in the pipe, without waiting for its end.
    pub fn drain(self, mut deliver: impl FnMut(&[u8])) {
        let Some(pipe) = self.pipe else { return };
        let (mut buffer, mut drained) = ([0; 4096], 0);
        // The system is asked directly, as the runtime may not yet have heard of the last bytes.
        while drained < MAX_CAPACITY
            && let Ok(len @ 1..) = nix::unistd::read(&pipe, &mut buffer)
        {
            deliver(&buffer[..len]);
            drained += len;
        }
    }
}
