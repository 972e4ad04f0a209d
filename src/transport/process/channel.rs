//! A supervised program that relay talks to both ways, such as one that leads to another machine.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::utility::collect;
use super::{cannot_set_up, spec, supervisor_lost};
use crate::run::{Ending, Failure, ProcessPlan, Secrets, Tail};
use crate::sys::pipe::{Pipes, Reader};
use crate::sys::supervisor::{Handle, ProgramSpec};

const TIME_TO_STOP: Duration = Duration::from_secs(20);
const KEPT_BYTES: usize = 2 << 10;

/// Only a process that could not be stopped keeps stderr open for longer.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// Dropping it ends the program and runs its stop command, and so does relay's death.
pub struct Channel<'p> {
    spec: ProgramSpec<'p>,
    supervisor: Handle,
    stderr: JoinHandle<String>,
}

pub struct Closed {
    /// An error means that the program could not be started.
    pub ending: Result<Ending, Failure>,
    /// The end of it, with the secrets masked.
    pub stderr: String,
}

impl<'p> Channel<'p> {
    /// Also gives the program's stdout and stdin. `stop` is run afterwards unless it exits with 0.
    pub async fn open(
        plan: &'p ProcessPlan,
        stop: Option<&'p ProcessPlan>,
        secrets: Secrets,
    ) -> Result<
        (Self, impl AsyncRead + Unpin + Send + use<>, impl AsyncWrite + Unpin + Send + use<>),
        Failure,
    > {
        let start = spec(plan, None)?;
        let stop = stop.map(|stop| spec(stop, Some(TIME_TO_STOP))).transpose()?.map(Box::new);
        let spec = ProgramSpec { stop, ..start };
        let launched = Handle::launch(&spec, plan.tools).await;
        let (supervisor, Pipes { stdin, stdout, stderr }) =
            launched.map_err(|error| cannot_set_up(&plan.program, &error))?;
        let stderr = tokio::spawn(read_tail(stderr, secrets));
        Ok((Self { spec, supervisor, stderr }, stdout.into_stream(), stdin.into_stream()))
    }

    /// Gives the program this long to end by itself. Afterwards nothing that it started is left.
    pub async fn close(self, grace: Duration) -> Closed {
        let Self { spec, mut supervisor, stderr } = self;
        let report = match timeout(grace, supervisor.report()).await {
            Ok(report) => report,
            Err(_) => {
                supervisor.stop().await;
                supervisor.report().await
            }
        };
        let ending = match report {
            Some(report) => report.ending,
            None => {
                supervisor.take_over(&spec).await;
                if let Some(stop) = &spec.stop {
                    let _ = collect(stop, None, (None, None), std::future::pending()).await;
                }
                Ok(supervisor_lost())
            }
        };
        let stderr = timeout(DRAIN_TIMEOUT, stderr).await.ok().and_then(Result::ok);
        Closed { ending, stderr: stderr.unwrap_or_default() }
    }
}

async fn read_tail(mut stream: Reader, secrets: Secrets) -> String {
    let (mut masked, mut tail) = (secrets.stream(), Tail::new(KEPT_BYTES));
    while let Some(bytes) = stream.next().await {
        tail.push(&masked.push(bytes));
    }
    tail.push(&masked.finish());
    tail.text()
}
