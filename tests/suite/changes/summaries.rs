//! What the other commands say of a run's changes.

use crate::support::fixtures::changes::{EDITS, ROWS, batch, id_of, repository, run, runs};
use crate::support::{agent, assert_contains};

#[test]
fn every_summary_tells_how_each_file_changed() {
    let sandbox = repository();
    let ran = sandbox.relay(["run", "-p", "agent", &format!("{EDITS}; say done")]).success();
    let id = id_of(&agent::last_run(&sandbox));
    let next =
        format!("`relay runs diff {id:.8}` shows it; `relay runs undo {id:.8}` takes it back");
    for stderr in [ran.stderr, runs(&sandbox, "wait").stderr] {
        assert_contains(stderr, &format!("{}\n{next}\nsuccess", ROWS.join("\n")));
    }
    assert_contains(
        runs(&sandbox, "show").stdout,
        &format!("Files changed\n  {}", ROWS.join("\n  ")),
    );
    let transcript = runs(&sandbox, "transcript").stdout;
    assert_contains(transcript, &format!("Changed  {}", ROWS.join("\n         ")));
}

#[test]
fn the_closing_summary_of_many_files_is_short() {
    let script =
        "for a in 0 1 2 3 4; do touch ${a}0 ${a}1 ${a}2 ${a}3 ${a}4 ${a}5 ${a}6 ${a}7 ${a}8; done";
    let ran = repository().relay(["run", "-p", "agent", &format!("{script}; say done")]).success();
    assert_contains(ran.stderr, "added    42\nand 6 more files\n");
}

#[test]
fn a_batch_tells_it_for_each_task() {
    let stderr = batch(&repository(), ["echo new > a", "rm gone"], &[]).stderr;
    assert_contains(&stderr, "[0] added    a  +1\n[1] deleted  gone  -2\n`relay runs diff ");
    assert_contains(&stderr, "`relay runs undo RUN`");
}

#[test]
fn the_summary_points_only_to_what_would_work() {
    let closing = |settings: &str, isolation: &str, script: &str| {
        let sandbox = repository();
        sandbox.write_config("relay.toml", settings);
        sandbox.relay(["run", "-p", "agent", "--isolation", isolation, script]).success().stderr
    };
    let kept = closing("", "patch", "write a; say done");
    assert!(kept.contains("`relay runs apply ") && !kept.contains("undo"), "{kept}");
    for stderr in [
        closing("", "none", "say done"),
        closing("history.enabled = false", "none", "write a; say done"),
    ] {
        assert!(!stderr.contains("relay runs"), "{stderr}");
    }
}

#[test]
fn the_history_says_that_a_run_is_undone_for_as_long_as_it_is() {
    let sandbox = repository();
    run(&sandbox, "none", EDITS);
    for (action, state) in [("undo", "undone"), ("apply", "applied")] {
        runs(&sandbox, action).success();
        for words in ["list", "show"] {
            assert_eq!(runs(&sandbox, words).stdout.contains("success, undone"), action == "undo");
        }
        assert_eq!(runs(&sandbox, "show --json").json()["patch_state"], state);
        let listed = runs(&sandbox, "list --json").json()["runs"][0].take();
        assert!(listed["patch_state"] == state && listed["patch_file"].is_null(), "{listed}");
    }
}
