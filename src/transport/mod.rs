//! Carries out a plan: starts a process or sends a request, and feeds what comes back to a sink.

mod control;
mod http;
mod process;
mod watchdog;

use std::task::{Context, Poll};

use futures::future::BoxFuture;

pub use self::control::Control;
pub use self::http::{describe, http_client, reachable};
pub use self::process::nesting_env;
pub use self::process::{
    Channel, Closed, SANDBOX_VARIABLE, Utility, depth, find_program, find_program_and_path,
    inherited_tools, not_found, run_server, scratch_path,
};
use self::watchdog::Watchdog;
pub use self::watchdog::{FOREVER, Limits};
use crate::run::{Ending, Failure, Flow, Plan, Tools};
use crate::sys::supervisor;
pub use crate::sys::supervisor::{add_variables, keep_warm};

/// Takes a backend's output as it arrives. After [`Flow::Abort`] it is not called again.
pub trait Sink: Send {
    /// This is called once, before the body of the HTTP response that is kept.
    fn status(&mut self, status: u16);
    /// Takes a process's stdout or a response's body.
    fn stdout(&mut self, bytes: &[u8]) -> Flow;
    fn stderr(&mut self, bytes: &[u8]) -> Flow;

    /// Says what an error response would come to if it were kept, which tells whether to ask again.
    fn diagnose(&self, _status: u16, _body: &[u8]) -> Option<Failure> {
        None
    }

    /// Names the programs that a process left running when it exited, and that were stopped.
    fn leftovers(&mut self, _names: &[String]) {}

    /// Says what was undone or lost in a process's sandbox.
    fn warning(&mut self, _message: String) {}

    /// Gives what a process is to read after its plan's `stdin`, and `None` to close that. It is
    /// asked again after any output.
    fn poll_input(&mut self, _cx: &mut Context<'_>) -> Poll<Option<Vec<u8>>> {
        Poll::Ready(None)
    }

    /// Tells a process through its input that it is cancelled, if there is a way to.
    fn ask_to_stop(&mut self) -> bool {
        false
    }
}

/// Carries out plans. The engine knows of processes and HTTP only through this.
pub trait Backend: Send + Sync {
    /// Says that a program with these tools is likely to be run soon.
    fn warm_up(&self, _tools: Tools) {}

    /// Runs the backend to its end, by which time its processes and its scratch folder are gone.
    /// Dropping the future clears them away too. An error means that nothing was started.
    fn run<'a>(
        &'a self,
        plan: &'a Plan,
        limits: Limits,
        control: &'a Control,
        sink: &'a mut dyn Sink,
    ) -> BoxFuture<'a, Result<Ending, Failure>>;
}

/// Starts real programs, and sends real requests.
pub struct Native;

impl Backend for Native {
    fn warm_up(&self, tools: Tools) {
        supervisor::warm_up(tools);
    }

    fn run<'a>(
        &'a self,
        plan: &'a Plan,
        limits: Limits,
        control: &'a Control,
        sink: &'a mut dyn Sink,
    ) -> BoxFuture<'a, Result<Ending, Failure>> {
        let watchdog = Watchdog::start(limits, control);
        match plan {
            _ if control.is_cancelled() => Box::pin(async { Ok(Ending::Cancelled) }),
            Plan::Cli(process) | Plan::Acp { process, .. } => {
                Box::pin(process::run(process, watchdog.with_startup(process.startup), sink))
            }
            Plan::Http(plan) => Box::pin(http::run(plan, watchdog, sink)),
        }
    }
}
