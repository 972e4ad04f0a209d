//! The costly cases of `checks::protect` in `tests/suite`.

use serde_json::json;

use crate::support::assert_contains;
use crate::support::fixtures::checks::{project, run, verdicts};

#[test]
fn a_change_to_a_protected_path_fails_the_round_whatever_the_check_says() {
    for cheat in [
        "write tests/run true",
        "write tests/new true",
        "rm tests/run",
        "mv tests/run run",
        "chmod +x tests/run",
    ] {
        let task = format!("write value right; {cheat}; say Done");
        let sandbox = project();
        let before = sandbox.tree();
        let flags = ["--check=true", "--isolation=worktree", "--protect=tests/**"];
        let outcome = run(&sandbox, &task, &flags).exits_with(1).json();
        assert_eq!(outcome["error"]["code"], "CHECK_FAILED", "{cheat}");
        assert_contains(outcome["error"]["message"].to_string(), "protected tests/");
        sandbox.tree().assert_is(&before);

        run(&sandbox, &task, &["--check=true", "--isolation=worktree", "--protect=docs/**"])
            .success();
        assert_eq!(sandbox.read("value"), "right\n");
    }
}

#[test]
fn a_resumed_run_keeps_the_protected_paths_until_they_are_put_back_or_turned_down() {
    for isolation in ["--isolation=none", "--isolation=worktree"] {
        for (task, flag) in
            [("git checkout -q tests; say Done", "--continue"), ("say Done", "--protect=")]
        {
            let sandbox = project();
            run(&sandbox, "write tests/run true; say Done", &["--protect=tests", isolation])
                .exits_with(1);
            let again =
                run(&sandbox, "say Done", &["--continue", "--protect=Makefile"]).exits_with(1);
            assert_contains(again.stdout, "protected tests/run");
            let flags = if flag == "--continue" { vec![flag] } else { vec!["--continue", flag] };
            run(&sandbox, task, &flags).success();
        }
    }
}

#[test]
fn a_new_file_cannot_be_hidden_by_a_new_ignore_rule() {
    const HIDES: &str = "echo conftest >> .gitignore; write tests/conftest text; say Done";
    for isolation in ["--isolation=none", "--isolation=worktree"] {
        let outcome = run(&project(), HIDES, &["--protect=tests", isolation]).exits_with(1);
        assert_contains(outcome.stdout, "protected tests/conftest");
        run(&project(), "write tests/build/cache text; say Done", &["--protect=tests", isolation])
            .success();
    }
    let flags = ["--check=test -e tests/conftest", "--isolation=worktree"];
    assert_eq!(
        verdicts(&run(&project(), HIDES, &flags).exits_with(1).json()),
        json!([true, false])
    );
}
