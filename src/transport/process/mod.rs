//! Runs a program so that nothing it starts outlives the run.
//!
//! relay cannot clean up after its own SIGKILL, so a second process does the starting and the
//! stopping: the [`supervisor`], which is relay again, in a session of its own. The two share a
//! socket, the [`lifeline`]. When relay's end closes, for whatever reason, the supervisor stops the
//! program's whole [`family`] and removes the [`scratch`] folder. The program's input and output go
//! straight through pipes to relay.

mod family;
mod handle;
mod lifeline;
mod nesting;
mod platform;
mod program;
mod scratch;
mod server;
mod shutdown;
mod signals;
mod supervisor;
mod utility;

use std::io;
use std::os::fd::AsFd;
use std::path::absolute;
use std::pin::pin;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

pub use self::handle::keep_warm;
use self::handle::{Handle, Pipes};
use self::lifeline::Job;
pub use self::nesting::{depth, inherited_tools};
pub use self::platform::own_program;
use self::program::Search;
pub use self::program::{find_program, not_found};
pub use self::scratch::scratch_path;
pub use self::server::run_server;
pub use self::signals::stop_signals;
pub use self::supervisor::{SUBCOMMAND as SUPERVISOR_COMMAND, supervise};
pub use self::utility::Utility;
use super::{Sink, Watchdog};
use crate::run::{Ending, ErrorCode, Failure, ProcessPlan};

/// What a pipe usually holds.
const CHUNK: usize = 64 * 1024;

/// No pipe holds more than this, so more means a writer that could not be stopped.
const LARGEST_PIPE: usize = 1024 * 1024;

pub async fn run(
    plan: &ProcessPlan,
    mut watchdog: Watchdog<'_>,
    sink: &mut dyn Sink,
) -> Result<Ending, Failure> {
    let job = job(plan, watchdog.time_left())?;
    let (mut supervisor, Pipes { stdin, stdout, stderr }) = Handle::engage(&job, plan.tools)
        .await
        .map_err(|error| cannot_set_up(&plan.program, &error))?;
    let text = plan.stdin.as_deref().unwrap_or_default();
    // A program may echo its input, and drop at its exit what the pipe has not taken. Other runs
    // keep the usual size, as all of a user's pipes share one allowance.
    if text.len() > CHUNK / 2 {
        platform::widen_pipe(&stdout, LARGEST_PIPE);
    }
    let mut input = pin!(write_input(stdin, text));
    let mut writing = true;
    let (mut stdout, mut stderr) = (Output::new(stdout), Output::new(stderr));
    let (control, mut stopped_for) = (watchdog.control(), None);

    let report = loop {
        tokio::select! {
            () = &mut input, if writing => writing = false,
            Some(bytes) = control.when_unpaused(stdout.next()) => watchdog.output(|| sink.stdout(bytes)),
            Some(bytes) = control.when_unpaused(stderr.next()) => watchdog.output(|| sink.stderr(bytes)),
            reason = watchdog.alarm(), if stopped_for.is_none() => {
                // If relay was suspended, the silence may have been its own.
                if matches!(reason, Ending::IdleLimit(_)) && (stdout.is_ready() || stderr.is_ready()) {
                    watchdog.reset_idle();
                    continue;
                }
                stopped_for = Some(reason);
                supervisor.stop().await;
            }
            report = supervisor.report() => break report,
        }
    };
    let ending = match report {
        Some(report) => {
            supervisor.release(&report);
            if !report.leftovers.is_empty() {
                sink.leftovers(&report.leftovers);
            }
            report.ending?
        }
        None => {
            supervisor.take_over(&job).await;
            stopped_for.take().unwrap_or_else(supervisor_lost)
        }
    };
    stdout.drain(|bytes| watchdog.output(|| sink.stdout(bytes)));
    stderr.drain(|bytes| watchdog.output(|| sink.stderr(bytes)));

    Ok(match (ending, stopped_for) {
        _ if watchdog.is_aborted() => Ending::Aborted,
        (Ending::Cancelled | Ending::WallLimit(_), Some(reason)) => reason,
        (Ending::WallLimit(_), None) => watchdog.at_wall_limit(),
        // A program that ended by itself just before a limit keeps its own ending.
        (ending, _) => ending,
    })
}

fn cannot_set_up(program: &str, error: &io::Error) -> Failure {
    let message = format!("could not set up the process for `{program}`: {error}");
    Failure::new(ErrorCode::Unavailable, message)
}

fn supervisor_lost() -> Ending {
    Ending::Broken("its supervisor was killed".into())
}

fn job(plan: &ProcessPlan, time_left: Option<Duration>) -> Result<Job<'_>, Failure> {
    let search = Search::from_env();
    let program = search.find(&plan.program).ok_or_else(|| program::not_found(&plan.program))?;
    let workdir = absolute(&plan.workdir).ok().filter(|path| path.is_dir()).ok_or_else(|| {
        let message = format!("the workdir {} is not a folder", plan.workdir.display());
        Failure::new(ErrorCode::WorkdirNotFound, message)
    })?;

    let mut env = vec![("PATH".into(), search.path_for(&program))];
    env.extend(plan.env.iter().map(|(name, value)| (name.clone(), value.into())));
    env.extend([
        ("PWD".into(), workdir.clone().into()),
        (nesting::DEPTH.into(), depth().saturating_add(1).to_string().into()),
    ]);
    env.extend(plan.tools.map(|tools| (nesting::TOOLS.into(), tools.to_string().into())));
    Ok(Job {
        program: program.path.into(),
        args: plan.args.iter().map(Into::into).collect(),
        unset_env: plan.unset_env.as_slice().into(),
        env,
        workdir: workdir.into(),
        scratch: plan.scratch.clone().map(Into::into),
        files: plan.files.as_slice().into(),
        lease: plan.lease.clone().map(Into::into),
        time_left,
    })
}

async fn write_input(mut stdin: pipe::Sender, text: &str) {
    // A program may close its stdin early; what it then prints tells how it fared.
    let _: io::Result<()> = stdin.write_all(text.as_bytes()).await;
}

/// The program's stdout or stderr.
struct Output {
    pipe: Option<pipe::Receiver>,
    buffer: Vec<u8>,
}

impl Output {
    fn new(pipe: pipe::Receiver) -> Self {
        Self { pipe: Some(pipe), buffer: Vec::with_capacity(CHUNK) }
    }

    /// Cancel safe.
    async fn next(&mut self) -> Option<&[u8]> {
        self.buffer.clear();
        if let Ok(1..) = self.pipe.as_mut()?.read_buf(&mut self.buffer).await {
            return Some(&self.buffer);
        }
        self.pipe = None;
        None
    }

    /// Whether [`Self::next`] has something to report.
    fn is_ready(&self) -> bool {
        self.pipe.as_ref().is_some_and(|pipe| {
            poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
        })
    }

    /// Hands over what is left in the pipe, without waiting for its end.
    fn drain(mut self, mut deliver: impl FnMut(&[u8])) {
        let Some(pipe) = self.pipe else { return };
        self.buffer.resize(CHUNK, 0);
        let mut drained = 0;
        // The system is asked directly, as the runtime may not yet have heard of the last bytes.
        while drained < LARGEST_PIPE
            && let Ok(len @ 1..) = nix::unistd::read(&pipe, &mut self.buffer)
        {
            deliver(&self.buffer[..len]);
            drained += len;
        }
    }
}
