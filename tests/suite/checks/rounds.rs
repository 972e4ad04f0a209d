//! `retries`.

use serde_json::json;

use crate::support::fixtures::checks::{CHECK, project, run, verdicts};
use crate::support::{agent, assert_contains};

#[test]
fn a_failure_goes_back_to_the_same_session_and_all_rounds_are_one_run() {
    for isolation in ["none", "worktree"] {
        let sandbox = project();
        let script = r#"session s-1; usage input=10 output=1 cost=0.5
            case "$*" in *--resume=s-1*) write value right; say Now;; *) write value close; write first one; say Done;; esac"#;
        agent::set_script(&sandbox, script);
        let flags = ["--check", CHECK, "--retries=5", "--isolation", isolation];
        let outcome = run(&sandbox, "Mend the value", &flags).success().json();
        assert_eq!((verdicts(&outcome), &outcome["output"]), (json!([false, true]), &json!("Now")));
        assert_eq!(outcome["files_changed"], json!(["first", "value"]));
        let usage = &outcome["meta"]["usage"];
        assert_eq!((&usage["input_tokens"], &usage["cost_usd"]), (&json!(20), &json!(1.0)));
        let told = agent::received(&sandbox, "prompt");
        assert_contains(&told, "value is close");
        assert!(!told.contains("Mend the value"), "{told}");

        sandbox.relay(["runs", "undo"]).success();
        assert_eq!(sandbox.git(["status", "--short"]), "");
    }
}

#[test]
fn a_backend_without_a_session_is_told_the_task_and_its_answer_again() {
    let sandbox = project();
    agent::set_script(&sandbox, "echo try >> value; say My first answer");
    run(&sandbox, "Mend the value", &["--check", CHECK, "--retries=1"]).exits_with(1);
    let told = agent::received(&sandbox, "prompt");
    let places = ["Mend the value", "My first answer", "value is wrong"]
        .map(|part| told.find(part).unwrap());
    assert!(places.is_sorted(), "{told}");
}

#[test]
fn a_round_that_puts_everything_back_leaves_nothing_to_undo() {
    let sandbox = project();
    agent::set_script(
        &sandbox,
        "grep -q close value && write value wrong || write value close; say Done",
    );
    let outcome = run(&sandbox, "Fix it", &["--check", CHECK, "--retries=1"]).exits_with(1).json();
    assert_eq!(outcome["files_changed"], json!([]));
    assert_contains(sandbox.relay(["runs", "undo"]).exits_with(2).stderr, "it changed no files");
}

#[test]
fn an_agent_that_breaks_in_a_later_round_keeps_its_earlier_changes() {
    let sandbox = project();
    agent::set_script(&sandbox, "[ -e first ] && fail broken; write first one; say Done");
    let flags = ["--check", CHECK, "--retries=3", "--isolation=worktree"];
    let outcome = run(&sandbox, "Fix it", &flags).exits_with(1).json();
    assert_eq!(
        (&outcome["error"]["code"], &outcome["files_changed"]),
        (&json!("PROVIDER_ERROR"), &json!(["first"]))
    );
    assert_eq!((verdicts(&outcome), agent::starts(&sandbox)), (json!([false]), 2));
}
