//! Isolated runs and their patches.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Finished, Run, Sandbox, agent, assert_contains, wait_until};

fn repository() -> Sandbox {
    let sandbox = agent::sandbox();
    sandbox.write("src/a", "old\n");
    sandbox.write(".gitignore", "node_modules/\n*.log\nAGENTS.md\n");
    sandbox.git_init();
    sandbox
}

fn args<'a>(isolation: &'a str, script: &'a str) -> [&'a str; 7] {
    ["run", "--json", "--provider", "agent", "--isolation", isolation, script]
}

fn run(sandbox: &Sandbox, isolation: &str, script: &str) -> Finished {
    sandbox.relay(args(isolation, &format!("session one; {script}\nsay done")))
}

fn resume_last(sandbox: &Sandbox, script: &str) -> Value {
    sandbox.relay(["run", "--json", "--resume", "last", script]).success().json()
}

#[test]
fn a_worktree_run_is_applied_and_a_patch_run_waits_for_the_user() {
    let sandbox = repository();
    let outcome = run(&sandbox, "worktree", "echo new > src/a").success().json();
    assert_eq!(outcome["files_changed"], json!(["src/a"]));
    assert_eq!(sandbox.git(["status", "--short"]), " M src/a\n");

    let outcome = run(&sandbox, "patch", "echo newer > src/a").success().json();
    assert_eq!(outcome["files_changed"], json!(["src/a"]));
    assert_contains(sandbox.read(outcome["meta"]["patch_file"].as_str().unwrap()), "+newer");
    assert_eq!(sandbox.read("src/a"), "new\n");
    assert_eq!(sandbox.relay(["runs", "list"]).stdout.matches("patch kept").count(), 1);

    let applied = sandbox.relay(["runs", "apply", "last", "--json"]).success().json();
    assert_eq!(applied, json!({ "run_id": outcome["run_id"], "files_changed": ["src/a"] }));
    assert_eq!(sandbox.read("src/a"), "newer\n");
    assert_contains(sandbox.relay(["runs", "apply", "last"]).exits_with(2).stderr, "no patch");
    assert!(!sandbox.relay(["runs", "show", "last", "--json"]).stdout.contains(".patch"));
}

#[test]
fn a_patch_that_clashes_can_be_applied_once_the_clash_is_gone() {
    let sandbox = repository();
    run(&sandbox, "patch", "echo theirs > src/a; echo > b").success();
    sandbox.write("src/a", "mine\n");
    let refused = sandbox.relay(["runs", "apply", "last"]).exits_with(1);
    assert_contains(&refused.stderr, "CONFLICT");
    assert!(sandbox.read("src/a") == "mine\n" && !sandbox.exists("b"));

    sandbox.git(["checkout", "src/a"]);
    assert_eq!(sandbox.relay(["runs", "apply", "last"]).success().stdout, "b\nsrc/a\n");
}

#[test]
fn the_agent_works_at_the_same_depth_with_the_links_that_the_settings_ask_for() {
    let sandbox = repository();
    sandbox.write("node_modules/dep", "");
    let script = "say $(cat a); test -e ../node_modules/dep; echo > build.log";
    let run = || sandbox.relay_command(args("worktree", script)).args(["--workdir", "src"]).run();
    assert_eq!(run().exits_with(1).json()["output"].as_str().unwrap().trim(), "old");

    sandbox.write_config("relay.toml", "[isolation]\nlink = [\"node_modules\"]\n");
    let outcome = run().success().json();
    assert_eq!(outcome["meta"]["warnings"], json!(["not carried over: the ignored src/build.log"]));
}

