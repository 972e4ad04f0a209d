//! `relay run`: its input, its output and what it refuses.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{HttpServer, Reply, Run, Sandbox, agent, assert_contains, wait_until};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

fn with_echo() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("echo", "cat");
    sandbox
}

fn run_json(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.relay([&["run", "--json"], args].concat()).json()
}

#[test]
fn the_answer_is_on_stdout_and_the_summary_on_stderr() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("writer", "cat; echo new > made.txt");
    let finished = sandbox
        .relay_command(["run", "-p", "writer", "--context", "Background"])
        .run_with_stdin("Task")
        .success();
    assert_eq!(finished.stdout, "Background\n\nTask\n");
    assert_contains(&finished.stderr, "added    made.txt  +1\n`relay runs diff ");
    assert_contains(&finished.stderr, "\nsuccess · writer · ");
}

#[test]
fn the_result_has_the_documented_fields_and_a_private_log() {
    let sandbox = with_echo();
    let outcome = run_json(&sandbox, &["-p", "echo", "12345678"]);
    let meta = &outcome["meta"];
    let expected = json!({
        "run_id": outcome["run_id"], "status": "success", "output": "12345678", "files_changed": [],
        "meta": {
            "provider": "echo", "model": null, "duration_ms": meta["duration_ms"], "exit_code": 0, "truncated": false,
            "warnings": [], "token_estimate": 4, "log_file": meta["log_file"], "attempts": [],
            "usage": {"input_tokens": null, "output_tokens": null, "cost_usd": null},
        },
    });
    assert_eq!(outcome, expected);
    let log = meta["log_file"].as_str().unwrap();
    assert_contains(sandbox.read(log), "12345678");
    assert_eq!(std::fs::metadata(log).unwrap().permissions().mode() & 0o777, 0o600);
    assert_contains(
        sandbox.read(sandbox.state_dir().join("events.jsonl")),
        outcome["run_id"].as_str().unwrap(),
    );
}

#[test]
fn what_is_missing_has_its_code_and_a_hint_that_says_what_to_do() {
    let mut sandbox = with_echo();
    sandbox.write("notes.txt", "not an image");
    sandbox.set_env("RELAY_ALLOWED_ROOTS", sandbox.work());
    for (args, code, hint) in [
        (&["hi"][..], "BINARY_NOT_FOUND", "RELAY_CODEX_PATH"),
        (&["hi"], "BINARY_NOT_FOUND", "how to set up any other agent"),
        (&["-p", "openrouter", "-m", "a/b", "hi"], "PROVIDER_NOT_CONFIGURED", "OPENROUTER_API_KEY"),
        (&["-p", "lmstudio", "hi"], "INVALID_ARGS", "--model"),
        (&["-p", "echo", "--workdir", "nowhere", "hi"], "WORKDIR_NOT_FOUND", "folder"),
        (
            &["-p", "echo", "--workdir", "..", "hi"],
            "WORKDIR_OUTSIDE_ALLOWED_ROOTS",
            "RELAY_ALLOWED_ROOTS",
        ),
        (&["-p", "ecoh", "hi"], "INVALID_ARGS", "did you mean `echo`"),
        (&["-p", "echo", "--role", "reviwer", "hi"], "INVALID_ARGS", "did you mean `reviewer`"),
        (&["-p", "echo", "--tools", "read", "hi"], "UNSUPPORTED", "read_only"),
        (&["-p", "echo", "--mcp", "file:///x", "hi"], "INVALID_ARGS", "HTTP server"),
        (&["-p", "echo", "--image", "notes.txt", "hi"], "INVALID_ARGS", "PNG"),
        (&["-p", "echo", " "], "INVALID_ARGS", "task"),
    ] {
        let error =
            &sandbox.relay([&["run", "--json"], args].concat()).exits_with(2).json()["error"];
        assert_eq!(error["code"], code, "{args:?}");
        assert_contains(error["hint"].to_string(), hint);
    }
}

#[test]
fn a_failed_run_exits_with_1_and_keeps_its_work() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("broken", "echo half; : > made.txt; echo 'it broke' >&2; exit 3");
    let outcome = sandbox.relay(["run", "--json", "-p", "broken", "hi"]).exits_with(1).json();
    assert_eq!(
        (&outcome["output"], &outcome["files_changed"]),
        (&json!("half\n"), &json!(["made.txt"]))
    );
    assert_eq!(outcome["error"]["message"], "broken exited with code 3: it broke");
}

