//! A check is code, and who may bring one.

use serde_json::json;

use crate::support::fixtures::checks::{project, run};
use crate::support::{McpClient, RELAY, Served, agent, assert_contains};

const ROLE: &str =
    "---\nmodel: agent/any\ntools: read, write\ncheck: touch checked\n---\nYou write.";

#[test]
fn a_callers_check_needs_bash() {
    let sandbox = project();
    let mut client = McpClient::connect(&sandbox);
    for (tools, has_run) in [("read", false), ("read,edit,write", false), ("bash", true)] {
        let call = json!({ "task": "say hi", "provider": "agent", "tools": tools, "check": "touch checked" });
        let outcome = client.ask("delegate", call);
        assert_eq!(
            (outcome["error"]["code"] != "UNSUPPORTED", sandbox.exists("checked")),
            (has_run, has_run)
        );
    }
    assert_eq!(agent::starts(&sandbox), 1);
}

#[test]
fn a_roles_own_check_needs_no_bash_but_all_of_the_roles_access() {
    let sandbox = project();
    sandbox.write_config("roles/writer.md", ROLE);
    run(&sandbox, "say hi", &["--role=writer", "--tools=read"]).exits_with(2);
    run(&sandbox, "say hi", &["--role=writer", "--check=touch checked other"]).exits_with(2);
    assert!(!sandbox.exists("checked"));
    run(&sandbox, "say hi", &["--role=writer"]).success();
    assert!(sandbox.exists("checked"));
}

#[test]
fn a_projects_role_brings_its_check_only_once_trusted() {
    let sandbox = project();
    sandbox.write(".relay/roles/writer.md", ROLE);
    assert_contains(
        run(&sandbox, "say hi", &["--role=writer"]).exits_with(2).stdout,
        "not trusted",
    );
    assert!(!sandbox.exists("checked"));
    sandbox.relay(["trust", "--yes"]).success();
    run(&sandbox, "say hi", &["--role=writer"]).success();
    assert!(sandbox.exists("checked"));
}

#[test]
fn a_chat_completion_never_runs_a_check() {
    let sandbox = project();
    sandbox.write_config("roles/writer.md", ROLE.replace("read, write", "read, write, bash"));
    sandbox.write_config("roles/plain.md", ROLE.replace("check: touch checked\n", ""));
    let server = Served::start(&sandbox);
    let ask = |role: &str| {
        let messages = json!([{ "role": "user", "content": "say hi" }]);
        server.chat(&json!({ "model": role, "messages": messages, "check": "touch checked" }))
    };
    let refused = ask("writer");
    assert_eq!((refused.status, ask("plain").status), (400, 200));
    assert_contains(refused.json().to_string(), "a chat completion never");
    assert!(!sandbox.exists("checked"));
}

#[test]
fn a_run_inside_one_without_bash_gets_no_check_not_even_a_roles() {
    for (tools, has_run) in [("read,write", false), ("read,write,bash", true)] {
        let sandbox = project();
        sandbox.link_program(RELAY);
        sandbox.write_config("roles/writer.md", ROLE);
        run(
            &sandbox,
            "relay run --role writer 'say hi' >&2 || true; say Done",
            &["--tools", tools],
        )
        .success();
        assert_eq!(sandbox.exists("checked"), has_run, "{tools}");
    }
}
