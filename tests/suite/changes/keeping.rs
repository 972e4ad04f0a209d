//! How long a patch is kept: `relay runs discard`, and pruning.

use serde_json::json;

use crate::support::fixtures::changes::{EDITS, repository, run, runs};
use crate::support::{Sandbox, agent, assert_contains};

/// How many files and folders in the state folder are named after the run.
fn traces(sandbox: &Sandbox, id: &str) -> usize {
    let entries = walkdir::WalkDir::new(sandbox.state_dir()).into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_name().to_string_lossy().contains(id)).count()
}

#[test]
fn a_discarded_patch_is_gone_and_no_longer_keeps_its_run() {
    let sandbox = repository();
    let before = sandbox.tree();
    let id = run(&sandbox, "patch", "echo new > added");
    assert_eq!(runs(&sandbox, "prune --older-than 0s --json").json()["kept_for_patches"], 1);

    let discarded = runs(&sandbox, "discard --json").success().json();
    assert_eq!(discarded, json!({ "run_id": id, "files_changed": ["added"] }));
    for words in ["apply", "discard"] {
        assert_contains(runs(&sandbox, words).exits_with(2).stderr, "no patch");
    }
    let diff = runs(&sandbox, "diff").success();
    assert!(diff.stdout.is_empty() && diff.stderr.contains("patch"), "{diff:?}");
    sandbox.tree().assert_is(&before);
    assert_eq!(runs(&sandbox, "prune --older-than 0s --json").json()["runs"], 1);
}

#[test]
fn discard_leaves_a_run_that_is_applied_and_its_undo() {
    let sandbox = repository();
    run(&sandbox, "none", EDITS);
    assert_contains(runs(&sandbox, "discard").exits_with(2).stderr, "undo");
    runs(&sandbox, "undo").success();
}

#[test]
fn discard_drops_the_side_commits_of_a_run_that_is_applied() {
    let sandbox = repository();
    run(&sandbox, "worktree", "echo x > notes; git stash -q; echo > added");
    assert_eq!(runs(&sandbox, "prune --older-than 0s --json").json()["kept_for_patches"], 1);
    assert_eq!(runs(&sandbox, "discard").success().stdout, "");
    assert_eq!(runs(&sandbox, "undo").success().stdout, "added\n");
    assert_eq!(runs(&sandbox, "prune --older-than 0s --json").json()["runs"], 1);
}

#[test]
fn what_undo_keeps_is_pruned_with_its_run() {
    let sandbox = repository();
    let ids = ["none", "worktree"].map(|it| run(&sandbox, it, &format!("echo > {it}")));
    let undone = run(&sandbox, "none", "echo > added");
    runs(&sandbox, "undo").success();
    assert_eq!(runs(&sandbox, "prune --older-than 0s --json").json()["runs"], 3);
    for id in ids.iter().chain([&undone]) {
        assert_eq!(traces(&sandbox, id), 0);
    }
}

#[test]
fn what_undo_keeps_counts_towards_the_size_of_the_history() {
    let sandbox = repository();
    let small = run(&sandbox, "none", "echo > small");
    let large = run(&sandbox, "none", "dd if=/dev/urandom of=large bs=1024 count=600");
    sandbox.write_config("relay.toml", "history.max_bytes = 500000");
    let pruned = runs(&sandbox, "prune --json").success().json();
    assert!(pruned["runs"] == 1 && pruned["bytes"].as_u64().unwrap() > 600_000, "{pruned}");
    assert_eq!(traces(&sandbox, &large), 0);
    assert_eq!(agent::show(&sandbox, &small)["patch_state"], "applied");
}
