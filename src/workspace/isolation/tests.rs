use std::path::PathBuf;

use proptest::prelude::*;

use super::save::Saved;
use super::{CopyPlan, SavePaths, TreeCopy};
use crate::run::{ErrorCode, Failure, Secrets};
use crate::workspace::fixture::{DESCRIBE, RUN, Tree, advice, applier, git, order, seeded_few, sh};
use crate::workspace::patch::Direction;

const LINES: &str = "printf '%s\\n' 1 2 3 4 5 > lines";

struct Scene {
    tree: Tree,
    state: Tree,
}

impl Scene {
    fn new(script: &str) -> Self {
        Self::of(Tree::repository(script))
    }

    fn of(tree: Tree) -> Self {
        Self { tree, state: Tree::plain("") }
    }

    fn patch(&self) -> PathBuf {
        self.state.join("patches/run.patch")
    }

    fn try_copy(&self, workdir: &str) -> std::io::Result<TreeCopy> {
        TreeCopy::create(
            &git(),
            &CopyPlan {
                is_sent: false,
                base: None,
                workdir: &self.tree.workdir(workdir),
                folder: &self.state.join("copies").join(RUN),
                save_to: SavePaths {
                    patch: self.patch(),
                    bundle: self.state.join("patches/run.bundle"),
                    rescue: self.state.join("patches/run.rescue"),
                    aside: Some(self.state.join("patches/run.aside")),
                },
                earlier_patches: &[self.patch()],
                links: &["deps".into()],
                setup: None,
                leave_out: self.state.path(),
                max_untracked_files: 20,
            },
        )
    }

    fn copy(&self) -> TreeCopy {
        self.try_copy(".").unwrap()
    }

    fn run(&self, script: &str) -> Saved {
        let copy = self.copy();
        sh(copy.workdir().path(), script);
        copy.save(&git()).unwrap()
    }

    fn apply(&self) -> Result<Vec<String>, Failure> {
        applier(&self.state).apply(&order(self.patch(), Direction::Apply, None))
    }

    /// A process that another test is starting may hold a dropped lock for a moment.
    fn recover(&self) {
        for _ in 0..1000 {
            TreeCopy::recover(&git(), &self.state.join("copies"), &Secrets::default());
            if self.state.sh(&format!("find . -name {RUN}")).is_empty() {
                return;
            }
        }
        panic!("a folder was left behind");
    }
}

#[test]
fn the_tree_ends_up_as_the_agent_left_the_copy() {
    let attributes = "printf '* text eol=crlf ident filter=x\\n' > .gitattributes
        git config filter.x.clean 'tr a-z A-Z'; git config diff.noprefix true";
    let submodule = "git init -q sub; (cd sub; echo > f; commit); git submodule -q add ./sub sub";
    for (before, run) in [
        ("echo x > a; git add a; echo y >> a; echo n > new; rm b", "echo z >> a; echo z >> new"),
        ("printf '\\0\\1' > bin", "printf '\\2\\0' >> bin; printf '\\0' > bin2; : > empty"),
        ("chmod +x b", "mv src lib; chmod +x a; chmod -x b; ln -s nowhere link"),
        (
            "ln -s a link; commit",
            "rm a link; mkdir a link; echo > a/f; echo > link/f; rm -r src; echo > src",
        ),
        ("", "rm -r src; ln -s .. src; printf 'no end' > '-é \"#base\n*'"),
        ("mv src lib; ln -s lib src", "echo x > src/c"),
        ("", "git checkout -qb work; echo 1 > a; commit; git rm -q b; commit; echo 2 >> a"),
        ("", "echo 1 > a; rm -rf .git"),
        ("echo > kept.log; git add -f kept.log", "echo x > kept.log"),
        ("echo > kept.log; git add -f kept.log", "git mv kept.log moved.log"),
        ("", "mkdir deps; echo x > deps/x; git add -f deps; commit"),
        ("echo mine > notes", "mv notes src"),
        (attributes, "printf 'x\\r\\n$Id: 1 $\\n' > a; echo '*.c text' >> .gitattributes"),
        (submodule, "echo x > sub/f; echo > sub/g"),
        ("echo 'a text eol=crlf' > .gitattributes; commit; rm a; git checkout -q a", "echo x >> a"),
        ("touch -t 200001010000 a b; git add a b", "mv a t; mv b a; mv t b; echo > git~1"),
        ("rm -rf .git; git init -q", "echo x > a; commit"),
        ("rm -rf .git; git init -q --object-format=sha256; commit", "echo x > a; commit"),
    ] {
        // A file that is only just written would not be taken for clean.
        let scene = Scene::new(&format!("{before}\nsleep 0.03"));
        let (files, git_state) = (scene.tree.sh(DESCRIBE), scene.tree.git_state());
        let copy = scene.copy();
        assert_eq!(sh(copy.workdir().path(), DESCRIBE), files, "{before}");
        sh(copy.workdir().path(), run);
        let expected = sh(copy.workdir().path(), DESCRIBE);
        let saved = copy.save(&git()).unwrap();
        assert_eq!(saved.changes.warnings, [""; 0], "{run}");
        assert_eq!(scene.tree.sh(DESCRIBE), files, "{run}");

        assert_eq!(scene.apply().unwrap(), saved.changes.files(), "{run}");
        assert_eq!(scene.tree.sh(DESCRIBE), expected, "{run}");
        assert_eq!(scene.tree.git_state(), git_state, "{run}");
        assert_eq!(scene.state.sh("find . -type f"), "", "{run}");
    }
}

