//! Runs a program on streams of the caller's, as a recorded server is run.

use std::ffi::{OsStr, OsString};
use std::io;

use tokio_util::sync::CancellationToken;

use super::{cannot_set_up, supervisor_lost};
use crate::run::{Ending, Failure};
use crate::sys::pipe::Streams;
use crate::sys::supervisor::{Handle, ProgramSpec};

/// Runs it with relay's own environment and folder, until it exits or `stop` is cancelled. By then
/// nothing that it started is left.
pub async fn run_server(
    program: &OsStr,
    args: &[OsString],
    streams: Streams,
    stop: &CancellationToken,
) -> Result<Ending, Failure> {
    let failure = |error: io::Error| cannot_set_up(&program.to_string_lossy(), &error);
    let spec = ProgramSpec {
        program: program.into(),
        args: args.into(),
        unset_env: Vec::new().into(),
        env: Vec::new(),
        workdir: std::env::current_dir().map_err(failure)?.into(),
        scratch: None,
        files: Vec::new().into(),
        lease: None,
        enclosure: None,
        time_left: None,
        stop: None,
    };
    let mut supervisor = Handle::launch_server(&spec, streams).await.map_err(failure)?;
    let report = match stop.run_until_cancelled(supervisor.report()).await {
        Some(report) => report,
        None => {
            supervisor.stop().await;
            supervisor.report().await
        }
    };
    match report {
        Some(report) => report.ending,
        None => {
            supervisor.take_over(&spec).await;
            Ok(supervisor_lost())
        }
    }
}
