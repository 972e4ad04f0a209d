//! The real Claude Code starts a run on the real Codex, and is killed. A new one collects the result.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::json;

use crate::rig::Rig;
use crate::support::{Run, agent, assert_contains, wait_until};

fn task() -> String {
    // Codex goes on after ten seconds of a command, so one wait would not be enough.
    let waits = "MOCK:SHELL touch started; until [ -e go ]; do sleep 0.1; done\n".repeat(12);
    waits + "MOCK:SHELL touch built\nMOCK:SAY The heron is built."
}

fn host(rig: &Rig, prompt: &str) -> Command {
    let mut host = rig.command("claude", ["-p", prompt, "--allowedTools", "mcp__relay"]);
    // The scripted model neither searches for tools nor waits for their server.
    host.envs([("ENABLE_TOOL_SEARCH", "false"), ("MCP_CONNECTION_NONBLOCKING", "false")]);
    host.env("MCP_CONNECT_TIMEOUT_MS", "100000").process_group(0);
    host
}

fn outlives_its_host(settings: &str, detach: Option<bool>) {
    let rig = Rig::new();
    rig.write_config("relay.toml", settings);
    rig.relay(["install", "claude"]).success();
    let call = json!({ "provider": "codex", "task": task(), "detach": detach });
    // Escaped, so that the directives are Codex's alone.
    let call = call.to_string().replace("MOCK:", r"MOCK\u003a");
    let mut first = host(&rig, &format!("MOCK:CALL delegate {call}\nMOCK:STALL")).start();
    drop(first.take_stdin());
    wait_until("Codex works", || rig.exists("started"));

    killpg(Pid::from_raw(first.pid()), Signal::SIGKILL).unwrap();

    assert_eq!(first.wait().code, None);
    wait_until("its server has gone", || {
        !rig.processes().iter().any(|it| it.contains("relay mcp"))
    });
    let run = agent::last_run(&rig);
    assert_eq!(run["status"], "running");
    let wait = json!({ "run_id": run["run_id"] });
    let mut second = host(&rig, &format!("Collect it.\nMOCK:CALL delegate_wait {wait}")).start();
    drop(second.take_stdin());
    wait_until("the new host asks", || !rig.turns_with("Collect it.").is_empty());
    rig.write("go", "");

    second.wait().success();
    let told = rig.turns_with("Collect it.").pop().unwrap();
    assert_contains(told.to_string(), "The heron is built.");
    assert_contains(agent::last_run(&rig)["files_changed"].to_string(), "built");
    rig.wait_for_workers();
}

#[test]
fn a_run_that_the_call_detached() {
    outlives_its_host("", Some(true));
}

#[test]
fn a_run_that_the_settings_detached_while_its_call_is_open() {
    outlives_its_host("clients.claude-code.detach = true", None);
}
