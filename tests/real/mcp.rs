//! The real agents on both sides of `relay mcp`.

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{McpClient, RELAY, Run, assert_contains};

fn delegate(rig: &Rig, arguments: Value) -> Value {
    let mut client = McpClient::spawn(&mut rig.relay_command(["mcp"]));
    client.discover();
    client.call("delegate", arguments)["structuredContent"].take()
}

#[test]
fn codex_and_claude_create_a_file_with_the_model_level_and_system_prompt_asked_for() {
    for (provider, model, effort) in [
        ("codex", "gpt-5.5", "/reasoning/effort"),
        ("claude", "claude-opus-5-5", "/output_config/effort"),
    ] {
        let rig = Rig::new();
        rig.write_config("roles/poet.md", "You answer in rhyme.");
        let task = format!("MOCK:WRITE {}", rig.path("made.txt").display());
        let outcome = delegate(
            &rig,
            json!({"task": task, "provider": provider, "model": model, "thinking": "low", "role": "poet"}),
        );
        assert_eq!(
            (&outcome["status"], &outcome["files_changed"]),
            (&json!("success"), &json!(["made.txt"])),
            "{outcome}"
        );
        let turn = &rig.turns_with("MOCK:WRITE")[0];
        assert_eq!((&turn["model"], turn.pointer(effort)), (&json!(model), Some(&json!("low"))));
        assert_contains(turn.to_string(), "You answer in rhyme.");
    }
}

#[test]
fn codex_and_claude_use_the_mcp_servers_that_they_are_given() {
    for provider in ["codex", "claude"] {
        let rig = Rig::new();
        let mcps = [format!("{}/mcp", rig.model_url())];
        let outcome = delegate(
            &rig,
            json!({"task": "MOCK:CALL ping {}", "provider": provider, "model": (provider == "codex").then_some("gpt-5.4"), "mcps": mcps}),
        );
        assert_eq!(outcome["status"], "success", "{outcome}");
        assert!(
            rig.requests().iter().any(|request| request["body"]["method"] == "tools/call"),
            "{provider}"
        );
    }
}

#[test]
fn codex_and_claude_tell_of_a_stdio_server_that_dies() {
    let rig = Rig::new();
    rig.write_config("relay.toml", "mcp_servers.m = { command = 'sh', args = ['-c', 'exit 1'] }");
    for (provider, place) in [("codex", "/error/message"), ("claude", "/meta/warnings/0")] {
        let outcome =
            delegate(&rig, json!({"task": "MOCK:SAY hi", "provider": provider, "mcps": ["m"]}));
        let told = outcome.pointer(place).and_then(Value::as_str).unwrap_or_default();
        assert!(told.contains("mcp1"), "{outcome:#}");
    }
}

