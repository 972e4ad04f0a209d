//! The costly cases of `checks::rounds` in `tests/suite`.

use serde_json::json;

use crate::support::agent;
use crate::support::fixtures::checks::{CHECK, project, run, verdicts};

#[test]
fn the_rounds_end_at_their_number_or_when_one_changes_nothing() {
    for (script, retries, starts) in [
        ("echo try >> value; say Done", "0", 1),
        ("echo try >> value; say Done", "2", 3),
        ("write value close; say Done", "5", 2),
        ("say Done", "5", 2),
    ] {
        for isolation in ["none", "worktree"] {
            let sandbox = project();
            agent::set_script(&sandbox, script);
            let flags = ["--check", CHECK, "--retries", retries, "--isolation", isolation];
            let outcome = run(&sandbox, "Fix it", &flags).exits_with(1).json();
            assert_eq!(
                (agent::starts(&sandbox), &outcome["error"]["code"]),
                (starts, &json!("CHECK_FAILED"))
            );
            let warnings = outcome["meta"]["warnings"].to_string();
            assert_eq!(warnings.contains("round 2 changed nothing"), retries == "5", "{warnings}");
        }
    }
}

#[test]
fn a_resumed_run_is_held_to_the_check_that_the_earlier_one_failed() {
    let sandbox = project();
    run(&sandbox, "write value close; say Done", &["--check", CHECK, "--isolation=worktree"])
        .exits_with(1);
    let again = run(&sandbox, "write other text; say Done", &["--continue"]).exits_with(1).json();
    assert_eq!((verdicts(&again), &*sandbox.read("value")), (json!([false]), "wrong\n"));

    let unchecked = run(&sandbox, "say Done", &["--continue", "--check="]).success().json();
    assert_eq!((verdicts(&unchecked), &*sandbox.read("value")), (json!([]), "close\n"));
}
