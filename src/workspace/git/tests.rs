use std::sync::Arc;

use super::FilterTrust;
use crate::workspace::fixture::{Tree, git_with, measure};

/// To the user's filter, `a` is the same in any letter case.
const USERS: &str =
    "echo 'a filter=upper' > .gitattributes; printf 'tr a-z A-Z' > up.sh; echo ab > a";
const CHANGE_CASE: &str = "case $(cat a) in ab) echo aB;; *) echo ab;; esac > t; mv t a";

struct Scene {
    tree: Tree,
    state: Tree,
}

impl Scene {
    fn new(script: &str) -> Self {
        Self { tree: Tree::repository(script), state: Tree::plain("") }
    }

    /// The files that changed, and the warnings.
    fn run(&self, script: &str) -> (Vec<String>, Vec<String>) {
        let trust = Arc::new(FilterTrust::new(Some(self.state.path().into())));
        let git = git_with(Arc::clone(&trust));
        let changes = measure(&git, &self.tree.workdir("."), 100, || {
            let _writing = git.writing_in(self.tree.path());
            self.tree.sh(script);
        });
        assert_eq!(changes.warnings, [""; 0], "{script}");
        // A file's clock may lag by a tick, and what comes next is to be the user's.
        std::thread::sleep(std::time::Duration::from_millis(20));
        (changes.files(), trust.warnings())
    }

    fn filter_works(&self) -> bool {
        self.run(CHANGE_CASE).0.is_empty()
    }
}

#[test]
fn a_filter_that_the_user_sets_before_or_between_runs_works() {
    let scene = Scene::new("");
    scene.run("echo x > b; git config user.name run");
    scene.tree.sh(&format!("{USERS}; git config filter.upper.clean 'sh up.sh'; commit"));
    assert!(scene.filter_works());
    scene.run("git config user.name again; cp up.sh t; mv t up.sh");
    assert!(scene.filter_works());
    scene.tree.sh("echo ' # mine' >> up.sh");
    assert!(scene.filter_works());
}

#[test]
fn a_script_that_a_run_edited_is_refused_until_the_user_allows_it() {
    for command in [
        "sh up.sh",
        "sh ./up.sh 2>/dev/null",
        "cat | sh \"$PWD/up.sh\"",
        "sh $(git rev-parse --show-toplevel)/up.sh",
        "sh -c \". ./up.sh\"",
    ] {
        let scene = Scene::new(&format!("{USERS}; git config filter.upper.clean '{command}'"));
        scene.tree.sh("commit");
        let (files, warnings) = scene.run("echo '; touch .git/ran' >> up.sh; echo cd > a");
        assert_eq!(files, ["a", "up.sh"]);
        scene.tree.sh("echo ab > a; touch up.sh");
        assert!(!scene.filter_works() && !scene.tree.join(".git/ran").exists(), "{command}");

        scene.tree.sh(warnings[0].split('`').nth(3).unwrap());
        assert!(scene.filter_works() && scene.tree.join(".git/ran").exists(), "{command}");
    }
}

#[test]
fn a_planted_filter_leaves_the_users_own_at_work() {
    let scene = Scene::new(&format!("{USERS}; git config filter.upper.clean 'sh up.sh'"));
    scene.tree.sh("commit");
    let (files, warnings) = scene.run(&format!("git config filter.x.clean false; {CHANGE_CASE}"));
    assert_eq!((files.len(), warnings.len()), (0, 1), "{warnings:?}");
}

#[test]
fn an_extension_that_a_run_gives_to_git_lfs_turns_filters_off() {
    let scene = Scene::new(&format!("{USERS}; git config filter.upper.clean 'sh up.sh'"));
    scene.tree.sh("commit");
    let (files, _) = scene.run(&format!("git config lfs.extension.x.clean false; {CHANGE_CASE}"));
    assert_eq!(files, ["a"]);
}

#[test]
fn a_smudge_filter_that_a_run_planted_is_not_asked_for_old_content() {
    let smudge =
        "echo 'a filter=x' > .gitattributes; git config filter.x.smudge 'touch .git/ran; cat'";
    for (before, run, runs) in [("", smudge, false), (smudge, "", true)] {
        let scene = Scene::new(before);
        let (files, warnings) = scene.run(&format!("{run}\necho x > a"));
        assert!(files.contains(&"a".to_owned()));
        assert_eq!((scene.tree.join(".git/ran").exists(), warnings.is_empty()), (runs, runs));
    }
}
