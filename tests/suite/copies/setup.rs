//! `isolation.setup` prepares a new copy for the agent.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{command, project, run, warnings};
use crate::support::{Run, Sandbox, agent, assert_contains};

fn settings(setup: &str) -> String {
    format!("[isolation]\nsetup = '''{setup}'''\n")
}

fn set_up_by(setup: &str) -> Sandbox {
    let sandbox = project("");
    sandbox.write_config("relay.toml", settings(setup));
    sandbox
}

#[track_caller]
fn assert_ended_before_the_agent(sandbox: &Sandbox) {
    sandbox.wait_until_idle();
    assert_eq!(agent::starts(sandbox), 0);
    assert_eq!(sandbox.leftover_copies(), 0);
    assert_eq!(sandbox.git(["status", "--short", "--ignored"]), "");
}

#[test]
fn it_runs_in_the_root_of_the_copy_and_is_told_the_origin() {
    let sandbox = set_up_by(r#"cat src/a > seen && echo "$RELAY_ORIGIN" >> seen"#);
    sandbox.write("src/a", "uncommitted\n");

    command(&sandbox, "worktree", "cp ../seen a").args(["--workdir", "src"]).run().success();

    assert_eq!(sandbox.read("src/a"), format!("uncommitted\n{}\n", sandbox.work().display()));
}

#[test]
fn what_it_writes_or_prints_is_not_the_runs() {
    let sandbox = set_up_by(
        "echo installing; mkdir node_modules; touch node_modules/dependency generated
         echo rewritten > src/a",
    );
    let before = sandbox.tree();

    let script = "cat node_modules/dependency generated src/a > new";
    let outcome = run(&sandbox, "worktree", script).success().json();

    assert_eq!((&outcome["output"], &outcome["files_changed"]), (&json!("done"), &json!(["new"])));
    assert_eq!(warnings(&outcome), [""; 0]);
    assert_eq!(sandbox.tree().differences(&before), ["new"]);
    assert_eq!(sandbox.read("new"), "rewritten\n");
}

#[test]
fn it_runs_once_for_each_copy_and_never_in_place() {
    let sandbox = set_up_by(r#"printf + >> "$HOME/setups"; touch generated"#);

    run(&sandbox, "none", "test ! -e generated").success();
    run(&sandbox, "patch", "session one; cp generated first").success();
    let resume = ["run", "--json", "--resume=last", "cp first second; ls generated; say done"];
    let resumed = sandbox.relay(resume).success().json();

    assert_eq!(resumed["files_changed"], json!(["first", "second"]));
    assert_eq!(sandbox.read("../home/setups"), "++");
}

#[test]
fn its_failure_ends_the_run_and_quotes_the_end_of_its_output() {
    for stream in [1, 2] {
        let sandbox = set_up_by(&format!(r#"touch generated; cat "$HOME/log" >&{stream}; exit 3"#));
        let progress = "fetching a package\n".repeat(10_000);
        sandbox.write("../home/log", format!("the first line\n{progress}no such package\n"));

        let outcome = run(&sandbox, "worktree", "true").exits_with(2).json();

        let error = outcome["error"].to_string();
        assert_contains(&error, "isolation.setup");
        assert_contains(&error, "no such package");
        assert!(!error.contains("the first line"));
        assert_ended_before_the_agent(&sandbox);
    }
}

const ENDLESS: &str = r#"touch generated "$HOME/begun"; sleep 1000; touch "$HOME/went-on""#;

#[test]
fn it_obeys_the_time_limit() {
    let sandbox = set_up_by(ENDLESS);

    let outcome = command(&sandbox, "worktree", "true").arg("--timeout=1s").run().json();

    assert_eq!(outcome["status"], "timeout", "{outcome:#}");
    assert_ended_before_the_agent(&sandbox);
    assert!(sandbox.signalled("begun") && !sandbox.signalled("went-on"));
}

#[test]
fn it_ends_with_a_cancel_or_with_relay() {
    for (signal, status) in [(Signal::SIGINT, "cancelled"), (Signal::SIGKILL, "interrupted")] {
        let sandbox = set_up_by(ENDLESS);
        let running = command(&sandbox, "worktree", "true").arg("--timeout=1h").start();
        sandbox.await_signal("begun");

        running.signal(signal);

        running.wait();
        sandbox.wait_until_idle();
        let stored = agent::last_run(&sandbox);
        assert_eq!(stored["status"], status);
        assert!(!stored.to_string().contains(".patch"), "{stored:#}");
        assert_ended_before_the_agent(&sandbox);
        assert!(!sandbox.signalled("went-on"));
    }
}

#[test]
fn a_project_must_be_trusted_to_name_one() {
    let sandbox = project("");
    sandbox.write(".relay/relay.toml", settings(r#"touch "$HOME/ran""#));

    run(&sandbox, "worktree", "true").success();
    assert!(!sandbox.signalled("ran"));

    sandbox.relay(["trust", "--yes"]).success();
    run(&sandbox, "worktree", "true").success();
    assert!(sandbox.signalled("ran"));
}
