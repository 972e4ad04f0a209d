use std::time::Duration;

use super::Changes;
use crate::workspace::fixture::{self, Tree, git};

fn measure(tree: &Tree, workdir: &str, cap: usize, run: &str) -> Changes {
    fixture::measure(&git(), &tree.workdir(workdir), cap, || _ = tree.sh(run))
}

/// Each row is what happened before the run, what the run did, and the files that it changed.
fn check(make: fn(&str) -> Tree, rows: &[(&str, &str, &[&str])]) {
    for (before, run, files) in rows {
        let changes = measure(&make(before), ".", 100, run);
        assert_eq!(changes.files(), *files, "{before} / {run}");
        assert_eq!(changes.warnings, [""; 0], "{before} / {run}");
    }
}

#[test]
fn edits_are_seen_alike_in_and_outside_git() {
    let rows: &[(&str, &str, &[&str])] = &[
        ("", "", &[]),
        ("", "echo x > a; rm b; mkdir -p n/m; echo > n/m/f", &["a", "b", "n/m/f"]),
        ("", "mv src lib", &["lib/c", "src/c"]),
        ("", "chmod +x a; ln -s b link", &["a", "link"]),
        ("", "touch a; cp b t; mv t b; mkdir empty; mkfifo pipe", &[]),
        ("", "rm a; mkdir a; echo > a/f; rm -r src; echo > src", &["a", "a/f", "src", "src/c"]),
        ("", "echo > '-x \"é\" *\nz'", &["-x \"é\" *\nz"]),
        ("echo 1 > a; echo 1 > new; rm b", "touch a new", &[]),
        ("echo 1 > a; echo 1 > new; rm b", "echo a > a; rm new; echo b > b", &["a", "b", "new"]),
        ("echo 1 > a; cp -p a time", "echo 2 > a; touch -r time a", &["a"]),
        ("mkdir u; echo > u/1; ln -s a u/l", "echo > u/2; ln -sf b u/l", &["u/2", "u/l"]),
        ("mkdir u; echo > u/1", "cd u; git init -q; echo > 2", &["u/2"]),
    ];
    check(Tree::repository, rows);
    check(|before| Tree::repository(&format!("rm -rf .git\n{before}")), rows);
}

#[test]
fn only_what_git_commands_do_to_files_counts() {
    let branch = "git checkout -qb other; echo x > a; git rm -q b; commit; git checkout -q main";
    check(
        Tree::repository,
        &[
            ("", "echo x > a; git mv b d; commit", &["a", "b", "d"]),
            ("echo x > a; echo > new", "commit", &[]),
            ("echo x > a", "git stash -q", &["a"]),
            ("", "echo x > a; commit; echo a > a", &[]),
            ("", "echo x > a; git add a; echo a > a; git rm -q --cached b", &[]),
            ("", "echo x > a; git add a; echo y > a; echo > n; git add -N n", &["a", "n"]),
            ("echo x > a; echo > n; commit", "git reset -q HEAD~", &[]),
            ("echo x > a; echo > n; commit", "git reset -q --soft HEAD~", &[]),
            ("echo x > a; echo > n; commit", "git reset -q --hard HEAD~", &["a", "n"]),
            ("", "git checkout -q --orphan fresh", &[]),
            ("", "echo a >> .gitignore; git rm -q --cached a; commit", &[".gitignore"]),
            ("", "echo > x.log; mkdir deps; echo > deps/x", &[]),
            ("", "echo > x.log; git add -f x.log; commit", &["x.log"]),
            ("echo > x.log; git add -f x.log", "git status; commit", &[]),
            ("git update-index --split-index", "echo x > a; commit", &["a"]),
            (branch, "git checkout -q other", &["a", "b"]),
            (&format!("{branch}; echo y > a; commit"), "git merge other || :", &["a", "b"]),
        ],
    );
    check(Tree::plain, &[("git init -q; echo > old", "echo > new; commit", &["new"])]);
}

