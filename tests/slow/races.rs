//! The costly cases of `races` in `tests/suite`.

use serde_json::{Value, json};

use crate::support::fixtures::checks::{CHECK, project};
use crate::support::fixtures::races::{each, race, racing};
use crate::support::{agent, assert_contains};

#[test]
fn nothing_is_applied_unless_something_has_vouched_for_it() {
    for (judging, flags, code) in [
        ("", &[][..], Value::Null),
        ("", &["--check=false"], json!("CHECK_FAILED")),
        ("fail down", &["--judge=judge", "--check", CHECK], json!("PROVIDER_ERROR")),
        ("say A", &["--judge=judge"], json!("INVALID_OUTPUT")),
        (r#"say '{"reason": "", "winner": "C"}'"#, &["--judge=judge"], json!("INVALID_OUTPUT")),
        (
            r#"say '{"reason": "Both are bad.", "winner": "none"}'"#,
            &["--judge=judge"],
            json!("CHECK_FAILED"),
        ),
    ] {
        let sandbox = racing(judging);
        let before = sandbox.tree();
        let outcome = race(&sandbox, "small large", &[&["--json"], flags].concat()).json();
        assert_eq!(
            (&outcome["error"]["code"], each(&outcome, "/won")),
            (&code, json!([false, false]))
        );
        assert!(
            each(&outcome, "/meta/patch_file").as_array().unwrap().iter().all(Value::is_string)
        );
        sandbox.tree().assert_is(&before);
    }
}

#[test]
fn with_patch_isolation_the_winner_is_kept_as_the_races_patch() {
    let sandbox = racing("");
    let outcome = race(&sandbox, "large small", &["--json", "--check", CHECK, "--isolation=patch"]);
    assert!(outcome.success().json()["meta"]["patch_file"].is_string());
    assert_eq!(sandbox.read("value"), "wrong\n");
    assert_eq!(sandbox.relay(["runs", "apply"]).success().stdout, "value\n");
}

#[test]
fn continuing_a_race_goes_on_in_the_winners_session() {
    let sandbox = racing("");
    race(&sandbox, "wrong small", &["--check", CHECK]).success();
    let next = sandbox.relay(["run", "--json", "-c", "And now?"]).success().json();
    assert_eq!(next["output"], "I am small");
    assert_contains(agent::received(&sandbox, "args"), "--resume=s");

    race(&sandbox, "one two", &[]).success();
    assert_contains(sandbox.relay(["run", "-c", "And now?"]).exits_with(2).stderr, "no winner");
}

#[test]
fn one_opinion_that_misses_the_expectation_fails_them_all() {
    let sandbox = project();
    let script = r#"case "$*" in *=no*) word=FAIL;; *) word=PASS;; esac; touch scratch
        say "{\"checks\": [], \"summary\": \"\", \"verdict\": \"$word\"}""#;
    agent::set_script(&sandbox, script);
    let flags = ["--role=verifier", "--expect=verdict=PASS"];
    race(&sandbox, "yes yes", &flags).success();
    assert_contains(race(&sandbox, "yes no", &flags).exits_with(1).stdout, r#""verdict": "FAIL""#);
}

#[test]
fn a_detached_race_says_what_its_candidates_do_and_a_cancel_keeps_all() {
    let sandbox = racing("");
    let id = race(&sandbox, "small slow", &["--detach", "--check", CHECK]).success().stdout;
    crate::support::wait_until("only the slow one is at work", || {
        let activity = agent::show(&sandbox, id.trim())["meta"]["activity"].to_string();
        sandbox.signalled("begun") && activity.starts_with("\"agent/slow: ")
    });
    sandbox.relay(["runs", "cancel"]).success();
    let outcome = agent::wait(&sandbox, id.trim()).exits_with(1).json();
    assert_eq!(
        (&outcome["status"], each(&outcome, "/status")),
        (&json!("cancelled"), json!(["success", "cancelled"]))
    );
    assert_eq!(sandbox.read("value"), "wrong\n");
    sandbox.wait_until_idle();
}