#[test]
fn a_reader_that_has_left_does_not_change_the_exit_code() {
    let sandbox = Sandbox::new();
    for code in [0, 1] {
        sandbox.fake_provider("ends", &format!("echo half; exit {code}"));
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.relay_command(["run", "-p", "ends", "hi"]);
        let finished = command.stdout(writer).output().unwrap();
        assert_eq!(finished.status.code(), Some(code));
        assert_contains(String::from_utf8(finished.stderr).unwrap(), " · ends · ");
    }
}

#[test]
fn a_run_that_reports_no_tokens_still_names_its_files_and_its_log() {
    let sandbox = Sandbox::new();
    let usage = json!({"input_tokens": 0, "output_tokens": 0});
    let result = json!({"type": "result", "is_error": true, "result": "no", "usage": usage});
    sandbox.fake_cli("claude", &format!(": > made.txt; echo '{result}'"));
    let finished = sandbox.relay(["run", "-p", "claude", "hi"]).exits_with(1);
    assert_contains(&finished.stderr, "added    made.txt\n");
    assert_contains(&finished.stderr, "\nlog ");
}

#[test]
fn a_dry_run_is_refused_as_a_run_is() {
    let mut sandbox = with_echo();
    sandbox.set_env("OPENROUTER_API_KEY", "sk-or-very-secret");
    let args = ["run", "--dry-run", "--json", "--mcp", "ws://localhost/sk-or-very-secret", "hi"];
    let error = &sandbox.relay(args).exits_with(2).json()["error"];
    assert_contains(error["message"].as_str().unwrap(), "`ws://localhost/***`");
}

#[test]
fn an_interrupt_cancels_the_run_and_still_prints_its_result() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("slow", "echo half; : > started; sleep 600");
    let running = sandbox.relay_command(["run", "--json", "-p", "slow", "hi"]).start();
    wait_until("the CLI has started", || sandbox.exists("started"));
    running.signal(Signal::SIGINT);
    let outcome = running.wait().exits_with(1).json();
    assert_eq!(
        (&outcome["status"], &outcome["files_changed"]),
        (&json!("cancelled"), &json!(["started"]))
    );
}

#[test]
fn a_task_over_the_limit_is_refused_and_one_at_it_is_not() {
    let sandbox = with_echo();
    sandbox.write_config("relay.toml", "limits.input_bytes = 1000");
    let run = |bytes| {
        sandbox
            .relay_command(["run", "--json", "-p", "echo"])
            .run_with_stdin("a".repeat(bytes))
            .json()
    };
    assert_eq!(run(1000)["status"], "success");
    assert_eq!(run(1001)["error"]["code"], "INPUT_TOO_LARGE");
}

#[test]
fn a_dry_run_shows_the_exact_command_and_starts_nothing() {
    let mut sandbox = Sandbox::new();
    sandbox.fake_cli("tool", ": > ran");
    sandbox.set_env("TOOL_KEY", "abc");
    sandbox.write_config(
        "providers.d/tool.toml",
        r#"vars.key = { env = "TOOL_KEY", secret = true }
           cli = { program = "tool", args = ["--", "{{prompt}}"], env.KEY = "{{vars.key}}", files.f.text = "{{prompt}}!" }"#,
    );
    let shown = sandbox.relay(["run", "--dry-run", "-p", "tool", "it's $(id)"]).success().stdout;
    assert_contains(&shown, "export KEY='***'\ntool -- 'it'\\''s $(id)'\n");
    assert_contains(&shown, "/f\nit's $(id)!\n");
    let plan = &run_json(&sandbox, &["--dry-run", "-p", "tool", "hi"])["plan"];
    assert_eq!((&plan["args"], &plan["env"]), (&json!(["--", "hi"]), &json!({"KEY": "***"})));
    assert!(!sandbox.exists("ran"));
    sandbox.relay(["run", "-p", "tool", "hi"]).success();
    assert!(sandbox.exists("ran"));
}

#[test]
fn a_key_that_an_agent_prints_is_masked_everywhere() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("OPENROUTER_API_KEY", "sk-or-very-secret");
    sandbox.fake_provider(
        "leaky",
        r#"echo "key $OPENROUTER_API_KEY"; echo "$OPENROUTER_API_KEY" >&2; exit 1"#,
    );
    let outcome = run_json(&sandbox, &["-p", "leaky", "use sk-or-very-secret"]);
    assert_eq!(outcome["output"], "key ***\n");
    assert!(!outcome.to_string().contains("very-secret"));
    for file in walkdir::WalkDir::new(sandbox.state_dir())
        .into_iter()
        .flatten()
        .filter(|it| it.file_type().is_file())
    {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
        assert!(!text.contains("very-secret"), "{file:?}");
    }
}

