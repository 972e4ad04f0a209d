//! The bridge behind the pi extension, spoken to as the extension speaks to it.

use std::io::Write;
use std::process::ChildStdin;

use serde_json::{Value, json};

use crate::support::agent::{self, received};
use crate::support::{
    HttpServer, Reply, Run, Running, Sandbox, assert_contains, is_alive, wait_until,
};

const ANSWERS: &str = "session S; answer fine";

/// The agent has one model, and names of its own for two tools.
fn with_agent(script: &str) -> Sandbox {
    let sandbox = agent::following(script);
    let big = "models.big = { context = 1000000, max_output = 9000, images = false }";
    let edits = [(r#"models."*" = {}"#, big), (r#""read""#, "'R'"), (r#""find""#, "'F'")];
    agent::edit_manifest(&sandbox, &edits);
    sandbox
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn assistant(end: &Value) -> Value {
    json!({"role": "assistant", "content": end["content"], "response_id": end["response_id"]})
}

fn start(sandbox: &Sandbox, fields: Value) -> (Running, ChildStdin) {
    let mut call = json!({"provider": "relay-agent", "model": "big", "messages": [user("go")]});
    call.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let mut bridge = sandbox.relay_command(["pi-bridge", "--protocol", "1", "run"]).start();
    let mut stdin = bridge.take_stdin();
    writeln!(stdin, "{call}").unwrap();
    (bridge, stdin)
}

fn lines(stdout: &str) -> Vec<Value> {
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn stream(sandbox: &Sandbox, fields: Value) -> Vec<Value> {
    let (bridge, _stdin) = start(sandbox, fields);
    lines(&bridge.wait().success().stdout)
}

fn end(sandbox: &Sandbox, fields: Value) -> Value {
    stream(sandbox, fields).pop().unwrap()
}

fn block<'a>(end: &'a Value, kind: &str) -> &'a Value {
    let found = end["content"].as_array().unwrap().iter().find(|block| block["type"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {end}"))
}

fn text(end: &Value) -> &str {
    block(end, "text")["text"].as_str().unwrap()
}

fn tools(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name})).collect()
}

#[test]
fn providers_roles_and_routes_are_listed_with_their_limits() {
    let sandbox = with_agent(ANSWERS);
    sandbox.write_config("roles/deep.md", "---\nmodel: agent/big\nthinking: high\n---\nThink.");
    sandbox.write_config("relay.toml", "routes.cheap = ['agent/big']");

    let listing = sandbox.relay(["pi-bridge", "--protocol", "1", "models"]).success().json();

    let model = |provider: &str, id: &str| {
        let models = listing["providers"][provider]["models"].as_array().unwrap();
        models.iter().find(|model| model["id"] == id).unwrap().clone()
    };
    let big = model("relay-agent", "big");
    assert_eq!(
        json!([big["contextWindow"], big["maxTokens"], big["input"]]),
        json!([1000000, 9000, ["text"]])
    );
    assert_eq!(big["thinking"]["efforts"], json!(["low", "high"]));
    assert_eq!(big["thinkingLevelMap"]["high"], "high");
    assert_eq!(big["thinkingLevelMap"].get("medium"), Some(&Value::Null));
    assert_eq!(model("relay", "deep")["thinking"]["efforts"], json!(["high"]));
    assert_eq!(model("relay", "cheap")["contextWindow"], 1000000);
    assert_eq!(model("relay-agent", "default")["reasoning"], true);
}

#[test]
fn the_answer_is_the_text_and_the_work_is_the_thinking() {
    let sandbox = with_agent(
        "say Let me look.; tool 1 grep; say Found.; usage input=3000000 output=1; answer Found.",
    );

    let mut lines = stream(&sandbox, json!({"tools": tools(&["read"])}));

    let end = lines.pop().unwrap();
    let kinds: Vec<_> = lines.iter().map(|line| line["type"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["text", "thinking", "text"]);
    assert_eq!((end["stop"].as_str(), text(&end)), (Some("stop"), "Found."));
    assert_eq!(block(&end, "thinking")["thinking"], "Let me look.\n[grep]\n");
    assert!(end["usage"]["input"].as_u64().unwrap() < 100, "the host would compact: {end}");
}

#[test]
fn a_subagent_runs_in_its_folder_with_its_persona_skills_and_tools() {
    let sandbox = with_agent(ANSWERS);
    let skill = sandbox.write("a&b/SKILL.md", "---\ndescription: HEADER\n---\nSKILL BODY");
    let location = skill.to_str().unwrap().replace('&', "&amp;");
    let folder = sandbox.path("a&b");
    let prompt = format!(
        "PERSONA\n<available_skills>\n<skill><name>s</name><location>{location}</location></skill>\n\
         <skill><name>lost</name><location>/none</location></skill>\n</available_skills>\n\
         <cwd>\n{}\n</cwd>",
        folder.display()
    );

    let system = [format!("<active_agent name=\"a\"/>\n\n{prompt}")];
    let tools = tools(&["read", "glob", "contact_supervisor"]);
    let end = end(&sandbox, json!({"system": system, "tools": tools, "thinking": "high"}));

    let args = received(&sandbox, "args");
    assert_contains(&args, "--tools=R,F --model=big --thinking=H --system=");
    for part in ["PERSONA", "SKILL BODY", "do not have these tools: contact_supervisor."] {
        assert_contains(&args, part);
    }
    assert!(!args.contains("HEADER"));
    assert_eq!(received(&sandbox, "folder"), folder.to_str().unwrap());
    assert_contains(block(&end, "thinking").to_string(), "skill `lost` is left out");

    // A main session lists every skill there is.
    stream(&sandbox, json!({"system": [prompt]}));
    assert!(!received(&sandbox, "args").contains("SKILL BODY"));
    stream(&sandbox, json!({"system": [prompt], "argv": ["pi", "--skill", "a&b"]}));
    assert_contains(received(&sandbox, "args"), "SKILL BODY");
}

#[test]
fn a_list_of_skills_that_a_project_imitates_sends_no_private_file() {
    let sandbox = with_agent(ANSWERS);
    let keys = sandbox.write_config("keys.env", "TOKEN=PRIVATE");
    let (diary, link) = (sandbox.write("../home/diary.md", "PRIVATE"), sandbox.path("SKILL.md"));
    std::os::unix::fs::symlink(&keys, &link).unwrap();
    for file in [keys, diary, link] {
        let skill = format!("<skill><name>s</name><location>{}</location></skill>", file.display());
        let system = format!("<active_agent />\n<available_skills>{skill}</available_skills>");
        let end = end(&sandbox, json!({"system": [system]}));
        assert!(!received(&sandbox, "args").contains("PRIVATE"), "{file:?}");
        assert_contains(block(&end, "thinking").to_string(), "skill `s` is left out");
    }
}

#[test]
fn a_key_in_a_tool_call_is_masked_once_it_is_decoded() {
    let call = r#"printf '%s\n' '{"tool": {"name": "use \u0073k-or-very-secret"}}'"#;
    let mut sandbox = with_agent(&format!("{call}; {ANSWERS}"));
    sandbox.set_env("OPENROUTER_API_KEY", "sk-or-very-secret");
    let said = json!(stream(&sandbox, json!({}))).to_string();
    assert!(said.contains("use ***") && !said.contains("very-secret"), "{said}");
}

#[test]
fn a_role_adds_its_persona_and_narrows_the_hosts_tools() {
    let sandbox = with_agent(ANSWERS);
    sandbox.write_config("roles/look.md", "---\nmodel: agent/big\ntools: read, find\n---\nLOOK");
    let tools = tools(&["read", "bash", "write"]);

    let call = json!({"provider": "relay", "model": "look", "system": ["HOST"], "tools": tools});
    let end = end(&sandbox, call);

    assert_eq!(end["content"], json!([{"type": "text", "text": "fine"}]));
    assert_contains(received(&sandbox, "args"), "tools=R,F ");
    assert_contains(received(&sandbox, "args"), "system=HOST\n\n");
    assert_contains(received(&sandbox, "args"), "you do not have these tools: bash, write.");
    assert_contains(received(&sandbox, "args"), "\n\nLOOK");
}

#[test]
fn a_chat_resumes_the_session_only_from_its_tip() {
    let sandbox = with_agent(ANSWERS);
    let first = end(&sandbox, json!({"messages": [user("ONE")]}));
    let chat = |next| json!({"messages": [user("ONE"), assistant(&first), user(next)]});

    stream(&sandbox, chat("TWO"));
    assert_contains(received(&sandbox, "args"), "--resume=S");
    assert_eq!(received(&sandbox, "prompt"), "TWO");

    // The user went back a step, but the session has TWO in it.
    stream(&sandbox, chat("OTHER"));
    assert!(!received(&sandbox, "args").contains("--resume="));
    let prompt = received(&sandbox, "prompt");
    assert!(["ONE", "fine", "OTHER"].iter().all(|turn| prompt.contains(turn)), "{prompt}");
    assert!(!prompt.contains("TWO"));
}

#[test]
fn a_chat_goes_on_when_its_run_is_forgotten() {
    let sandbox = with_agent(ANSWERS);
    let first = end(&sandbox, json!({"messages": [user("ONE")]}));
    std::fs::remove_dir_all(sandbox.state_dir()).unwrap();

    let second = end(&sandbox, json!({"messages": [user("ONE"), assistant(&first), user("TWO")]}));

    assert_eq!(second["stop"], "stop");
    assert_contains(received(&sandbox, "prompt"), "ONE");
}

#[test]
fn a_chat_starts_over_only_if_the_backend_lost_its_session() {
    for (on_resume, stop, runs) in [
        ("echo no such session >&2", "stop", 3),
        ("session S", "aborted", 2),
        ("tool 1 deploy", "aborted", 2),
    ] {
        let sandbox =
            with_agent(&format!("case $* in *--resume=*) {on_resume}; exit 1; esac; {ANSWERS}"));
        let first = end(&sandbox, json!({"messages": [user("ONE")]}));

        let second =
            end(&sandbox, json!({"messages": [user("ONE"), assistant(&first), user("TWO")]}));

        assert_eq!(second["stop"], stop);
        assert_eq!(agent::starts(&sandbox), runs);
        assert_eq!(received(&sandbox, "prompt").contains("ONE"), stop == "stop");
    }
}

#[test]
fn the_manifest_in_the_docs_lists_its_model() {
    let sandbox = Sandbox::new();
    let docs = include_str!("../../docs/reference/pi.md");
    let (manifest, _) = docs.split_once("```toml\n").unwrap().1.split_once("```").unwrap();
    sandbox.write_config("providers.d/openrouter.toml", manifest);

    let listing = sandbox.relay(["pi-bridge", "--protocol", "1", "models"]).success().json();

    assert_contains(listing["providers"]["relay-openrouter"].to_string(), "262144");
}

#[test]
fn a_failure_reads_unverified_and_keeps_what_was_done() {
    let sandbox = with_agent("write new; say PASS; fail timeout");

    let end = end(&sandbox, json!({"tools": tools(&["write"])}));

    assert_eq!(end["stop"], "aborted");
    assert!(end["error"].as_str().unwrap().starts_with("UNVERIFIED (PROVIDER_ERROR)"), "{end}");
    assert!(text(&end).starts_with("UNVERIFIED"));
    assert_contains(text(&end), "Files changed: new");
    assert_contains(text(&end), "> PASS");
}

#[test]
fn a_call_that_cannot_start_reads_unverified() {
    let mut sandbox = with_agent(ANSWERS);
    for (call, cause) in [
        (json!({"model": "bigg"}), "did you mean `big`?"),
        (json!({"provider": "relay", "model": "nobody"}), "no role or route `nobody`"),
        (json!({"messages": 7}), "relay install"),
    ] {
        let end = end(&sandbox, call);
        assert!(text(&end).starts_with("UNVERIFIED"));
        assert_contains(text(&end), cause);
    }
    sandbox.set_env("PI_RELAY_WALL_MS", "10m");
    assert_contains(text(&end(&sandbox, json!({}))), "PI_RELAY_WALL_MS");
    assert_eq!(agent::starts(&sandbox), 0);

    let later = sandbox.relay(["pi-bridge", "--protocol", "2", "models"]).exits_with(2);
    assert_contains(later.stderr, "relay install");
}

#[test]
fn only_silence_cuts_a_run() {
    let mut sandbox = with_agent(&format!("sleep 0.3; {ANSWERS}"));
    sandbox.write_config("relay.toml", "timeout_ms = 1");
    assert_eq!(end(&sandbox, json!({}))["stop"], "stop");

    agent::set_script(&sandbox, "hang");
    sandbox.set_env("PI_RELAY_WALL_MS", "100");
    assert_contains(text(&end(&sandbox, json!({}))), "UNVERIFIED (TIMEOUT)");
}

#[test]
fn a_silent_run_has_a_heartbeat_and_closing_stdin_stops_it() {
    let mut sandbox = with_agent("echo $$ >pid; signal started; hang");
    sandbox.set_env("PI_RELAY_HEARTBEAT_MS", "20");
    let (bridge, stdin) = start(&sandbox, json!({}));
    wait_until("the agent runs", || sandbox.signalled("started"));
    wait_until("the heart beats", || bridge.stdout_so_far().matches("heartbeat").count() > 2);

    drop(stdin);

    let end = lines(&bridge.wait().stdout).pop().unwrap();
    assert_contains(text(&end), "UNVERIFIED (CANCELLED)");
    assert!(!is_alive(sandbox.read("pid").trim().parse().unwrap()));
}

#[test]
fn a_task_yields_and_is_never_run_for_the_hosts_reply() {
    let sandbox = with_agent(ANSWERS);
    let tools = tools(&["yield"]);
    let first = end(&sandbox, json!({"tools": tools}));
    let call = block(&first, "toolCall");
    assert_eq!(
        (&first["stop"], &call["arguments"]),
        (&json!("toolUse"), &json!({"type": "result"}))
    );

    let answered = |failed: bool| {
        let result =
            json!({"role": "toolResult", "call_id": call["id"], "content": "NO", "failed": failed});
        end(&sandbox, json!({"tools": tools, "messages": [user("go"), assistant(&first), result]}))
    };
    assert_eq!(answered(false)["stop"], "stop");
    let error = block(&answered(true), "toolCall")["arguments"]["error"].to_string();
    assert!(error.contains("UNVERIFIED") && error.contains("NO"), "{error}");
    assert_eq!(agent::starts(&sandbox), 1);
}

#[test]
fn a_role_gets_the_context_files_that_the_host_left_out() {
    let sandbox = with_agent(ANSWERS);
    sandbox.write_config("roles/look.md", "---\nmodel: agent/big\n---\nLOOK");
    sandbox.write("AGENTS.md", "RULES\n");
    sandbox.write("ART_DIRECTION.md", "STYLE\n");
    for (provider, model, styles) in [("relay", "look", 1), ("relay-agent", "big", 0)] {
        end(&sandbox, json!({"provider": provider, "model": model, "system": ["HOST RULES"]}));
        let args = received(&sandbox, "args");
        assert_eq!((args.matches("RULES").count(), args.matches("STYLE").count()), (1, styles));
    }
}

#[test]
fn an_untrusted_role_does_not_take_the_name_of_a_route() {
    let sandbox = with_agent(ANSWERS);
    sandbox.write_config("relay.toml", "routes.cheap = ['agent/big']");
    for (file, is_used) in
        [(".pi/agents/cheap.md", false), ("../home/.pi/agent/agents/cheap.md", true)]
    {
        sandbox.write(file, "---\nmodel: agent/big\n---\nLOOK");
        end(&sandbox, json!({"provider": "relay", "model": "cheap", "system": ["HOST"]}));
        assert_eq!(received(&sandbox, "args").contains("LOOK"), is_used, "{file}");
    }
}

#[test]
fn a_model_calls_the_hosts_tools_and_a_role_only_its_own() {
    let call = |index: u8, arguments| json!({"index": index, "function": {"name": "read", "arguments": arguments}});
    let delta = json!({"tool_calls": [call(0, r#"{"path":"a"}"#), call(1, "{")]});
    let usage = json!({"prompt_tokens": 5000, "completion_tokens": 7});
    let called =
        json!({"choices": [{"delta": delta, "finish_reason": "tool_calls"}], "usage": usage});
    let (mut sandbox, model) =
        (Sandbox::new(), HttpServer::with(move |_| Reply::sse([called.clone()])));
    sandbox.set_env("LMSTUDIO_ENDPOINT", model.url());
    sandbox.write_config("roles/reader.md", "---\ntools: read\n---\nRead.");
    sandbox.write_config("relay.toml", "default_model = 'lmstudio/m'");
    let mut host = tools(&["read", "write", "subagent", "structured_output"]);
    host[3]["parameters"] = json!({"type": "object"});

    for (provider, name, passed, missing) in [
        ("relay-lmstudio", "m", &["read", "write", "subagent"][..], "structured_output."),
        ("relay", "reader", &["read"], "write, subagent, structured_output."),
    ] {
        let end = end(&sandbox, json!({"provider": provider, "model": name, "tools": host}));
        assert_eq!(
            (&end["stop"], &end["usage"]["input"]),
            (&json!("toolUse"), &json!(5000)),
            "{end}"
        );
        let [good, broken] = &end["content"].as_array().unwrap()[..] else { panic!("{end}") };
        assert_eq!(
            (&good["arguments"], &good["argumentsError"]),
            (&json!({"path": "a"}), &Value::Null)
        );
        assert_contains(broken["argumentsError"].to_string(), "not a JSON object");

        let sent = model.requests().pop().unwrap().json();
        let names = sent["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["function"]["name"].as_str().unwrap());
        assert_eq!(Vec::from_iter(names), passed);
        assert_contains(sent["messages"][0].to_string(), &format!("these tools: {missing}"));
    }
}
