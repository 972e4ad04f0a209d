//! Runs and batches that belong to a worker, and outlive the relay that started them.

mod batches;
mod hosts;
mod starting;
mod stopping;
mod waiting;

use nix::sys::signal::{Signal, kill};

use crate::support::{Sandbox, agent, wait_until};

#[track_caller]
fn signal_worker(sandbox: &Sandbox, signal: Signal) {
    let [worker] = sandbox.workers()[..] else { panic!("in {:#?}", sandbox.processes()) };
    kill(worker, signal).unwrap();
}

/// A run's owner stores its activity and looks for a cancel in the same step.
#[track_caller]
fn wait_for_activity(sandbox: &Sandbox, run: &str, activity: &str) {
    wait_until(&format!("the run is at `{activity}`"), || {
        let shown = agent::show(sandbox, run);
        assert_eq!(shown["status"], "running");
        shown["meta"]["activity"].to_string().contains(activity)
    });
}
