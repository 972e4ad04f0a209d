//! Choosing a target, and falling back only while that is safe.

use serde_json::{Value, json};

use crate::support::{HttpServer, McpClient, Reply, Sandbox, assert_contains, wait_until};

const AGENT: &str = r#"
    output = "jsonl"
    tools = { read = "Read", bash = "Bash", edit = "Edit", write = "Write" }
    cli = { stdin = "{{prompt}}", args = [{ when = "model", then = "-m{{model}}" }, { when = "read_only", then = "-r" }] }
    rules.tool.tool = "{{event.tool}}"
    rules.fail = { when = "event.fail", fail = "{{event.fail}}" }
    rules.done = { when = "event.text", text = "{{event.text}}", done = true }
    errors.RATE_LIMITED.when.message = "429"
"#;
const LIMITED: &str = r#"echo '{"fail":"429"}'"#;

/// Each agent notes its name in `~/started`. `good` answers with its arguments.
fn with_route(targets: &str, first: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_config("providers.d/_agent.toml", AGENT);
    for (id, script) in [("first", first), ("good", r#"echo "{\"text\":\"good $*\"}""#)] {
        sandbox.fake_cli(id, &format!("echo {id} >> \"$HOME/started\"; {script}"));
        sandbox.write_config(
            format!("providers.d/{id}.toml"),
            format!("extends = '_agent'\ncli.program = '{id}'"),
        );
    }
    sandbox.write_config("relay.toml", format!("routes.r = {targets}"));
    sandbox
}

fn run(sandbox: &Sandbox, more: &[&str]) -> Value {
    sandbox.relay([&["run", "--json", "--model", "r", "hi"], more].concat()).json()
}

/// `provider status CODE` for each attempt.
fn attempts(outcome: &Value) -> Vec<String> {
    let line = |it: &Value| {
        [&it["provider"], &it["status"], &it["error"]["code"]]
            .map(Value::as_str)
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    };
    outcome["meta"]["attempts"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn targets_that_cannot_start_or_are_turned_away_are_left_for_the_next() {
    let sandbox = with_route("['codex', 'openrouter/x', 'lmstudio/x', 'first', 'good/m']", LIMITED);
    let outcome = run(&sandbox, &[]);
    assert_eq!(
        (&outcome["output"], &outcome["meta"]["provider"]),
        (&json!("good -mm"), &json!("good"))
    );
    assert_eq!(
        attempts(&outcome),
        [
            "codex skipped BINARY_NOT_FOUND",
            "openrouter skipped PROVIDER_NOT_CONFIGURED",
            "lmstudio error UNAVAILABLE",
            "first error RATE_LIMITED",
            "good success"
        ]
    );
}

#[test]
fn there_is_no_fallback_after_a_change_or_a_tool_that_could_make_one_or_a_fault_of_the_task() {
    for (script, falls_back) in [
        (format!(r#"echo '{{"tool":"Read"}}'; {LIMITED}"#), true),
        (format!(r#"echo '{{"tool":"Bash"}}'; {LIMITED}"#), false),
        (format!(": > made.txt; {LIMITED}"), false),
        (r#"echo '{"fail":"bad task"}'"#.to_owned(), false),
    ] {
        let sandbox = with_route("['first', 'good']", &script);
        let outcome = run(&sandbox, &[]);
        assert_eq!(
            sandbox.read(sandbox.home().join("started")).contains("good"),
            falls_back,
            "{script}"
        );
        assert_eq!(
            outcome["error"]["retryable"].as_bool(),
            (!falls_back).then_some(false),
            "{script}"
        );
    }
}

#[test]
fn a_target_that_cannot_enforce_the_tools_is_skipped() {
    let sandbox = with_route("['plain', 'good']", LIMITED);
    sandbox.fake_provider("plain", "echo plain");
    assert_eq!(
        attempts(&run(&sandbox, &["--tools", "read"])),
        ["plain skipped UNSUPPORTED", "good success"]
    );
    assert_eq!(attempts(&run(&sandbox, &["--tools", "read,edit"]))[1], "good success");
    assert_eq!(attempts(&run(&sandbox, &[])), ["plain success"]);
}

#[test]
fn a_failed_target_cools_down_unless_it_is_the_only_one_left() {
    let sandbox = with_route("['first', 'good']", LIMITED);
    run(&sandbox, &[]);
    assert_eq!(attempts(&run(&sandbox, &[])), ["first skipped UNAVAILABLE", "good success"]);
    assert_contains(sandbox.relay(["run", "--dry-run", "-m", "r", "hi"]).stdout, "cooling down");

    std::fs::remove_file(sandbox.bin().join("good")).unwrap();
    assert_eq!(
        attempts(&run(&sandbox, &[])),
        ["good skipped BINARY_NOT_FOUND", "first error RATE_LIMITED"]
    );
}

#[test]
fn a_route_whose_targets_are_all_cooling_down_finds_the_one_that_is_back() {
    let script =
        format!(r#"if [ -e "$HOME/back" ]; then echo '{{"text":"A"}}'; else {LIMITED}; fi"#);
    let sandbox = with_route("['good', 'first']", &script);
    sandbox.fake_cli("good", LIMITED);
    assert_eq!(run(&sandbox, &[])["status"], "error");
    sandbox.write(sandbox.home().join("back"), "");
    assert_eq!(attempts(&run(&sandbox, &[])), ["good error RATE_LIMITED", "first success"]);
}

#[test]
fn a_long_retry_after_means_the_next_target_and_a_cooldown_that_long() {
    let mut sandbox = with_route("['lmstudio/x', 'good']", LIMITED);
    sandbox.write_config("relay.toml", "cooldown_ms = 1\nroutes.r = ['lmstudio/x', 'good']");
    let server = HttpServer::with(|_| Reply::status(429).header("retry-after", 1800));
    sandbox.set_env("LMSTUDIO_ENDPOINT", server.url());
    assert_eq!(attempts(&run(&sandbox, &[])), ["lmstudio error RATE_LIMITED", "good success"]);
    assert_eq!(attempts(&run(&sandbox, &[])), ["lmstudio skipped UNAVAILABLE", "good success"]);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn losing_a_sandbox_or_the_ability_to_edit_is_a_warning() {
    for (patch, warning) in [
        ("", "without a sandbox"),
        ("cli.writes = false", "cannot edit files"),
        ("cli.sandbox = true", "[]"),
    ] {
        let sandbox = with_route("['first', 'good']", LIMITED);
        sandbox.write_config(
            "providers.d/first.toml",
            "extends = '_agent'\ncli = { program = 'first', sandbox = true }",
        );
        sandbox.write_config(
            "providers.d/good.toml",
            format!("extends = '_agent'\ncli.program = 'good'\n{patch}"),
        );
        assert_contains(run(&sandbox, &[])["meta"]["warnings"].to_string(), warning);
    }
}

#[test]
fn a_dry_run_explains_the_choice() {
    let sandbox = with_route("['codex', 'first/m', 'good']", LIMITED);
    let shown = sandbox.relay(["run", "--dry-run", "-m", "r", "hi"]).success().stdout;
    for line in [
        "# first/m, since the model matches the route `r`",
        "# skipped codex (BINARY_NOT_FOUND)",
        "# falls back to good",
    ] {
        assert_contains(&shown, line);
    }
}

#[test]
fn a_model_finds_its_provider() {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("claude", "");
    sandbox.fake_cli("opencode", "");
    sandbox.write_config("relay.toml", "default_providers = ['codex', 'opencode']");
    for (args, provider, model) in [
        (&[][..], "opencode", None),
        (&["-m", "opus-mt"], "opencode", Some("opus-mt")),
        (&["-m", "opus"], "claude", Some("opus")),
        (&["-m", "opus[1m]"], "claude", Some("opus[1m]")),
        (&["-m", "opusplan"], "claude", Some("opusplan")),
        (&["-m", "claude-opus-5-5:high"], "claude", Some("claude-opus-5-5")),
        (&["-m", "opencode/ollama/qwen3:8b"], "opencode", Some("ollama/qwen3:8b")),
        (&["-p", "opencode", "-m", "claude/x:high"], "opencode", Some("claude/x:high")),
    ] {
        let preview =
            sandbox.relay([&["run", "--dry-run", "--json", "hi"], args].concat()).success().json();
        assert_eq!((&preview["provider"], &preview["model"]), (&json!(provider), &json!(model)));
    }
}

#[test]
fn runs_over_a_providers_limit_wait_their_turn() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("one", r#"task=$(cat); : > "$HOME/$task"; until [ -e "$HOME/go" ]; do sleep 0.05; done; echo done"#);
    sandbox.fake_provider("other", "cat");
    sandbox.write_config("relay.toml", "providers.one.max_concurrency = 1");
    let mut client = McpClient::spawn(&mut sandbox.relay_command(["mcp"]));
    client.discover();
    let first = client.start_call("delegate", json!({"task": "a", "provider": "one"}));
    wait_until("the first run has started", || sandbox.home().join("a").exists());
    let second = client.start_call("delegate", json!({"task": "b", "provider": "one"}));
    client.wait_for(|message| message["params"]["progressToken"] == second);
    assert_eq!(
        client.call("delegate", json!({"task": "c", "provider": "other"}))["isError"],
        false
    );
    assert!(!sandbox.home().join("b").exists());

    sandbox.write(sandbox.home().join("go"), "");
    assert_eq!([first, second].map(|call| client.result(call)["isError"].clone()), [false, false]);
    assert!(sandbox.home().join("b").exists());
}

#[test]
fn a_mistyped_path_is_not_passed_over_for_another_agent() {
    let mut sandbox = Sandbox::new();
    sandbox.fake_cli("claude", "");
    sandbox.relay(["run", "--dry-run", "hi"]).success();
    sandbox.set_env("RELAY_CODEX_PATH", "/nowhere/codex");
    assert_contains(sandbox.relay(["run", "--dry-run", "hi"]).stderr, "/nowhere/codex");
}