#[test]
fn claude_delegates_to_codex_and_gets_its_answer() {
    let rig = Rig::new();
    let config = json!({"mcpServers": {"relay": {"command": RELAY, "args": ["mcp"]}}}).to_string();
    // Escaped, so that the directive is Codex's alone and the answer is nowhere in Claude's prompt.
    let task =
        r#"MOCK:CALL delegate {"provider": "codex", "task": "MOCK\u003aSAY forty\u002dtwo"}"#;
    rig.command("claude", ["-p", "--allowedTools", "mcp__relay", "--mcp-config", &config])
        .env("ENABLE_TOOL_SEARCH", "false")
        .run_with_stdin(task)
        .success();
    let last = rig.turns_with("MOCK:CALL delegate").pop().unwrap().to_string();
    assert_contains(&last, r#"\"output\":\"forty-two\""#);
    assert_contains(&last, r#"\"provider\":\"codex\""#);
}

#[test]
fn claude_delegates_an_edit_that_the_guides_route_finishes_when_codex_has_no_credit() {
    let mut rig = Rig::new();
    let guide = include_str!("../../docs/guides/use-it-from-an-agent.md");
    let mut examples = guide.split("```toml").filter_map(|rest| rest.split("```").next());
    rig.write_config("relay.toml", examples.find(|text| text.contains("[routes]")).unwrap());
    rig.set_env("ENABLE_TOOL_SEARCH", "false");
    rig.relay(["install", "claude"]).success();
    // Escaped, so that these directives are not Claude's.
    let arguments = json!({ "model": "coder", "task": "MOCK:REFUSE gpt 402\nMOCK:WRITE made.txt" });
    let task =
        format!("MOCK:CALL delegate {}", arguments.to_string().replace("MOCK:", r"MOCK\u003a"));

    rig.command("claude", ["-p", "--allowedTools", "mcp__relay"]).run_with_stdin(task).success();

    assert_eq!(rig.read("made.txt"), "written by the mock\n");
    let told = rig.turns_with("MOCK:CALL delegate").pop().unwrap().to_string().replace('\\', "");
    assert_contains(&told, r#""status":"success","output":"Done.","files_changed":["made.txt"]"#);
    assert_contains(
        &told,
        r#""provider":"codex","model":null,"status":"error","error":{"code":"QUOTA_EXCEEDED""#,
    );
    assert_contains(&told, r#"{"provider":"pi","model":null,"status":"success","usage":{"#);
}

mod full {
    use super::*;

    const CLIENT_TIMEOUT_S: u64 = 8;

    /// The job outlasts the client's timeout, and the scripted model waits for it call by call.
    fn outlasts_the_client(client: &str, configure: impl Fn(&Rig), args: &[&str]) {
        let rig = Rig::new();
        let job = format!(
            r#"echo x >> "$HOME/starts"; sleep {}; echo "answer $((6 * 7))""#,
            CLIENT_TIMEOUT_S * 2
        );
        rig.fake_provider("slow", &job);
        // Under the name that the bundled table uses, which shows that it is the real client's.
        rig.write_config("relay.toml", format!("clients.'{client}'.wait_ms = 4000"));
        configure(&rig);
        let waits = "\nMOCK:CALL delegate_wait {\"run_id\": \"last\"}".repeat(6);
        let script =
            format!("MOCK:CALL delegate {{\"provider\": \"slow\", \"task\": \"go\"}}{waits}");
        rig.command(args[0], &args[1..]).run_with_stdin(script).success();

        let last = rig.turns_with("MOCK:CALL delegate").pop().unwrap().to_string();
        assert_contains(&last, "still running");
        assert_contains(&last, "answer 42");
        assert_eq!(rig.read(rig.home().join("starts")), "x\n");
    }

    fn add_setting(rig: &Rig, file: &str, key: &str, value: Value) {
        let mut settings: Value = serde_json::from_str(&rig.read(rig.home().join(file))).unwrap();
        settings[key] = value;
        rig.write_home(file, settings.to_string());
    }

    #[test]
    fn codex_gets_the_result_of_a_job_that_outlasts_its_timeout() {
        let server = format!(
            "mcp_servers.relay={{command='{RELAY}',args=['mcp'],tool_timeout_sec={CLIENT_TIMEOUT_S},\
             default_tools_approval_mode='approve',env={{RELAY_SEARCH_PATH=''}}}}"
        );
        outlasts_the_client(
            "codex*",
            |_| {},
            &["codex", "exec", "-m", "gpt-5.4", "-c", &server, "-"],
        );
    }

    #[test]
    fn gemini_gets_the_result_of_a_job_that_outlasts_its_timeout() {
        let server = json!({"relay": {"command": RELAY, "args": ["mcp"], "timeout": CLIENT_TIMEOUT_S * 1000, "trust": true}});
        let configure = |rig: &Rig| {
            add_setting(rig, ".gemini/settings.json", "mcpServers", server.clone());
            // Its check for loops takes the same call five times over for one.
            add_setting(
                rig,
                ".gemini/settings.json",
                "model",
                json!({"disableLoopDetection": true}),
            );
        };
        outlasts_the_client(
            "gemini-cli*",
            configure,
            &["env", "GEMINI_CLI_TRUST_WORKSPACE=true", "gemini", "-m", "gemini-2.5-flash"],
        );
    }

    #[test]
    fn opencode_gets_the_result_of_a_job_that_outlasts_its_timeout() {
        let server = json!({"relay": {"type": "local", "command": [RELAY, "mcp"], "timeout": CLIENT_TIMEOUT_S * 1000}});
        let configure = |rig: &Rig| {
            add_setting(rig, ".config/opencode/opencode.json", "mcp", server.clone());
            add_setting(
                rig,
                ".config/opencode/opencode.json",
                "permission",
                json!({"doom_loop": "allow"}),
            );
        };
        outlasts_the_client(
            "opencode*",
            configure,
            &["opencode", "run", "--title", "t", "--dir", "."],
        );
    }
}
