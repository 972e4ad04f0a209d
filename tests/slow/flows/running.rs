//! The costly cases of `flows::running` in `tests/suite`.

use serde_json::json;

use crate::support::fixtures::checks::{project, verdicts};
use crate::support::fixtures::flows::running::fan_out;
use crate::support::fixtures::flows::{flow, step, write_flow};
use crate::support::{McpClient, Run, agent, assert_contains, column};

#[test]
fn steps_that_ran_side_by_side_are_checked_together_before_the_flow_lands() {
    for (second, has_landed) in [("b", false), ("c", true)] {
        let sandbox = project();
        let tasks = json!([
            step("start", &[], "say Go"),
            step("one", &["start"], "write a text; signal one; await two; say Done"),
            step(
                "two",
                &["start"],
                &format!("write {second} text; signal two; await one; say Done")
            ),
        ]);
        let flags = ["--json", "--check=! { [ -e a ] && [ -e b ]; }"];
        let reply = flow(&sandbox, json!({ "tasks": tasks }), &flags).json();
        assert_eq!(column(&reply, "/status"), json!(["success", "success", "success"]));
        assert_eq!((verdicts(&reply), sandbox.exists("a")), (json!([has_landed]), has_landed));
        assert_eq!(reply["error"]["code"] == "CHECK_FAILED", !has_landed);
    }
}

#[test]
fn a_check_gives_way_to_that_of_a_later_step_and_is_not_run_twice() {
    let sandbox = project();
    let tasks = json!([
        { "id": "red", "task": "write test new; say Done", "check": "[ ! -e fix ]" },
        { "id": "green", "needs": ["red"], "task": "write fix done; say Done", "check": "[ -e fix ]" },
    ]);
    let reply = flow(&sandbox, json!({ "tasks": tasks }), &["--json"]).success().json();
    assert_eq!((verdicts(&reply), &reply["files_changed"]), (json!([]), &json!(["fix", "test"])));
}

#[test]
fn a_race_is_a_step_and_a_verifiers_scratch_work_is_left_out() {
    let sandbox = project();
    let tasks = json!([
        step("first", &[], "write a one; say Done"),
        { "id": "race", "needs": ["first"], "models": ["agent/x", "agent/y"], "check": "grep -q y b",
          "task": "cp a b; echo ${2#--model=} >> b; say Done" },
        { "id": "try", "needs": ["race"], "isolation": "patch", "task": "cp b scratch; say Done" },
    ]);
    let reply = flow(&sandbox, json!({ "tasks": tasks }), &["--json"]).success().json();
    assert_eq!((&reply["files_changed"], &*sandbox.read("b")), (&json!(["a", "b"]), "one\ny\n"));
}

#[test]
fn a_named_flow_runs_over_mcp_detached_and_a_projects_only_once_trusted() {
    let sandbox = project();
    let tasks = json!([
        { "id": "first", "tools": ["write"], "prompt": "write a {{inputs.word}}; say Done", "check": "grep -q \"$RELAY_INPUT_WORD\" a" },
        step("second", &["first"], "cp a b; say Done"),
    ]);
    let file = json!({ "model": "agent", "inputs": { "word": {} }, "tasks": tasks });
    sandbox.write(".relay/flows/copy.yaml", file.to_string());
    let call = json!({ "flow": "copy", "inputs": { "word": 7 }, "detach": true });
    assert_contains(
        McpClient::connect(&sandbox).ask("delegate_parallel", call.clone())["error"].to_string(),
        "relay trust",
    );

    sandbox.relay(["trust", "--yes"]).success();
    let mut client = McpClient::connect(&sandbox);
    assert_contains(
        client.ask("delegate_parallel", json!({ "flow": "copy" }))["error"].to_string(),
        "`word`",
    );
    let id = client.ask("delegate_parallel", call)["run_id"].clone();
    let reply = client.ask("delegate_wait", json!({ "run_id": id }));
    assert_eq!(
        (&reply["status"], &reply["files_changed"]),
        (&json!("success"), &json!(["a", "b"])),
        "{reply:#}"
    );
    assert_eq!(sandbox.read("b"), "7\n");
    client.ask("delegate_changes", json!({ "run_id": id, "action": "undo" }));
    assert!(!sandbox.exists("b"));
}

#[test]
fn the_bundled_flows_build_and_review_a_change() {
    let sandbox = project();
    agent::set_script(&sandbox, agent::BUILDS);
    let flags = ["-m", "agent", "--input=goal=Add two files", "--check=ls part-*"];
    let built = sandbox.relay_command(["flow", "build"]).args(flags).run().success();
    assert_contains(built.stdout, "PASS");
    assert!(sandbox.exists("part-one") && sandbox.exists("part-two"));

    agent::set_script(&sandbox, "say \"Seen $(grep -c '^+++ b/part') files.\"");
    let before = sandbox.tree();
    assert_contains(sandbox.relay(["flow", "review", "-m", "agent"]).success().stdout, "Seen ");
    sandbox.tree().assert_is(&before);
}

#[test]
fn an_item_that_changes_nothing_does_not_spare_the_others_their_merged_check() {
    let sandbox = project();
    let mut file = fan_out(json!(["true", "await go; write a text", "await go; write b text"]));
    file["tasks"][1]["prompt"] = "{{part}}; say Done".into();
    file["tasks"][1]["check"] = "! { [ -e a ] && [ -e b ]; }".into();
    file["tasks"][1].as_object_mut().unwrap().remove("retries");
    file["tasks"].as_array_mut().unwrap().truncate(2);
    let running = sandbox.relay_command(["flow", "--json", &write_flow(&sandbox, file)]).start();
    crate::support::wait_until("the first has ended", || {
        running.stderr_so_far().contains("build[0]: success")
    });
    sandbox.signal("go");
    assert_eq!(
        (verdicts(&running.wait().exits_with(1).json()), sandbox.exists("a")),
        (json!([false]), false)
    );
}

#[test]
fn the_flows_own_check_and_protected_paths_hold_whatever_its_steps_say() {
    let tasks = json!([
        step("first", &[], "write a one; say Done"),
        { "id": "second", "needs": ["first"], "task": "write tests/b two; say Done", "check": "true" },
    ]);
    for (flag, code) in
        [("--check=[ ! -e tests/b ]", 1), ("--protect=tests", 1), ("--check=[ -e a ]", 0)]
    {
        let sandbox = project();
        let ended = flow(&sandbox, json!({ "tasks": tasks }), &[flag]).exits_with(code);
        assert_eq!(
            (sandbox.exists("a"), ended.stderr.ends_with(": error\n")),
            (code == 0, code == 1)
        );
    }
}
