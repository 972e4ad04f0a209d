//! The tool `delegate_changes`, and `changes` in a reply.

use serde_json::{Value, json};

use crate::support::fixtures::changes::{EDITS, batch, id_of, repository, run, runs};
use crate::support::{McpClient, Sandbox, assert_contains, column};

const REPLY_BYTES: usize = 8000;

/// Returns the reply, which must be an error or not as said.
#[track_caller]
fn act(client: &mut McpClient, id: &str, action: &str, is_error: bool) -> Value {
    let mut result = client.call("delegate_changes", json!({ "run_id": id, "action": action }));
    assert_eq!(result["isError"], is_error, "{result:#}");
    result["structuredContent"].take()
}

fn with_small_replies() -> Sandbox {
    let sandbox = repository();
    sandbox.write_config("relay.toml", format!("limits.reply_bytes = {REPLY_BYTES}"));
    sandbox
}

fn writing(files: usize, prefix: &str) -> String {
    format!(
        "awk 'BEGIN {{ for (i = 0; i < {files}; i++) {{ f = \"{prefix}\" i; print i > f; close(f) }} }}'"
    )
}

#[test]
fn a_host_reads_undoes_and_redoes_a_run() {
    let sandbox = repository();
    let (before, mut client) = (sandbox.tree(), McpClient::connect(&sandbox));
    let task = json!({ "task": format!("{EDITS}; fail no"), "provider": "agent" });
    let result = client.ask("delegate", task);
    let (id, after) = (id_of(&result), sandbox.tree());

    let diff = act(&mut client, &id, "diff", false);
    assert_eq!(diff, runs(&sandbox, "diff --json").json());
    assert_eq!(diff["changes"], result["changes"]);
    assert_contains(diff["diff"].as_str().unwrap(), "\n-2\n+two\n");

    let edited = json!({ "run_id": id, "files_changed": result["files_changed"] });
    assert_eq!(act(&mut client, &id[..8], "undo", false), edited);
    sandbox.tree().assert_is(&before);
    assert_eq!(act(&mut client, &id, "Apply", false), edited);
    sandbox.tree().assert_is(&after);
}

#[test]
fn a_clash_and_a_bad_call_are_errors_with_a_hint() {
    let sandbox = repository();
    let id = run(&sandbox, "patch", "echo theirs > notes");
    sandbox.write("notes", "mine\n");
    let mut client = McpClient::connect(&sandbox);
    for (id, action, code) in [
        (&*id, "apply", "CONFLICT"),
        (&*id, "undo", "INVALID_ARGS"),
        (&*id, "revert", "INVALID_ARGS"),
        (&*id, "", "INVALID_ARGS"),
        ("", "diff", "INVALID_ARGS"),
        ("nothing", "diff", "RUN_NOT_FOUND"),
    ] {
        let error = act(&mut client, id, action, true)["error"].take();
        assert!(error["code"] == code && error["hint"].is_string(), "{action}: {error}");
    }
    assert_eq!(act(&mut client, &id, "discard", false)["files_changed"], json!(["notes"]));
    assert_eq!(sandbox.read("notes"), "mine\n");
}

#[test]
fn hosts_are_told_that_it_may_destroy() {
    let listed = McpClient::connect(&Sandbox::new()).request("tools/list", json!({}));
    let tools = listed["tools"].as_array().unwrap();
    assert_eq!(
        tools.iter().find(|tool| tool["name"] == "delegate_changes").unwrap()["annotations"],
        json!({ "readOnlyHint": false, "destructiveHint": true, "openWorldHint": false })
    );
}

#[test]
fn a_long_diff_is_cut_and_whole_in_a_masked_file_that_goes_with_the_run() {
    let mut sandbox = with_small_replies();
    sandbox.set_env("OPENROUTER_API_KEY", "sk-or-very-secret");
    let id =
        run(&sandbox, "none", &format!("echo $OPENROUTER_API_KEY > a; {}", writing(900, "file-")));
    let mut client = McpClient::connect(&sandbox);

    let reply = act(&mut client, &id, "diff", false);
    assert!(reply.to_string().len() <= REPLY_BYTES && reply["truncated"] == true, "{reply}");
    assert_eq!(reply["changes"][0]["path"], "a");
    let (start, file) = (reply["diff"].as_str().unwrap(), reply["diff_file"].as_str().unwrap());
    assert!(start.contains("\n+***\n") && start.ends_with('\n'), "{start}");
    assert!(sandbox.read(file).starts_with(start));
    assert_eq!(sandbox.read(file), runs(&sandbox, "diff --json").json()["diff"]);

    let undone = act(&mut client, &id, "undo", false);
    assert!(undone.to_string().len() <= REPLY_BYTES && undone["truncated"] == true, "{undone}");
    assert!(undone["files_changed"][0] == "a" && !sandbox.exists("file-899"));
    runs(&sandbox, "prune --older-than 0s --patches").success();
    assert!(!sandbox.exists(file));
}

#[test]
fn changes_give_way_before_the_files_and_the_answer() {
    for (files, has_changes, has_all_files) in
        [(60, true, true), (200, false, true), (1200, false, false)]
    {
        let sandbox = with_small_replies();
        let task = json!({ "task": format!("{}; say done", writing(files, "file-")), "provider": "agent" });
        let reply = McpClient::connect(&sandbox).ask("delegate", task);
        let count = |key: &str| reply[key].as_array().map_or(0, Vec::len);
        assert!(reply.to_string().len() <= REPLY_BYTES && reply["output"] == "done");
        assert_eq!(count("changes"), if has_changes { files } else { 0 });
        assert_eq!(count("files_changed") == files, has_all_files);
        assert!(count("files_changed") > 0);
        assert_eq!(reply["meta"]["warnings"] == json!([]), has_changes, "{reply}");
    }
}

#[test]
fn a_batch_keeps_its_answers_and_has_a_diff_but_no_undo() {
    let sandbox = with_small_replies();
    let id = id_of(&batch(&sandbox, [&writing(80, "a-"), &writing(80, "b-")], &["--json"]).json());
    let mut client = McpClient::connect(&sandbox);
    let reply = client.ask("delegate_wait", json!({ "run_id": id }));
    assert_eq!(column(&reply, "/output"), json!(["done", "done"]));

    let diff = act(&mut client, &id, "diff", false);
    assert!(diff.to_string().len() <= REPLY_BYTES);
    assert_eq!(column(&diff, "/run_id"), column(&reply, "/run_id"));
    assert_contains(
        sandbox.read(diff["diff_file"].as_str().unwrap()),
        " (second)\ndiff --git a/b-0",
    );
    assert_contains(act(&mut client, &id, "undo", true)["error"].to_string(), "batch");
}
