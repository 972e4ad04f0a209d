use serde_json::{Value, json};

use super::role;
use crate::support::{HttpServer, McpClient, Reply, Sandbox, assert_contains, wait_until};

const COUNTER: &str =
    "output_schema: {type: object, required: [n], properties: {n: {type: integer}}}";
const PASS: &str = r#"{"checks":[],"summary":"Fine.","verdict":"PASS"}"#;

fn with_model(replies: impl Into<Vec<Reply>>) -> (Sandbox, HttpServer) {
    let (mut sandbox, model) = (Sandbox::new(), HttpServer::replying(replies));
    sandbox.set_env("LMSTUDIO_ENDPOINT", model.url());
    (sandbox, model)
}

fn run(sandbox: &Sandbox, role: &str, target: &str) -> Value {
    sandbox.relay(["run", "--json", "--role", role, "--model", target, "The task."]).json()
}

#[test]
fn persona_skill_and_context_files_each_reach_a_model_once() {
    let (sandbox, model) = with_model([Reply::chat("Done.", "stop")]);
    let header = "model: lmstudio/m\nthinking: high\ntools: read\nskills: style, style\nprompt: '<{{task}}>'";
    sandbox.write_config("roles/poet.md", role(header, "PERSONA {{home}}"));
    let skill =
        sandbox.write_config("skills/style/SKILL.md", role("description: HEADER", "TECHNIQUE"));
    for (name, text) in
        [("AGENTS.md", "RULES"), ("ART_DIRECTION.md", "COLOURS"), ("CLAUDE.md", "OTHER")]
    {
        sandbox.write(name, text);
    }
    sandbox.relay(["run", "--role", "poet", "a & b"]).success();

    let [request] = &model.requests()[..] else { panic!("expected one request") };
    let folder = skill.parent().unwrap().to_str().unwrap();
    let texts = ["PERSONA {{home}}", "TECHNIQUE", folder, "RULES", "COLOURS", "HEADER", "OTHER"];
    assert_eq!(texts.map(|text| request.body.matches(text).count()), [1, 1, 1, 1, 1, 0, 0]);
    let body = request.json();
    assert_eq!((&body["model"], &body["reasoning_effort"]), (&json!("m"), &json!("high")));
    assert_eq!(body["messages"][1], json!({ "role": "user", "content": "<a & b>" }));
}