#[test]
fn an_image_file_is_sent_if_it_is_inside_the_roots_and_under_the_limit() {
    let mut sandbox = Sandbox::new();
    let chunk = json!({"choices": [{"delta": {"content": "Seen"}, "finish_reason": "stop"}]});
    let server = HttpServer::with(move |_| Reply::sse([&chunk]));
    sandbox.set_env("LMSTUDIO_ENDPOINT", server.url());
    sandbox.set_env("RELAY_ALLOWED_ROOTS", sandbox.work());
    sandbox.write_config("relay.toml", "limits.image_bytes = 8");
    sandbox.write("in.png", PNG);
    sandbox.write("big.png", PNG.repeat(2));
    sandbox.write("../out.png", PNG);
    let show = |image| run_json(&sandbox, &["-m", "lmstudio/eye", "--image", image, "What is it?"]);
    assert_eq!(show("in.png")["output"], "Seen");
    assert_eq!(show("big.png")["error"]["code"], "INPUT_TOO_LARGE");
    assert_eq!(show("../out.png")["error"]["code"], "WORKDIR_OUTSIDE_ALLOWED_ROOTS");
    let [request] = &server.requests()[..] else { panic!("one request was expected") };
    assert_contains(request.json().to_string(), "data:image/png;base64,iVBORw0KGgo=");
}

#[test]
fn the_version_is_probed_only_for_a_manifest_that_reads_it() {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("tool", r#"if [ "$1" = --version ]; then : > "$HOME/probed"; echo "tool 1.9.2"; else echo "$1"; fi"#);
    let manifest =
        |args| format!("cli = {{ program = 'tool', stdin = '{{{{prompt}}}}', args = [{args}] }}");
    sandbox.write_config("providers.d/plain.toml", manifest("'any'"));
    sandbox.write_config(
        "providers.d/aware.toml",
        manifest("{ when.version.below = '1.10', then = 'old', else = 'new' }"),
    );
    assert_eq!(run_json(&sandbox, &["-p", "plain", "hi"])["output"], "any\n");
    assert!(!sandbox.home().join("probed").exists());
    assert_eq!(run_json(&sandbox, &["-p", "aware", "hi"])["output"], "old\n");
}

#[test]
fn a_run_that_shared_its_tree_says_so() {
    let sandbox = Sandbox::new();
    sandbox
        .fake_provider("slow", ": > started; until [ -e other ]; do sleep 0.05; done; echo done");
    sandbox.fake_provider("quick", ": > other");
    let slow = sandbox.relay_command(["run", "--json", "-p", "slow", "hi"]).start();
    wait_until("the first run has started", || sandbox.exists("started"));
    let quick = run_json(&sandbox, &["-p", "quick", "hi"]);
    assert_contains(
        slow.wait().json()["meta"]["warnings"].to_string(),
        quick["run_id"].as_str().unwrap(),
    );
}

#[test]
fn a_task_in_utf_16_is_decoded_and_one_in_no_encoding_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("fake", "cat");
    for (bytes, task, warns) in
        [(&b"\xff\xfeh\0i\0"[..], "hi", false), (b"caf\xe9", "caf\u{fffd}", true)]
    {
        let ended =
            sandbox.relay_command(["run", "--provider=fake"]).run_with_stdin(bytes).success();
        assert_eq!((ended.stdout.trim(), ended.stderr.contains("not UTF-8")), (task, warns));
    }
}

#[test]
fn without_a_terminal_each_tool_call_is_one_plain_line_as_it_happens() {
    let script = r#"think hm; tool a bash cargo test; result a ok; tool b read
        tool c bash "$(printf 'one\ntwo \033[31m%0300d' 0)"; await go; say done"#;
    for format in [&[][..], &["--json"]] {
        let sandbox = agent::following(script);
        let run = sandbox.relay_command(["run", "-p", "agent", "Go"]).args(format).start();
        wait_until("three calls are shown", || run.stderr_so_far().matches('\n').count() >= 3);
        let shown = run.stderr_so_far();
        let [first, second, third] = shown.lines().collect::<Vec<_>>()[..] else {
            panic!("{shown}")
        };
        assert_eq!([first, second], ["tool: bash cargo test", "tool: read"]);
        assert!(third.starts_with("tool: bash one") && third.len() < 200, "{third}");
        assert!(!shown.contains('\x1b'));
        sandbox.signal("go");
        assert!(!run.wait().success().stdout.contains("tool:"));
    }
}
