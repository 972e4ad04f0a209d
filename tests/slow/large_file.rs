//! One line is added to a text file of 38 MB, and no process may take six times that.

use crate::support::{Run, Sandbox, agent};

/// Short lines are what makes a comparison costly.
const LINES: usize = 5_000_000;

fn is_changed_shown_undone_and_redone(isolation: &str, commit: fn(&Sandbox)) {
    let sandbox = agent::sandbox();
    sandbox.git_init();
    let text: String = (1..=LINES).map(|number| format!("{number}\n")).collect();
    sandbox.write("large", &text);
    commit(&sandbox);
    let relay = |args: &[&str]| sandbox.capped_relay(6 * text.len(), args).run().success();

    let script = "echo more >> large; say done";
    let outcome = relay(&["run", "--json", "-p", "agent", "--isolation", isolation, script]).json();

    assert_eq!(outcome["changes"][0]["path"], "large", "{outcome:#}");
    assert!(relay(&["runs", "diff"]).stdout.starts_with("diff --git a/large b/large\n"));
    relay(&["runs", "undo"]);
    assert!(sandbox.read("large") == text);
    relay(&["runs", "apply", "last"]);
    assert!(sandbox.read("large").strip_suffix("more\n") == Some(&text));
}

#[test]
fn committed_and_in_a_copy() {
    is_changed_shown_undone_and_redone("worktree", Sandbox::git_init);
}

#[test]
fn committed_and_in_place() {
    is_changed_shown_undone_and_redone("none", Sandbox::git_init);
}

#[test]
fn untracked_and_in_a_copy() {
    is_changed_shown_undone_and_redone("worktree", |_| {});
}

#[test]
fn untracked_and_in_place() {
    is_changed_shown_undone_and_redone("none", |_| {});
}
