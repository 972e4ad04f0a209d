//! The costly cases of `workers::stopping` in `tests/suite`.

use nix::sys::signal::Signal;

use crate::support::fixtures::workers::stopping::{HALFWAY, QUEUE};
use crate::support::pair::{Pair, assert_fails};
use crate::support::{Run, agent, assert_contains, wait_until};

#[test]
fn time_in_a_queue_is_shown_and_is_not_wall_time() {
    let pair = Pair::new();
    pair.set_launcher(QUEUE);
    let run = agent::detach(&pair.near, "message done", &["--on=far", "--timeout=4s"]);
    wait_until("the run has been queued for longer than its limit", || {
        let shown = agent::show(&pair.near, &run);
        shown["meta"]["activity"] == "queued on far"
            && shown["meta"]["duration_ms"].as_u64() > Some(6000)
    });
    pair.near.signal("go");
    let outcome = agent::wait(&pair.near, &run).success().json();
    assert!(outcome["meta"]["queued_ms"].as_u64() > Some(0), "{outcome:#}");
    assert_contains(pair.transcript(), "queued on far");
    assert_contains(pair.near.relay(["runs", "show"]).success().stdout, "far, queued for");
}

#[test]
fn a_kill_of_relay_leaves_nothing_running_or_queued() {
    for is_queued in [true, false] {
        let pair = Pair::new();
        pair.set_launcher(if is_queued { QUEUE } else { "exec WORKER" });
        let running = pair.command(HALFWAY, &[]).start();
        if is_queued {
            pair.near.await_signal("queued")
        } else {
            pair.far.await_signal("edited")
        }
        running.signal(Signal::SIGKILL);
        running.wait();
        pair.wait_until_idle();
        assert_eq!(pair.jobs("stopped"), pair.jobs("launched"));
        assert_eq!(pair.near.read("src/a"), "old\n");
    }
}

#[test]
fn a_worker_that_is_stopped_from_outside_is_an_error() {
    for (signal, message) in
        [(Signal::SIGTERM, "was stopped from outside"), (Signal::SIGKILL, "was lost")]
    {
        let pair = Pair::new();
        let running = pair.command(HALFWAY, &[]).start();
        pair.far.await_signal("edited");
        pair.signal_worker(signal);
        let outcome = assert_fails(&running.wait(), "INCOMPLETE", message);
        assert_eq!(outcome["meta"]["patch_file"].is_string(), signal == Signal::SIGTERM);
        assert_eq!(pair.near.read("src/a"), "old\n");
        pair.wait_until_idle();
    }
}

#[test]
fn a_resumed_run_starts_from_the_edits_that_never_came_back() {
    for kills_worker in [false, true] {
        let pair = Pair::new();
        let running = pair.command(HALFWAY, &[]).start();
        pair.far.await_signal("edited");
        if kills_worker {
            pair.signal_worker(Signal::SIGKILL)
        } else {
            running.signal(Signal::SIGKILL)
        }
        running.wait();
        pair.wait_until_idle();

        pair.near.relay(["run", "-c", "cp src/a whole; message done"]).success();
        assert_eq!(pair.near.sh("cat src/a whole"), "half\nhalf\n");
        pair.near.relay(["runs", "undo"]).success();
        pair.near.relay(["run", "-c", "message done"]).success();
        assert_eq!(pair.near.read("src/a"), "old\n");
    }
}

fn lose_a_run(pair: &Pair) {
    let running = pair.command(HALFWAY, &[]).start();
    pair.far.await_signal("edited");
    pair.signal_worker(Signal::SIGKILL);
    running.wait();
    pair.wait_until_idle();
}

#[test]
fn edits_that_never_came_back_do_not_replace_newer_ones_of_yours() {
    let pair = Pair::new();
    lose_a_run(&pair);
    pair.near.write("src/a", "mine\n");
    let resumed = pair.near.relay(["run", "--json", "-c", "message done"]);
    assert_fails(&resumed, "CONFLICT", "src/a");
    assert_eq!(pair.near.read("src/a"), "mine\n");
    assert_contains(pair.near.relay(["runs", "diff"]).success().stdout, "+half");
}

#[test]
fn edits_that_never_came_back_are_forgotten_once_the_task_was_done_here() {
    let pair = Pair::new();
    lose_a_run(&pair);
    agent::install(&pair.near);
    pair.near.relay(["run", "-c", "--on=", "write src/b redone; message done"]).success();
    pair.near.relay(["run", "-c", "--on=far", "write c more; message done"]).success();
    assert_eq!(pair.near.sh("cat src/a src/b c"), "old\nredone\nmore\n");
}
