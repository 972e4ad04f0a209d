//! Which run a command means, and which runs are listed, when there are several projects.

use crate::support::fixtures::finding_runs::{relay_in, run_in, two_projects};
use crate::support::{Sandbox, agent, assert_contains};

#[test]
fn with_no_run_named_a_command_means_this_projects_newest() {
    let sandbox = two_projects();
    run_in(&sandbox, "north", "say older", &[]);
    run_in(&sandbox, "north/src", "write made; say northern", &["--isolation=patch"]);
    let southern = run_in(&sandbox, "south", "hang", &["--detach"])["run_id"].take();

    for command in ["show", "wait", "logs", "replay"] {
        assert_contains(
            relay_in(&sandbox, "north", &["runs", command]).success().stdout,
            "northern",
        );
    }
    assert_contains(relay_in(&sandbox, "north", &["runs", "cancel"]).stdout, "already ended");
    relay_in(&sandbox, "north", &["runs", "apply"]).success();
    assert!(sandbox.exists("north/src/made"));
    for command in ["show", "wait", "logs", "replay", "cancel", "apply", "diff", "undo", "discard"]
    {
        assert_contains(
            relay_in(&sandbox, "empty", &["runs", command]).exits_with(2).stderr,
            "project",
        );
    }
    let last = relay_in(&sandbox, "north", &["runs", "show", "last", "--json"]).json();
    assert_eq!([&last["run_id"], &last["status"]], [southern.as_str().unwrap(), "running"]);
}

#[test]
fn continue_takes_this_projects_newest_run_that_reached_a_backend() {
    let sandbox = two_projects();
    run_in(&sandbox, "north", "session northern; say done", &[]);
    relay_in(&sandbox, "north", &["run", "-p", "codex", "hi"]).exits_with(2);
    run_in(&sandbox, "south", "session southern; say done", &[]);

    for (folder, flags, session) in [
        ("north/src", &["--continue"][..], "northern"),
        ("south", &["-c"], "southern"),
        ("south", &["-c", "--workdir=../north"], "northern"),
    ] {
        let script = format!("session {session}; say again");
        let continued = relay_in(&sandbox, folder, &[&["run", &script], flags].concat()).success();
        assert!(!continued.stderr.contains("warning"), "{continued:?}");
        assert_contains(agent::received(&sandbox, "args"), &format!("--resume={session}"));
    }
    assert_eq!(run_in(&sandbox, "empty", "say hi", &["-c"])["error"]["code"], "RUN_NOT_FOUND");
    relay_in(&sandbox, "north", &["run", "-c", "--resume=last", "hi"]).exits_with(2);
}

#[test]
fn a_killed_run_is_listed_as_interrupted_by_the_first_command_that_looks() {
    for (status, count) in [("running", 0), ("interrupted", 1)] {
        let sandbox = agent::sandbox();
        drop(agent::start(&sandbox, "hang", |_| true));
        let listed = sandbox.relay(["runs", "list", "--json", "--status", status]).success().json();
        assert_eq!(listed["runs"].as_array().unwrap().len(), count);
    }
}

#[test]
fn a_bad_filter_says_what_is_expected() {
    let sandbox = Sandbox::new();
    for (flag, hint) in [
        ("--status=done", "expected running, success"),
        ("--status=", "expected running, success"),
        ("--status=error,,timeout", "expected running, success"),
        ("--since=yesterday", "such as 2h"),
        ("--since=5", "such as 2h"),
        ("--since=-2h", "such as 2h"),
        ("--since=2026-02-30", "such as 2h"),
        ("--since=99999999999999999999d", "such as 2h"),
    ] {
        assert_contains(sandbox.relay(["runs", "list", flag]).exits_with(2).stderr, hint);
    }
}
