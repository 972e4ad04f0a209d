use std::path::Path;

use super::journal::{EditError, JournalRecord};
use super::{Content, Direction, Edits, apply_journal};
use crate::sys::Mode;
use crate::workspace::claim::Claim;
use crate::workspace::fixture::{RUN, Tree, applier, git, order};

/// Leaves what a relay would that was killed as it began to write `x` over `a` and `src/c`.
fn interrupted() -> (Tree, Tree) {
    let (tree, state) = (Tree::repository(""), Tree::plain("touch patch"));
    let journal = Claim::take(&git(), &state.join("journals").join(RUN)).unwrap();
    let mut edits = Edits::new(tree.path(), journal.path());
    for path in ["a", "src/c"].map(Path::new) {
        let old = Content::read(tree.path(), path).unwrap();
        let new = Content::File { bytes: b"x\n".into(), mode: Mode::FILE };
        edits.add(path, old.as_ref(), Some(&new)).unwrap();
    }
    let record = JournalRecord {
        tree: tree.path().into(),
        workdir: Path::new("").into(),
        patch: state.join("patch"),
        keep_at: Some(state.join("changes/applied")),
    };
    journal.write_record(&record).unwrap();
    (tree, state)
}

/// A process that another test is starting may hold a dropped lock for a moment.
fn recover(state: &Tree) {
    let is_done = |_| {
        applier(state).recover();
        state.sh("ls journals").is_empty()
    };
    assert!((0..1000).any(is_done), "a journal was left behind");
}

#[test]
fn a_half_applied_patch_is_finished_or_if_the_user_came_between_undone() {
    for (user, expected, patch) in
        [("", "x\nx\n", "./changes/applied\n"), ("echo mine > src/c", "a\nmine\n", "./patch\n")]
    {
        let (tree, state) = interrupted();
        tree.sh(&format!("echo x > a; echo > .relay-draft; {user}"));
        recover(&state);
        assert_eq!(tree.sh("cat a src/c; test ! -e .relay-draft"), expected);
        assert_eq!(state.sh("find . -type f"), patch);
    }
}

#[test]
fn a_journal_whose_rollback_fails_too_is_kept_and_finished_later() {
    let (tree, state) = interrupted();
    // Unlike a permission, these also stop root. The second stops the way back.
    tree.sh("echo x > a; mkdir src/.relay-draft .relay-draft");
    let error = apply_journal(&state.join("journals").join(RUN)).unwrap_err();
    assert!(matches!(error, EditError::HalfDone { .. }), "{error}");
    let failure = order(state.join("patch"), Direction::Apply, None).failure(None, &error);
    assert!(failure.message.starts_with("the changes were only partly applied"), "{failure}");
    assert!(!failure.hint.unwrap().contains("as they were"));

    applier(&state).recover();
    assert_eq!(state.sh(&format!("cat journals/{RUN}/old/a; ls patch")), "a\npatch\n");
    tree.sh("rmdir src/.relay-draft .relay-draft");
    recover(&state);
    assert_eq!(tree.sh("cat a src/c"), "x\nx\n");
}
