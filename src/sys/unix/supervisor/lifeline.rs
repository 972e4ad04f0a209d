//! What relay and a supervisor say to each other: a spec one way, then a report the other.
//!
//! Each is a line of JSON. A spec is preceded by one byte, which carries the program's standard
//! streams and gives the protocol's version, since an update may replace the binary under a
//! running relay. The end of the stream asks the supervisor to stop everything.

use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::Serialize;
use tokio::io::{AsyncWriteExt, Interest};

use crate::sys::supervisor::{ExitReport, ProgramSpec};
use crate::sys::unix::pipe::Streams;

const VERSION: u8 = 1;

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
