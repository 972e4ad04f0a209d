//! The pipes to a supervised program. There is no such program, so none of these can be made.

use std::convert::Infallible;
use std::io::{self, PipeReader, PipeWriter};

use tokio::io::{AsyncRead, AsyncWrite};

use super::supervisor::no_supervisor;

pub const CAPACITY: usize = 64 * 1024;

pub struct Streams(Infallible);

pub struct Pipes {
    pub stdin: Writer,
    pub stdout: Reader,
    pub stderr: Reader,
}

impl Streams {
    pub fn blocking() -> io::Result<(Self, PipeWriter, PipeReader)> {
        no_supervisor()
    }
}

pub struct Writer(Infallible);

impl Writer {
    pub async fn write_all(&mut self, _bytes: &[u8]) -> io::Result<()> {
        match self.0 {}
    }

    pub fn into_stream(self) -> impl AsyncWrite + Unpin + Send {
        tokio::io::sink()
    }
}

pub struct Reader(Infallible);

impl Reader {
    pub fn widen(&self) {
        match self.0 {}
    }

    pub async fn next(&mut self) -> Option<&[u8]> {
        match self.0 {}
    }

    pub fn into_stream(self) -> impl AsyncRead + Unpin + Send {
        tokio::io::empty()
    }

    pub fn is_ready(&self) -> bool {
        match self.0 {}
    }

    pub fn drain(self, _deliver: impl FnMut(&[u8])) {
        match self.0 {}
    }
}
