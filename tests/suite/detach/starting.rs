//! What `relay run --detach` prints, what it refuses, and what the run takes along.

use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid, setsid};
use serde_json::json;

use super::wait_for_activity;
use crate::support::fixtures::detach::{GATED, repository};
use crate::support::{HttpServer, RELAY, Reply, Run, Sandbox, agent, assert_contains, wait_until};

#[test]
fn the_id_is_printed_while_the_agent_works() {
    let sandbox = agent::sandbox();
    let started = sandbox.relay(["run", "--detach", "-p", "agent", GATED]).success();
    let id = started.stdout.strip_suffix('\n').unwrap();
    assert_contains(&started.stderr, &format!("relay runs wait {id:.8}"));
    let shown = agent::show(&sandbox, id);
    assert_eq!([&shown["run_id"], &shown["status"]], [id, "running"]);

    sandbox.signal("go");
    assert_eq!(sandbox.relay(["runs", "wait", id]).success().stdout, "done\n");
    sandbox.wait_until_idle();
}

#[test]
fn a_shell_that_captures_the_id_does_not_wait_for_the_run() {
    for redirections in ["", "2>&1", "3>&1 4>&1 9>&1"] {
        let sandbox = agent::sandbox();
        let script =
            format!(r#"id=$(echo "$1" | "$0" run --detach -p agent {redirections}); echo "$id""#);
        let printed = sandbox.command("sh", ["-ec", &script, RELAY, GATED]).run().success().stdout;
        let id = printed.lines().next().unwrap();
        assert_eq!(agent::show(&sandbox, id)["status"], "running");
        sandbox.signal("go");
        agent::wait(&sandbox, id).success();
    }
}

#[test]
fn an_id_that_cannot_be_printed_does_not_read_as_a_refusal() {
    let sandbox = agent::sandbox();
    // Stdout is a file that is already past the limit, which the state folder's files stay under.
    std::fs::File::create(sandbox.path("../full")).unwrap().set_len(1 << 30).unwrap();
    let script =
        r#"trap '' XFSZ; ulimit -f 100000; "$0" run --detach -p agent "say done" >>../full"#;
    let started = sandbox.command("sh", ["-c", script, RELAY]).run().exits_with(1);
    let result = agent::wait(&sandbox, "last").success().json();
    assert_contains(started.stderr, result["run_id"].as_str().unwrap());
}

#[test]
fn the_run_outlives_the_whole_session_that_started_it() {
    for signal in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGKILL] {
        let sandbox = agent::sandbox();
        let task = "signal started; await closed; tool a bash later; await go; say done";
        let script = r#""$0" run --detach -p agent "$1"; exec sleep 300"#;
        let mut shell = sandbox.command("sh", ["-ec", script, RELAY, task]);
        // SAFETY: `setsid` may be called between fork and exec.
        let shell = unsafe { shell.pre_exec(|| Ok(setsid().map(drop)?)) }.start();
        wait_until("the id is printed", || shell.stdout_so_far().ends_with('\n'));
        sandbox.await_signal("started");

        let session = Ok(Pid::from_raw(shell.pid()));
        for pid in sandbox.processes_by_id().into_keys().filter(|it| getsid(Some(*it)) == session) {
            let _ = kill(pid, signal);
        }
        let closed = shell.wait();
        assert_ne!(closed.code, Some(0));
        sandbox.signal("closed");
        wait_for_activity(&sandbox, closed.stdout.trim(), "later");
        sandbox.signal("go");
        agent::wait(&sandbox, closed.stdout.trim()).success();
    }
}