#[test]
fn files_within_submodules_and_nested_checkouts_are_named() {
    let nested = "git init -q sub; (cd sub; echo > f; echo > g; commit)";
    let submodule = &format!("{nested}; git submodule -q add ./sub sub; commit");
    check(
        Tree::repository,
        &[
            (submodule, "echo x > sub/f", &["sub/f"]),
            (submodule, "(cd sub; echo x > f; commit); commit", &["sub/f"]),
            (&format!("{submodule}; echo x > sub/f"), "echo x > sub/g", &["sub/g"]),
            (&format!("{submodule}; echo x > sub/f"), "cd sub; echo x > g; commit", &["sub/g"]),
            (submodule, "rm -rf sub", &["sub"]),
            (&format!("{nested}; sleep 0.05"), "rm -rf sub/.git", &["sub"]),
            (
                &format!("{submodule}; mv sub .git/away; mkdir sub"),
                "rmdir sub; mv .git/away sub; echo x > sub/g",
                &["sub/g"],
            ),
            (nested, "", &[]),
            (nested, "cd sub; echo > h; commit", &["sub/h"]),
            (nested, "rm -rf sub", &["sub"]),
            ("", nested, &["sub/f", "sub/g"]),
        ],
    );
}

#[test]
fn a_file_that_is_no_longer_ignored_counts_only_if_it_was_written() {
    let tree = Tree::repository("echo > old.log; echo > written.log");
    // Age is all that tells the two apart.
    std::thread::sleep(Duration::from_millis(50));
    let changes = measure(&tree, ".", 100, "rm .gitignore; echo x > written.log");
    assert_eq!(changes.files(), [".gitignore", "written.log"]);
}

#[test]
fn paths_start_at_the_git_root_even_in_an_ignored_workdir() {
    let tree = Tree::repository("mkdir -p deps/x");
    assert_eq!(measure(&tree, "src", 100, "echo > a; echo > src/c").files(), ["a", "src/c"]);
    assert_eq!(measure(&tree, "deps/x", 100, "echo > deps/x/f").files(), ["deps/x/f"]);
}

#[test]
fn measuring_writes_nothing_and_runs_no_hook() {
    let tree = Tree::repository(
        "touch -t 200001010000 a; printf '#!/bin/sh\\ntouch .git/ran' > .git/hook; chmod +x .git/hook
         git config core.fsmonitor .git/hook; git config status.showUntrackedFiles no",
    );
    let before = tree.git_state();
    assert_eq!(measure(&tree, ".", 100, "echo > new").files(), ["new"]);
    assert_eq!(tree.git_state(), before);
    tree.sh("git status; test -e .git/ran");
}

#[test]
fn a_capped_walk_warns_and_invents_nothing() {
    let tree = Tree::plain("mkdir big; echo > top; for n in 1 2 3 4 5; do echo > big/$n; done");
    let changes = measure(&tree, ".", 4, "echo x > top; echo > new; rm big/1 big/2 big/3");
    assert_eq!(changes.files(), ["new", "top"]);
    assert!(changes.warnings[0].contains("4 files at most"), "{changes:?}");
    assert!(!measure(&tree, ".", 2, "").is_certainly_empty());
    assert!(measure(&tree, ".", 100, "").is_certainly_empty());
}

#[test]
fn a_broken_repository_gives_a_warning() {
    let changes = measure(&Tree::repository("echo junk > .git/index"), ".", 100, "echo x > a");
    assert_eq!(changes.files(), ["a"]);
    assert!(changes.warnings[0].contains("only the workdir"), "{changes:?}");
    assert!(!measure(&Tree::repository(""), ".", 100, "rm -rf .git").is_certainly_empty());
}

#[test]
fn each_change_has_its_kind_and_its_line_counts() {
    let tree = Tree::repository("seq 20 > long; printf '\\0' > binary; commit; echo mine >> a");
    let run = "echo 1 > a; rm b; echo > binary; mv long moved; echo 21 >> moved; seq 3 > new";
    let told = measure(&tree, ".", 100, run).list.into_iter().map(|it| {
        let counts = it.lines_added.zip(it.lines_deleted);
        format!("{} {} {:?} {counts:?}", it.status, it.path, it.old_path)
    });
    let expected = [
        "modified a None Some((1, 2))",
        "deleted b None Some((0, 1))",
        "modified binary None None",
        "renamed moved Some(\"long\") Some((1, 0))",
        "added new None Some((3, 0))",
    ];
    assert_eq!(Vec::from_iter(told), expected);
}
