//! The costly cases of `checks::merged` in `tests/suite`.

use serde_json::json;

use crate::support::column;
use crate::support::fixtures::checks::merged::{ONE_AT_MOST, batch, run_beside};
use crate::support::fixtures::checks::{project, verdicts};

#[test]
fn a_tree_that_moved_is_checked_again_with_the_changes_in_it() {
    for (users, expected) in [
        ("touch b", json!([true, false])),
        ("touch b; git add b; git commit -qm b", json!([true, false])),
        ("touch c", json!([true, true])),
        ("mkdir build; touch build/out value; git commit -q --allow-empty -m same", json!([true])),
    ] {
        let sandbox = project();
        let outcome = run_beside(&sandbox, ONE_AT_MOST, users).json();
        assert_eq!(verdicts(&outcome), expected, "{users}");
        let has_passed = expected != json!([true, false]);
        assert_eq!((outcome["status"] == "success", sandbox.exists("a")), (has_passed, has_passed));
        if !has_passed {
            assert_eq!(
                (&outcome["error"]["code"], &outcome["checks"][1]["merged"]),
                (&json!("CHECK_FAILED"), &json!(true))
            );
            sandbox.relay(["runs", "apply"]).success();
            assert!(sandbox.exists("a"));
        }
        assert_eq!(sandbox.leftover_copies(), 0);
    }
}

#[test]
fn results_that_pass_alone_and_fail_together_do_not_land() {
    for second_check in [Some(ONE_AT_MOST), None] {
        let sandbox = project();
        let reply =
            batch(&sandbox, &[("write a text", Some(ONE_AT_MOST)), ("write b text", second_check)]);
        assert_eq!(
            column(&reply, "/error/code"),
            json!(["CHECK_FAILED", "CHECK_FAILED"]),
            "{reply:#}"
        );
        assert_eq!(
            (verdicts(&reply), sandbox.git(["status", "--short"])),
            (json!([false]), String::new())
        );
    }
}

#[test]
fn a_task_that_was_left_out_for_a_clash_does_not_land_in_the_place_of_those_that_failed() {
    let sandbox = project();
    let tasks = [
        ("write a text; write f one", Some(ONE_AT_MOST)),
        ("write b text", None),
        ("write f two", None),
    ];
    assert_eq!(column(&batch(&sandbox, &tasks), "/status"), json!(["error", "error", "error"]));
    assert_eq!(sandbox.git(["status", "--short"]), "");
}