#[test]
fn a_run_that_nobody_could_reach_is_not_started() {
    let history_off = agent::sandbox();
    history_off.write_config("relay.toml", "history.enabled = false");
    let mut no_folder = agent::sandbox();
    no_folder.set_env("RELAY_STATE_DIR", no_folder.write("../file", "").join("state"));
    let no_database = agent::sandbox();
    no_database.write(no_database.state_dir().join("relay.db"), "This is not a database at all.");

    for sandbox in [history_off, no_folder, no_database] {
        let refused = agent::command(&sandbox, "write made").arg("--detach").run().exits_with(2);
        assert_eq!(refused.json()["error"]["code"], "CONFIG_ERROR");
        let mut batch = sandbox.relay_command(["parallel", "--detach", "-"]);
        let refused = batch.run_with_stdin("tasks: [{ provider: agent, task: write made }]");
        assert_contains(refused.exits_with(2).stderr, "only through the history");
        sandbox.wait_until_idle();
        assert_eq!(agent::starts(&sandbox), 0);
    }
}

#[test]
fn the_worker_has_its_starters_settings_variables_and_folder() {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("extra", r#"echo "$GREETING from $(basename "$PWD"): $(cat)""#);
    let manifest = "cli = { program = 'extra', stdin = '{{prompt}}' }";
    sandbox.write("../more/providers.d/extra.toml", manifest);
    sandbox.write("inner/file", "");
    let args = ["--config-dir=../more", "run", "--detach", "--workdir=inner", "-p", "extra", "hi"];
    let id = sandbox.relay_command(args).env("GREETING", "Hello").run().success().stdout;
    let answer = sandbox.relay(["runs", "wait", id.trim()]).success().stdout;
    assert_eq!(answer, "Hello from inner: hi\n");
}

#[test]
fn images_and_schemas_reach_the_worker() {
    let sandbox = agent::sandbox();
    let schema = r#"--output-schema={"type": "object", "required": ["n"]}"#;
    agent::set_script(&sandbox, r#"say '{"n": 1}'"#);
    let id = agent::detach(&sandbox, "Count", &[schema]);
    assert_eq!(agent::wait(&sandbox, &id).success().json()["structured_output"], json!({ "n": 1 }));

    let model = HttpServer::with(|_| Reply::chat("A dot.", "stop"));
    sandbox.write("dot.gif", "GIF89a\x01\0\x01\0");
    let args = ["run", "--detach", "-m", "lmstudio/m", "--image=dot.gif", "Look"];
    sandbox.relay_command(args).env("LMSTUDIO_ENDPOINT", model.url()).run().success();
    agent::wait(&sandbox, "last").success();
    assert_contains(model.requests().pop().unwrap().json().to_string(), "base64,R0lGODlhAQABAA==");
}

#[test]
fn an_isolated_runs_changes_arrive_when_it_ends() {
    for (isolation, is_applied) in [("worktree", true), ("patch", false)] {
        let sandbox = repository();
        let id =
            agent::detach(&sandbox, &format!("write made; {GATED}"), &["--isolation", isolation]);
        sandbox.await_signal("started");
        // Any `runs` command recovers the copies of dead runs, and must leave this one alone.
        sandbox.relay(["runs", "list"]).success();
        assert!(!sandbox.exists("made"));
        sandbox.signal("go");

        assert_eq!(agent::wait(&sandbox, &id).success().json()["files_changed"], json!(["made"]));
        assert_eq!((sandbox.exists("made"), sandbox.leftover_copies()), (is_applied, 0));
        assert_eq!(sandbox.relay(["runs", "apply"]).code == Some(0), !is_applied);
        assert!(sandbox.exists("made"));
    }
}

#[test]
fn a_worker_explains_a_job_that_it_cannot_read() {
    let sandbox = agent::sandbox();
    let batch = r#"{"batch": {"tasks": [], "options": {}}}"#;
    let newer = format!(r#"{{"version": 2, "root": null, "work": {batch}}}"#);
    let deep = "[".repeat(100_000);
    for job in [&b""[..], b"hello", b"{}", b"\xff\0", newer.as_bytes(), deep.as_bytes()] {
        let refused = sandbox.relay_command(["worker"]).run_with_stdin(job).exits_with(2);
        assert_contains(&refused.stderr, "cannot read the worker's job");
        assert_contains(&refused.stderr, "relay run --detach");
    }
    assert!(!sandbox.state_dir().exists());
}
