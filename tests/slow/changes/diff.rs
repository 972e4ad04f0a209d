//! The costly cases of `changes::diff` in `tests/suite`.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::fixtures::changes::diff::{assert_shows_the_edits, shell};
use crate::support::fixtures::changes::{EDITS, batch, id_of, repository, run, runs};
use crate::support::{MIB, Run, agent, assert_contains, column};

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
