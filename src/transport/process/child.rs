//! A supervised program, and the loop that reads its output until it has ended.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::future::Fuse;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::run::{Ending, Failure, Tools};
use crate::sys::pipe::{Pipes, Reader, Writer};
use crate::sys::supervisor::{Handle, ProgramSpec};
use crate::transport::{Sink, Watchdog};

/// How long a program that has been asked to stop gets to save its session and exit.
const TIME_TO_OBEY: Duration = Duration::from_secs(2);

/// Dropping it stops the program and all that it started.
pub struct Child<'a> {
    spec: &'a ProgramSpec<'a>,
    supervisor: Handle,
    stdout: Reader,
    stderr: Reader,
}

impl<'a> Child<'a> {
    /// Starts the program, and gives its stdin. A relay below it may grant at most `tools`.
    pub async fn spawn(
        spec: &'a ProgramSpec<'a>,
        tools: Option<Tools>,
    ) -> io::Result<(Self, Writer)> {
        let (supervisor, Pipes { stdin, stdout, stderr }) = Handle::launch(spec, tools).await?;
        Ok((Self { spec, supervisor, stdout, stderr }, stdin))
    }

    pub fn widen_stdout(&self) {
        self.stdout.widen();
    }

    /// Drives `input` and feeds the sink, until the program and all that it started are gone.
    /// What the sink has to say goes to `more`, for `input` to write.
    pub async fn pump(
        self,
        input: impl Future<Output = ()>,
        mut more: Option<mpsc::Sender<Vec<u8>>>,
        mut watchdog: Watchdog<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Ending, Failure> {
        let Self { spec, mut supervisor, mut stdout, mut stderr } = self;
        let (mut input, mut writing) = (pin!(input), true);
        let (control, mut stopped_for) = (watchdog.control(), None);
        let (mut grace, mut was_asked) = (pin!(Fuse::terminated()), false);

        let report = loop {
            tokio::select! {
                () = &mut input, if writing => writing = false,
                passed = pass_input(sink, more.as_ref()), if more.is_some() => more = passed.and(more),
                Some(bytes) = control.when_unpaused(stdout.next()) => watchdog.output(|| sink.stdout(bytes)),
                Some(bytes) = control.when_unpaused(stderr.next()) => watchdog.output(|| sink.stderr(bytes)),
                reason = watchdog.alarm(), if stopped_for.is_none() => {
                    // If relay was suspended, the silence may have been its own.
                    if matches!(reason, Ending::IdleLimit(_)) && (stdout.is_ready() || stderr.is_ready()) {
                        watchdog.reset_idle();
                        continue;
                    }
                    was_asked = reason == Ending::Cancelled && sink.ask_to_stop();
                    stopped_for = Some(reason);
                    if was_asked {
                        grace.set(sleep(TIME_TO_OBEY).fuse());
                    } else {
                        supervisor.stop().await;
                    }
                }
                () = &mut grace => supervisor.stop().await,
                report = supervisor.report() => break report,
            }
        };
        let ending = match report {
            Some(report) => {
                supervisor.release(&report);
                if !report.leftovers.is_empty() {
                    sink.leftovers(&report.leftovers);
                }
                report.warnings.into_iter().for_each(|message| sink.warning(message));
                report.ending?
            }
            None => {
                supervisor.take_over(spec).await;
                stopped_for.take().unwrap_or_else(super::supervisor_lost)
            }
        };
        stdout.drain(|bytes| watchdog.output(|| sink.stdout(bytes)));
        stderr.drain(|bytes| watchdog.output(|| sink.stderr(bytes)));

        Ok(match (ending, stopped_for) {
            _ if watchdog.is_aborted() => Ending::Aborted,
            _ if was_asked => Ending::Cancelled,
            (Ending::Cancelled | Ending::WallLimit(_), Some(reason)) => reason,
            (Ending::WallLimit(_), None) => watchdog.at_wall_limit(),
            // A program that ended by itself just before a limit keeps its own ending.
            (ending, _) => ending,
        })
    }
}

/// Gives `None` once the sink or the program has closed the input. Cancel safe.
async fn pass_input(sink: &mut dyn Sink, to: Option<&mpsc::Sender<Vec<u8>>>) -> Option<()> {
    let room = to?.reserve().await.ok()?;
    room.send(poll_fn(|cx| sink.poll_input(cx)).await?);
    Some(())
}
