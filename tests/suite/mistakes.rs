//! A request that would quietly do something other than what its writer meant.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{McpClient, RELAY, Run, Sandbox, agent, assert_contains, wait_until};

const UNREAD: &str = "stdin holds data";

fn with_default_agent() -> Sandbox {
    let sandbox = agent::sandbox();
    sandbox.write_config("relay.toml", "default_providers = ['agent']\nroutes.cheap = ['agent/x']");
    sandbox
}

fn run(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.relay([&["run", "--json", "say hi"], args].concat()).json()
}

#[test]
fn a_misspelt_provider_or_route_is_refused_and_named() {
    let sandbox = with_default_agent();
    for (model, meant) in [
        ("openruter/qwen/qwen3", "openrouter/qwen/qwen3"),
        ("OpenRuter/qwen/qwen3:high", "openrouter/qwen/qwen3"),
        ("poenrouter/x", "openrouter/x"),
        ("open-router/x", "openrouter/x"),
        ("olama/qwen3:8b", "ollama/qwen3:8b"),
        ("cluade", "claude"),
        ("gork/grok-4.6", "grok/grok-4.6"),
        ("claude:opus", "claude/opus"),
        ("sonet", "sonnet"),
        ("chaep", "cheap"),
        ("cheap:hgih", "cheap:high"),
    ] {
        let error =
            sandbox.relay(["run", "--json", "-m", model, "say hi"]).exits_with(2).json()["error"]
                .take();
        assert_eq!(error["code"], "INVALID_ARGS", "{model}");
        assert_contains(error["message"].as_str().unwrap(), &format!("did you mean `{meant}`?"));
    }
    assert_eq!(agent::starts(&sandbox), 0);

    assert_eq!(run(&sandbox, &["-m", "agent/openruter/x"])["meta"]["model"], "openruter/x");
    assert_eq!(run(&sandbox, &["-p", "agent", "-m", "sonet"])["meta"]["model"], "sonet");
    assert_eq!(run(&sandbox, &["-m", "AGENT/x"])["meta"]["provider"], "agent");
}

