//! The harness itself. Every other test counts on the sandbox to keep relay away from the
//! developer's machine, and many count on the fake agent to do as it is told.

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, agent, assert_contains, is_alive, wait_until};

#[test]
fn a_command_inherits_nothing() {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("probe", r#"echo "$HOME ${CARGO-unset} [${RELAY_SEARCH_PATH-unset}] $PATH""#);

    let seen = sandbox.command("sh", ["-c", "probe"]).run().success().stdout;

    assert_eq!(
        seen,
        format!("{} unset [] {}\n", sandbox.home().display(), sandbox.bin().display())
    );
}

#[test]
fn local_model_servers_are_out_of_reach() {
    let sandbox = Sandbox::new();
    let url = sandbox.command("sh", ["-c", "printf %s $LMSTUDIO_ENDPOINT"]).run().stdout;

    let error = TcpStream::connect(url.trim_start_matches("http://")).unwrap_err();

    assert_eq!(error.kind(), std::io::ErrorKind::ConnectionRefused);
}

#[test]
fn a_sandbox_takes_its_own_detached_runs_with_it() {
    let [dropped, kept] = [agent::sandbox(), agent::sandbox()];
    let [_, id] = [&dropped, &kept].map(|it| agent::detach(it, "signal up; await go; say ok", &[]));
    dropped.await_signal("up");
    let processes = dropped.processes_by_id();
    assert_eq!(dropped.workers().len(), 1);

    drop(dropped);

    wait_until("they have gone", || processes.keys().all(|pid| !is_alive(pid.as_raw())));
    kept.signal("go");
    agent::wait(&kept, &id).success();
}

#[test]
fn the_fake_agent_prints_the_same_frames_with_and_without_a_shell() {
    let steps = [
        ("model big", json!({"model": "big"})),
        ("think let me see", json!({"thought": "let me see"})),
        ("message 'one;  two'", json!({"message": "one;  two"})),
        ("tool a bash ls -l", json!({"tool": {"id": "a", "name": "bash", "detail": "ls -l"}})),
        ("result a fine", json!({"result": {"id": "a", "text": "fine", "failed": false}})),
        ("usage input=3 cost=0.5", json!({"usage": {"input": 3, "cost": 0.5}})),
        ("tool b read", json!({"tool": {"id": "b", "name": "read"}})),
        ("result_error b gone", json!({"result": {"id": "b", "text": "gone", "failed": true}})),
        (r#"say '"three"'"#, json!({"text": r#""three""#})),
    ];
    let (script, mut expected): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
    expected.push(json!({"done": true}));
    let sandbox = agent::sandbox();
    for start in ["", "true; "] {
        let prompt = format!("A role.\n\n{start}{}", script.join("; "));
        let printed =
            sandbox.command("fake-agent", [""; 0]).run_with_stdin(prompt).success().stdout;
        let frames: Vec<Value> = printed.lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(frames, expected, "{start}");
    }
}

#[test]
fn the_fake_agents_manifest_reads_its_frames() {
    let script = "message one; tool a bash; result_error a red; usage output=7; message two";
    let outcome = agent::command(&agent::sandbox(), script).run().success().json();

    assert_eq!(outcome["output"], "two");
    assert_eq!(outcome["meta"]["usage"]["output_tokens"], 7);
    assert_contains(outcome["meta"]["warnings"].to_string(), "a tool call failed: red");
}

#[test]
fn a_mistake_in_a_script_fails_the_run() {
    for script in ["usage inptu=1", "true; tool a", "sya hello"] {
        agent::command(&agent::sandbox(), &format!("{script}; say fine")).run().exits_with(1);
    }
}
