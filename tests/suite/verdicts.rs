//! Success needs evidence: what relay makes of the ways in which a CLI's output can mislead.

use serde_json::{Value, json};

use crate::support::{Sandbox, agent, assert_contains};

const CLAUDE_DONE: &str = r#"echo '{"type":"result","is_error":false,"result":"Done."}'"#;

fn run_in(sandbox: &Sandbox, cli: &str, script: &str) -> Value {
    sandbox.fake_cli(cli, script);
    let run = sandbox.relay(["run", "--json", "--provider", cli, "hi"]);
    let result = run.json();
    run.exits_with(i32::from(result["status"] != "success"));
    result
}

fn run(cli: &str, script: &str) -> Value {
    run_in(&Sandbox::new(), cli, script)
}

#[test]
fn a_401_on_stderr_is_an_auth_failure() {
    let result = run("codex", "echo 'ERROR: 401 Unauthorized' >&2; exit 1");

    assert_eq!(result["error"]["code"], "AUTH_FAILURE");
    assert_contains(result["error"]["hint"].as_str().unwrap(), "codex login");
}

#[test]
fn exit_0_without_an_end_is_incomplete() {
    for cli in ["codex", "claude", "gemini", "opencode", "pi", "grok"] {
        assert_eq!(run(cli, "echo '{}'")["error"]["code"], "INCOMPLETE", "{cli}");
    }
}

#[test]
fn a_success_line_needs_exit_0() {
    assert_eq!(run("claude", CLAUDE_DONE)["status"], "success");

    let result = run("claude", &format!("{CLAUDE_DONE}; exit 3"));

    assert_eq!(result["status"], "error");
    assert_eq!(result["meta"]["exit_code"], 3);
    assert_eq!(result["output"], "Done.");
}

#[test]
fn a_reconnect_notice_is_only_a_warning() {
    let script = r#"
        echo '{"type":"error","message":"Reconnecting... 1/5 (stream disconnected)"}'
        echo '{"type":"item.completed","item":{"type":"agent_message","text":"Done."}}'
        echo '{"type":"turn.completed"}'
    "#;

    let result = run("codex", script);

    assert_eq!(result["status"], "success");
    assert_contains(result["meta"]["warnings"].to_string(), "Reconnecting... 1/5");
}

#[test]
fn deltas_and_then_the_whole_message_give_the_text_once() {
    let sandbox = Sandbox::new();
    let script = r#"
        for text in Do ne.; do
          echo '{"type":"stream_event","event":{"delta":{"type":"text_delta","text":"'$text'"}}}'
        done
        echo '{"type":"assistant","message":{"content":[{"type":"text","text":"Done."}]}}'
    "#;

    assert_eq!(run_in(&sandbox, "claude", &format!("{script}{CLAUDE_DONE}"))["output"], "Done.");
    assert_eq!(sandbox.relay(["run", "--provider", "claude", "hi"]).success().stdout, "Done.\n");
}

#[test]
fn a_write_with_unreadable_output_is_reported_and_never_tried_again() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    sandbox.write_config("relay.toml", "routes.either = ['codex', 'claude']");
    sandbox.fake_cli("codex", "echo codex >>ran.txt; echo 'I wrote the file, in plain words.'");
    sandbox.fake_cli("claude", &format!("echo claude >>ran.txt; {CLAUDE_DONE}"));

    let result = sandbox.relay(["run", "--json", "--model", "either", "hi"]).exits_with(1).json();

    assert_contains(result["output"].as_str().unwrap(), "I wrote the file, in plain words.");
    assert_eq!(result["files_changed"], json!(["ran.txt"]));
    assert_eq!(result["error"]["retryable"], false);
    assert_eq!(sandbox.read("ran.txt"), "codex\n");
}

#[test]
fn a_denied_write_with_exit_0_is_in_the_warnings() {
    let result = json!({
        "type": "result", "is_error": false, "result": "Done.",
        "permission_denials": [{ "tool_name": "Write" }],
    });

    let result = run("claude", &format!("echo '{result}'"));

    assert_eq!(result["status"], "success");
    assert_contains(result["meta"]["warnings"].to_string(), "Write");
}

#[test]
fn a_changed_file_stands_in_for_an_answer_only_if_the_run_could_write() {
    for (tools, code) in [("read", json!("INCOMPLETE")), ("read,write", Value::Null)] {
        let sandbox = agent::sandbox();
        // To relay, the fake's own write looks as the user's would.
        let args = ["run", "--json", "-p", "agent", "--tools", tools, "echo > saved"];
        let result = sandbox.relay(args).json();
        assert_eq!(result["files_changed"], json!(["saved"]));
        assert_eq!(result["error"]["code"], code);
        assert_eq!(
            sandbox.relay(["runs", "replay", "last", "--json"]).json()["error"]["code"],
            code
        );
    }
}
