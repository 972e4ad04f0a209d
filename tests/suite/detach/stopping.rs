//! What ends a detached run, and what is left of it.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{signal_worker, wait_for_activity};
use crate::support::fixtures::detach::repository;
use crate::support::{RELAY, Run, agent, assert_contains, wait_until};

/// Leaves a second process for relay to end.
const BUSY: &str = "session s1; usage input=7 output=3; say so far; tool a bash build; sleep 300 & signal up; hang";

#[test]
fn a_wall_limit_holds_with_nobody_waiting() {
    for (settings, flags) in [("", &["--timeout=200ms"][..]), ("timeout_ms = 200", &[])] {
        let sandbox = agent::sandbox();
        sandbox.write_config("relay.toml", settings);
        let id = agent::detach(&sandbox, BUSY, flags);
        sandbox.wait_until_idle();
        assert_eq!(agent::show(&sandbox, &id)["status"], "timeout");
    }
}

#[test]
fn a_cancel_or_a_sigterm_to_the_worker_keeps_what_was_done() {
    for by_signal in [false, true] {
        let sandbox = repository();
        let id = agent::detach(&sandbox, &format!("write made; {BUSY}"), &["--isolation=worktree"]);
        wait_for_activity(&sandbox, &id, "build");
        if by_signal {
            signal_worker(&sandbox, Signal::SIGTERM);
        } else {
            let cancelled = sandbox.relay(["runs", "cancel"]).success();
            assert_eq!(cancelled.stdout, format!("cancelled run {id}\n"));
        }

        let result = agent::wait(&sandbox, &id).exits_with(1).json();
        assert_eq!([&result["status"], &result["output"]], ["cancelled", "so far"]);
        assert_eq!(result["meta"]["usage"]["input_tokens"], 7);
        assert!(!sandbox.exists("made"));
        assert_contains(sandbox.read(result["meta"]["patch_file"].as_str().unwrap()), "made");
        sandbox.wait_until_idle();
    }
}

#[test]
fn the_run_of_a_killed_worker_is_interrupted_and_can_be_continued() {
    let sandbox = agent::sandbox();
    let id = agent::detach(&sandbox, BUSY, &[]);
    wait_for_activity(&sandbox, &id, "build");
    sandbox.await_signal("up");
    let waiting = sandbox.relay_command(["runs", "wait"]).start();
    wait_until("the waiter follows it", || waiting.stderr_so_far().contains("build"));

    signal_worker(&sandbox, Signal::SIGKILL);

    assert_contains(waiting.wait().exits_with(1).stderr, "interrupted");
    sandbox.wait_until_idle();
    let shown = agent::show(&sandbox, &id);
    assert_eq!([&shown["status"], &shown["session"]], ["interrupted", "s1"]);
    let usage = &shown["meta"]["usage"];
    assert_eq!([&usage["input_tokens"], &usage["output_tokens"]], [7, 3]);
    assert!(shown["meta"]["activity"].is_null());

    let next = agent::detach(&sandbox, "say the rest", &["--continue"]);
    assert_eq!(agent::wait(&sandbox, &next).success().json()["output"], "the rest");
    assert_contains(agent::received(&sandbox, "args"), "--resume=s1");
}

#[test]
fn a_waiter_gets_the_patch_of_a_worker_that_is_killed_meanwhile() {
    let sandbox = repository();
    let id = agent::detach(&sandbox, &format!("write made; {BUSY}"), &["--isolation=worktree"]);
    let waiting = sandbox.relay_command(["runs", "wait", "--json"]).start();
    wait_until("the waiter follows it", || waiting.stderr_so_far().contains("build"));

    signal_worker(&sandbox, Signal::SIGKILL);

    let result = waiting.wait().exits_with(1).json();
    assert_eq!(result["status"], "interrupted");
    assert!(result["meta"]["patch_file"].is_string(), "{result:#}");
    sandbox.relay(["runs", "apply", &id]).success();
    assert!(sandbox.exists("made"));
}

#[test]
fn inside_another_run_it_has_no_more_tools_and_ends_with_that_run() {
    for launcher in ["", r#"env -i HOME="$HOME" PATH="$PATH" RELAY_SEARCH_PATH="#] {
        let sandbox = agent::sandbox();
        sandbox.link_program(RELAY);
        let inner = "write made; signal inner; hang";
        let outer = format!(
            r#"{launcher} relay run --json --detach -p agent '{inner}' >"$HOME/receipt"
               await inner; say done"#
        );
        agent::command(&sandbox, &outer).arg("--tools=read").run().success();

        sandbox.wait_until_idle();
        let receipt: serde_json::Value = agent::received(&sandbox, "receipt").parse().unwrap();
        assert_contains(receipt["meta"]["warnings"].to_string(), "ends with it");
        let shown = agent::show(&sandbox, receipt["run_id"].as_str().unwrap());
        assert_eq!((&shown["tools"], sandbox.exists("made")), (&json!(["read"]), false));
        // Under load the worker's short grace period may end before it has stored the cancel.
        assert!(["cancelled", "interrupted"].contains(&shown["status"].as_str().unwrap()));
    }
}

#[test]
fn a_batch_inside_another_run_is_held_to_the_same() {
    let sandbox = agent::sandbox();
    sandbox.link_program(RELAY);
    sandbox.write(
        "../tasks.yaml",
        "tasks: [{ provider: agent, task: 'write made; signal up; hang' }]",
    );
    let outer = r#"env -i HOME="$HOME" PATH="$PATH" RELAY_SEARCH_PATH= \
        relay parallel --detach ../tasks.yaml >"$HOME/printed" 2>&1; await up; say done"#;
    agent::command(&sandbox, outer).arg("--tools=read").run().success();

    sandbox.wait_until_idle();
    assert!(!sandbox.exists("made"));
    assert_contains(agent::received(&sandbox, "printed"), "ends with it");
}

#[test]
fn a_job_that_is_handed_to_a_worker_gets_no_more_than_the_run_around_it() {
    for (outer_tools, lands) in [("read", false), ("read,write", true)] {
        let sandbox = agent::sandbox();
        sandbox.link_program(RELAY);
        agent::command(&sandbox, "write made; say done").arg("--tools=read,write").run().success();
        std::fs::remove_file(sandbox.path("made")).unwrap();
        let spec = sandbox.relay(["runs", "show", "--spec"]).success().json();
        let job = json!({ "version": 1, "root": null, "work": { "run": spec } });
        sandbox.write(sandbox.home().join("job"), job.to_string());

        let outer = r#"relay worker <"$HOME/job" >"$HOME/reply"; say done"#;
        agent::command(&sandbox, outer).args(["--tools", outer_tools]).run().success();

        let is_refused = agent::received(&sandbox, "reply").contains("UNSUPPORTED");
        assert_eq!((sandbox.exists("made"), is_refused), (lands, !lands));
    }
}
