//! `relay parallel --detach`, and a batch as other processes see it.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::signal_worker;
use crate::support::fixtures::detach::{GATED, repository};
use crate::support::{Run, Sandbox, agent, assert_contains, column, wait_until};

/// With one at a time, these are a task that has ended, one under way and one that has not begun.
const STAGES: [&str; 3] = ["usage input=5; say first", GATED, "say third"];

fn write_batch(sandbox: &Sandbox, at_once: usize, scripts: &[&str]) -> &'static str {
    let tasks: Value =
        scripts.iter().map(|it| json!({ "provider": "agent", "task": it })).collect();
    sandbox
        .write("../batch.json", json!({ "max_concurrency": at_once, "tasks": tasks }).to_string());
    "../batch.json"
}

fn detach(sandbox: &Sandbox, at_once: usize, scripts: &[&str]) -> String {
    let file = write_batch(sandbox, at_once, scripts);
    sandbox.relay(["parallel", "--detach", file]).success().stdout.trim().to_owned()
}

fn at_its_second_task(sandbox: &Sandbox) -> String {
    let id = detach(sandbox, 1, &STAGES);
    sandbox.await_signal("started");
    wait_until("that is stored", || {
        agent::show(sandbox, &id)["items"][1]["meta"]["provider"] == "agent"
    });
    id
}

#[test]
fn a_batch_is_shown_while_it_runs_and_waited_for() {
    let sandbox = repository();
    let id = at_its_second_task(&sandbox);
    let shown = agent::show(&sandbox, &id[..8]);
    assert_eq!([&shown["run_id"], &shown["status"]], [&id, "running"]);
    assert_eq!(column(&shown, "/status"), json!(["success", "running", "running"]));
    let table = sandbox.relay(["runs", "show", &id]).success().stdout;
    assert_contains(table.lines().last().unwrap(), "waiting");

    // With no RUN it waits for the whole batch, and not for its newest task.
    let waiting = sandbox.relay_command(["runs", "wait", "--json"]).start();
    sandbox.signal("go");
    let ended = waiting.wait().success().json();
    assert_eq!(column(&ended, "/output"), json!(["first", "done", "third"]));
    assert_eq!(ended, agent::show(&sandbox, &id));
    sandbox.wait_until_idle();
}

#[test]
fn waiting_prints_and_exits_as_parallel_would_have() {
    for (last, code) in [("say two", 0), ("say half; fail no", 1)] {
        let sandbox = repository();
        let id = detach(&sandbox, 2, &["say one", last]);
        let waited = sandbox.relay(["runs", "wait", &id]).exits_with(code);
        let attached = sandbox.relay(["parallel", "../batch.json"]).exits_with(code);
        assert_contains(&waited.stdout, "one");
        assert_eq!(waited.stdout, attached.stdout);
    }
}

#[test]
fn the_file_or_one_task_in_it_can_ask_to_be_detached() {
    let task = json!({ "provider": "agent", "task": "hang" });
    let detached = json!({ "provider": "agent", "task": "hang", "detach": true });
    for batch in
        [json!({ "detach": true, "tasks": [task, task] }), json!({ "tasks": [task, detached] })]
    {
        let sandbox = repository();
        let mut command = sandbox.relay_command(["parallel", "--json", "-"]);
        let receipt = command.run_with_stdin(batch.to_string()).success().json();
        assert_eq!(receipt["status"], "running");
        wait_until("both have started", || agent::starts(&sandbox) == 2);
        assert_eq!(sandbox.workers().len(), 1);
    }
}

#[test]
fn a_bad_batch_is_refused_at_once() {
    let sandbox = repository();
    for batch in ["tasks: []", "tasks: [{ tsak: hi }]"] {
        let refused = sandbox.relay_command(["parallel", "--detach", "-"]).run_with_stdin(batch);
        assert_eq!(refused.exits_with(2).stdout, "");
    }
    assert!(!sandbox.state_dir().exists());
}

#[test]
fn a_stopped_batch_keeps_what_had_ended_and_skips_what_had_not_begun() {
    for (signal, status) in [
        (None, "cancelled"),
        (Some(Signal::SIGTERM), "cancelled"),
        (Some(Signal::SIGKILL), "interrupted"),
    ] {
        let sandbox = repository();
        let id = at_its_second_task(&sandbox);
        if let Some(signal) = signal {
            signal_worker(&sandbox, signal);
        } else {
            let cancelled = sandbox.relay(["runs", "cancel"]).success();
            assert_eq!(cancelled.stdout, format!("cancelled batch {id}\n"));
        }

        let ended = agent::wait(&sandbox, &id).exits_with(1).json();
        assert_eq!(column(&ended, "/status"), json!(["success", status, "skipped"]));
        assert_eq!(column(&ended, "/output"), json!(["first", "", ""]));
        assert_eq!(ended["summary"]["skipped_count"], 1);
        sandbox.wait_until_idle();
        assert_eq!(agent::starts(&sandbox), 2);
    }
}

#[test]
fn cancelling_one_task_leaves_the_others() {
    let sandbox = repository();
    let id = at_its_second_task(&sandbox);
    let second = agent::show(&sandbox, &id)["items"][1]["run_id"].take();
    sandbox.relay(["runs", "cancel", second.as_str().unwrap()]).success();
    let ended = agent::wait(&sandbox, &id).exits_with(1).json();
    assert_eq!(column(&ended, "/status"), json!(["success", "cancelled", "success"]));
}

#[test]
fn a_killed_worker_loses_no_work_of_its_writers() {
    let sandbox = repository();
    let id = detach(&sandbox, 2, &["write a; signal a; say done", "write b; signal b; hang"]);
    sandbox.await_signal("a");
    sandbox.await_signal("b");
    signal_worker(&sandbox, Signal::SIGKILL);
    sandbox.wait_until_idle();

    let ended = agent::wait(&sandbox, &id).exits_with(1).json();
    for (item, file) in ended["items"].as_array().unwrap().iter().zip(["a", "b"]) {
        assert!(item["meta"]["patch_file"].is_string() && !sandbox.exists(file), "{item:#}");
        sandbox.relay(["runs", "apply", item["run_id"].as_str().unwrap()]).success();
        assert!(sandbox.exists(file));
    }
    assert_eq!(sandbox.leftover_copies(), 0);
}
