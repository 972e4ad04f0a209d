//! A supervised program, and the loop that reads its output until it has ended.

use std::io;
use std::pin::pin;

use crate::run::{Ending, Failure, Tools};
use crate::sys::pipe::{Pipes, Reader, Writer};
use crate::sys::supervisor::{Handle, ProgramSpec};
use crate::transport::{Sink, Watchdog};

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
    pub async fn pump(
        self,
        input: impl Future<Output = ()>,
        mut watchdog: Watchdog<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Ending, Failure> {
        let Self { spec, mut supervisor, mut stdout, mut stderr } = self;
        let (mut input, mut writing) = (pin!(input), true);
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
            (Ending::Cancelled | Ending::WallLimit(_), Some(reason)) => reason,
            (Ending::WallLimit(_), None) => watchdog.at_wall_limit(),
            // A program that ended by itself just before a limit keeps its own ending.
            (ending, _) => ending,
        })
    }
}
