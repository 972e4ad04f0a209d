//! A patch is applied by itself only to the branch that it was made for.

use serde_json::json;

use super::{project, run, run_beside};
use crate::support::{Finished, Sandbox, assert_contains};

fn on_a_feature_branch() -> Sandbox {
    project(
        "git branch hotfix; git checkout -qb feature
         echo feature > src/a; echo feature > src/b; git add .; git commit -qm Feature",
    )
}

/// Gives the reason.
#[track_caller]
fn assert_kept_as_a_patch(sandbox: &Sandbox, finished: Finished) -> String {
    let outcome = finished.exits_with(1).json();
    assert_eq!(outcome["error"]["code"], "CONFLICT", "{outcome:#}");
    assert!(sandbox.exists(outcome["meta"]["patch_file"].as_str().unwrap()));
    assert_eq!(sandbox.git(["status", "--short"]), "");
    outcome["error"]["message"].as_str().unwrap().to_owned()
}

#[test]
fn an_agent_that_checks_out_another_branch_does_not_revert_the_users() {
    let sandbox = on_a_feature_branch();
    let git_state = sandbox.git_state();

    let finished = run(&sandbox, "worktree", "git checkout -q main");

    assert_contains(assert_kept_as_a_patch(&sandbox, finished), "main");
    sandbox.relay(["runs", "apply", "last"]).success();
    assert_eq!(sandbox.git(["diff", "main"]), "");
    assert_eq!(sandbox.git_state(), git_state);
}

#[test]
fn an_agent_that_checks_out_an_older_commit_does_not_revert_the_newer() {
    let sandbox = on_a_feature_branch();
    assert_kept_as_a_patch(&sandbox, run(&sandbox, "worktree", "git checkout -q HEAD^"));
}

#[test]
fn an_agent_may_start_a_branch_or_visit_one() {
    for script in [
        "git checkout -qb work; echo new > src/a; git commit -qam Work",
        "git checkout -q main; git checkout -q feature; echo new > src/a",
    ] {
        let sandbox = on_a_feature_branch();
        let outcome = run(&sandbox, "worktree", script).success().json();
        assert_eq!(outcome["files_changed"], json!(["src/a"]), "{script}");
        assert_eq!(sandbox.read("src/a"), "new\n", "{script}");
    }
}

#[test]
fn a_patch_does_not_land_on_a_branch_that_the_user_has_switched_to() {
    let sandbox = on_a_feature_branch();

    let finished = run_beside(&sandbox, "write src/c new", "git checkout -q hotfix");

    assert_contains(assert_kept_as_a_patch(&sandbox, finished), "hotfix");
    assert_eq!(sandbox.relay(["runs", "apply", "last"]).success().stdout, "src/c\n");
    assert_eq!(sandbox.git(["status", "--short", "--branch"]), "## hotfix\n?? src/c\n");
}

#[test]
fn the_user_may_commit_on_the_branch_or_visit_another() {
    for script in [
        "echo mine > src/a; git commit -qam Mine",
        "git checkout -q hotfix; git checkout -q feature",
    ] {
        let sandbox = on_a_feature_branch();
        run_beside(&sandbox, "write src/c new", script).success();
        assert_eq!(sandbox.git(["status", "--short"]), "?? src/c\n", "{script}");
    }
}
