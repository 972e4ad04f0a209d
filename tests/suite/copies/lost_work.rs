//! Neither the user's work nor the agent's is lost, wherever it was left.

use serde_json::json;

use super::{project, run, run_beside, warning_about};
use crate::support::Run;

#[test]
fn uncommitted_work_that_an_agent_throws_away_in_place_comes_back() {
    let sandbox = project(
        "echo staged > src/a; git add src/a; echo unstaged >> src/a; echo mine > notes.txt",
    );
    let (before, git_state) = (sandbox.tree(), sandbox.git_state());

    run(&sandbox, "none", "git checkout -- .; rm notes.txt").success();
    assert_eq!(sandbox.tree().differences(&before), ["notes.txt", "src/a"]);

    sandbox.relay(["runs", "undo"]).success();
    sandbox.tree().assert_is(&before);
    assert_eq!(sandbox.git_state(), git_state);
}

#[test]
fn edits_in_a_worktree_beside_the_copy_are_kept_where_a_warning_says() {
    let sandbox = project("");
    let script = "git worktree add -q ../fix; echo heron > ../fix/src/a; echo egret > ../fix/new";

    let outcome = run(&sandbox, "worktree", script).success().json();

    let state_dir = sandbox.state_dir().display().to_string();
    let mut words = warning_about(&outcome, &state_dir).split([' ', '`', '\'', ',', ';']);
    let place = words.find(|word| word.starts_with(&state_dir)).unwrap().trim_end_matches('.');
    // The next run clears away what earlier ones have abandoned.
    run(&sandbox, "worktree", "true").success();
    for edit in ["heron", "egret"] {
        sandbox.command("grep", ["-r", edit, place]).run().success();
    }
    assert_eq!(sandbox.git(["status", "--short"]), "");
    assert_eq!(sandbox.git(["worktree", "list"]).lines().count(), 1);
}

#[test]
fn edits_in_a_folder_that_was_left_unreadable_are_delivered() {
    for (folder, file, mode) in
        [("vault", "vault/deep/new", "000"), ("src", "src/a", "000"), ("src", "src/new", "300")]
    {
        let sandbox = project("");
        let before = sandbox.tree();
        let script = format!(
            "mkdir -p $(dirname {file}); echo edit > {file}; chmod {mode} {folder}
             ls {folder} || say unreadable"
        );

        let args = ["run", "--json", "--provider=agent", "--isolation=worktree", &script];
        let outcome = sandbox.unprivileged_relay(args).run().success().json();

        assert_eq!(outcome["output"], "unreadable");
        assert_eq!(sandbox.tree().differences(&before), [file], "{outcome:#}");
        assert_eq!(sandbox.read(file), "edit\n");
        warning_about(&outcome, folder);
        assert_eq!(sandbox.leftover_copies(), 0);
    }
}

/// Drops the last commit from the user's repository, and with it the old content of `draft`.
const AMEND_AND_PRUNE: &str = "old=$(git rev-parse HEAD:draft)
    printf '%s\\n' 1 2 3 4 five > draft; git commit -qa --amend -m Amended
    git reflog expire --expire=now --all; git gc -q --prune=now
    if git cat-file -e $old; then exit 1; fi";

#[test]
fn a_copy_outlives_the_commit_that_it_was_made_from() {
    for (script, draft) in [
        ("echo new > src/a", "1\n2\n3\n4\nfive\n"),
        ("echo new > src/a; git commit -qam Work", "1\n2\n3\n4\nfive\n"),
        ("echo new > src/a; printf '%s\\n' one 2 3 4 5 > draft", "one\n2\n3\n4\nfive\n"),
    ] {
        let sandbox = project("printf '%s\\n' 1 2 3 4 5 > draft; git add .; git commit -qm Draft");

        run_beside(&sandbox, script, AMEND_AND_PRUNE).success();

        assert_eq!([sandbox.read("src/a"), sandbox.read("draft")], ["new\n", draft], "{script}");
        assert_eq!(sandbox.leftover_copies(), 0);
    }
}

/// git refuses to add such a name, which on Windows is the short form of `.git`.
#[test]
fn a_file_named_like_the_git_folder_is_an_ordinary_file() {
    for isolation in ["worktree", "none"] {
        let sandbox = project("echo mine > src/git~1");
        let before = sandbox.tree();

        let script = "echo new > git~1; echo more >> src/git~1";
        let outcome = run(&sandbox, isolation, script).success().json();

        assert_eq!(outcome["files_changed"], json!(["git~1", "src/git~1"]), "{isolation}");
        assert_eq!([sandbox.read("git~1"), sandbox.read("src/git~1")], ["new\n", "mine\nmore\n"]);
        sandbox.relay(["runs", "undo"]).success();
        sandbox.tree().assert_is(&before);
    }
}
