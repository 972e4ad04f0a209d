//! What lands has been checked as it lands, and not only as the agent left it.

use serde_json::json;

use crate::support::fixtures::checks::merged::{ONE_AT_MOST, batch, run_beside};
use crate::support::fixtures::checks::{project, run, verdicts};
use crate::support::{assert_contains, column};

#[test]
fn the_merged_check_writes_nothing_in_the_users_tree() {
    let sandbox = project();
    let outcome = run_beside(&sandbox, "touch report", "touch c").success().json();
    assert_eq!((verdicts(&outcome), sandbox.exists("report")), (json!([true, true]), false));
}

#[test]
fn a_clash_with_the_moved_tree_is_a_conflict_and_no_failed_check() {
    let sandbox = project();
    let outcome = run_beside(&sandbox, "true", "echo mine > a").exits_with(1).json();
    assert_eq!((&outcome["error"]["code"], &*sandbox.read("a")), (&json!("CONFLICT"), "mine\n"));
    assert!(!outcome["error"]["hint"].to_string().contains("runs apply"));
}

#[test]
fn a_tree_that_never_stops_moving_is_given_up_on() {
    let sandbox = project();
    let check = format!("echo more >> '{}'", sandbox.path("busy").display());
    let outcome =
        run(&sandbox, "write a text; say Done", &["--check", &check, "--isolation=worktree"]);
    let outcome = outcome.exits_with(1).json();
    assert_eq!((verdicts(&outcome), sandbox.exists("a")), (json!([true, true, true, true]), false));
    assert_contains(outcome["error"]["message"].to_string(), "your tree changed during each");
}

#[test]
fn results_that_pass_together_land_after_one_more_check() {
    let sandbox = project();
    let tasks = ["write a text", "write c text", "write a other", "fail no"]
        .map(|task| (task, Some(ONE_AT_MOST)));
    let reply = batch(&sandbox, &tasks);
    assert_eq!(
        column(&reply, "/error/code"),
        json!([null, null, "CONFLICT", "PROVIDER_ERROR"]),
        "{reply:#}"
    );
    assert_eq!(
        (verdicts(&reply), verdicts(&reply["items"][1])),
        (json!([true]), json!([true, true]))
    );
    assert_eq!((&*sandbox.read("a"), &*sandbox.read("c")), ("text\n", "text\n"));
}
