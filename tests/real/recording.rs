//! Recording real MCP servers, and real agents that use one.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{HttpServer, McpClient, RELAY, Reply, Run, assert_contains, wait_until};

/// Opens as today's agents do: the new way if the server knows it, else the old way.
fn connect(rig: &Rig, args: &[&str]) -> McpClient {
    let mut client = McpClient::spawn(&mut rig.relay_command(args));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let probe = client.start("server/discover", json!({ "_meta": meta }));
    if client.response(probe).get("result").is_some() {
        client.discover();
    } else {
        client.initialize("2025-11-25");
    }
    client
}

/// Records the calls, exports them, checks the file against the server, and replays it.
/// `before_check` may put the server's data back, and gives more options for `check`.
#[track_caller]
fn round_trip(
    rig: &Rig,
    server: &[&str],
    calls: &[(&str, Value)],
    before_check: impl FnOnce() -> Vec<&'static str>,
) -> String {
    let converse = |args: &[&str]| {
        let mut client = connect(rig, args);
        let mut results = vec![client.request("tools/list", json!({}))];
        results.extend(calls.iter().map(|(tool, arguments)| client.call(tool, arguments.clone())));
        let progress = client.notifications("notifications/progress");
        client.finish();
        json!({ "results": results, "progress": progress })
    };
    let live = converse(&[&["record", "--name", "s"], server].concat());
    assert!(!live.to_string().contains(r#""isError":true"#), "{live:#}");

    let file = rig.tmp().join("s.json");
    let file = file.to_str().unwrap();
    rig.relay(["recordings", "export", "s", "-o", file]).success();
    let check =
        rig.relay([&["check", file, "--timeout", "100"], &before_check()[..], server].concat());
    assert_contains(check.success().stdout, &format!("{} passed, 0 failed", calls.len() + 1));
    assert_eq!(converse(&["replay", "--strict", file]), live);
    live.to_string()
}

#[test]
fn filesystem() {
    let rig = Rig::new();
    rig.write("notes/a.txt", "first draft");
    let server = ["--", "mcp-server-filesystem", "notes"];
    let calls = [
        ("list_directory", json!({ "path": "." })),
        ("read_text_file", json!({ "path": "a.txt" })),
    ];
    assert_contains(round_trip(&rig, &server, &calls, Vec::new), "first draft");

    rig.write("notes/a.txt", "second draft");
    let check = rig.relay([&["check", "s"], &server[..]].concat()).exits_with(1);
    assert_contains(check.stdout, r#""first draft" -> "second draft""#);
}

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

fn calls_of_everything() -> [(&'static str, Value); 4] {
    [
        ("echo", json!({ "message": "héllo 😀" })),
        ("get-sum", json!({ "a": 2, "b": 3 })),
        ("get-tiny-image", json!({})),
        ("trigger-long-running-operation", json!({ "duration": 0.2, "steps": 2 })),
    ]
}

#[test]
fn everything() {
    let server = ["--", "mcp-server-everything"];
    let seen = round_trip(&Rig::new(), &server, &calls_of_everything(), Vec::new);
    assert_contains(seen, r#""progress":2"#);
}

#[test]
fn everything_over_http() {
    let rig = Rig::new();
    let port = free_port();
    let server =
        rig.command("mcp-server-everything", ["streamableHttp"]).env("PORT", &port).start();
    wait_until("the server listens", || server.stderr_so_far().contains("listening"));
    let url = format!("http://127.0.0.1:{port}/mcp");
    let seen = round_trip(&rig, &["--url", &url], &calls_of_everything(), Vec::new);
    assert_contains(seen, r#""progress":2"#);
}

#[test]
fn a_server_of_the_python_sdk_over_http_without_sessions() {
    let script = r#"
import sys, typing, pydantic, mcp.server
server = mcp.server.MCPServer("routes")
@server.tool()
def go(city: typing.Annotated[str, pydantic.Field(json_schema_extra={"x-mcp-header": "City"})]):
    return "to " + city
server.run("streamable-http", port=int(sys.argv[1]))
"#;
    let (rig, port) = (Rig::new(), free_port());
    let server = rig.command("python", ["-c", script, &port]).start();
    wait_until("the server listens", || server.stderr_so_far().contains("running on"));
    let url = format!("http://127.0.0.1:{port}/mcp");
    let seen = round_trip(&rig, &["--url", &url], &[("go", json!({ "city": "Köln" }))], Vec::new);
    assert_contains(seen, "to Köln");
    assert_contains(rig.relay(["diff", "s", "s"]).success().stdout, "2026-07-28");
}

#[test]
fn memory() {
    let mut rig = Rig::new();
    let graph = rig.path("graph.jsonl");
    rig.set_env("MEMORY_FILE_PATH", &graph);
    let entity = json!({ "name": "kettle", "entityType": "thing", "observations": ["whistles"] });
    let calls = [("create_entities", json!({ "entities": [entity] })), ("read_graph", json!({}))];
    let forget = || {
        std::fs::remove_file(&graph).unwrap();
        Vec::new()
    };
    assert_contains(round_trip(&rig, &["--", "mcp-server-memory"], &calls, forget), "whistles");
}

#[test]
fn time() {
    let calls = [("get_current_time", json!({ "timezone": "Asia/Tokyo" }))];
    let ignored = || vec!["--ignore-key", "datetime,day_of_week"];
    assert_contains(round_trip(&Rig::new(), &["--", "mcp-server-time"], &calls, ignored), "+09:00");
}

#[test]
fn a_masked_time_leaves_its_offset_compared() {
    let rig = Rig::new();
    let mut client = connect(&rig, &["record", "--name", "s", "--", "mcp-server-time"]);
    client.call("get_current_time", json!({ "timezone": "Asia/Tokyo" }));
    client.finish();
    let file = rig.relay(["recordings", "export", "s"]).success().stdout;
    let check = |file: String| {
        rig.write("s.json", file.replace("\\\"datetime\\\": \\\"2", "\\\"datetime\\\": \\\"1"));
        let masks = ["--mask-in", r"get_current_time=[\d-]+T[\d:]+", "--mask", r"^\w+day$"];
        rig.relay([&["check", "s.json"], &masks[..], &["--", "mcp-server-time"]].concat())
    };
    check(file.clone()).success();
    let shown = check(file.replace("+09:00", "+08:00")).exits_with(1).stdout;
    assert_contains(shown, r#""<masked:2>+08:00" -> "<masked:2>+09:00""#);
}

#[test]
fn git() {
    let rig = Rig::new();
    rig.write("new.txt", "");
    let repository = json!({ "repo_path": rig.work() });
    let calls = [("git_status", repository.clone()), ("git_log", repository)];
    assert_contains(round_trip(&rig, &["--", "mcp-server-git"], &calls, Vec::new), "new.txt");
}

#[test]
fn fetch() {
    let page = Reply::status(200).header("content-type", "text/plain").send("a loopback page");
    let site = HttpServer::replying([page]);
    let calls = [("fetch", json!({ "url": site.url() }))];
    // The page is on loopback, which this server refuses by default.
    let server = ["--", "mcp-server-fetch", "--allow-private-ips"];
    let seen = round_trip(&Rig::new(), &server, &calls, Vec::new);
    assert_contains(seen, "a loopback page");
}

/// Runs an agent, whose MCP server `notes` is relay with the given arguments, on a task. The agent
/// is recorded first, and then run on the replay with the server and its files gone.
fn record_then_replay(agent: impl Fn(&Rig, Value, &str)) {
    let rig = Rig::new();
    let note = rig.write("notes/a.txt", "the-note-itself");
    let task = |run| format!("{run}\nMOCK:CALL read_text_file {}", json!({ "path": note }));
    let saw_note =
        |run| rig.turns_with(run).iter().any(|turn| turn.to_string().contains("the-note-itself"));

    rig.fake_cli("notes-server", "exec mcp-server-filesystem notes");
    agent(&rig, json!(["record", "--name", "s", "--", "notes-server"]), &task("live-run"));
    assert!(saw_note("live-run"));
    rig.relay(["recordings", "export", "s", "-o", "s.json"]).success();
    rig.relay(["check", "s.json", "--timeout", "100", "--", "notes-server"]).success();

    std::fs::remove_file(rig.bin().join("notes-server")).unwrap();
    std::fs::remove_file(&note).unwrap();
    agent(&rig, json!(["replay", "--strict", "s.json"]), &task("replayed-run"));
    assert!(saw_note("replayed-run"));
}

/// `args` starts with the tools that it may use.
fn claude(rig: &Rig, args: &[&str], task: &str) {
    let mut claude = rig.command("claude", ["-p", "--allowedTools"]);
    // Otherwise it hides the tools behind a search, and does not wait for a slow server.
    claude.envs([("ENABLE_TOOL_SEARCH", "false"), ("MCP_CONNECTION_NONBLOCKING", "false")]);
    claude.env("MCP_CONNECT_TIMEOUT_MS", "100000").args(args).run_with_stdin(task).success();
}

#[test]
fn claude_runs_again_on_its_recording() {
    record_then_replay(|rig, args, task| {
        let servers = json!({ "mcpServers": { "notes": { "command": RELAY, "args": args } } });
        claude(rig, &["mcp__notes", "--mcp-config", &servers.to_string()], task);
    });
}

#[test]
fn codex_runs_again_on_its_recording() {
    record_then_replay(|rig, args, task| {
        let server = format!(
            "mcp_servers.notes = {{ command = {}, args = {args}, required = true, \
             startup_timeout_sec = 100, default_tools_approval_mode = \"approve\" }}",
            json!(RELAY)
        );
        rig.command("codex", ["exec", "--model", "mock-model", "-c", &server])
            .run_with_stdin(task)
            .success();
    });
}

#[test]
fn the_example_passes_its_ci_step() {
    let rig = Rig::new();
    rig.link_program(RELAY);
    let step = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/recording/check.sh");
    assert_contains(rig.command(step, [""; 0]).run().success().stdout, "5 passed, 0 failed");
    assert_contains(rig.read("reports/mcp.xml"), r#"tests="5" failures="0""#);
}

#[test]
fn the_commands_in_the_manual_work() {
    let mut rig = Rig::new();
    rig.link_program(RELAY);
    rig.set_env("DOCS_TOKEN", "a-token-for-the-docs");
    let manual = include_str!("../../docs/reference/recording.md")
        .replace("https://example.com", rig.model_url());
    let task = r#"MOCK:CALL get_current_time {"timezone":"UTC"}"#;
    for rest in manual.split("```sh\n").skip(1) {
        let (script, _) = rest.split_once("```").unwrap();
        rig.command("sh", ["-ec", script]).run().success();
        // Twice, so that there are two sessions to compare.
        for _ in 0..if script.contains("relay record --") { 2 } else { 0 } {
            claude(&rig, &["mcp__time"], task);
        }
    }
    let key =
        |request: &Value| request["headers"].to_string().contains("Bearer a-token-for-the-docs");
    assert!(rig.requests().iter().any(key));
}
