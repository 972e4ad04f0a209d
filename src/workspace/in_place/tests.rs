use std::path::PathBuf;

use proptest::prelude::*;

use super::{InPlace, Scope, Undo};
use crate::run::{Failure, Secrets};
use crate::workspace::fixture::{
    DESCRIBE, RUN, Tree, advice, applier, finish, git, order, seeded_few,
};
use crate::workspace::patch::{Direction, Patch};
use crate::workspace::{Changes, Limits};

/// Files are told apart by their times, whose clock may lag.
const PAUSE: &str = "sleep 0.05";

struct Scene {
    tree: Tree,
    state: Tree,
    workdir: &'static str,
    limits: Limits,
}

impl Scene {
    fn of(tree: Tree) -> Self {
        let limits = Limits { file_bytes: 1000, total_bytes: 1 << 20 };
        Self { tree, state: Tree::plain(""), workdir: ".", limits }
    }

    fn patch(&self) -> PathBuf {
        self.state.join("run.patch")
    }

    fn begin(&self) -> InPlace {
        let scope =
            Scope { workdir: &self.tree.workdir(self.workdir), walk_cap: 100, leave_out: None };
        let undo = Undo {
            patch: self.patch(),
            rescue: self.state.join("run.rescue"),
            limits: self.limits,
        };
        InPlace::begin(&git(), &scope, Some((self.state.join("snapshots").join(RUN), undo)))
            .unwrap()
    }

    fn run(&self, script: &str) -> Changes {
        let watch = self.begin();
        self.tree.sh(script);
        finish(&git(), watch)
    }

    fn apply(&self, direction: Direction) -> Result<Vec<String>, Failure> {
        applier(&self.state).apply(&order(self.patch(), direction, Some(self.patch())))
    }

    fn notes(&self) -> String {
        Patch::open(&self.patch()).unwrap().facts().notes.join("\n")
    }

    /// Checks that undo restores every byte, and that apply then restores the run's.
    fn check_round_trip(&self, run: &str) {
        let before = self.tree.sh(DESCRIBE);
        let watch = self.begin();
        self.tree.sh(run);
        let (after, git_state) = (self.tree.sh(DESCRIBE), self.tree.git_state());
        let changes = finish(&git(), watch);
        assert_eq!((changes.list.is_empty(), &changes.warnings[..]), (before == after, &[][..]));
        assert_eq!(self.state.sh("ls snapshots"), "");
        if before != after {
            for (direction, expected) in [(Direction::Undo, before), (Direction::Apply, after)] {
                assert_eq!(self.apply(direction).unwrap(), changes.files(), "{run}");
                assert_eq!(self.tree.sh(DESCRIBE), expected, "{run}");
            }
        }
        assert_eq!(self.tree.git_state(), git_state, "{run}");
    }
}

/// A script that puts text, binary files, links and folders in each other's places, and uses git.
fn edits(git_commands: &'static [&'static str]) -> impl Strategy<Value = String> {
    let path = prop::sample::select(&["a", "a/x", "b", "src", "src/c", "src/c/y", "'é *'"][..]);
    let create =
        ["seq 30 >", "seq 2 31 >", r"printf '\0\377' >", r"printf 'x\r\ny' >", ": >", "ln -s none"];
    let create = (path.clone(), prop::sample::select(create.to_vec())).prop_map(|(path, how)| {
        format!("rm -rf {path} && mkdir -p $(dirname {path}) && {how} {path}")
    });
    let alter = [
        "test -f % && chmod +x %",
        "test -f % && chmod -x %",
        "test -f % && echo more >> %",
        "rm -rf %",
    ];
    let alter = (path.clone(), prop::sample::select(alter.to_vec()))
        .prop_map(|(path, how)| how.replace('%', path));
    let rename =
        (path.clone(), path).prop_map(|(from, to)| format!("rm -rf {to} && mv {from} {to}"));
    let git = prop::sample::select(git_commands).prop_map(String::from);
    let edit = prop_oneof![3 => create, 2 => alter, 2 => rename, 2 => git];
    prop::collection::vec(edit.prop_map(|edit| format!("({edit}) || :\n")), 0..7)
        .prop_map(|it| it.concat())
}

