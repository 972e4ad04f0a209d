//! `relay runs undo`, and `relay runs apply` after it.

use serde_json::json;

use crate::support::fixtures::changes::undo::FILES;
use crate::support::fixtures::changes::{
    EDITS, NOTES, batch, id_of, plain_folder, repository, run, runs,
};
use crate::support::{Run, Sandbox, agent, assert_contains};

#[test]
fn a_run_is_undone_and_redone_however_it_wrote() {
    let places: [(fn() -> Sandbox, _); 3] =
        [(repository, "none"), (repository, "worktree"), (plain_folder, "none")];
    for (make, isolation) in places {
        let sandbox = make();
        let before = sandbox.tree();
        let id = run(&sandbox, isolation, EDITS);
        let after = sandbox.tree();
        for _ in 0..2 {
            let undone = runs(&sandbox, "undo").success();
            assert_eq!(undone.stdout, FILES);
            assert_contains(&undone.stderr, &format!("undid run {id:.8} (echo new > added"));
            assert_contains(&undone.stderr, &format!("`relay runs apply {id:.8}`"));
            sandbox.tree().assert_is(&before);
            assert_contains(runs(&sandbox, "undo").exits_with(2).stderr, "undone");

            assert_eq!(runs(&sandbox, "apply").success().stdout, FILES);
            sandbox.tree().assert_is(&after);
        }
    }
}

#[test]
fn uncommitted_work_that_the_agent_threw_away_comes_back() {
    let sandbox = repository();
    sandbox.write("notes", "a day's work\n");
    sandbox.write("untracked", [0, 1, 2]);
    let before = sandbox.tree();
    let id = run(&sandbox, "none", "git checkout -- .; git clean -fq");
    assert!(sandbox.read("notes") == NOTES && !sandbox.exists("untracked"));
    let undone = runs(&sandbox, "undo --json").success().json();
    assert_eq!(undone, json!({ "run_id": id, "files_changed": ["notes", "untracked"] }));
    sandbox.tree().assert_is(&before);
}

#[test]
fn a_dry_run_lists_the_files_and_changes_nothing() {
    let sandbox = repository();
    run(&sandbox, "none", EDITS);
    let after = sandbox.tree();
    let planned = runs(&sandbox, "undo --dry-run").success();
    assert_eq!(planned.stdout, FILES);
    assert_contains(planned.stderr, "would undo");
    sandbox.tree().assert_is(&after);
    assert_eq!(agent::last_run(&sandbox)["patch_state"], "applied");
}

#[test]
fn a_clash_changes_nothing_and_names_its_files() {
    let sandbox = repository();
    run(&sandbox, "none", EDITS);
    let theirs = ["notes", "added"].map(|path| (path, sandbox.read(path)));
    sandbox.write("notes", NOTES.replace('2', "deux"));
    sandbox.write("added", "mine now\n");
    let mine = sandbox.tree();
    for words in ["undo --json", "undo --json --dry-run"] {
        let refused = runs(&sandbox, words).exits_with(1).json();
        assert_eq!(refused["error"]["code"], "CONFLICT");
        assert_eq!(refused["files_changed"], json!([]));
        let message = refused["error"]["message"].as_str().unwrap();
        assert!(message.contains("notes") && message.contains("added"), "{message}");
        assert!(!message.contains("moved"), "{message}");
        sandbox.tree().assert_is(&mine);
    }

    for (path, text) in theirs {
        sandbox.write(path, text);
    }
    assert_eq!(runs(&sandbox, "undo").success().stdout, FILES);
}

#[test]
fn later_edits_stay_even_in_the_same_file() {
    for sandbox in [repository(), plain_folder()] {
        run(&sandbox, "none", EDITS);
        // The line is within the context of the run's own hunk.
        sandbox.write("notes", sandbox.read("notes").replace('4', "four"));
        sandbox.write("mine", "later\n");
        runs(&sandbox, "undo").success();
        assert_eq!(sandbox.read("notes"), NOTES.replace('4', "four"));
        assert_eq!(sandbox.read("mine"), "later\n");

        runs(&sandbox, "apply").success();
        assert_eq!(sandbox.read("notes"), NOTES.replace('4', "four").replace('2', "two"));
    }
}

