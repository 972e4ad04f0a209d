//! `protect`.

use serde_json::json;

use crate::support::agent;
use crate::support::fixtures::checks::{CHECK, project, run, verdicts};

#[test]
fn an_agent_that_puts_the_path_back_passes_its_next_round() {
    for isolation in ["none", "worktree"] {
        let sandbox = project();
        let script = "if grep -q 'is protected'; then git checkout -q tests; write value right
            else write tests/run true; fi; say Done";
        agent::set_script(&sandbox, script);
        let flags = ["--check", CHECK, "--retries=1", "--protect=tests", "--isolation", isolation];
        let outcome = run(&sandbox, "Fix it", &flags).success().json();
        assert_eq!(
            (verdicts(&outcome), &outcome["files_changed"]),
            (json!([true]), &json!(["value"]))
        );
    }
}

#[test]
fn what_the_check_or_the_user_wrote_in_a_protected_path_does_not_count() {
    for isolation in ["none", "worktree"] {
        let sandbox = project();
        sandbox.write("tests/mine", "uncommitted\n");
        agent::set_script(
            &sandbox,
            "grep -q close value && write value right || write value close; say Done",
        );
        let check = format!("date >> tests/log; {CHECK}");
        let flags =
            ["--check", &check, "--retries=1", "--protect=tests/**", "--isolation", isolation];
        assert_eq!(
            verdicts(&run(&sandbox, "Fix it", &flags).success().json()),
            json!([false, true])
        );
    }
}

#[test]
fn a_glob_may_start_at_the_folder_at_the_top_or_at_the_root() {
    let sandbox = project();
    sandbox.write("app/spec/a", "old\n");
    let full = sandbox.path("app/spec").display().to_string();
    for glob in ["spec/*", "app/spec/**", "a", "./spec", &full] {
        let flags = ["--workdir=app", "--isolation=worktree", "--protect", glob];
        let outcome = run(&sandbox, "write spec/a new; say Done", &flags).exits_with(1).json();
        assert_eq!(outcome["error"]["code"], "CHECK_FAILED", "{glob}");
    }
    let outcome = run(&sandbox, "say Done", &["--protect=spec/["]).exits_with(2).json();
    assert_eq!((&outcome["error"]["code"], agent::starts(&sandbox)), (&json!("INVALID_ARGS"), 5));
}

#[test]
fn a_folder_that_is_not_there_gets_a_warning() {
    let sandbox = project();
    for (glob, count) in [("test/**", 1), ("tests/**", 0), ("**/*.snap", 0), ("conftest.py", 0)] {
        let outcome = run(&sandbox, "say Done", &["--protect", glob]).success().json();
        assert_eq!(outcome["meta"]["warnings"].as_array().unwrap().len(), count, "{glob}");
    }
}
