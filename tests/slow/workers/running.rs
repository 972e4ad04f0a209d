//! The costly cases of `workers::running` in `tests/suite`.

use serde_json::json;

use crate::support::pair::{Pair, assert_fails};
use crate::support::{Run, agent, assert_contains};

#[test]
fn a_second_run_sends_only_what_changed() {
    let pair = Pair::new();
    pair.near.write("large", "0123456789".repeat(200_000));
    pair.run("cp large copy; message done", &[]).success();
    assert_contains(pair.transcript(), "sent 3 of 4 files (1.91 MiB)");
    assert_eq!(pair.near.read("copy"), pair.near.read("large"));

    pair.near.write("src/a", "edited\n");
    pair.run("message done", &[]).success();
    assert_contains(pair.transcript(), "sent 1 of 5 files (7 B)");
}

#[test]
fn a_run_works_in_its_own_folder_of_a_checkout_or_of_a_plain_folder() {
    let pair = Pair::new();
    pair.run("cat a > c; message done", &["--workdir", "src"]).success();
    assert_eq!(pair.near.read("src/c"), "old\n");
    pair.near.sh("rm -rf .git");
    pair.run("cat src/c > d; message done", &[]).success();
    assert_eq!(pair.near.read("d"), "old\n");
}

#[test]
fn the_set_up_command_and_the_check_run_there_and_their_writes_stay_there() {
    let pair = Pair::new();
    let settings =
        "[isolation]\nlink = ['*.log']\nsetup = 'echo ready > dependency; touch \"$HOME/set-up\"'";
    pair.near.write_config("relay.toml", settings);
    pair.near.write("local.log", "");
    agent::set_script(&pair.far, "test ! -L local.log; cat dependency >> tries; message done");
    let check = "touch built \"$HOME/checked\"; test $(wc -l < tries) = 2";
    let outcome = pair.run("Work", &["--check", check, "--retries", "1"]).success().json();

    assert_eq!(outcome["files_changed"], json!(["tries"]));
    assert_eq!([0, 1].map(|round| &outcome["checks"][round]["passed"]), [false, true]);
    for mark in ["set-up", "checked"] {
        assert!(pair.far.signalled(mark) && !pair.near.signalled(mark), "{mark}");
    }
}

#[test]
fn changes_that_fail_their_check_are_kept_and_a_resumed_run_starts_from_them() {
    let pair = Pair::new();
    let failed = pair.run("write one 1; message done", &["--check", "test -e two"]);
    assert_fails(&failed, "CHECK_FAILED", "test -e two");
    assert!(!pair.near.exists("one"));
    pair.near.relay(["run", "-c", "cp one two; message done"]).success();
    assert_eq!(pair.near.sh("cat one two"), "1\n1\n");
}

#[test]
fn a_tree_that_moved_meanwhile_is_checked_there_again() {
    for (users, passes) in [("echo fine > src/b", true), ("echo broken > src/b", false)] {
        let pair = Pair::new();
        let check = "touch \"$HOME/checked\"; ! grep broken src/b";
        let task = "write src/a new; signal edited; await go; message done";
        let running = pair.command(task, &["--check", check]).start();
        pair.far.await_signal("edited");
        pair.near.sh(users);
        pair.far.signal("go");
        let outcome = running.wait().json();
        assert_eq!(outcome["checks"][1]["merged"], true, "{outcome:#}");
        assert_eq!(outcome["checks"][1]["passed"], passes);
        assert_eq!(pair.near.read("src/a") == "new\n", passes);
        assert!(!pair.near.signalled("checked"));
    }
}

#[test]
fn resume_uses_the_far_session_while_it_is_there_and_else_the_history() {
    let pair = Pair::new();
    let resume = |task| pair.near.relay(["run", "--json", "-c", task]).success().json();
    pair.run("session s1; message First", &[]).success();
    let folder = agent::received(&pair.far, "folder");

    resume("session s1; message Second");
    assert_contains(agent::received(&pair.far, "args"), "--resume=s1");
    assert!(!agent::received(&pair.far, "prompt").contains("First"));
    assert_eq!(agent::received(&pair.far, "folder"), folder);

    agent::set_script(
        &pair.far,
        "case \"$*\" in *--resume*) exit 1;; esac; session s2; message Third",
    );
    resume("The CLI has deleted its session");
    assert_contains(agent::received(&pair.far, "prompt"), "Second");

    pair.far.sh("rm -r \"$HOME/.local\" \"$HOME/starts\"");
    let outcome = resume("The home folder is new");
    assert_eq!(agent::starts(&pair.far), 1);
    ["First", "Third"]
        .into_iter()
        .for_each(|turn| assert_contains(agent::received(&pair.far, "prompt"), turn));
    assert_contains(outcome["meta"]["warnings"].to_string(), "on far: the session is not here");
}

#[test]
fn a_check_that_passed_thanks_to_a_newly_ignored_file_is_run_without_it() {
    let pair = Pair::new();
    let hiding = pair.run(
        "echo needed > .gitignore; write needed x; message done",
        &["--check", "test -e needed"],
    );
    assert_fails(&hiding, "CHECK_FAILED", "on the merged tree");
    pair.run("write needed x; message done", &["--check", "test -e needed"]).success();
}
