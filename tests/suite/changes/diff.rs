//! `relay runs diff`.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{EDITS, ROWS, batch, id_of, plain_folder, repository, run, runs};
use crate::support::{MIB, RELAY, Run, Sandbox, agent, assert_contains, column};

/// Runs a shell's pipeline, in which `$0` is relay.
fn shell(sandbox: &Sandbox, script: &str) -> std::process::Command {
    sandbox.command("sh", ["-c", script, RELAY])
}

#[track_caller]
fn assert_shows_the_edits(sandbox: &Sandbox) {
    assert_eq!(
        runs(sandbox, "diff --stat").success().stdout,
        ROWS.join("\n") + "\n4 files +2 -3\n"
    );
    let patch = runs(sandbox, "diff").success().stdout;
    assert!(patch.starts_with("diff --git a/added b/added\n"), "{patch}");
    assert_contains(patch, "\n 1\n-2\n+two\n 3\n");
}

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
fn a_run_has_one_once_it_is_cancelled_or_its_relay_is_killed() {
    for isolation in ["none", "worktree"] {
        for signal in [Signal::SIGINT, Signal::SIGKILL] {
            let sandbox = repository();
            let mut command = agent::command(&sandbox, &format!("{EDITS}; signal edited; hang"));
            let relay = command.args(["--isolation", isolation]).start();
            sandbox.await_signal("edited");
            assert_contains(runs(&sandbox, "diff").exits_with(2).stderr, "has not ended");
            relay.signal(signal);
            relay.wait();
            sandbox.wait_until_idle();
            assert_shows_the_edits(&sandbox);
        }
    }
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
fn a_batch_has_the_diffs_of_its_tasks_in_order() {
    let sandbox = repository();
    let before = sandbox.tree();
    let scripts = ["sed s/1/one/ notes > n; mv n notes", "echo 10 >> notes; rm gone"];
    let result = batch(&sandbox, scripts, &["--json"]).json();
    let [first, second] = [0, 1].map(|task| id_of(&result["items"][task]));

    let json = runs(&sandbox, "diff --json").success().json();
    assert_eq!(json["run_id"], result["run_id"]);
    assert_eq!(column(&json, "/task_label"), json!(["first", "second"]));
    assert_eq!(column(&json, "/changes"), column(&result, "/changes"));
    let stat = runs(&sandbox, "diff --stat").stdout;
    assert_contains(stat, &format!("1 file +1 -1\n# run {second:.8} (second)\ndeleted  gone"));

    let of = |id| runs(&sandbox, &format!("diff {id}")).success().stdout;
    assert_eq!(runs(&sandbox, "diff").stdout, of(first) + &of(second));
    let after = sandbox.tree();
    sandbox.git(["checkout", "."]);
    sandbox.tree().assert_is(&before);
    shell(&sandbox, "$0 runs diff | git apply").run().success();
    sandbox.tree().assert_is(&after);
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

#[test]
fn a_huge_patch_is_streamed_and_a_reader_may_leave_early() {
    let sandbox = repository();
    let script =
        "awk 'BEGIN { for (i = 0; i < 48000; i++) printf \"%01000d\\n\", i > \"big\" i % 96 }'";
    run(&sandbox, "none", script);
    let whole = sandbox.capped_relay(40 * MIB, ["runs", "diff"]).run().success().stdout;
    assert_eq!(whole.matches("\n+0").count(), 48_000);

    let left = shell(&sandbox, "{ $0 runs diff; echo exit $? >&2; } | head -1").run();
    assert_eq!([left.stdout, left.stderr], ["diff --git a/big0 b/big0\n", "exit 0\n"]);
}
