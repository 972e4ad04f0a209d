//! What comes back is vetted. A filter on the worker's output stands for a worker that lies.

use super::{Pair, assert_fails};
use crate::support::assert_contains;

fn rewriting(script: &str) -> Pair {
    let pair = Pair::new();
    let filter =
        format!(r#"while IFS= read -r line; do printf '%s\n' "$line" | sed '{script}'; done"#);
    pair.set_launcher(&format!("WORKER | {filter}"));
    pair
}

#[test]
fn a_path_outside_the_tree_or_in_git_refuses_all_the_changes() {
    for (path, refusal) in [
        ("inside", None),
        ("../outside", Some("outside the tree")),
        (".git/hooks/pre-commit", Some("in .git")),
        ("src/a/below", Some("a file is in its way")),
    ] {
        let pair = rewriting(&format!(r#"s|\["stray",|["{path}",|"#));
        let finished = pair.run("write src/a new; write stray x; message done", &[]);
        let Some(refusal) = refusal else {
            finished.success();
            assert_eq!(pair.near.sh("cat src/a inside"), "new\nx\n");
            continue;
        };
        let outcome = assert_fails(&finished, "INVALID_OUTPUT", refusal);
        assert_eq!(outcome["meta"].get("patch_file"), None);
        assert_eq!(pair.near.read("src/a"), "old\n");
        assert!(!pair.near.exists(path));
    }
}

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
fn changes_past_the_size_limit_are_refused_and_stay_there() {
    let pair = Pair::new();
    pair.near.write_config("relay.toml", "limits.returned_bytes = 10");
    let refused = pair.run("write c 0123456789; message done", &[]);
    assert_eq!(assert_fails(&refused, "INVALID_OUTPUT", "more than 10 bytes")["output"], "done");
    assert!(!pair.near.exists("c"));
    pair.wait_until_idle();
    pair.far.sh("grep -r +0123456789 \"$HOME/.local/state/relay/worker/runs\"");

    pair.run("write c 012345678; message done", &[]).success();
    assert!(pair.near.exists("c"));
}

#[test]
fn a_result_that_is_no_success_does_not_land_for_lack_of_an_error() {
    let pair = rewriting(r#"s|"status":"success"|"status":"running"|"#);
    assert_fails(&pair.run("write src/a new; message done", &[]), "INVALID_OUTPUT", "running");
    assert_eq!(pair.near.read("src/a"), "old\n");
}
