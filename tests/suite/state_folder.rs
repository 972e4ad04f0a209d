//! A server whose state folder is deleted, locked, obstructed or pruned under it.

use std::fs;

use serde_json::{Value, json};

use crate::support::fixtures::state_folder::task;
use crate::support::{McpClient, Sandbox, agent, assert_contains, wait_until};

/// Returns the arguments that name the run.
fn leave_running(client: &mut McpClient, mut arguments: Value) -> Value {
    arguments["wait_ms"] = 0.into();
    json!({ "run_id": client.ask("delegate", arguments)["run_id"] })
}

#[test]
fn history_starts_again_after_its_folder_is_deleted() {
    let sandbox = agent::sandbox();
    let mut client = McpClient::connect(&sandbox);
    let during = leave_running(&mut client, task("signal up; await go; say during"));
    sandbox.await_signal("up");
    fs::rename(sandbox.state_dir(), sandbox.root().join("old")).unwrap();
    fs::remove_dir_all(sandbox.root().join("old")).unwrap();
    sandbox.signal("go");

    let during = client.ask("delegate_wait", during);
    assert_eq!(during["output"], "during");
    assert_eq!(during["meta"]["warnings"].as_array().unwrap().len(), 1, "{during:#}");
    let after = client.ask("delegate", task("say after"));
    assert_eq!(after["meta"]["warnings"], json!([]));
    assert_eq!(agent::last_run(&sandbox)["run_id"], after["run_id"]);
    assert_contains(sandbox.relay(["runs", "logs"]).success().stdout, "after");
    assert_contains(
        sandbox.read(sandbox.state_dir().join("events.jsonl")),
        after["run_id"].as_str().unwrap(),
    );
}

#[test]
fn a_server_answers_and_reads_its_runs_while_the_database_is_locked() {
    let sandbox = agent::sandbox();
    let mut client = McpClient::connect(&sandbox);
    // The session is a write that has to wait, and the text is more than a pipe holds.
    let script = "signal up; await locked; session s1; say $(printf %090000d 0)
        tool a bash printed; await go; message done";
    let talker = client.start_call("delegate", task(script));
    let idler = leave_running(&mut client, task("signal idle; hang"));
    sandbox.await_signal("up");
    sandbox.await_signal("idle");
    let agents = || sandbox.processes().iter().filter(|it| it.contains("--tools=")).count();
    let before = agents();
    let database = rusqlite::Connection::open(sandbox.state_dir().join("relay.db")).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    sandbox.signal("locked");

    client.wait_for(|message| message["params"]["message"].to_string().contains("printed"));
    assert!(client.ask("catalog", json!({}))["providers"].is_array());
    let peek = json!({ "run_id": idler["run_id"], "wait_ms": 0 });
    assert_eq!(client.ask("delegate_wait", peek)["status"], "running");
    let cancel = client.start_call("delegate_cancel", idler);
    wait_until("the cancelled agent has gone", || agents() < before);
    database.execute_batch("ROLLBACK").unwrap();

    assert_eq!(client.result(cancel)["structuredContent"]["status"], "cancelled");
    sandbox.signal("go");
    let result = client.result(talker)["structuredContent"].take();
    // Had the server stood still until its write gave up, there would be a warning and no session.
    assert_eq!((&result["output"], &result["meta"]["warnings"]), (&json!("done"), &json!([])));
    assert_eq!(agent::show(&sandbox, result["run_id"].as_str().unwrap())["session"], "s1");
}

#[test]
fn a_cancel_that_cannot_be_written_is_an_error() {
    let sandbox = agent::sandbox();
    let id = agent::detach(&sandbox, "await go; say done", &[]);
    // Permissions would not bind root.
    let request = sandbox.state_dir().join(format!("runs/{id}.cancel"));
    std::os::unix::fs::symlink("missing/folder", request).unwrap();

    let reply = McpClient::connect(&sandbox).call("delegate_cancel", json!({ "run_id": id }));
    assert_eq!(reply["isError"], true);
    assert_contains(reply["structuredContent"]["error"]["message"].to_string(), ".cancel");
    let refused = sandbox.relay(["runs", "cancel"]);
    assert!(refused.code != Some(0) && refused.stderr.contains(".cancel"), "{refused:?}");
    sandbox.signal("go");
    agent::wait(&sandbox, &id).success();
}

fn files_of_runs(sandbox: &Sandbox) -> Vec<String> {
    let folders =
        ["runs", "outputs"].map(|name| sandbox.state_dir().join(name).read_dir().unwrap());
    folders.into_iter().flatten().map(|it| it.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn what_a_reply_left_in_a_file_is_pruned_with_its_run_or_batch() {
    let sandbox = agent::sandbox();
    sandbox.write_config("relay.toml", "limits.reply_bytes = 2000");
    let mut client = McpClient::connect(&sandbox);
    let many_files = "for n in 1 2 3 4 5 6 7 8 9; do write $(printf %0250d $n); done; say done";
    let run = client.ask("delegate", task(many_files));
    let batch = client.ask("delegate_parallel", json!({ "tasks": vec![task("say done"); 8] }));
    let files =
        [&run["meta"]["output_file"], &batch["results_file"]].map(|it| it.as_str().unwrap());
    assert!(files[0].ends_with("-result.txt"));

    sandbox.relay(["runs", "prune", "--older-than=1d"]).success();
    assert!(files.iter().all(|file| sandbox.exists(file)));
    sandbox.relay(["runs", "prune", "--older-than=0s"]).success();
    assert_eq!(files_of_runs(&sandbox), [""; 0]);
}