proptest! {
    #![proptest_config(seeded_few())]

    #[test]
    fn undo_restores_every_byte_and_apply_then_restores_the_runs(
        is_repository in prop::bool::weighted(0.75),
        committed in edits(&["commit"]),
        dirty in edits(&["git add -A", "git add -N .", "git rm -q --cached b"]),
        run in edits(&["commit", "git checkout -- .", "git clean -fdq", "git stash -u", "git reset --hard HEAD~"]),
    ) {
        let tree = Tree::repository(&format!("{committed}commit || :\n{dirty}"));
        if !is_repository {
            tree.sh("rm -rf .git");
        }
        let no_git = if is_repository { "" } else { "git() { false; }\n" };
        Scene::of(tree).check_round_trip(&format!("{no_git}{run}"));
    }
}

#[test]
fn a_clean_file_comes_back_as_it_was_on_the_disk_and_not_as_git_stores_it() {
    let check_out = "commit; rm a; git checkout -q a; touch -t 200001010000 a; git add a";
    let rot13 = "echo 'a filter=r' > .gitattributes; git config filter.r.clean 'tr a-z n-za-m'
        git config filter.r.smudge 'tr a-z n-za-m'; git add --renormalize a";
    for before in [
        format!("echo 'a text eol=crlf' > .gitattributes; {check_out}"),
        format!("{rot13}; {check_out}"),
        "touch -t 200001010000 a; git add a; git config core.autocrlf true".to_owned(),
        r"git config core.autocrlf input; printf 'x\r\n' > a; touch -t 200001010000 a; commit"
            .to_owned(),
        "git config core.fileMode false; chmod +x a".to_owned(),
        "git config core.splitIndex true; git update-index --split-index".to_owned(),
        "git sparse-checkout set --cone --sparse-index other".to_owned(),
    ] {
        Scene::of(Tree::repository(&before)).check_round_trip("echo more >> a");
    }
}

#[test]
fn a_run_is_undone_in_a_submodule_a_linked_worktree_and_an_ignored_folder() {
    let submodule = "git init -q sub; (cd sub; echo > f; commit); git submodule -q add ./sub sub";
    let scene = Scene::of(Tree::repository(&format!("{submodule}; echo mine > sub/g")));
    scene.check_round_trip("cd sub; git clean -fq; echo x > f; commit");
    for (workdir, before) in [("deps", "mkdir deps; echo > deps/a"), ("w", "git worktree add -q w")]
    {
        let scene = Scene { workdir, ..Scene::of(Tree::repository(before)) };
        let before = scene.tree.sh(DESCRIBE);
        scene.run(&format!("cd {workdir}; echo x > a; echo > new"));
        scene.apply(Direction::Undo).unwrap();
        assert_eq!(scene.tree.sh(DESCRIBE), before, "{workdir}");
    }
}

#[test]
fn a_private_file_comes_back_private_and_the_workdir_stays() {
    let tree = Tree::repository("echo key > key; chmod 600 key; mkdir empty");
    let scene = Scene { workdir: "empty", ..Scene::of(tree) };
    scene.run("rm key; mkdir empty/inner; echo > empty/inner/new");
    scene.apply(Direction::Undo).unwrap();
    assert_eq!(scene.tree.sh("find key -perm 600; find empty"), "key\nempty\n");
}

#[test]
fn undo_deletes_no_file_whose_only_copy_it_may_be() {
    for (before, run, stays, note) in [
        ("seq 999 > big", "echo x > big", "big", "limits.undo_file_bytes"),
        ("", "seq 999 > big", "big", "limits.undo_file_bytes"),
        ("echo secret > x.log", "mv x.log moved", "moved", "moved it from"),
        ("mkdir deps; echo secret > deps/x", "mv deps moved", "moved/x", "moved it from"),
        ("echo secret > x.log", "echo more >> x.log; : > .gitignore", "x.log", "x.log"),
        (
            "git init -q sub; (cd sub; seq 5 > f; commit)",
            "mv sub moved; rm b",
            "moved/f",
            "moved it from",
        ),
        ("mkdir deps; echo z > deps/x", "mv deps moved; git mv b c", "moved/x", "moved it from"),
        ("echo z > x.log", "mv x.log moved; echo more >> b", "moved", "moved it from"),
        ("echo > x.log", "echo more >> x.log", "x.log", "the ignored x.log"),
    ] {
        let scene = Scene::of(Tree::repository(&format!("{before}\n{PAUSE}")));
        scene.run(&format!("echo x > a; {run}"));
        assert!(scene.notes().contains(note), "{run}: {}", scene.notes());
        scene.apply(Direction::Undo).unwrap();
        assert_eq!(scene.tree.sh(&format!("cat a; ls {stays}")), format!("a\n{stays}\n"), "{run}");
    }
}