#[test]
fn real_models_and_vendors_still_go_to_the_default_provider() {
    let sandbox = with_default_agent();
    let real = "qwen/qwen3 groq/llama-4 llama/maverick openai-codex/gpt-5.5 opencode-go/kimi \
        google-vertex/gemini-4 ollama-cloud/x xai/grok-4.6 gemma3:4b grok4 codestral o3 cheap2";
    for model in real.split(' ') {
        let meta = run(&sandbox, &["-m", model])["meta"].take();
        assert_eq!(json!([meta["provider"], meta["model"]]), json!(["agent", model]));
    }

    let model_under = |models: &str, model: &str| {
        agent::edit_manifest(&sandbox, &[(r#"models."*" = {}"#, models)]);
        run(&sandbox, &["-m", model])["meta"]["model"].take()
    };
    assert_eq!(model_under("", "llama.cpp/x"), "llama.cpp/x");
    assert_eq!(model_under("", "openruter/x"), Value::Null);
    assert_eq!(model_under("models.'codec/*' = {}", "codec/x"), "codec/x");
}

#[test]
fn a_misspelling_is_refused_in_a_role_and_in_a_resumed_run() {
    let sandbox = with_default_agent();
    sandbox.write_config("roles/r.md", "---\nmodel: openruter/qwen/qwen3\n---\nThink.");
    assert_eq!(run(&sandbox, &[])["status"], "success");

    for args in [&["--role", "r"][..], &["--resume", "last", "-m", "openruter/qwen/qwen3"]] {
        assert_contains(run(&sandbox, args)["error"].to_string(), "`openrouter/qwen/qwen3`");
    }
}

#[test]
fn a_resumed_run_says_what_its_new_role_does_not_get_and_how_to_go_on() {
    let sandbox = with_default_agent();
    let warnings = |args: &[&str]| run(&sandbox, args)["meta"]["warnings"].to_string();
    assert_eq!(warnings(&["--role", "planner"]), "[]");
    assert_eq!(warnings(&["--resume", "last"]), "[]");

    for _ in 0..2 {
        let warned = warnings(&["--resume", "last", "--role", "implementer"]);
        assert_contains(warned, "left out: bash, edit, write. For those, start a new run");
        assert_eq!(agent::received(&sandbox, "args"), "--tools=read,grep,find,ls");
    }

    assert_eq!(warnings(&["--role", "implementer"]), "[]");
    assert_eq!(warnings(&["--resume", "last", "--role", "reviewer"]), "[]");
    assert_eq!(agent::received(&sandbox, "args"), "--tools=read,grep,find,ls");
}

#[test]
fn a_new_role_that_keeps_its_changes_as_a_patch_does_so_in_a_resumed_run() {
    let sandbox = with_default_agent();
    sandbox.git_init();
    sandbox.write_config("roles/careful.md", "---\nisolation: patch\n---\nTake care.");
    assert_eq!(run(&sandbox, &["--isolation", "worktree"])["status"], "success");

    sandbox.relay(["run", "--resume", "last", "--role", "careful", "touch made; say hi"]).success();

    assert!(!sandbox.exists("made"));
    sandbox.relay(["runs", "apply", "last"]).success();
    assert!(sandbox.exists("made"));
}

#[test]
fn data_on_stdin_is_left_there_with_one_warning() {
    let sandbox = with_default_agent();
    sandbox.link_program(RELAY);
    sandbox.write("diff", "DATA\n");
    sandbox.write("tasks.yaml", "tasks: [say hi]");
    for (script, warnings) in [
        ("{ relay run 'say hi'; cat; } <diff", 1),
        (
            "{ cat diff; touch sent; } | { until [ -e sent ]; do sleep 0.02; done; relay run --json 'say hi'; cat; }",
            1,
        ),
        ("{ relay parallel tasks.yaml; cat; } <diff", 1),
        ("{ cat; relay run 'say hi'; } <diff", 0),
        ("echo 'say DATA' | relay run --context words -", 0),
        ("echo 'tasks: [say DATA]' | relay parallel -", 0),
        ("relay run 'say DATA' </dev/null", 0),
        ("true | relay run 'say DATA'", 0),
    ] {
        let ended = sandbox.command("sh", ["-c", script]).run().success();
        assert_contains(&ended.stdout, "DATA");
        assert_eq!(ended.stderr.matches(UNREAD).count(), warnings, "{script}: {}", ended.stderr);
    }
}

#[test]
fn an_open_stdin_is_not_waited_for_and_a_slow_writer_is_noticed() {
    for data in ["", "late"] {
        let sandbox = with_default_agent();
        let mut running = agent::command(&sandbox, "await go; say hi").start();
        let mut stdin = running.take_stdin();
        wait_until("the agent runs", || agent::starts(&sandbox) == 1);
        stdin.write_all(data.as_bytes()).unwrap();
        sandbox.signal("go");

        assert_eq!(running.wait().success().stderr.contains(UNREAD), !data.is_empty());
    }
}

#[test]
fn an_empty_schema_is_no_schema_in_a_call_or_a_batch() {
    let sandbox = with_default_agent();
    let mut client = McpClient::spawn(&mut sandbox.relay_command(["mcp"]));
    client.initialize("2025-11-25");
    for (schema, status) in [(json!({}), "success"), (json!({"type": "object"}), "error")] {
        let task = json!({"task": "say prose", "output_schema": schema});
        let batch = json!({"tasks": [task]});
        let from_file =
            sandbox.relay_command(["parallel", "--json", "-"]).run_with_stdin(batch.to_string());
        for reply in [
            client.call("delegate", task)["structuredContent"].take(),
            client.call("delegate_parallel", batch)["structuredContent"].take(),
            from_file.json(),
        ] {
            assert_eq!(reply["status"], status, "{reply}");
        }
    }
}