#[test]
fn a_tree_that_takes_several_threads_is_copied_whole() {
    let scene = Scene::new("mkdir many; (cd many; seq 1500 | split -l 1 -a 3); commit");
    let copy = scene.copy();
    assert_eq!(sh(copy.workdir().path(), DESCRIBE), scene.tree.sh(DESCRIBE));
    sh(copy.workdir().path(), "echo x > many/xaaa; echo x > many/xcfr");
    assert_eq!(copy.save(&git()).unwrap().changes.files(), ["many/xaaa", "many/xcfr"]);
    assert_eq!(scene.state.sh("ls copies"), "");
}

#[test]
fn git_shows_the_agent_what_it_shows_the_user() {
    let view = "git status --short --branch; git log --format=%H%d; git diff; git config my.key";
    for before in [
        "git tag v1; echo x > a; git add a; echo y > b; echo > new",
        "git checkout -q --detach; git update-index --split-index; mkdir deps; echo > deps/x",
        "git sparse-checkout set --no-cone /a",
    ] {
        let scene = Scene::new(&format!("git config my.key value; {before}"));
        assert_eq!(sh(scene.copy().workdir().path(), view), scene.tree.sh(view), "{before}");
    }
    for clone in ["git worktree add -q inner", "git clone -q --depth 1 \"file://$PWD\" inner"] {
        let scene = Scene::new(&format!("echo x > a; commit; {clone}"));
        let copy = scene.try_copy("inner/src").unwrap();
        let log = "git log --format=%H; git status --short; ls";
        assert_eq!(
            sh(copy.workdir().path(), log),
            sh(&scene.tree.join("inner/src"), log),
            "{clone}"
        );
    }
}

#[test]
fn a_folder_that_git_does_not_see_is_copied_up_to_a_cap() {
    let scene = Scene::of(Tree::plain("echo old > a"));
    assert_eq!(scene.run("echo new > a").changes.files(), ["a"]);
    scene.apply().unwrap();
    assert_eq!(scene.tree.sh("cat a; ls -A"), "new\na\n");

    scene.tree.sh("for a in 1 2 3 4 5; do touch 1$a 2$a 3$a 4$a; done");
    assert!(scene.try_copy(".").is_err_and(|error| error.to_string().contains("more than 20")));

    let scene = Scene::new("mkdir deps; echo > deps/x");
    assert_eq!(sh(scene.try_copy("deps").unwrap().workdir().path(), "ls -A"), "x\n");
}

#[test]
fn ignored_paths_are_linked_on_request_and_never_carried_back() {
    let scene = Scene::new("mkdir src/deps; echo dep > src/deps/x; echo > old.log");
    let saved = scene.run("grep -q dep src/deps/x; test ! -e old.log; echo > new.log");
    assert_eq!((saved.patch.clone(), saved.changes.files()), (None, vec![]));
    assert_eq!(saved.changes.warnings, ["not carried over: the ignored new.log"]);
    assert_eq!(scene.tree.sh("cat src/deps/x"), "dep\n");
}

#[test]
fn a_link_to_the_tree_leads_into_the_copy() {
    let scene = Scene::new("ln -s \"$(pwd -P)/a\" link");
    assert_eq!(scene.run("echo x > link").changes.files(), ["a"]);
    assert_eq!(scene.tree.sh("cat a"), "a\n");
}

