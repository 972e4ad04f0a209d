//! What the real CLIs do to a dirty tree can be read, taken back and done again.

use serde_json::json;

use crate::rig::Rig;
use crate::support::{Run, assert_contains};

/// Among other things, it throws away an uncommitted edit and an untracked file.
const BY_SHELL: &str = "MOCK:SHELL git show HEAD:reverted > reverted && rm notes && \
    mv moved renamed && head -c 2 /dev/zero >> image && chmod +x tool.sh && ln -s tool.sh link";

fn dirty_repository() -> Rig {
    let rig = Rig::new();
    for name in ["reverted", "moved", "tool.sh", "staged"] {
        rig.write(name, format!("{name}\n"));
    }
    rig.write("edited", "one\ntwo\nthree\n");
    rig.write("image", [0, 159, 146]);
    rig.git_init();
    rig.sh("echo stashed > staged; git stash -q; echo in the index > staged; git add staged
        echo mine | tee -a staged reverted edited notes");
    rig
}

/// `edit` has the CLI's own tool put two lines in the place of `two`.
fn is_shown_undone_and_redone(provider: &str, edit: &str, isolation: &str) {
    let rig = dirty_repository();
    let (before, git_state) = (rig.tree(), rig.git_state());

    let task = format!("{BY_SHELL}\n{edit}\nMOCK:WRITE written");
    let run = ["run", "--json", "--provider", provider, "--isolation", isolation, &task];
    let outcome = rig.relay(run).success().json();

    let expected = json!([
        { "path": "edited", "status": "modified", "lines_added": 2, "lines_deleted": 1 },
        { "path": "image", "status": "modified", "lines_added": null, "lines_deleted": null },
        { "path": "link", "status": "added", "lines_added": 1, "lines_deleted": 0 },
        { "path": "notes", "status": "deleted", "lines_added": 0, "lines_deleted": 1 },
        {
            "path": "renamed", "old_path": "moved", "status": "renamed",
            "lines_added": 0, "lines_deleted": 0,
        },
        { "path": "reverted", "status": "modified", "lines_added": 0, "lines_deleted": 1 },
        { "path": "tool.sh", "status": "modified", "lines_added": 0, "lines_deleted": 0 },
        { "path": "written", "status": "added", "lines_added": 1, "lines_deleted": 0 },
    ]);
    let after = rig.tree();
    assert_eq!(outcome["files_changed"], json!(after.differences(&before)));
    assert_eq!(rig.read("edited"), "one\n2\n2.5\nthree\nmine\n");
    assert_eq!(rig.read("written"), "written by the mock\n");
    assert_eq!(outcome["changes"], expected, "{outcome:#}");

    let diff = rig.relay(["runs", "diff"]).success().stdout;
    assert_contains(&diff, "\n-two\n+2\n+2.5\n");
    rig.command("git", ["apply", "--check", "-R"]).run_with_stdin(diff).success();

    for (command, tree) in [("undo", &before), ("apply", &after)] {
        rig.relay(["runs", command, "last"]).success();
        rig.tree().assert_is(tree);
        assert_eq!(rig.git_state(), git_state, "{command}");
    }
}

fn codex(isolation: &str) {
    let patch =
        "*** Begin Patch\n*** Update File: edited\n@@\n one\n-two\n+2\n+2.5\n*** End Patch\n";
    let edit = format!("MOCK:CALL apply_patch {}", json!(patch));
    is_shown_undone_and_redone("codex", &edit, isolation);
}

fn claude(isolation: &str) {
    let read = json!({ "file_path": "edited" });
    let replace = json!({ "file_path": "edited", "old_string": "two", "new_string": "2\n2.5" });
    let edit = format!("MOCK:CALL Read {read}\nMOCK:CALL Edit {replace}");
    is_shown_undone_and_redone("claude", &edit, isolation);
}

#[test]
fn codex_in_place() {
    codex("none");
}

#[test]
fn claude_in_a_copy() {
    claude("worktree");
}

mod full {
    #[test]
    fn codex_in_a_copy() {
        super::codex("worktree");
    }

    #[test]
    fn claude_in_place() {
        super::claude("none");
    }
}
