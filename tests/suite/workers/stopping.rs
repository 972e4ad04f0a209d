//! Queues, cancels, time limits and kills.

use nix::sys::signal::Signal;

use super::{Pair, assert_fails};
use crate::support::fixtures::workers::stopping::{HALFWAY, QUEUE};
use crate::support::{Run, agent, wait_until};

#[test]
fn a_launcher_that_never_starts_the_worker_is_given_up_on() {
    let pair = Pair::new();
    pair.set_launcher(QUEUE);
    pair.near
        .write_config("launchers.d/brief.toml", "extends = 'far'\nworker.start_timeout_ms = 200");
    let finished = agent::command(&pair.near, "Work").arg("--on=brief").run();
    assert_fails(&finished, "TIMEOUT", "no worker answered on `brief` within 200ms");
    assert_eq!(pair.jobs("stopped").len(), 1);
}

#[test]
fn a_cancel_stops_the_agent_and_keeps_its_changes() {
    let pair = Pair::new();
    let running = pair.command(HALFWAY, &[]).start();
    pair.far.await_signal("edited");
    wait_until("its progress is shown", || {
        agent::last_run(&pair.near)["meta"]["activity"] == "Editing"
    });
    pair.near.relay(["runs", "cancel", "last"]).success();
    assert_eq!(running.wait().json()["status"], "cancelled");
    pair.wait_until_idle();
    assert_eq!(pair.near.read("src/a"), "old\n");
    pair.near.relay(["runs", "apply"]).success();
    assert_eq!(pair.near.read("src/a"), "half\n");
}

#[test]
fn a_cancel_takes_a_run_out_of_the_queue() {
    let pair = Pair::new();
    pair.set_launcher(QUEUE);
    let running = pair.command("Work", &[]).start();
    pair.near.await_signal("queued");
    running.signal(Signal::SIGINT);
    assert_eq!(running.wait().json()["status"], "cancelled");
    assert_eq!(pair.jobs("stopped"), pair.jobs("launched"));
}

#[test]
fn the_time_limit_holds_there() {
    let pair = Pair::new();
    let outcome = pair.run("hang", &["--timeout=1s"]).json();
    assert_eq!(outcome["status"], "timeout", "{outcome:#}");
    pair.wait_until_idle();
}
