//! `relay runs wait` prints and exits as `relay run` would have.

use nix::sys::signal::Signal;
use serde_json::Value;

use super::wait_for_activity;
use crate::support::{Run, agent, wait_until};

#[test]
fn ctrl_c_ends_only_the_waiting() {
    let sandbox = agent::sandbox();
    let task = "tool a bash first; await left; tool b bash second; await go; say done";
    let id = agent::detach(&sandbox, task, &[]);
    let [leaving, staying] = [(); 2].map(|()| sandbox.relay_command(["runs", "wait"]).start());
    wait_until("the waiter follows it", || leaving.stderr_so_far().contains("first"));

    leaving.signal(Signal::SIGINT);

    assert_ne!(leaving.wait().code, Some(0));
    sandbox.signal("left");
    wait_for_activity(&sandbox, &id, "second");
    sandbox.signal("go");
    assert_eq!(staying.wait().success().stdout, "done\n");
}

#[test]
fn a_run_that_is_not_detached_or_has_ended_can_be_waited_for_too() {
    let sandbox = agent::sandbox();
    let run = agent::start(&sandbox, "tool a bash first; await go; say done", |_| true);
    let waiting = sandbox.relay_command(["runs", "wait", "--json"]).start();
    wait_until("the waiter follows it", || waiting.stderr_so_far().contains("first"));
    sandbox.signal("go");

    let result: Value = run.wait().success().json();
    assert_eq!(waiting.wait().success().json(), result);
    assert_eq!(agent::wait(&sandbox, "last").success().json(), result);
    agent::wait(&sandbox, "nothing").exits_with(2);
}