#[test]
fn history_that_the_files_do_not_show_is_reported() {
    let scene = Scene::new("");
    let saved = scene.run(
        "git checkout -qb side; echo side > a; commit; git checkout -q main
         git init -q new; echo > new/f",
    );
    assert_eq!(saved.changes.files(), ["new/f"]);
    assert_eq!(saved.changes.warnings[0], "not carried over: the git history in new");
    assert!(saved.changes.warnings[1].contains("run.bundle"), "{saved:?}");
    let bundle = scene.state.join("patches/run.bundle");
    let fetch = format!("git fetch -q '{}' side; git show FETCH_HEAD:a", bundle.display());
    assert_eq!(scene.tree.sh(&fetch), "side\n");
}

#[test]
fn uncommitted_work_that_an_agent_throws_away_can_be_had_back() {
    let dirty = "echo mine > notes; printf '\\0' > blob; printf 'mine\\r\\n' >> a";
    let crlf = "echo 'a text eol=crlf' > .gitattributes; commit; rm a; git checkout -q a";
    for (tree, run) in [
        (Tree::repository(dirty), "git checkout -q -- .; git clean -fdq"),
        (Tree::repository(dirty), "git stash -qu"),
        (Tree::repository(dirty), "mkdir deps; mv notes blob a deps"),
        (Tree::repository(dirty), "git checkout -q -- .; git clean -fdq; echo agent >> a"),
        (Tree::repository(&format!("{dirty}; git add .; git reset -q")), "git stash -qu"),
        (Tree::repository(&format!("{crlf}; {dirty}")), "git checkout -q -- .; git clean -fdq"),
        (Tree::plain(dirty), "rm notes blob a"),
    ] {
        let scene = Scene::of(tree);
        let before = scene.tree.sh(DESCRIBE);
        let saved = scene.run(run);
        scene.apply().unwrap();
        assert_ne!(scene.tree.sh(DESCRIBE), before, "{run}");
        let warning =
            saved.changes.warnings.iter().find(|it| it.contains("work in a, blob, notes;"));
        scene.tree.sh(advice(warning.unwrap()));
        assert_eq!(scene.tree.sh(DESCRIBE), before, "{run}");
    }
}

#[test]
fn uncommitted_work_in_a_submodule_can_be_had_back() {
    let scene = Scene::new(
        "git init -q sub; (cd sub; echo > f; commit); git submodule -q add ./sub sub; commit
         echo mine > sub/notes",
    );
    let saved = scene.run("rm sub/notes");
    scene.apply().unwrap();
    scene.tree.sh(advice(&saved.changes.warnings[0]));
    assert_eq!(scene.tree.sh("cat sub/notes"), "mine\n");
}

#[test]
fn the_way_back_works_in_an_ignored_folder_with_a_space_in_its_name() {
    let scene = Scene::new("mkdir -p 'deps/a b'; echo mine > 'deps/a b/notes'");
    let copy = scene.try_copy("deps/a b").unwrap();
    sh(copy.workdir().path(), "rm notes; echo > other");
    let saved = copy.save(&git()).unwrap();
    scene.apply().unwrap();
    scene.tree.sh(advice(&saved.changes.warnings[0]));
    assert_eq!(scene.tree.sh("cat 'deps/a b/notes'"), "mine\n");
}

#[test]
fn a_copy_that_is_gone_deletes_nothing() {
    let saved = Scene::new("echo mine > notes").run("rm -rf \"$PWD\"");
    assert_eq!((saved.had_vanished, saved.patch), (true, None));
}

#[test]
fn every_stash_of_the_agents_is_kept() {
    let scene = Scene::new("");
    let saved = scene.run("for text in one two; do echo $text > a; git stash -q; done");
    scene.tree.sh(advice(&saved.changes.warnings[0]));
    assert_eq!(scene.tree.sh("git show relay/stash:a relay/stashes/1:a"), "two\none\n");
}

