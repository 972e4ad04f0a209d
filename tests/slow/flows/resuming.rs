//! The costly cases of `flows::resuming` in `tests/suite`.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::fixtures::checks::project;
use crate::support::fixtures::flows::resuming::{UNTIL_MENDED, noting, ran, resume, three};
use crate::support::fixtures::flows::{flow, step, write_flow};
use crate::support::{McpClient, Run, agent, assert_contains};

#[test]
fn an_edited_step_runs_again_with_those_that_need_it_and_its_old_edits_are_gone() {
    let sandbox = project();
    let failed =
        flow(&sandbox, three("write b two; write stale text"), &["--json"]).exits_with(1).json();
    write_flow(&sandbox, three("write b new"));
    sandbox.signal("mended");
    let done = resume(&sandbox, &failed, &[]).success().json();
    assert_eq!(
        (&*ran(&sandbox), &done["files_changed"]),
        ("second third", &json!(["a", "b", "c"]))
    );
    assert_eq!(sandbox.read("c"), "one\nnew\n");
}

#[test]
fn inputs_are_kept_and_a_new_value_or_an_edited_role_counts_as_an_edit() {
    let sandbox = project();
    sandbox.write_config("roles/helper.md", "You help.");
    let mut file = three("write b two");
    file["inputs"] = json!({ "word": {} });
    file["tasks"][0]["role"] = "helper".into();
    file["tasks"][1]["prompt"] =
        file["tasks"][1]["task"].take().as_str().unwrap().replace("two", "{{inputs.word}}").into();
    file["tasks"][1].as_object_mut().unwrap().remove("task");
    let failed = flow(&sandbox, file, &["--json", "--input=word=two"]).exits_with(1).json();
    resume(&sandbox, &failed, &["--model=agent/other"]).exits_with(1);
    assert_eq!(ran(&sandbox), "third");
    resume(&sandbox, &failed, &["--input=word=six"]).exits_with(1);
    assert_eq!(ran(&sandbox), "second third");
    sandbox.write_config("roles/helper.md", "You help more.");
    sandbox.signal("mended");
    resume(&sandbox, &failed, &[]).success();
    assert_eq!((&*ran(&sandbox), &*sandbox.read("b")), ("first second third", "six\n"));
}

#[test]
fn a_killed_flow_keeps_its_finished_steps_as_a_patch_and_goes_on_over_mcp() {
    let sandbox = project();
    let before = sandbox.tree();
    let file = write_flow(&sandbox, three("write b two; signal begun; await mended"));
    let running = sandbox.relay_command(["flow", &file]).start();
    sandbox.await_signal("begun");
    let id = agent::last_run(&sandbox)["run_id"].clone();
    assert_contains(
        resume(&sandbox, &json!({ "run_id": id }), &[]).exits_with(2).stdout,
        "still running",
    );
    running.signal(Signal::SIGKILL);
    sandbox.wait_until_idle();
    sandbox.tree().assert_is(&before);
    assert_contains(sandbox.relay(["runs", "diff"]).success().stdout, "+one");
    assert_contains(sandbox.relay(["runs", "list"]).success().stdout, &id.as_str().unwrap()[..8]);
    assert_contains(sandbox.relay(["runs", "show"]).success().stdout, "relay flow --resume");

    sandbox.signal("mended");
    let reply = McpClient::connect(&sandbox).ask("delegate_parallel", json!({ "resume": id }));
    assert_eq!((&reply["status"], &*ran(&sandbox)), (&json!("success"), "second third"));
    assert_eq!((&*sandbox.read("c"), sandbox.leftover_copies()), ("one\ntwo\n", 0));
}

#[test]
fn a_step_whose_changes_clashed_is_done_again_on_top_of_the_others() {
    let sandbox = project();
    let tasks = json!([
        step("start", &[], "say Go"),
        noting("one", &["start"], "await two; echo one >> value"),
        noting(
            "two",
            &["start"],
            r#"signal two; echo two >> value; until grep -qs '^+one' "$HOME"/.local/state/relay/patches/*.patch; do sleep 0.05; done"#
        ),
    ]);
    let failed = flow(&sandbox, json!({ "tasks": tasks }), &["--json"]).exits_with(1).json();
    assert_eq!(
        (&failed["error"]["code"], &*sandbox.read("value")),
        (&json!("CONFLICT"), "wrong\n")
    );
    resume(&sandbox, &failed, &[]).success();
    assert_eq!((ran(&sandbox).len(), sandbox.read("value").lines().count()), (3, 3));
}

#[test]
fn a_patch_that_was_applied_by_hand_stays_and_one_that_was_discarded_is_made_again() {
    for (command, expected) in [("apply", "third"), ("discard", "first second third")] {
        let sandbox = project();
        let failed = flow(&sandbox, three("echo two >> b"), &["--json"]).exits_with(1).json();
        sandbox.relay(["runs", command]).success();
        sandbox.signal("mended");
        resume(&sandbox, &failed, &[]).success();
        assert_eq!((&*ran(&sandbox), &*sandbox.read("c")), (expected, "one\ntwo\n"));
    }
}