#[test]
fn a_schema_goes_natively_where_it_can_and_is_checked_all_the_same() {
    let (sandbox, model) =
        with_model([r#"{"n": 1}"#, r#"{"n": "one"}"#].map(|text| Reply::chat(text, "stop")));
    sandbox.write_config("roles/counter.md", role(COUNTER, "Count."));
    assert_eq!(run(&sandbox, "counter", "lmstudio/m")["structured_output"], json!({ "n": 1 }));
    let body = model.requests()[0].json();
    assert_eq!(body["response_format"]["json_schema"]["schema"]["required"], json!(["n"]));
    assert_eq!(body["messages"][1]["content"], "The task.");

    let misfit = run(&sandbox, "counter", "lmstudio/m");
    assert_eq!(misfit["error"]["code"], "INVALID_OUTPUT");
    assert_contains(misfit["error"]["message"].to_string(), "/n");
    assert_eq!(
        (&misfit["output"], misfit.get("structured_output")),
        (&json!(r#"{"n": "one"}"#), None)
    );
}

#[test]
fn a_schema_goes_as_an_instruction_elsewhere() {
    let sandbox = Sandbox::new();
    sandbox
        .fake_provider("plain", r#"cat >"$HOME/prompt"; printf 'Here:\n```json\n{"n": 2}\n```\n'"#);
    sandbox.write_config("roles/counter.md", role(COUNTER, "Count."));
    assert_eq!(run(&sandbox, "counter", "plain/m")["structured_output"], json!({ "n": 2 }));
    assert_contains(sandbox.read(sandbox.home().join("prompt")), r#""required":["n"]"#);
}

#[test]
fn a_caller_cannot_widen_a_roles_tools() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("plain", "touch written; echo done");
    let run = |role| {
        sandbox.relay([
            "run",
            "--provider",
            "plain",
            "--tools",
            "read,write",
            "--role",
            role,
            "Go.",
        ])
    };
    assert_contains(run("reviewer").exits_with(2).stderr, "UNSUPPORTED");
    assert!(!sandbox.exists("written"));
    run("implementer").success();
    assert!(sandbox.exists("written"));
}

#[test]
fn the_verifier_passes_only_on_a_whole_and_valid_verdict() {
    let verdict = |script: &str, json: &[&str]| {
        let sandbox = Sandbox::new();
        sandbox.git_init();
        sandbox.fake_provider("plain", &format!("touch scribble; {script}"));
        let args = ["run", "--role", "verifier", "--provider", "plain", "Verify."];
        let finished = sandbox.relay(args.iter().chain(json));
        assert!(!sandbox.exists("scribble"));
        finished
    };
    let passed = verdict(&format!("echo '{PASS}'"), &["--json"]).success().json();
    assert_eq!(passed["structured_output"]["verdict"], "PASS");

    for script in [
        format!("echo '{PASS}'; exit 1"),
        format!("echo '{PASS}'; kill -9 $$"),
        format!("echo '{}'", PASS.trim_end_matches('}')),
        format!("echo '{PASS} {}'", PASS.replace("PASS", "FAIL")),
        r#"echo '{"verdict":"PASS"}'"#.to_owned(),
        "echo PASS".to_owned(),
    ] {
        let failed = verdict(&script, &["--json"]).exits_with(1);
        assert_eq!(failed.json()["structured_output"]["verdict"], "UNVERIFIED", "{script}");
        for read in [failed.stdout, verdict(&script, &[]).exits_with(1).stdout] {
            assert!(read.contains("UNVERIFIED") && !read.contains("PASS"), "{script}: {read}");
        }
    }
}

#[test]
fn a_verdict_that_was_cut_at_the_output_limit_is_unverified() {
    let (sandbox, _model) = with_model([Reply::chat(PASS, "length")]);
    sandbox.git_init();
    let outcome = run(&sandbox, "verifier", "lmstudio/m");
    assert_eq!(outcome["error"]["code"], "INCOMPLETE");
    assert_eq!(outcome["structured_output"]["verdict"], "UNVERIFIED");
}

#[test]
fn the_verifier_does_not_fall_back() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    sandbox.fake_provider("plain", &format!("echo '{PASS}'"));
    // Or a route would skip `plain` in any case, as it cannot withhold a tool.
    sandbox.write_config("roles/verifier.toml", "extends = 'verifier'\nunset = ['tools']");
    let settings = "default_providers = ['plain']\n[routes]\n'claude*' = ['claude', 'plain']";
    sandbox.write_config("relay.toml", settings);
    let outcome = sandbox.relay(["run", "--json", "--role", "verifier", "Verify."]).json();
    assert_eq!(outcome["error"]["code"], "BINARY_NOT_FOUND");
    assert_eq!(outcome["structured_output"]["verdict"], "UNVERIFIED");
    assert_eq!(
        run(&sandbox, "verifier", "claude-opus-5-5")["structured_output"]["verdict"],
        "PASS"
    );
}

#[test]
fn an_edit_takes_effect_without_a_restart_and_a_broken_one_does_not() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("echo-back", "cat");
    let mut client = McpClient::spawn(&mut sandbox.relay_command(["mcp"]));
    client.initialize("2025-06-18");
    let request = json!({ "task": "Go.", "role": "poet", "provider": "echo-back", "workdir": sandbox.work() });
    let mut comes_to_say = |texts: &[&str]| {
        wait_until(&format!("a reply holds {texts:?}"), || {
            let reply = client.call("delegate", request.clone())["structuredContent"].to_string();
            texts.iter().all(|text| reply.contains(text))
        });
    };
    let agent = sandbox.home().join(".claude/agents/poet.md");
    let skill = sandbox.home().join(".claude/skills/rhyme/SKILL.md");

    comes_to_say(&["unknown role"]);
    sandbox.write(&agent, role("skills: rhyme", "First persona."));
    comes_to_say(&["unknown skill"]);
    sandbox.write(&skill, "First skill.");
    comes_to_say(&["First persona.", "First skill."]);
    sandbox.write(&skill, "Second skill.");
    comes_to_say(&["Second skill."]);
    for (half, cause) in [("", "no front matter"), ("---\nskills: rh", "never ends")] {
        sandbox.write(&agent, half);
        comes_to_say(&["First persona.", "last good version", cause]);
    }
    sandbox.write(&agent, role("color: red", "Second persona."));
    comes_to_say(&["Second persona."]);
    std::fs::remove_file(agent).unwrap();
    comes_to_say(&["unknown role"]);
}
