//! Carries out a plan: starts a process or sends a request, and feeds what comes back to a sink.

mod http;
mod process;
mod watchdog;

use tokio_util::sync::CancellationToken;

pub use self::http::{describe, http_client, reachable};
pub use self::process::{
    SUPERVISOR_COMMAND, Utility, depth, find_program, inherited_tools, keep_warm, not_found,
    own_program, run_server, scratch_path, stop_signals, supervise,
};
use self::watchdog::Watchdog;
pub use self::watchdog::{FOREVER, Limits};
use crate::job::{Ending, Failure, Flow, Plan};

/// Takes a backend's output as it arrives. After [`Flow::Abort`] it is not called again.
pub trait Sink: Send {
    /// Called once, before the body of the HTTP response that is kept.
    fn status(&mut self, status: u16);
    /// A process's stdout or a response's body.
    fn stdout(&mut self, bytes: &[u8]) -> Flow;
    fn stderr(&mut self, bytes: &[u8]) -> Flow;

    /// What an error response would come to if it were kept, which tells whether to ask again.
    fn diagnose(&self, _status: u16, _body: &[u8]) -> Option<Failure> {
        None
    }

    /// Names the programs that a process left running when it exited, and that were stopped.
    fn leftovers(&mut self, _names: &[String]) {}
}

/// Runs the backend to its end, by which time its processes and its scratch folder are gone.
/// Dropping the future clears them away too. An error means that nothing was started.
pub async fn run(
    plan: &Plan,
    limits: Limits,
    cancel: &CancellationToken,
    sink: &mut impl Sink,
) -> Result<Ending, Failure> {
    if cancel.is_cancelled() {
        return Ok(Ending::Cancelled);
    }
    let watchdog = Watchdog::start(limits, cancel);
    match plan {
        // Boxed, or every HTTP request would carry this larger future around.
        Plan::Cli(plan) => Box::pin(process::run(plan, watchdog, sink)).await,
        Plan::Http(plan) => http::run(plan, watchdog, sink).await,
    }
}