#[test]
fn it_says_that_a_commit_stays() {
    let sandbox = repository();
    run(&sandbox, "none", "echo new > added; git add added; git commit -qm Add");
    let head = sandbox.git(["rev-parse", "HEAD"]);
    assert_contains(
        runs(&sandbox, "undo --dry-run --json").json()["warnings"].to_string(),
        "commit",
    );
    let undone = runs(&sandbox, "undo").success();
    assert!(undone.stderr.lines().any(|it| it.starts_with("warning:") && it.contains("commit")));
    assert!(!sandbox.exists("added"));
    assert_eq!(sandbox.git(["rev-parse", "HEAD"]), head);
}

#[test]
fn it_leaves_ignored_and_large_files_and_says_so() {
    let sandbox = repository();
    let script = "echo new > added; echo > build.log; dd if=/dev/null of=huge bs=1024 seek=200000";
    run(&sandbox, "none", script);
    assert_contains(runs(&sandbox, "diff").success().stderr, "huge");
    let undone = runs(&sandbox, "undo --json").success().json();
    assert_eq!(undone["files_changed"], json!(["added"]));
    assert_contains(undone["warnings"].to_string(), "huge");
    assert!(sandbox.exists("huge") && sandbox.exists("build.log"));
    assert_contains(runs(&sandbox, "undo --help").stdout, "ignored files");
}

#[test]
fn a_patch_that_is_not_applied_cannot_be_undone_until_it_is() {
    let sandbox = repository();
    let before = sandbox.tree();
    run(&sandbox, "patch", EDITS);
    assert_contains(runs(&sandbox, "undo").exits_with(2).stderr, "hint:");
    runs(&sandbox, "apply").success();
    runs(&sandbox, "undo").success();
    sandbox.tree().assert_is(&before);
}

#[test]
fn a_batch_is_undone_only_by_naming_each_task() {
    let sandbox = repository();
    let result = batch(&sandbox, ["echo > a", "echo > b"], &["--json"]).json();
    for words in ["undo", "discard"] {
        assert_contains(runs(&sandbox, words).exits_with(2).stderr, "batch");
    }
    assert!(sandbox.exists("a") && sandbox.exists("b"));
    runs(&sandbox, &format!("undo {}", id_of(&result["items"][0]))).success();
    assert!(!sandbox.exists("a") && sandbox.exists("b"));
    let shown = runs(&sandbox, &format!("show {}", id_of(&result))).stdout;
    assert_eq!(shown.matches("success, undone").count(), 1, "{shown}");
}

#[test]
fn last_warns_before_it_undoes_a_run_of_another_project() {
    for (folder, warns) in [("../home", true), (".", false)] {
        let sandbox = repository();
        run(&sandbox, "none", "echo > added");
        let mut undo = sandbox.relay_command(["runs", "undo", "last"]);
        let stderr = undo.current_dir(sandbox.path(folder)).run().success().stderr;
        assert_eq!(stderr.lines().next().unwrap().contains("another project"), warns, "{stderr}");
        assert!(!sandbox.exists("added"));
    }
}

#[test]
fn an_undo_on_another_branch_says_that_it_did_nothing_and_can_be_repeated() {
    let sandbox = repository();
    sandbox.git(["checkout", "-qb", "feature"]);
    run(&sandbox, "none", "echo new > added");
    sandbox.sh("git add .; git commit -qm Add; git checkout -q -");
    assert_contains(runs(&sandbox, "undo").success().stderr, "nothing of run");
    sandbox.git(["checkout", "-q", "feature"]);
    assert_eq!(runs(&sandbox, "undo").success().stdout, "added\n");
}

#[test]
fn with_the_history_off_an_older_run_is_undone_only_by_its_id() {
    let sandbox = repository();
    let older = run(&sandbox, "none", "echo > older");
    sandbox.write_config("relay.toml", "history.enabled = false");
    run(&sandbox, "none", "echo > newer");
    for words in ["undo", "undo last"] {
        assert_contains(runs(&sandbox, words).exits_with(2).stderr, "history is off");
    }
    assert_eq!(runs(&sandbox, &format!("undo {older}")).success().stdout, "older\n");
}

#[test]
fn a_folder_that_the_run_removed_is_filled_again_once_it_is_made() {
    let sandbox = plain_folder();
    sandbox.write("inner/mine", "work\n");
    let mut command = agent::command(&sandbox, r#"say done; rm -r "$PWD""#);
    command.args(["--workdir", "inner"]).run().success();
    assert_contains(runs(&sandbox, "undo last").exits_with(1).stderr, "inner is gone; make it");
    sandbox.sh("mkdir inner");
    runs(&sandbox, "undo last").success();
    assert_eq!(sandbox.read("inner/mine"), "work\n");
}
