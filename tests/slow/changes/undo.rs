//! The costly cases of `changes::undo` in `tests/suite`.

use crate::support::fixtures::changes::undo::FILES;
use crate::support::fixtures::changes::{EDITS, NOTES, id_of, repository, run, runs};
use crate::support::{RELAY, Run, agent};

#[test]
fn it_works_after_git_has_forgotten_the_commit_that_the_run_began_at() {
    for isolation in ["none", "worktree"] {
        let sandbox = repository();
        let old_notes = sandbox.git(["rev-parse", "HEAD:notes"]);
        run(&sandbox, isolation, EDITS);
        sandbox.write("notes", sandbox.read("notes").replace('4', "four"));
        sandbox.git(["add", "--all"]);
        sandbox.git(["commit", "--quiet", "--amend", "--no-edit"]);
        sandbox.git(["reflog", "expire", "--expire=now", "--all"]);
        sandbox.git(["gc", "--quiet", "--prune=now"]);
        sandbox.command("git", ["cat-file", "-e", old_notes.trim()]).run().exits_with(1);

        assert_eq!(runs(&sandbox, "undo").success().stdout, FILES);
        assert_eq!(sandbox.read("notes"), NOTES.replace('4', "four"));
        assert_eq!(sandbox.read("gone"), "a\nb\n");
    }
}

#[test]
fn the_index_the_refs_and_the_stash_are_untouched() {
    for isolation in ["none", "worktree"] {
        let sandbox = repository();
        sandbox.write("old", "stashed\n");
        sandbox.git(["stash", "--quiet"]);
        sandbox.write("notes", NOTES.replace('9', "staged"));
        sandbox.git(["add", "notes"]);
        let kept_by_git = || {
            let index = std::fs::read(sandbox.path(".git/index")).unwrap();
            let queries = [["for-each-ref", "refs"], ["stash", "list"], ["reflog", "--all"]];
            (index, queries.map(|query| sandbox.git(query)))
        };
        let before = kept_by_git();
        run(&sandbox, isolation, EDITS);
        for words in ["diff", "undo", "apply"] {
            runs(&sandbox, words).success();
            assert_eq!(kept_by_git(), before, "after {words}");
        }
    }
}

#[test]
fn a_nested_relay_undoes_and_discards_only_if_its_parent_may_write() {
    for (isolation, action) in [("none", "undo"), ("patch", "discard")] {
        for (tools, may_write) in [("read", false), ("read,bash,write", true)] {
            let sandbox = repository();
            let id = run(&sandbox, isolation, "echo > added");
            let before = agent::show(&sandbox, &id)["patch_state"].take();
            let mut parent =
                agent::command(&sandbox, &format!("{RELAY} runs {action} {id} >&2; say ok"));
            parent.args(["--tools", tools]).run().exits_with(i32::from(!may_write));
            assert_eq!(agent::show(&sandbox, &id)["patch_state"] != before, may_write, "{action}");
            assert_eq!(sandbox.exists("added"), action == "undo" && !may_write);
        }
    }
}

#[test]
fn the_runs_that_were_applied_with_a_run_are_undone_with_it() {
    let sandbox = repository();
    let resume = |id: &str, script| {
        id_of(&sandbox.relay(["run", "--json", "--resume", id, script]).success().json())
    };
    let state = |id: &str| agent::show(&sandbox, id)["patch_state"].take();
    let first = run(&sandbox, "patch", "echo > first");
    let second = resume(&first, "echo > second; say done");
    runs(&sandbox, "apply").success();
    resume(&second, "echo > third; say done");
    runs(&sandbox, "apply").success();
    assert_eq!(runs(&sandbox, "undo").success().stdout, "third\n");
    assert_eq!(state(&first), "superseded");

    assert_eq!(runs(&sandbox, &format!("undo {second}")).success().stdout, "first\nsecond\n");
    assert_eq!(state(&first), "undone");
    assert_eq!(runs(&sandbox, &format!("apply {first}")).success().stdout, "first\n");
}
