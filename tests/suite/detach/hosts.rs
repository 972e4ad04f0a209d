//! Detached runs of MCP clients.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{signal_worker, wait_for_activity};
use crate::support::fixtures::detach::hosts::{named, task, with};
use crate::support::fixtures::detach::{GATED, repository};
use crate::support::{McpClient, Served, agent, assert_contains, wait_until};

const BY_DEFAULT: &str = "clients.test-client.detach = true";

#[test]
fn a_detached_call_answers_at_once_or_after_wait_ms() {
    let sandbox = agent::sandbox();
    let mut client = McpClient::connect(&sandbox);
    let detached = with(task("say done"), "detach", true);
    let reply = client.call("delegate", detached.clone());
    let receipt = &reply["structuredContent"];
    assert_eq!((&receipt["status"], &reply["isError"]), (&json!("running"), &json!(false)));
    assert_contains(receipt["meta"]["warnings"].to_string(), "delegate_wait");
    assert_eq!(client.ask("delegate_wait", named(receipt))["output"], "done");

    assert_eq!(
        client.ask("delegate", with(detached.clone(), "wait_ms", 100_000))["output"],
        "done"
    );
    let refused = client.call("delegate", with(detached, "provider", "codex"));
    assert_eq!(refused["isError"], true);
    assert_eq!(refused["structuredContent"]["error"]["code"], "BINARY_NOT_FOUND");
}

#[test]
fn a_withdrawn_call_leaves_the_run_and_delegate_cancel_stops_it() {
    let script = "tool a bash first; await withdrawn; tool b bash second; hang";
    let asked = with(with(task(script), "detach", true), "wait_ms", 100_000);
    let batch = json!({ "tasks": [task(script)] });
    for (settings, tool, arguments) in [
        ("", "delegate", asked),
        (BY_DEFAULT, "delegate", task(script)),
        (BY_DEFAULT, "delegate_parallel", batch),
    ] {
        let sandbox = agent::sandbox();
        sandbox.write_config("relay.toml", settings);
        let mut client = McpClient::connect(&sandbox);
        let call = client.start_call(tool, arguments);
        wait_until("the agent has started", || agent::starts(&sandbox) == 1);
        client.wait_for_notification("notifications/progress");
        client.cancel(call);
        client.request("ping", json!({}));
        sandbox.signal("withdrawn");
        wait_for_activity(&sandbox, "last", "second");

        let cancelled = client.ask("delegate_cancel", named(&agent::last_run(&sandbox)));
        assert_eq!(cancelled["status"], "cancelled");
        sandbox.wait_for_workers();
    }
}

#[test]
fn a_clients_setting_detaches_its_calls_which_still_wait() {
    for (settings, arguments, workers) in [
        (BY_DEFAULT, task(GATED), 1),
        (BY_DEFAULT, with(task(GATED), "detach", false), 0),
        ("clients.other.detach = true", task(GATED), 0),
        (&format!("{BY_DEFAULT}\nhistory.enabled = false"), task(GATED), 0),
    ] {
        let sandbox = agent::sandbox();
        sandbox.write_config("relay.toml", settings);
        let mut client = McpClient::connect(&sandbox);
        let call = client.start_call("delegate", arguments);
        sandbox.await_signal("started");
        assert_eq!(sandbox.workers().len(), workers, "{settings}");
        sandbox.signal("go");
        assert_eq!(client.result(call)["structuredContent"]["output"], "done");
    }
}

#[test]
fn a_running_reply_and_progress_say_what_the_run_is_doing() {
    for detach in [false, true] {
        let sandbox = agent::sandbox();
        let mut client = McpClient::connect(&sandbox);
        let arguments = with(task("tool a bash cargo test; await go; say done"), "detach", detach);
        let run = named(&client.ask("delegate", with(arguments, "wait_ms", 0)));
        let waiting = client.start_call("delegate_wait", run.clone());
        client.wait_for(|message| message["params"]["message"].to_string().contains("cargo test"));

        let running = client.ask("delegate_wait", with(run, "wait_ms", 0));
        assert_eq!(running["status"], "running");
        assert_contains(running["meta"]["activity"].to_string(), "cargo test");
        sandbox.signal("go");
        let ended = &client.result(waiting)["structuredContent"];
        assert!(ended["output"] == "done" && ended["meta"]["activity"].is_null(), "{ended}");
    }
}

#[test]
fn a_worker_keeps_to_the_folder_of_the_server_that_started_it() {
    let sandbox = agent::sandbox();
    let served = Served::start(&sandbox);
    let outside = with(task("write made; say done"), "workdir", sandbox.home().to_str());
    let arguments =
        json!({ "tasks": [task("say done"), outside], "detach": true, "wait_ms": 100_000 });
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": "delegate_parallel", "arguments": arguments, "_meta": meta });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let headers = [
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", "tools/call"),
        ("mcp-name", "delegate_parallel"),
    ];
    let answer = served.send("POST /mcp", &headers, &call.to_string());
    assert_contains(answer.body, "WORKDIR_OUTSIDE_ALLOWED_ROOTS");
    assert_eq!(agent::starts(&sandbox), 1);
}

#[test]
fn a_server_gives_the_patch_of_a_killed_worker() {
    let sandbox = repository();
    let mut client = McpClient::connect(&sandbox);
    let isolated = with(task("write made; signal up; hang"), "isolation", "worktree");
    let run = named(&client.ask("delegate", with(isolated, "detach", true)));
    sandbox.await_signal("up");
    signal_worker(&sandbox, Signal::SIGKILL);
    sandbox.wait_for_workers();

    let result = client.ask("delegate_wait", run);
    assert_eq!(result["status"], "interrupted");
    assert_contains(sandbox.read(result["meta"]["patch_file"].as_str().unwrap()), "made");
}

#[test]
fn a_server_inside_a_run_warns_that_what_it_detaches_ends_with_that_run() {
    let sandbox = agent::sandbox();
    let mut client = McpClient::spawn(sandbox.relay_command(["mcp"]).env("RELAY_DEPTH", "1"));
    client.discover();
    let batch = json!({ "tasks": [task("say done")] });
    for (tool, arguments) in [("delegate", task("say done")), ("delegate_parallel", batch)] {
        let receipt = client.ask(tool, with(arguments, "detach", true));
        assert_eq!(receipt.to_string().matches("ends with it").count(), 1, "{receipt:#}");
    }
}
