//! Running a flow: what its steps see, and how it lands.

use serde_json::json;

use crate::support::fixtures::checks::project;
use crate::support::fixtures::flows::running::fan_out;
use crate::support::fixtures::flows::{flow, step};
use crate::support::{agent, assert_contains, column};

#[test]
fn a_step_gets_the_answers_and_the_edits_of_those_that_it_needs() {
    let sandbox = project();
    sandbox.write("notes", "mine\n");
    let before = sandbox.tree();
    let in_tree = format!("[ ! -e '{}' ]", sandbox.path("a").display());
    let tasks = json!([
        step("first", &[], "write a one; say The first answer"),
        step("second", &["first"], &format!("{in_tree}; grep -q 'The first answer'; cat a notes > b; write a two; say Done")),
        { "id": "look", "needs": ["second"], "tools": ["read"], "files": ["b"], "diff": true,
          "task": "say \"$(cat a) $(grep -c '^Attached file \"b\"\\|^+two')\"" },
    ]);
    let reply = flow(&sandbox, json!({ "tasks": tasks }), &["--json"]).success().json();
    assert_eq!(column(&reply, "/output"), json!(["The first answer", "Done", "two 2"]));
    assert_eq!(column(&reply, "/files_changed"), json!([["a"], ["a", "b"], []]));
    assert_eq!((&reply["files_changed"], &*sandbox.read("b")), (&json!(["a", "b"]), "one\nmine\n"));
    assert_eq!(sandbox.leftover_copies(), 0);

    // It is one change to look at and to take back.
    assert!(!sandbox.relay(["runs", "diff"]).success().stdout.contains("-one"));
    assert_eq!(sandbox.relay(["runs", "undo"]).success().stdout, "a\nb\n");
    sandbox.tree().assert_is(&before);
    assert_eq!(sandbox.relay(["runs", "apply"]).success().stdout, "a\nb\n");
    let pruned = sandbox.relay(["runs", "prune", "--older-than=0s", "--json"]).success().json();
    assert_eq!(pruned["kept_for_patches"], 0);
}

#[test]
fn each_fans_out_and_when_passes_a_step_over_with_its_reason() {
    let sandbox = project();
    let reply = flow(&sandbox, fan_out(json!(["a.txt", "b.txt"])), &["--json"]).success().json();
    assert_eq!(
        column(&reply, "/task_label"),
        json!(["plan", "build[0]", "build[1]", "cheer", "list"])
    );
    assert_eq!(
        column(&reply, "/status"),
        json!(["success", "success", "success", "skipped", "success"])
    );
    assert_contains(reply["items"][3]["skip_reason"].to_string(), "inputs.mood");
    assert_eq!(
        (&reply["items"][4]["output"], &*sandbox.read("b.txt")),
        (&json!("a.txt b.txt"), "calm\n")
    );
    assert_eq!(agent::show(&sandbox, reply["run_id"].as_str().unwrap()), reply);

    let shell = flow(&sandbox, fan_out(json!([])), &["--input=mood=glad"]).success();
    assert_eq!(shell.stdout, "a.txt b.txt\n");
    assert!(
        shell.stderr.contains("build: skipped (") && shell.stderr.contains("cheer: success"),
        "{}",
        shell.stderr
    );
}

#[test]
fn a_dry_run_draws_the_steps_and_gives_the_most_runs() {
    let sandbox = project();
    let drawn =
        flow(&sandbox, fan_out(json!([])), &["--dry-run", "--max-tokens=900"]).success().stdout;
    for part in [
        "1 ─ plan",
        "2 ─ build",
        "for each of steps.plan",
        "At most 6 runs, and 9 rounds",
        "900 tokens",
    ] {
        assert_contains(&drawn, part);
    }
    assert_eq!(flow(&sandbox, fan_out(json!([])), &["--dry-run", "--json"]).json()["most_runs"], 6);
    assert_eq!(agent::starts(&sandbox), 0);
}

#[test]
fn a_failed_step_skips_those_that_need_it_and_nothing_lands() {
    let sandbox = project();
    let before = sandbox.tree();
    let tasks = json!([
        step("good", &[], "write a one; say Done"),
        step("bad", &["good"], "write b two; fail no"),
        step("next", &["bad"], "say Never"),
        step("last", &["next"], "say Never"),
        step("aside", &["good"], "write c three; say Done"),
    ]);
    let reply = flow(&sandbox, json!({ "tasks": tasks }), &["--json"]).exits_with(1).json();
    assert_eq!(
        column(&reply, "/status"),
        json!(["success", "error", "skipped", "skipped", "success"])
    );
    assert_contains(reply["items"][2]["skip_reason"].to_string(), "needs `bad`");
    assert_contains(reply["error"].to_string(), "relay flow --resume");
    sandbox.tree().assert_is(&before);
    assert!(reply["meta"]["patch_file"].is_string());
    let transcript = sandbox.relay(["runs", "transcript"]).success().stdout;
    assert_contains(transcript, "· next: skipped: it needs `bad`");
    assert_eq!(sandbox.relay(["runs", "apply"]).success().stdout, "a\nc\n");
}

#[test]
fn a_flow_works_outside_git_and_without_a_history() {
    let sandbox = agent::sandbox();
    sandbox.write_config("relay.toml", "[history]\nenabled = false");
    let tasks = json!([
        step("first", &[], "write a one; say Done"),
        step("second", &["first"], "cp a b; say Done")
    ]);
    flow(&sandbox, json!({ "tasks": tasks }), &[]).success();
    assert_eq!(sandbox.read("b"), "one\n");
    assert_eq!(
        sandbox.sh("find \"$HOME/.local/state/relay\" -name '*.patch' -o -name '*.interim'"),
        ""
    );
}

#[test]
fn a_step_that_could_not_start_refuses_the_flow_before_any_is_paid_for() {
    let sandbox = project();
    sandbox.fake_provider("plain", "cat");
    sandbox.sh("mkdir ../other");
    for (keys, flag, says) in [
        (json!({ "provider": "claude" }), "--json", "not"),
        (json!({ "provider": "plain" }), "--max-cost=1", "no cost"),
        (json!({ "tools": ["read"], "check": "true" }), "--json", "no `bash`"),
        (json!({ "models": ["agent/a", "agent/b"] }), "--json", "whose changes"),
        (json!({ "workdir": "../other" }), "--json", "one repository"),
    ] {
        let mut second = step("second", &["first"], "say Done");
        second.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        let refused =
            flow(&sandbox, json!({ "tasks": [step("first", &[], "say Done"), second] }), &[flag]);
        let refused = refused.exits_with(2);
        let said =
            if flag == "--json" { refused.json()["error"].to_string() } else { refused.stderr };
        assert!(said.contains("step `second`: ") && said.contains(says), "{said}");
    }
    assert_eq!(agent::starts(&sandbox), 0);
}

#[test]
fn a_role_gets_the_inputs_of_its_flow_that_it_declares_unless_the_step_sets_them() {
    let sandbox = project();
    sandbox.write_config(
        "roles/greeter.yaml",
        "inputs: { who: {} }\nprompt: 'say {{task}} {{inputs.who}}'",
    );
    let tasks = json!([
        { "id": "one", "role": "greeter", "task": "Hello" },
        { "needs": ["one"], "role": "greeter", "task": "Bye", "inputs": { "who": "you" } },
    ]);
    let file = json!({ "inputs": { "who": {}, "other": { "default": "x" } }, "tasks": tasks });
    let reply = flow(&sandbox, file, &["--json", "--input=who=all"]).success().json();
    assert_eq!(column(&reply, "/output"), json!(["Hello all", "Bye you"]));
}
