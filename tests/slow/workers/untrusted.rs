//! The costly cases of `workers::untrusted` in `tests/suite`.

use crate::support::fixtures::workers::untrusted::rewriting;
use crate::support::pair::{Pair, assert_fails};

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
