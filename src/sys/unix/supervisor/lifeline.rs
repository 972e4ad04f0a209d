//! What relay and a supervisor say to each other: a spec one way, then a report the other.
//!
//! Each is a line of JSON. A spec is preceded by one byte, which carries the program's standard
//! streams and gives the protocol's version, since an update may replace the binary under a
//! running relay. The end of the stream asks the supervisor to stop everything.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWriteExt, Interest};

use crate::run::{Enclosure, Ending, Failure, ScratchFile};
use crate::sys::pipe::Streams;

const VERSION: u8 = 1;

/// Says what to start. Paths are absolute, and `OsString` because JSON cannot hold every `PathBuf`.
#[derive(Serialize, Deserialize)]
pub struct ProgramSpec<'a> {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub unset_env: Cow<'a, [String]>,
    pub env: Vec<(String, OsString)>,
    pub workdir: OsString,
    pub scratch: Option<OsString>,
    pub files: Cow<'a, [ScratchFile]>,
    pub lease: Option<OsString>,
    #[serde(default)]
    pub enclosure: Option<Box<Enclosure>>,
    /// What is left of the wall limit, which has to hold also while relay is suspended.
    pub time_left: Option<Duration>,
    /// Is run afterwards unless the program exits with 0, to end what that began elsewhere.
    #[serde(default)]
    pub stop: Option<Box<Self>>,
}

impl ProgramSpec<'_> {
    pub(super) fn stop_after(&self, report: &ExitReport) -> Option<&Self> {
        let has_failed = report.ending.as_ref().is_ok_and(|it| *it != Ending::Exited(0));
        self.stop.as_deref().filter(|_| has_failed)
    }
}

/// The supervisor sends this once the program's processes and scratch folder are gone.
#[derive(Serialize, Deserialize)]
pub struct ExitReport {
    /// This is [`Ending::Cancelled`] or [`Ending::WallLimit`] if the supervisor stopped the program.
    pub ending: Result<Ending, Failure>,
    /// Whether the supervisor stays for another program.
    pub reusable: bool,
    /// The names of the programs that outlived the one it started, and had to be stopped.
    #[serde(default)]
    pub leftovers: Vec<String>,
    /// What it had to undo or could not keep for a wrapped program.
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl ExitReport {
    pub(super) fn new(ending: Result<Ending, Failure>) -> Self {
        Self { ending, reusable: false, leftovers: Vec::new(), warnings: Vec::new() }
    }
}

impl From<Failure> for ExitReport {
    fn from(failure: Failure) -> Self {
        Self::new(Err(failure))
    }
}

pub async fn send_spec(
    lifeline: &mut tokio::net::UnixStream,
    spec: &ProgramSpec<'_>,
    streams: &Streams,
) -> io::Result<()> {
    let line = to_line(spec)?;
    let (socket, streams) = (lifeline.as_raw_fd(), streams.0.each_ref().map(AsRawFd::as_raw_fd));
    let send_streams = || {
        let rights = [ControlMessage::ScmRights(&streams)];
        Ok(sendmsg::<()>(socket, &[IoSlice::new(&[VERSION])], &rights, MsgFlags::empty(), None)?)
    };
    lifeline.async_io(Interest::WRITABLE, send_streams).await?;
    lifeline.write_all(&line).await
}

/// Returns `None` once relay has closed its end.
pub fn receive_spec(lifeline: &UnixStream) -> io::Result<Option<(ProgramSpec<'static>, Streams)>> {
    let mut version = [0];
    let mut space = nix::cmsg_space!([RawFd; 3]);
    let mut buffers = [IoSliceMut::new(&mut version)];
    let message =
        recvmsg::<()>(lifeline.as_raw_fd(), &mut buffers, Some(&mut space), MsgFlags::empty())?;
    let Some(ControlMessageOwned::ScmRights(received)) = message.cmsgs()?.next() else {
        return Ok(None);
    };
    // SAFETY: the kernel has just made these descriptors, and nothing else knows of them.
    let streams: Vec<_> =
        received.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect();
    for stream in &streams {
        fcntl(stream, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }

    let mut line = Vec::new();
    BufReader::new(lifeline).read_until(b'\n', &mut line)?;
    match (version, streams.try_into().map(Streams)) {
        ([VERSION], Ok(streams)) => Ok(Some((serde_json::from_slice(&line)?, streams))),
        _ => Err(io::Error::other("relay was updated while it was running")),
    }
}

pub fn send_report(mut lifeline: &UnixStream, report: &ExitReport) -> io::Result<()> {
    lifeline.write_all(&to_line(report)?)
}

fn to_line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
