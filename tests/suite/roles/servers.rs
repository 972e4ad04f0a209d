//! The stdio MCP servers that a request or a role names.

use serde_json::{Value, json};

use super::{refusal, role};
use crate::support::fixtures::roles::servers::{HOST, SETTINGS, install_programs, machine, run};
use crate::support::pair::Pair;
use crate::support::{McpClient, Run, Sandbox, agent, assert_contains};

const KEY: &str = "sk-'server' $ecret\"0123";

fn keyed_machine() -> Sandbox {
    let mut sandbox = machine();
    sandbox.set_env("NOTES_KEY", KEY);
    sandbox
}

const ANSWER: &str = "host mcp1:a b|$HOME|it's fast|***|";

#[test]
fn a_server_gets_its_words_and_secrets_and_nothing_else_shows_the_secrets() {
    let sandbox = machine();
    sandbox.write_config("keys.env", "NOTES_KEY='sk-saved $ecret0123'");
    assert_eq!(run(&sandbox, &["--mcp=notes"])["output"], ANSWER);
    assert_eq!(agent::received(&sandbox, "key"), "sk-saved $ecret0123");

    let id = &run(&sandbox, &["--mcp=notes", "--detach"])["run_id"];
    assert_eq!(agent::wait(&sandbox, id.as_str().unwrap()).success().json()["output"], ANSWER);
    assert_eq!(run(&sandbox, &["--resume=last"])["output"], ANSWER);
    sandbox.wait_until_idle();
    sandbox.sh(r#"cd; ! grep -r ecret0123 argv env .local "$TMPDIR""#);

    // One this short is not masked by its value.
    sandbox.write_config("keys.env", "NOTES_KEY=sh0rt");
    for id in ["claude", "codex", "goose", "grok", "opencode", "pi"] {
        sandbox.fake_cli(id, "");
        let shown = sandbox.relay(["run", "--dry-run", "-p", id, "--mcp=notes", "Go."]).success();
        assert!(shown.stdout.contains("notes-server"), "{}", shown.stdout);
        assert!(!shown.stdout.contains("sh0rt"), "{}", shown.stdout);
    }
}

#[test]
fn a_roles_servers_come_with_the_requests_and_a_resumed_run_gains_none() {
    let sandbox = keyed_machine();
    sandbox.write_config("roles/clerk.md", role("mcps: notes", "Hi."));
    assert_eq!(run(&sandbox, &["--role=clerk", "--mcp=notes"])["output"], ANSWER);
    assert_eq!(agent::received(&sandbox, "key"), KEY);

    assert_eq!(run(&sandbox, &[])["output"], "host");
    let resumed = run(&sandbox, &["--resume=last", "--role=clerk"]);
    assert_eq!(resumed["output"], "host");
    assert_contains(resumed["meta"]["warnings"].to_string(), "left out: notes");

    sandbox.write_config("roles/clerk.md", role("mcps: nots", "Hi."));
    assert_contains(sandbox.relay(["lint"]).success().stdout, "did you mean `notes`?");
}

#[test]
fn a_manifest_that_knows_only_urls_gets_those_and_the_caller_a_warning() {
    let sandbox = machine();
    let old = "[cli]\nprogram = 'echo'\nstdin = '{{prompt}}'\nargs = ['{{json mcps}}']";
    sandbox.write_config("providers.d/host.toml", old);
    let outcome = run(&sandbox, &["--mcp=notes", "--mcp=http://localhost/a"]);
    let given: Value = serde_json::from_str(outcome["output"].as_str().unwrap()).unwrap();
    assert_eq!(given, json!([{ "name": "mcp1", "url": "http://localhost/a" }]));
    assert_contains(outcome["meta"]["warnings"].to_string(), "were left out: notes");
}

#[test]
fn a_caller_can_only_name_a_server() {
    let sandbox = keyed_machine();
    let mut client = McpClient::connect(&sandbox);
    let listed = &client.call("catalog", json!({}))["structuredContent"]["mcps"];
    assert_eq!(*listed, json!([{ "name": "notes", "description": "The notes" }]));

    let mut call = |entry: Value| {
        let arguments = json!({ "task": "Go.", "provider": "host", "mcps": [entry] });
        client.call("delegate", arguments)["structuredContent"].take()
    };
    for entry in [json!("notes-server"), json!("notes a"), json!({ "command": "notes-server" })] {
        assert_eq!(call(entry)["error"]["code"], "INVALID_ARGS");
    }
    assert!(!sandbox.signalled("key"));
    assert_eq!(call(json!("notes"))["output"], ANSWER);
}

#[test]
fn a_project_defines_or_names_a_server_only_once_it_is_trusted() {
    let sandbox = keyed_machine();
    sandbox.write(".relay/relay.toml", "mcp_servers.own.command = './tools/serve'");
    sandbox.write(".relay/roles/clerk.md", role("mcps: [own, notes]", "Hi."));
    sandbox.sh("mkdir tools; printf '#!/bin/sh\\nprintf own' >tools/serve; chmod +x tools/serve");
    assert_eq!(run(&sandbox, &["--mcp=own"])["error"]["code"], "INVALID_ARGS");
    assert_contains(refusal(&sandbox, "clerk"), "this role runs a server");

    sandbox.relay(["trust", "--yes"]).success();
    let mut below = sandbox.relay_command(["run", "-p", "host", "--role=clerk", "Go."]);
    sandbox.git_init();
    let answer = below.current_dir(sandbox.path("tools")).run().success().stdout;
    assert_contains(answer, "mcp1:own mcp2:a b|");
}

#[cfg(target_os = "linux")]
#[test]
fn a_sandboxed_agent_loses_the_variable_and_its_server_still_gets_it() {
    let sandbox = keyed_machine();
    sandbox.link_bubblewrap();
    sandbox.fake_cli("host", r#"printf 'agent:%s ' "$NOTES_KEY"; "$2" "$3" "$4""#);
    sandbox.fake_cli("notes-server", r#"printf server:%s "$NOTES_KEY""#);
    assert_eq!(run(&sandbox, &["--mcp=notes"])["output"], "agent:*** server:***");
    assert_eq!(run(&sandbox, &["--mcp=notes", "--sandbox"])["output"], "agent: server:***");
}

#[test]
fn a_worker_gets_the_definition_and_uses_its_own_program_and_secret() {
    let mut pair = Pair::new();
    pair.near.write_config("providers.d/host.toml", HOST);
    pair.near.write_config("relay.toml", SETTINGS);
    pair.near.set_env("NOTES_KEY", "sk-near-0123");
    install_programs(&pair.far);
    let flags = ["--mcp=notes", "--on=far"];
    assert_contains(run(&pair.near, &flags)["error"].to_string(), "NOTES_KEY is not set");

    pair.far.write_config("keys.env", "NOTES_KEY=sk-far-01234");
    assert_eq!(run(&pair.near, &flags)["output"], ANSWER);
    assert_eq!(agent::received(&pair.far, "key"), "sk-far-01234");
}

#[test]
fn the_example_in_the_docs_lints_clean_and_plans() {
    let mut sandbox = Sandbox::new();
    let page =
        include_str!("../../../docs/reference/running.md").split("## MCP servers").nth(1).unwrap();
    let settings = page.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    sandbox.write_config("relay.toml", settings);
    sandbox.relay(["lint", "--deny-warnings"]).success();
    sandbox.set_env("GITHUB_PERSONAL_ACCESS_TOKEN", KEY);
    for name in ["codex", "github-mcp-server"] {
        sandbox.fake_cli(name, "");
    }
    let shown = sandbox.relay(["run", "--dry-run", "--mcp=github", "Go."]).success().stdout;
    assert_contains(shown, "github-mcp-server stdio");
}
