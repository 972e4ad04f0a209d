//! `relay flow --resume`.

use serde_json::{Value, json};

use crate::support::fixtures::checks::project;
use crate::support::fixtures::flows::resuming::{noting, ran, resume, three};
use crate::support::fixtures::flows::{flow, step};
use crate::support::{agent, column};

#[test]
fn after_a_failure_only_what_is_unfinished_runs_and_all_lands_once() {
    let sandbox = project();
    let failed = flow(&sandbox, three("write b two"), &["--json"]).exits_with(1).json();
    resume(&sandbox, &failed, &[]).exits_with(1);
    sandbox.signal("mended");
    let done = resume(&sandbox, &failed, &[]).success().json();
    assert_eq!((column(&done, "/reused"), &*ran(&sandbox)), (json!([true, true, null]), "third"));
    assert_eq!(
        (&done["files_changed"], &*sandbox.read("c")),
        (&json!(["a", "b", "c"]), "one\ntwo\n")
    );

    // Any id of the line stands for its latest, which has landed.
    sandbox.write("a", "mine\n");
    let again = resume(&sandbox, &failed, &[]).success().json();
    assert_eq!(
        (&*ran(&sandbox), &again["files_changed"], &*sandbox.read("a")),
        ("", &Value::Null, "mine\n")
    );
}

#[test]
fn a_task_of_a_batch_is_not_taken_for_done_while_its_changes_are_not_in_the_tree() {
    let sandbox = project();
    let tasks = json!({ "tasks": [noting("a", &[], "write a one")] });
    let kept = flow(&sandbox, tasks, &["--json", "--isolation=patch"]).success().json();
    for (flag, expected) in
        [("--isolation=patch", ""), ("--isolation=worktree", "a"), ("--isolation=worktree", "")]
    {
        resume(&sandbox, &kept, &[flag]).success();
        assert_eq!(ran(&sandbox), expected);
    }
    assert!(sandbox.exists("a"));
}

#[test]
fn estimated_tokens_still_count_after_a_resume() {
    let sandbox = project();
    let tasks =
        json!([step("a", &[], "say An answer of some length"), step("b", &["a"], "say Done")]);
    let first =
        flow(&sandbox, json!({ "tasks": tasks }), &["--json", "--max-tokens=5"]).exits_with(1);
    resume(&sandbox, &first.json(), &[]).exits_with(1);
    assert_eq!(agent::starts(&sandbox), 1);
}
