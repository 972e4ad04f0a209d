//! What comes back is vetted. A filter on the worker's output stands for a worker that lies.

use super::{Pair, assert_fails};
use crate::support::assert_contains;
use crate::support::fixtures::workers::untrusted::rewriting;

#[test]
fn nothing_is_written_through_a_link() {
    let pair = rewriting(r#"s|\["stray",|["link/through",|"#);
    pair.near.sh("ln -s \"$HOME\" link");
    assert_fails(&pair.run("write stray x; message done", &[]), "CONFLICT", "link/through");
    assert!(!pair.near.exists("link/through"));
}

#[test]
fn a_read_only_run_brings_no_changes_back() {
    let pair = Pair::new();
    let task = "echo new > src/a; message done";
    let outcome = pair.run(task, &["--tools=read"]).success().json();
    assert_contains(outcome["meta"]["warnings"].to_string(), "on the worker was dropped");
    assert_eq!(pair.near.read("src/a"), "old\n");
    pair.run(task, &[]).success();
    assert_eq!(pair.near.read("src/a"), "new\n");
}

#[test]
fn a_result_that_is_no_success_does_not_land_for_lack_of_an_error() {
    let pair = rewriting(r#"s|"status":"success"|"status":"running"|"#);
    assert_fails(&pair.run("write src/a new; message done", &[]), "INVALID_OUTPUT", "running");
    assert_eq!(pair.near.read("src/a"), "old\n");
}