#[test]
fn the_callers_git_variables_and_hooks_have_no_effect() {
    let sandbox = repository();
    let hook = sandbox.fake_cli("hook", "touch \"$HOME/hook-ran\"");
    sandbox.git(["config", "--global", "diff.external", hook.to_str().unwrap()]);
    sandbox.git(["config", "--global", "core.fsmonitor", hook.to_str().unwrap()]);
    sandbox.git(["config", "--global", "core.autocrlf", "true"]);
    for isolation in ["none", "worktree"] {
        let script = format!("echo {isolation} > src/a; say done");
        let mut command = sandbox.relay_command(args(isolation, &script));
        command.env("GIT_DIR", "/nowhere").env("GIT_INDEX_FILE", sandbox.path("index"));
        assert_eq!(command.run().success().json()["files_changed"], json!(["src/a"]));
        assert_eq!(sandbox.read("src/a"), format!("{isolation}\n"));
    }
    assert!(!sandbox.signalled("hook-ran") && !sandbox.exists("index"));
    sandbox.git(["diff"]);
    assert!(sandbox.signalled("hook-ran"));
}

#[test]
fn git_in_the_copy_is_not_led_back_by_the_callers_variables() {
    let sandbox = repository();
    let head = sandbox.git(["rev-parse", "HEAD"]);
    let mut command = sandbox.relay_command(args("patch", "echo > b; git add b; git commit -m b"));
    command.env("GIT_DIR", sandbox.path(".git")).run().success();
    assert_eq!(sandbox.git(["rev-parse", "HEAD"]), head);
}

#[test]
fn a_resumed_run_is_at_the_same_path_with_its_changes() {
    let sandbox = repository();
    let first = run(&sandbox, "worktree", "echo one > b; say $PWD; exit 1").exits_with(1).json();
    let second =
        sandbox.relay(["run", "--json", "--resume", "last", "echo two >> b; say $PWD; exit 1"]);
    assert_eq!(second.exits_with(1).json()["output"], first["output"]);
    assert!(!sandbox.exists("b"));

    let third = resume_last(&sandbox, "echo three >> b; say $PWD");
    assert_eq!(third["output"], first["output"]);
    assert_eq!(sandbox.read("b"), "one\ntwo\nthree\n");
    assert_eq!(sandbox.state_dir().join("patches").read_dir().unwrap().count(), 0);

    assert_eq!(resume_last(&sandbox, "echo four >> b; say $PWD")["output"], first["output"]);
    assert_eq!(sandbox.read("b"), "one\ntwo\nthree\nfour\n");
}

#[test]
fn resuming_a_patch_run_does_not_apply_it() {
    let sandbox = repository();
    run(&sandbox, "patch", "echo one > b").success();
    assert!(resume_last(&sandbox, "cat b; say done")["meta"]["patch_file"].is_string());
    sandbox.relay(["run", "--resume", "last", "--isolation", "none", "cat b; say done"]).success();
    assert!(!sandbox.exists("b"));
}

#[test]
fn changes_that_a_resumed_run_undid_do_not_come_back() {
    let sandbox = repository();
    run(&sandbox, "patch", "echo one > b").success();
    resume_last(&sandbox, "rm b; say done");
    assert_eq!(resume_last(&sandbox, "test -e b || say gone")["output"], "gone");
}

/// Leaves a copy with one file written before relay's death, and one after it.
fn crash(sandbox: &Sandbox) {
    // It loops, since its `sleep` may be the first to get the signal.
    let script = "trap 'sleep 0.5; echo > last-words; exit' TERM
        session one; write early; signal started; while :; do sleep 0.1 & wait; done";
    let relay = sandbox.relay_command(args("worktree", script)).start();
    wait_until("the agent has begun", || sandbox.signalled("started"));
    wait_until("its session is stored", || {
        sandbox.relay(["runs", "show", "last", "--json"]).json()["session"] == "one"
    });
    relay.signal(Signal::SIGKILL);
    relay.wait();
}

#[test]
fn the_work_of_a_killed_relay_becomes_a_patch() {
    let sandbox = repository();
    crash(&sandbox);
    let shown = sandbox.relay(["runs", "show", "last", "--json"]).stdout;
    assert_contains(&shown, "interrupted");
    assert_contains(&shown, ".patch");
    assert_eq!(sandbox.leftover_copies(), 0);
    assert_eq!(sandbox.git(["status", "--short"]), "");
    assert_eq!(sandbox.relay(["runs", "apply", "last"]).success().stdout, "early\nlast-words\n");
}