#[test]
fn a_link_to_a_full_path_in_the_copy_leads_into_the_tree_once_applied() {
    let scene = Scene::new(r#"ln -s "$(pwd -P)/a" old; ln -s "$(pwd -P)/a" same"#);
    let saved = scene.run(r#"ln -s "$(pwd -P)/a" new; mv old moved"#);
    assert_eq!(saved.changes.files(), ["moved", "new", "old"]);
    scene.apply().unwrap();
    assert_eq!(scene.tree.sh("cat new moved same; test ! -L old"), "a\na\na\n");
}

#[test]
fn git_applies_the_patch_file_too() {
    let scene = Scene::new("");
    scene.run("mv a moved; printf '\\0' > b; echo x > src/c");
    let apply = format!("git apply '{}'; cat moved b src/c", scene.patch().display());
    assert_eq!(scene.tree.sh(&apply), "a\n\0x\n");
}

#[test]
fn changes_that_go_together_are_merged() {
    let scene = Scene::new(&format!("{LINES}; chmod 600 lines"));
    scene.run("printf '%s\\n' 1 two 3 4 5 > lines; chmod +x lines; rm a; echo same > new");
    scene.tree.sh("printf '%s\\n' 1 2 3 four 5 > lines; rm a; echo same > new");
    assert_eq!(scene.apply().unwrap(), ["lines"]);
    assert_eq!(scene.tree.sh("echo $(cat lines); find lines -perm 700"), "1 two 3 four 5\nlines\n");
}

#[test]
fn a_clash_changes_nothing_and_keeps_the_patch() {
    for (agent, user, named) in [
        ("echo 1 > b", "echo 2 > b", "b"),
        ("rm b", "echo 2 > b", "b"),
        ("echo 1 > b", "rm b", "b"),
        ("echo 1 > new", "echo 2 > new", "new"),
        ("printf '\\0' >> b", "printf '\\0\\0' > b", "b"),
        ("echo > new", "mkdir new; echo > new/f", "new"),
        ("rm -r src; echo > src", "echo > src/x.log", "src"),
        ("mkdir new; echo > new/f", "ln -s src new", "new/f"),
    ] {
        let scene = Scene::new("");
        scene.run(&format!("echo fine > a; {agent}"));
        scene.tree.sh(user);
        let before = scene.tree.sh(DESCRIBE);
        let failure = scene.apply().unwrap_err();
        assert_eq!(failure.code, ErrorCode::Conflict);
        assert!(failure.message.ends_with(&format!("in {named}")), "{failure}");
        assert_eq!(scene.tree.sh(DESCRIBE), before, "{agent}");
        assert!(scene.patch().exists());
    }
}

#[test]
fn the_hint_of_a_clash_applies_what_fits_from_any_folder() {
    let scene = Scene::new("");
    scene.run("echo fine > a; echo 1 > b");
    scene.tree.sh("echo 2 > b");
    let hint = scene.apply().unwrap_err().hint.unwrap();
    assert_eq!(scene.tree.sh(&format!("(cd src; ! {}); cat a b", advice(&hint))), "fine\n2\n");
}

#[test]
fn a_write_that_fails_undoes_the_others() {
    let scene = Scene::new("");
    scene.run("echo x > a; rm b; mkdir new; echo > new/f; echo x > src/c");
    // Unlike a permission, this also stops root.
    scene.tree.sh("mkdir src/.relay-draft");
    let before = scene.tree.sh(&format!("ls; {DESCRIBE}"));
    assert!(scene.apply().unwrap_err().message.contains("src/c"));
    assert_eq!(scene.tree.sh(&format!("ls; {DESCRIBE}")), before);
    scene.tree.sh("rmdir src/.relay-draft");
    assert_eq!(scene.apply().unwrap(), ["a", "b", "new/f", "src/c"]);
}

#[test]
fn only_an_abandoned_copy_is_recovered() {
    let scene = Scene::new("");
    let copy = scene.copy();
    sh(copy.workdir().path(), "echo x > a; mkdir locked; echo > locked/f; chmod 500 locked");
    TreeCopy::recover(&git(), &scene.state.join("copies"), &Secrets::default());
    assert!(copy.workdir().path().exists() && !scene.patch().exists());
    drop(copy);
    scene.recover();
    assert_eq!(scene.apply().unwrap(), ["a", "locked/f"]);
}

#[test]
fn a_resumed_run_finds_its_changes_at_the_same_path() {
    let scene = Scene::new("");
    let crashed = scene.copy();
    let path = crashed.workdir().path().to_owned();
    sh(&path, "echo first > a; echo first > new");
    drop(crashed);
    scene.tree.sh("echo mine > a; echo mine > b");

    let resumed = scene.copy();
    assert!(resumed.warnings()[0].contains("changes to a,"));
    assert_eq!(sh(&path, "cat a b new; echo second >> new"), "first\nmine\nfirst\n");
    assert_eq!(resumed.save(&git()).unwrap().changes.files(), ["a", "new"]);
    assert!(scene.apply().is_err());
    scene.tree.sh("echo a > a");
    scene.apply().unwrap();
    assert_eq!(scene.tree.sh("cat a b new"), "first\nmine\nfirst\nsecond\n");
}

#[test]
fn an_attempt_in_a_resumed_copy_answers_only_for_what_it_touches() {
    let scene = Scene::new("");
    scene.run("echo first > a; echo first > new; echo > forced.log; git add -f forced.log");
    let resumed = scene.copy();
    assert!(resumed.watch().changes(&git()).is_certainly_empty());
    sh(resumed.workdir().path(), "rm new; echo second > b");
    assert_eq!(resumed.watch().changes(&git()).files(), ["b", "new"]);
    assert_eq!(resumed.save(&git()).unwrap().changes.files(), ["a", "b", "forced.log"]);
}

#[test]
fn only_going_over_to_other_commits_of_the_users_is_objected_to() {
    let branches = "git branch behind; echo 1 > a; commit
        git checkout -qb ahead; echo 2 > a; commit; git checkout -q main; git branch level";
    for (run, objects) in [
        ("git checkout -q behind", true),
        ("git checkout -q ahead", true),
        ("git checkout -q --detach HEAD~", true),
        ("git checkout -qb work behind; echo x > b; commit", true),
        ("git checkout -qb work; echo x > b; commit", false),
        ("git checkout -q level; echo x > b; commit", false),
        ("git checkout -q ahead; git checkout -q main; echo x > b", false),
        ("echo x > b; git commit -qa --amend -m other", false),
        ("git merge -q ahead", false),
    ] {
        assert_eq!(Scene::new(branches).run(run).objection.is_some(), objects, "{run}");
    }
}

#[test]
fn appliers_take_turns() {
    let scene = Scene::new("printf '%s\\n' 1 - 2 - 3 - 4 > lines");
    let patches = [1, 2, 3, 4].map(|n| {
        scene.run(&format!("sed 's/{n}/{n}{n}/' lines > t; mv t lines"));
        let patch = scene.state.join(&format!("{n}.patch"));
        std::fs::rename(scene.patch(), &patch).unwrap();
        patch
    });
    std::thread::scope(|scope| {
        for patch in &patches {
            scope.spawn(|| {
                applier(&scene.state).apply(&order(patch.clone(), Direction::Apply, None)).unwrap()
            });
        }
    });
    assert_eq!(scene.tree.sh("echo $(cat lines)"), "11 - 22 - 33 - 44\n");
}

/// A script that puts files, links and folders in each other's places.
fn edits() -> impl Strategy<Value = String> {
    let path = prop::sample::select(&["a", "a/x", "src", "src/c", "src/c/y", "new"][..]);
    let action = prop::sample::select(&["echo 1 >", "echo 2 >", "ln -s none", "mkdir", ":"][..]);
    let edit = (path, action).prop_map(|(path, action)| {
        format!("(rm -rf {path} && mkdir -p $(dirname {path}) && {action} {path}) || :\n")
    });
    prop::collection::vec(edit, 1..4).prop_map(|edits| edits.concat())
}

proptest! {
    #![proptest_config(seeded_few())]

    #[test]
    fn a_merge_loses_no_change_and_a_clash_makes_none(agent in edits(), user in edits()) {
        let files = |folder: &std::path::Path| -> std::collections::BTreeSet<String> {
            let list = "find . -name .git -prune -o -type f -exec cksum {} + -o -type l -print";
            sh(folder, list).lines().map(String::from).collect()
        };
        let scene = Scene::new("");
        let base = files(scene.tree.path());
        let copy = scene.copy();
        sh(copy.workdir().path(), &format!("echo > marker\n{agent}"));
        let theirs = files(copy.workdir().path());
        copy.save(&git()).unwrap();
        scene.tree.sh(&user);
        let ours = files(scene.tree.path());

        let expected = match scene.apply() {
            Ok(_) => &(&(&ours | &theirs) - &base) | &(&ours & &theirs),
            Err(failure) => {
                prop_assert!(failure.message.contains("clash"), "{failure}");
                ours
            }
        };
        prop_assert_eq!(files(scene.tree.path()), expected);
    }
}
