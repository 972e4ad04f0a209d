//! git, its filters and the locks on a tree obey the time limit, a cancel and supervision.

use std::fs::File;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::fixtures::git_limits::{end, repository, start};
use crate::support::{Run, Sandbox, agent, assert_contains, wait_until};

/// Gives git a reason to filter `f`.
const TOUCH: &str = "touch -t 200001010000 f";

fn lock_tree(sandbox: &Sandbox) -> File {
    let tree = File::open(sandbox.work()).unwrap();
    tree.lock().unwrap();
    tree
}

#[test]
fn a_slow_filter_before_the_agent_ends_with_the_time_limit_a_cancel_or_relay() {
    for isolation in ["none", "worktree"] {
        for (timeout, signal, status) in [
            ("1s", None, Some("timeout")),
            ("1h", Some(Signal::SIGINT), Some("cancelled")),
            ("1h", Some(Signal::SIGKILL), None),
        ] {
            let sandbox = repository();
            sandbox.command("sh", ["-c", TOUCH]).run().success();
            let options = ["--isolation", isolation, "--timeout", timeout];
            let running = start(&sandbox, &options, "signal started");
            if let Some(signal) = signal {
                wait_until("the filter runs", || sandbox.signalled("filtering"));
                running.signal(signal);
            }
            let finished = running.wait();
            if let Some(status) = status {
                assert_eq!(finished.json()["status"], status);
                assert_eq!(sandbox.leftover_copies(), 0);
            }
            wait_until("the filter is gone", || sandbox.processes().is_empty());
            assert!(!sandbox.signalled("started"));
        }
    }
}

#[test]
fn a_slow_filter_after_the_agent_costs_neither_the_answer_nor_the_list_of_files() {
    let sandbox = repository();
    let running = start(&sandbox, &["--timeout", "1h"], &format!("{TOUCH}; echo > new"));
    wait_until("the filter runs", || sandbox.signalled("filtering"));
    running.signal(Signal::SIGINT);
    let outcome = end(&sandbox, running);
    assert_eq!((&outcome["output"], &outcome["files_changed"]), (&json!("done"), &json!(["new"])));
    assert_contains(outcome["meta"]["warnings"].to_string(), "filters were given up on");
}

#[test]
fn a_lock_on_the_tree_holds_a_copy_up_until_the_time_limit_or_a_cancel() {
    let sandbox = repository();
    let lock = lock_tree(&sandbox);
    let running = start(&sandbox, &["--isolation", "worktree", "--timeout", "1s"], "");
    assert_eq!(end(&sandbox, running)["status"], "timeout");

    let running = start(&sandbox, &["--isolation", "worktree", "--timeout", "1h"], "");
    wait_until("the copy is begun", || sandbox.leftover_copies() == 1);
    sandbox.relay(["runs", "cancel", "last"]).success();
    assert_eq!(end(&sandbox, running)["status"], "cancelled");
    assert_eq!(sandbox.leftover_copies(), 0);

    let running = start(&sandbox, &["--isolation", "worktree"], "echo > new");
    wait_until("the copy is begun", || sandbox.leftover_copies() == 1);
    drop(lock);
    assert_eq!(end(&sandbox, running)["status"], "success");
    assert!(sandbox.exists("new"));
}

#[test]
fn a_cancel_while_the_patch_waits_for_the_lock_keeps_the_patch() {
    let sandbox = repository();
    let options = ["--isolation", "worktree", "--timeout", "1h"];
    let running = start(&sandbox, &options, "echo > new; signal working; await locked");
    wait_until("the agent works", || sandbox.signalled("working"));
    let lock = lock_tree(&sandbox);
    sandbox.signal("locked");
    wait_until("the copy is saved", || sandbox.leftover_copies() == 0);
    running.signal(Signal::SIGINT);
    let outcome = end(&sandbox, running);
    assert_eq!(
        (&outcome["status"], &outcome["files_changed"]),
        (&json!("cancelled"), &json!(["new"]))
    );
    assert!(!sandbox.exists("new"));

    drop(lock);
    assert_eq!(sandbox.relay(["runs", "apply", "last"]).success().stdout, "new\n");
}

#[test]
fn an_interrupt_while_a_batch_waits_for_the_lock_keeps_the_patches() {
    let sandbox = agent::sandbox();
    sandbox.git_init();
    let task = |name| {
        let script = format!("write {name}; signal {name}; await locked; say done");
        json!({ "provider": "agent", "task": script, "timeout_ms": 3_600_000 })
    };
    let tasks = json!({ "tasks": [task("a"), task("b")] }).to_string();
    let file = sandbox.write(sandbox.home().join("tasks.json"), tasks);
    let running = sandbox.relay_command(["parallel", "--json"]).arg(file).start();
    wait_until("both work", || sandbox.signalled("a") && sandbox.signalled("b"));
    let _lock = lock_tree(&sandbox);
    sandbox.signal("locked");
    wait_until("the copies are saved", || sandbox.leftover_copies() == 0);

    running.signal(Signal::SIGINT);

    for item in end(&sandbox, running)["items"].as_array().unwrap() {
        assert!(item["status"] == "cancelled" && item["meta"]["patch_file"].is_string(), "{item}");
    }
}
