//! A run that is started inside another has at most that one's access.

use serde_json::json;

use crate::support::fixtures::nested::{inside, machine};
use crate::support::{McpClient, Run, assert_contains};

/// Keeps what the sandbox needs to hide this machine's programs, and nothing of the parent run.
const CLEARED: &str = r#"env -i HOME="$HOME" PATH="$PATH" RELAY_SEARCH_PATH="#;

#[test]
fn a_nested_run_writes_only_if_its_parent_may() {
    for launcher in ["", CLEARED] {
        let command = format!("{launcher} relay run --json -p child --tools read,write go");
        let sandbox = machine();
        let result = inside(&sandbox, "read", &command);
        assert_eq!(result["output"], "tools=read");
        assert_contains(result["meta"]["warnings"].to_string(), "its parent has; left out: write");
        assert!(!sandbox.exists("made"));

        let result = inside(&sandbox, "read,write", &command);
        assert!(!result["meta"]["warnings"].to_string().contains("nested"));
        assert!(sandbox.exists("made"));
    }
}

#[test]
fn the_variable_alone_is_enough_and_cannot_widen() {
    let sandbox = machine();
    let mut hidden = sandbox.relay_command(["run", "-p", "child", "go"]);
    hidden.envs([("RELAY_DEPTH", "1"), ("RELAY_PARENT_TOOLS", "read")]);
    assert_eq!(hidden.run().success().stdout.trim(), "tools=read");

    let command = "RELAY_PARENT_TOOLS=read,write relay run --json -p child go";
    assert_eq!(inside(&sandbox, "read", command)["output"], "tools=read");
}

#[test]
fn under_default_tools_a_default_run_is_as_it_is_at_the_top() {
    let sandbox = machine();
    let script = format!("{CLEARED} relay run --json -p child --mcp http://127.0.0.1:1/mcp go");
    let result = sandbox.relay(["run", "--provider", "parent", &script]).success().json();
    assert_eq!(result["output"], "tools=read,bash,edit,write http://127.0.0.1:1/mcp");
    assert!(!result["meta"]["warnings"].to_string().contains("nested"));
}

#[test]
fn a_parent_without_a_shell_cannot_add_servers_or_get_one() {
    let sandbox = machine();
    let command = "relay run --json -p child --mcp http://127.0.0.1:1/mcp go";
    assert_eq!(inside(&sandbox, "read,edit", command)["output"], "tools=read,edit");

    sandbox.fake_provider("unbounded", "touch made");
    let command = "relay run --json -p unbounded go";
    assert_eq!(inside(&sandbox, "read,edit", command)["error"]["code"], "UNSUPPORTED");
    assert!(!sandbox.exists("made"));
    assert_eq!(inside(&sandbox, "bash,edit,write", command)["files_changed"], json!(["made"]));
}

#[test]
fn a_run_that_could_write_is_resumed_without_that() {
    let sandbox = machine();
    let id = sandbox.relay(["run", "--json", "-p", "child", "go"]).json()["run_id"].take();
    let command = format!("relay run --json --resume {} again", id.as_str().unwrap());
    assert_eq!(inside(&sandbox, "read", &command)["output"], "tools=read");
    assert_eq!(inside(&sandbox, "read,write", &command)["output"], "tools=read,write");
}

#[test]
fn a_servers_runs_do_not_inherit_each_others_access() {
    let sandbox = machine();
    let mut client = McpClient::spawn(&mut sandbox.relay_command(["mcp"]));
    client.initialize("2025-11-25");
    for tools in [&["read", "write"][..], &["read"], &["read", "write"], &["read"]] {
        let task = format!("{CLEARED} relay run -p child go");
        let reply =
            client.call("delegate", json!({ "provider": "parent", "tools": tools, "task": task }));
        let output = reply["structuredContent"]["output"].as_str().unwrap();
        assert_eq!(output.trim(), format!("tools={}", tools.join(",")));
    }
}
