//! `expect`, and another round for an answer that does not fit.

use serde_json::json;

use crate::support::fixtures::checks::{project, run};
use crate::support::{agent, assert_contains};

const SCHEMA: &str = r#"{"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}, "ok": {"type": "boolean"}}}"#;

fn verdict(word: &str) -> String {
    format!("say '{}'", json!({ "checks": [], "summary": "Seen.", "verdict": word }))
}

#[test]
fn a_verifiers_verdict_gates_the_exit_code_and_is_not_withheld() {
    let sandbox = project();
    let flags = ["--role=verifier", "--expect", "verdict=PASS"];
    run(&sandbox, &verdict("PASS"), &flags).success();
    run(&sandbox, &verdict("FAIL"), &flags[..1]).success();

    let failed = run(&sandbox, &verdict("FAIL"), &flags).exits_with(1).json();
    assert_eq!(
        (&failed["error"]["code"], &failed["structured_output"]["verdict"]),
        (&json!("CHECK_FAILED"), &json!("FAIL"))
    );
    let broken = run(&sandbox, "fail down", &flags).exits_with(1).json();
    assert_eq!(
        (&broken["error"]["code"], &broken["structured_output"]["verdict"]),
        (&json!("PROVIDER_ERROR"), &json!("UNVERIFIED"))
    );
}

#[test]
fn an_expectation_that_could_never_be_read_is_refused_before_the_agent_starts() {
    let sandbox = project();
    for (flags, says) in [
        (&["--expect=verdict=PASS"][..], "output_schema"),
        (&["--role=verifier", "--expect=verdcit=PASS"], "did you mean `verdict`"),
        (&["--role=verifier", "--expect=verdict=PAS"], "did you mean `PASS`"),
        (&["--role=verifier", "--retries=101"], "more than 100"),
    ] {
        assert_contains(
            run(&sandbox, &verdict("PASS"), flags).exits_with(2).json()["error"].to_string(),
            says,
        );
    }
    assert_eq!(agent::starts(&sandbox), 0);
}

#[test]
fn a_miss_of_the_schema_and_then_of_the_expectation_is_sent_back() {
    let sandbox = project();
    let script = r#"session s; case "$(cat)" in
        *"was expected"*) say '{"n": 2, "ok": true}';; *"no JSON value"*) say '{"n": 1, "ok": true}';; *) say Two.;; esac"#;
    agent::set_script(&sandbox, script);
    let flags = |retries| {
        ["--tools=read", "--output-schema", SCHEMA, "--expect=n=2", "--expect=ok=true", retries]
    };
    for (retries, code) in [("--retries=0", "INVALID_OUTPUT"), ("--retries=1", "CHECK_FAILED")] {
        assert_eq!(
            run(&sandbox, "Count", &flags(retries)).exits_with(1).json()["error"]["code"],
            code
        );
    }
    assert_eq!(
        run(&sandbox, "Count", &flags("--retries=2")).success().json()["structured_output"]["n"],
        2
    );
}

#[test]
fn the_same_wrong_answer_twice_ends_the_rounds() {
    let sandbox = project();
    agent::set_script(&sandbox, r#"say '{"n": 1}'"#);
    run(&sandbox, "Count", &["--output-schema", SCHEMA, "--expect=n=2", "--retries=9"])
        .exits_with(1);
    assert_eq!(agent::starts(&sandbox), 2);
}

#[test]
fn changes_that_came_with_the_wrong_answer_do_not_land_with_the_next_one() {
    let sandbox = project();
    let flags = ["--output-schema", SCHEMA, "--expect=n=2", "--isolation=worktree"];
    run(&sandbox, r#"write a text; say '{"n": 1}'"#, &flags).exits_with(1);
    run(&sandbox, r#"say '{"n": 1}'"#, &["--continue"]).exits_with(1);
    assert!(!sandbox.exists("a"));
    run(&sandbox, r#"say '{"n": 2.0}'"#, &["--continue"]).success();
    assert!(sandbox.exists("a"));
}
