//! Which run a command means, and which runs are listed, when there are several projects.

use serde_json::Value;

use crate::support::{Finished, Run, Sandbox, agent, assert_contains};

/// Has the checkouts `north` and `south`, each with a folder `src`, and the plain folder `empty`.
fn two_projects() -> Sandbox {
    let sandbox = agent::sandbox();
    for project in ["north", "south"] {
        sandbox.write(format!("{project}/src/file"), "");
        sandbox.git(["init", "--quiet", project]);
        sandbox.git(["-C", project, "commit", "--quiet", "--allow-empty", "--message=Start"]);
    }
    sandbox.write("empty/file", "");
    sandbox
}

fn relay_in(sandbox: &Sandbox, folder: &str, args: &[&str]) -> Finished {
    sandbox.relay_command(args).current_dir(sandbox.path(folder)).run()
}

fn run_in(sandbox: &Sandbox, folder: &str, script: &str, flags: &[&str]) -> Value {
    agent::command(sandbox, script).args(flags).current_dir(sandbox.path(folder)).run().json()
}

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
fn last_warns_before_it_writes_in_another_project() {
    for (folder, args, warns) in [
        ("north", &["run", "--resume=last", "say again"][..], true),
        ("north", &["runs", "apply", "last"], true),
        ("north", &["runs", "discard", "last"], true),
        ("north", &["runs", "diff", "last"], false),
        ("north", &["run", "--resume=last", "--tools=read", "say again"], false),
        ("north", &["runs", "show", "last"], false),
        ("south/src", &["run", "--resume=last", "say again"], false),
        ("south/src", &["runs", "apply", "last"], false),
    ] {
        let sandbox = two_projects();
        run_in(&sandbox, "south", "write made; say done", &["--isolation=patch"]);
        let stderr = relay_in(&sandbox, folder, args).success().stderr;
        let warning = format!("another project: {}", sandbox.path("south").display());
        assert_eq!(stderr.contains(&warning), warns, "{args:?} in {folder}: {stderr}");
    }
}

#[test]
fn the_list_is_narrowed_by_project_status_and_age() {
    let sandbox = two_projects();
    run_in(&sandbox, "north/src", "say old", &[]);
    let database = rusqlite::Connection::open(sandbox.state_dir().join("relay.db")).unwrap();
    database.execute("UPDATE runs SET started_ms = started_ms - 3 * 86400000", []).unwrap();
    run_in(&sandbox, "north", "fail no", &[]);
    run_in(&sandbox, "south", "say new", &[]);
    run_in(&sandbox, "south", "hang", &["--detach"]);

    for (flags, expected) in [
        ("", "hang, say new, fail no, say old"),
        ("--here", "fail no, say old"),
        ("--here -n 1", "fail no"),
        ("--status running", "hang"),
        ("--status error,SUCCESS", "say new, fail no, say old"),
        ("--status error --status running", "hang, fail no"),
        ("--since 2d", "hang, say new, fail no"),
        ("--since 2001-02-03", "hang, say new, fail no, say old"),
        ("--since 99999years", "hang, say new, fail no, say old"),
        ("--since 2999-01-01T00:00:00Z", ""),
        ("--here --status success --since 4d", "say old"),
        ("--here --status success --since 2d", ""),
    ] {
        let args: Vec<_> =
            ["runs", "list", "--json"].into_iter().chain(flags.split_whitespace()).collect();
        let listed = relay_in(&sandbox, "north/src", &args).success().json();
        let tasks = listed["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["task_excerpt"].as_str().unwrap());
        assert_eq!(tasks.collect::<Vec<_>>().join(", "), expected, "{flags}");
    }

    let table = sandbox.relay(["runs", "list"]).success().stdout;
    let start = table.find("PROJECT").unwrap();
    let projects: Vec<_> =
        table.lines().skip(1).take(4).map(|row| &row[start..start + 5]).collect();
    assert_eq!(projects, ["south", "south", "north", "north"]);
    assert_contains(relay_in(&sandbox, "empty", &["runs", "list", "--here"]).stderr, "no run fits");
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
