//! `relay runs diff`.

use serde_json::json;

use crate::support::fixtures::changes::diff::{assert_shows_the_edits, shell};
use crate::support::fixtures::changes::{EDITS, plain_folder, repository, run, runs};
use crate::support::{Run, agent, assert_contains};

#[test]
fn a_run_has_a_diff_wherever_it_worked_and_whether_or_not_it_failed() {
    for (isolation, ending, state) in [
        ("none", "", "applied"),
        ("worktree", "", "applied"),
        ("patch", "", "kept"),
        ("none", "; exit 1", "applied"),
        ("worktree", "; exit 1", "kept"),
    ] {
        let sandbox = repository();
        sandbox.write("mine", "not the run's\n");
        let id = run(&sandbox, isolation, &format!("{EDITS}{ending}"));
        assert_shows_the_edits(&sandbox);
        assert_eq!(runs(&sandbox, "diff --json").json()["patch_state"], state);
        let hint = format!("`relay runs apply {id:.8}`");
        assert_eq!(runs(&sandbox, "diff").stderr.contains(&hint), state == "kept");
    }
}

#[test]
fn a_run_outside_git_has_one() {
    let sandbox = plain_folder();
    run(&sandbox, "none", EDITS);
    assert_shows_the_edits(&sandbox);
}

#[test]
fn git_applies_what_a_pipe_gets_to_the_last_byte() {
    let script = r"printf '\0\1\2' > binary; printf 'caf\351\r\n\033[2J' > latin; chmod +x notes
        echo $OPENROUTER_API_KEY > 'é key'; rm gone; mv old moved";
    for isolation in ["none", "worktree"] {
        let mut sandbox = repository();
        sandbox.set_env("OPENROUTER_API_KEY", "sk-or-very-secret");
        let before = sandbox.tree();
        run(&sandbox, isolation, script);
        let after = sandbox.tree();
        assert_eq!(sandbox.read("é key"), "sk-or-very-secret\n");

        shell(&sandbox, "$0 runs diff | git apply --reverse").run().success();
        sandbox.tree().assert_is(&before);
        shell(&sandbox, "$0 runs diff | git apply").run().success();
        sandbox.tree().assert_is(&after);
    }
}

#[test]
fn the_coloured_diff_and_the_json_are_masked_and_only_name_a_binary_file() {
    let mut sandbox = repository();
    sandbox.set_env("OPENROUTER_API_KEY", "sk-or-very-secret");
    let script =
        r"printf '\0' > binary; printf '\033[2J %s\n' $OPENROUTER_API_KEY > $OPENROUTER_API_KEY";
    run(&sandbox, "none", script);
    sandbox.set_env("CLICOLOR_FORCE", "1");
    for words in ["diff", "diff --json", "diff --stat"] {
        let shown = runs(&sandbox, words).success().stdout;
        assert_contains(&shown, "***");
        for unwanted in ["very-secret", "\x1b[2J", "literal 1"] {
            assert!(!shown.contains(unwanted), "{shown}");
        }
    }
    let coloured = runs(&sandbox, "diff").stdout;
    assert_contains(&coloured, "\x1b[32m+\\u{1b}[2J ***\x1b[0m\n");
    assert_contains(&coloured, "Binary file, not shown\n");
}

#[test]
fn the_json_has_the_changes_of_the_result_and_the_lines_unless_it_is_a_stat() {
    let sandbox = repository();
    let id = run(&sandbox, "none", "echo new > added");
    let changes =
        json!([{ "path": "added", "status": "added", "lines_added": 1, "lines_deleted": 0 }]);
    assert_eq!(agent::last_run(&sandbox)["changes"], changes);
    assert_eq!(
        runs(&sandbox, "diff --stat --json").success().json(),
        json!({ "run_id": id, "patch_state": "applied", "changes": changes, "warnings": [] })
    );
    assert_contains(runs(&sandbox, "diff --json").json()["diff"].as_str().unwrap(), "\n+new\n");
}

#[test]
fn a_run_that_changed_nothing_prints_only_a_note() {
    let sandbox = repository();
    let id = run(&sandbox, "none", "true");
    for words in ["diff", "diff --stat"] {
        let shown = runs(&sandbox, words).success();
        assert_eq!(shown.stdout, "");
        assert_eq!(shown.stderr, format!("run {id:.8} changed no files\n"));
    }
}