#[test]
fn the_run_of_a_killed_relay_resumes_with_its_work() {
    let sandbox = repository();
    crash(&sandbox);
    let outcome = resume_last(&sandbox, "ls early; say done");
    assert_eq!(outcome["files_changed"], json!(["early", "last-words"]));
    assert!(sandbox.exists("early"));
}

#[test]
fn a_resumed_run_gets_the_work_that_another_relay_is_still_saving() {
    let sandbox = repository();
    crash(&sandbox);
    let copy = sandbox.state_dir().join("copies").read_dir().unwrap().next().unwrap().unwrap();
    let claim = std::fs::File::open(copy.path()).unwrap();
    claim.lock().unwrap();
    let resumed =
        sandbox.relay_command(["run", "--json", "--resume", "last", "ls early; say done"]).start();
    wait_until("the new run is recorded", || {
        sandbox.relay(["runs", "show", "last", "--json"]).json()["resumes"].is_string()
    });
    claim.unlock().unwrap();
    assert_eq!(resumed.wait().success().json()["files_changed"], json!(["early", "last-words"]));
}

#[test]
fn isolation_works_without_a_state_folder() {
    let mut sandbox = repository();
    let file = sandbox.write("../not-a-folder", "");
    sandbox.set_env("RELAY_STATE_DIR", file.join("state"));
    let outcome = run(&sandbox, "worktree", "echo new > src/a").success().json();
    assert_eq!(sandbox.read("src/a"), "new\n");
    assert_ne!(outcome["meta"]["warnings"], json!([]));
}

#[test]
fn a_state_folder_within_the_tree_is_neither_copied_nor_counted() {
    let mut sandbox = repository();
    sandbox.set_env("RELAY_STATE_DIR", sandbox.path("state"));
    for (isolation, script) in [("none", "echo 1 > b"), ("worktree", "test ! -e state; echo 2 > b")]
    {
        assert_eq!(
            run(&sandbox, isolation, script).success().json()["files_changed"],
            json!(["b"])
        );
    }
}

#[test]
fn the_verifier_runs_commands_without_touching_the_tree() {
    let sandbox = repository();
    sandbox.fake_provider("meddler", "echo changed > src/a; echo done");
    let task = json!({ "task": "Check it", "role": "verifier", "provider": "meddler" });
    sandbox.write("../batch.json", json!({ "tasks": [task], "isolation": "none" }).to_string());
    let reply = sandbox.relay(["parallel", "--json", "../batch.json"]).json();
    assert_eq!(reply["items"][0]["files_changed"], json!(["src/a"]));
    assert_eq!(sandbox.read("src/a"), "old\n");
}

#[test]
fn an_agent_is_told_of_the_copy_only_if_its_task_would_lead_it_out() {
    let sandbox = repository();
    sandbox.fake_provider("parrot", "cat");
    let heard = |task: &str| {
        sandbox
            .relay(["run", "--provider", "parrot", "--isolation", "patch", task])
            .success()
            .stdout
    };
    assert_eq!(heard("Edit src/a"), "Edit src/a\n");
    let full = heard(&format!("Edit {}", sandbox.path("src/a").display()));
    assert_contains(full, &format!("a copy of {}", sandbox.work().display()));
}

#[test]
fn a_run_in_place_is_warned_of_a_patch_that_arrived_meanwhile() {
    let sandbox = repository();
    let in_place =
        sandbox.relay_command(args("none", "signal began; await over; say done")).start();
    wait_until("the first run has begun", || sandbox.signalled("began"));
    run(&sandbox, "worktree", "echo > b").success();
    sandbox.signal("over");
    let outcome = in_place.wait().success().json();
    assert_contains(outcome["meta"]["warnings"].to_string(), "another run shared this tree");
}