#[test]
fn the_budget_counts_what_was_spent_before_the_resume() {
    let sandbox = project();
    let spend = |id, needs| step(id, needs, "answer Done; usage cost=1");
    let tasks =
        json!([spend("a", &[]), spend("b", &["a"]), spend("c", &["b"]), spend("d", &["c"])]);
    let first =
        flow(&sandbox, json!({ "tasks": tasks }), &["--json", "--max-cost=2"]).exits_with(1).json();
    assert_eq!((&first["error"]["code"], agent::starts(&sandbox)), (&json!("BUDGET_EXCEEDED"), 2));
    for (flags, starts) in [(&[][..], 2), (&["--max-cost=3"], 3)] {
        resume(&sandbox, &first, flags).exits_with(1);
        assert_eq!(agent::starts(&sandbox), starts);
    }
    assert_eq!(
        resume(&sandbox, &first, &["--max-cost=4"]).success().json()["meta"]["usage"]["cost_usd"],
        1.0
    );
}

#[test]
fn a_batch_is_resumed_like_a_flow_and_a_run_is_not() {
    let sandbox = project();
    let tasks = json!({ "model": "agent", "tasks": [noting("a", &[], "echo a >> a"), noting("b", &[], UNTIL_MENDED)] });
    let failed =
        sandbox.relay_command(["parallel", "--json", "-"]).run_with_stdin(tasks.to_string());
    sandbox.signal("mended");
    resume(&sandbox, &failed.exits_with(1).json(), &[]).success();
    assert_eq!((&*ran(&sandbox), &*sandbox.read("a")), ("b", "a\n"));

    let run = agent::command(&sandbox, "say Done").run().json();
    assert_contains(resume(&sandbox, &run, &[]).exits_with(2).stdout, "relay run --resume");
}

#[test]
fn a_step_behind_one_that_was_passed_over_runs_again_when_an_earlier_one_does() {
    let sandbox = project();
    let file = |first: &str| {
        let mut skipped = step("skipped", &["first"], "say Never");
        skipped["when"] = false.into();
        let (verify, last) = (
            noting("verify", &["skipped"], "grep -q good a"),
            noting("last", &["verify"], UNTIL_MENDED),
        );
        json!({ "tasks": [noting("first", &[], first), skipped, verify, last] })
    };
    let failed = flow(&sandbox, file("write a good"), &["--json"]).exits_with(1).json();
    write_flow(&sandbox, file("write a bad"));
    sandbox.signal("mended");
    resume(&sandbox, &failed, &[]).exits_with(1);
    assert_eq!((&*ran(&sandbox), sandbox.exists("a")), ("first verify", false));
}

#[test]
fn a_step_may_build_on_what_the_user_has_edited_since() {
    let sandbox = project();
    sandbox.write("f", "1\n2\n3\n4\n5\n6\n");
    let second = format!("{UNTIL_MENDED}; sed s/six/SIX/ f > g; mv g f");
    let tasks = json!([
        noting("first", &[], "sed s/1/one/ f > g; mv g f"),
        noting("second", &["first"], &second)
    ]);
    let failed = flow(&sandbox, json!({ "tasks": tasks }), &["--json"]).exits_with(1).json();
    sandbox.write("f", "1\n2\n3\n4\n5\nsix\n");
    sandbox.signal("mended");
    resume(&sandbox, &failed, &[]).success();
    assert_eq!(sandbox.read("f"), "one\n2\n3\n4\n5\nSIX\n");
    sandbox.relay(["runs", "undo"]).success();
    assert_eq!(sandbox.read("f"), "1\n2\n3\n4\n5\nsix\n");
}

#[test]
fn of_resumes_that_begin_at_once_only_one_runs_the_steps() {
    let sandbox = project();
    let failed = flow(&sandbox, three("write b two"), &["--json"]).exits_with(1).json();
    sandbox.signal("mended");
    sandbox.write(sandbox.home().join("ran"), "");
    let start =
        || sandbox.relay_command(["flow", "--resume", failed["run_id"].as_str().unwrap()]).start();
    let codes = [(); 4].map(|()| start()).map(|running| running.wait().code);
    assert!(codes.contains(&Some(0)), "{codes:?}");
    assert_eq!((&*ran(&sandbox), &*sandbox.read("c")), ("third", "one\ntwo\n"));
    sandbox.relay(["flow", "--resume", "last"]).success();
    assert_eq!(ran(&sandbox), "third");
}

#[test]
fn a_step_cannot_go_on_by_itself_until_its_flow_has_landed() {
    let sandbox = project();
    let failed = flow(&sandbox, three("write b two"), &["--json"]).exits_with(1).json();
    let go_on = || {
        sandbox.relay([
            "run",
            "--resume",
            failed["items"][1]["run_id"].as_str().unwrap(),
            "say More",
        ])
    };
    assert_contains(go_on().exits_with(2).stderr, "relay flow --resume");
    sandbox.relay(["runs", "apply"]).success();
    go_on().success();
}
