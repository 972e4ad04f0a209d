//! The costly cases of `parallel` in `tests/suite`.

use serde_json::{Value, json};

use crate::support::fixtures::parallel::{repository, run, write_batch};
use crate::support::{Run, agent, column, wait_until};

#[test]
fn a_failure_limit_runs_in_place_and_skips_the_rest() {
    let scripts = ["write a", "test -e a; write b; exit 1", "exit 1", "write d"];
    for (options, statuses) in [
        (json!({ "continue_on_error": false }), ["success", "error", "skipped", "skipped"]),
        (json!({ "max_failures": 2 }), ["success", "error", "error", "skipped"]),
    ] {
        let sandbox = repository();
        let reply = run(&sandbox, options, &scripts).exits_with(1).json();
        assert_eq!(column(&reply, "/status"), json!(statuses));
        let skipped = statuses.iter().filter(|status| **status == "skipped").count();
        assert_eq!(reply["summary"]["skipped_count"], skipped);
        assert!(sandbox.exists("b") && !sandbox.exists("d"));
    }
}

#[test]
fn a_batch_may_be_larger_than_the_limit_on_runs_at_once() {
    let sandbox = repository();
    sandbox.write_config("relay.toml", "[limits]\nconcurrent_runs = 1\n");
    run(&sandbox, json!({}), &["write a", "write b", "write c"]).success();
    assert_eq!(sandbox.git(["status", "--short"]), "?? a\n?? b\n?? c\n");
}

#[test]
fn a_task_that_is_cancelled_while_it_waits_for_the_others_is_not_applied() {
    let sandbox = repository();
    let scripts = ["write a", "await over; write b", "signal third"];
    let file = write_batch(&sandbox, json!({ "max_concurrency": 2 }), &scripts);
    let relay = sandbox.relay_command(["parallel", "--json", &file]).start();
    wait_until("the first task has made room", || sandbox.signalled("third"));
    let runs = sandbox.relay(["runs", "list", "--json"]).json();
    let is_first = |run: &&Value| run["task_excerpt"].as_str().unwrap().starts_with(scripts[0]);
    let first = runs["runs"].as_array().unwrap().iter().find(is_first).unwrap();
    sandbox.relay(["runs", "cancel", first["run_id"].as_str().unwrap()]).success();
    sandbox.signal("over");

    let reply = relay.wait().exits_with(1).json();
    assert_eq!(column(&reply, "/status"), json!(["cancelled", "success", "success"]));
    assert_eq!(sandbox.git(["status", "--short"]), "?? b\n");
    assert!(reply["items"][0]["meta"]["patch_file"].is_string());
}

#[test]
fn the_batchs_isolation_holds_for_tasks_that_resume_runs_in_place() {
    for (isolation, is_applied) in [("patch", false), ("worktree", true)] {
        let sandbox = repository();
        let resume = |(own, other)| {
            let first = agent::command(&sandbox, "session s; say done").run().success().json();
            let task =
                format!("write {own}; signal {own}; await {other}; test ! -e {other}; say done");
            json!({ "resume": first["run_id"], "task": task })
        };
        let tasks = [("a", "b"), ("b", "a")].map(resume);
        let batch = json!({ "isolation": isolation, "tasks": tasks });
        let mut command = sandbox.relay_command(["parallel", "--json", "-"]);
        let reply = command.run_with_stdin(batch.to_string()).success().json();
        assert_eq!(column(&reply, "/files_changed"), json!([["a"], ["b"]]));
        assert_eq!([sandbox.exists("a"), sandbox.exists("b")], [is_applied; 2]);
    }
}