#[test]
fn an_old_file_that_was_moved_within_the_tree_is_moved_back() {
    let stale_index = "cp a t; mv t a";
    for (before, run) in [
        ("", "mv a moved; echo more >> moved"),
        ("echo mine > notes", "mv notes moved; echo more >> moved"),
        (stale_index, "mv a moved"),
        ("git update-index --skip-worktree a; echo mine > a", "mv a moved; echo x > a"),
        ("git update-index --assume-unchanged a; echo mine > a", "mv a moved"),
    ] {
        Scene::of(Tree::repository(&format!("{before}\n{PAUSE}"))).check_round_trip(run);
    }
}

#[test]
fn the_result_warns_of_what_may_be_lost_and_the_patch_of_the_rest() {
    let mixed = r"echo 'm text=auto' > .gitattributes; printf '1\r\n2\n3\n' > m; commit";
    for (before, run, said, is_loss) in [
        ("seq 999 > big", "rm big", "big: relay keeps 1000 B of a file", true),
        (mixed, "rm m", "m: relay does not have the exact content", true),
        ("echo > x.log", "git clean -fdxq", "removed the ignored x.log", true),
        ("", "rm -rf .git", "files_changed may be incomplete", true),
        ("echo > x.log", "sleep 0.05; echo x > x.log", "wrote the ignored x.log", false),
        ("echo x > a", "commit", "made commits", false),
    ] {
        let scene = Scene::of(Tree::repository(before));
        assert_eq!(scene.run(run).warnings.concat().contains(said), is_loss, "{run}");
        assert!(scene.notes().contains(said), "{run}: {}", scene.notes());
        assert_eq!(scene.apply(Direction::Undo).unwrap(), [""; 0]);
    }
}

#[test]
fn past_the_total_the_users_edits_are_kept_before_untracked_files() {
    let tree = Tree::repository("mkdir data; touch data/1 data/2 data/3; echo mine > src/c");
    let scene =
        Scene { limits: Limits { file_bytes: 1000, total_bytes: 32 << 10 }, ..Scene::of(tree) };
    assert_eq!(scene.run("git checkout -- .; rm -r data").list.len(), 4);
    assert_eq!(scene.apply(Direction::Undo).unwrap(), ["data/1", "src/c"]);
    assert!(
        scene.notes().starts_with("undo cannot take back data/2, data/3:"),
        "{}",
        scene.notes()
    );
}

#[test]
fn what_is_written_after_a_killed_run_is_not_its_work() {
    let scene = Scene::of(Tree::repository("echo mine > a; echo mine > b"));
    let watch = scene.begin();
    let lease = watch.lease().unwrap();
    drop(watch);
    scene.tree.sh(&format!("git checkout -- .; {PAUSE}; touch '{}'; {PAUSE}", lease.display()));
    scene.tree.sh("echo later >> b; echo later > new");
    // A process that another test is starting may hold a dropped lock for a moment.
    assert!((0..1000).any(|_| {
        InPlace::recover(&git(), &scene.state.join("snapshots"), &Secrets::default());
        scene.patch().exists()
    }));

    assert_eq!(scene.apply(Direction::Undo).unwrap(), ["a"]);
    assert_eq!(scene.tree.sh("cat a b new"), "mine\nb\nlater\nlater\n");
    assert!(scene.notes().contains("after the run was killed: b, new"), "{}", scene.notes());
    assert_eq!(scene.tree.sh(&format!("{}; cat b", advice(&scene.notes()))), "mine\n");
}
