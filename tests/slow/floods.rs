//! Lines that do not end: each is longer than all the memory that relay may have.

use std::io::{self, Read};

use serde_json::json;

use crate::support::{HttpServer, MIB, McpClient, Reply, Run, Sandbox, agent, assert_contains};

const CAP: usize = 128 * MIB;
/// For the commands that hold 64 MiB of a line before they give up on it.
const WIDE_CAP: usize = 384 * MIB;

/// A shell command that prints more than `cap` bytes, and no line end.
fn flood(cap: usize) -> String {
    format!("dd if=/dev/zero bs={MIB} count={} 2>/dev/null | tr '\\0' a", cap / MIB + 1)
}

#[test]
fn a_backends_answer_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("endless", "tr '\\0' a </dev/zero");
    let result = sandbox.capped_relay(CAP, ["run", "--json", "-p", "endless", "hi"]).run();
    assert_contains(result.exits_with(1).json()["error"].to_string(), "limits.frame_bytes");
}

#[test]
fn a_backends_noise_and_oversized_frames_are_passed_over() {
    let flood = flood(CAP);
    for script in [format!("printf '{{'; {flood}"), format!("{flood} >&2"), flood] {
        let sandbox = agent::sandbox();
        sandbox.fake_cli("fake-agent", &format!(r#"{script}; echo; echo '{{"answer":"heard"}}'"#));
        let result = sandbox.capped_relay(CAP, ["run", "-p", "agent", "hi"]).run();
        assert_eq!(result.success().stdout, "heard\n", "{script}");
    }
}

#[test]
fn a_model_servers_event_is_refused() {
    let server = HttpServer::with(|_| Reply::sse([""; 0]).send("data: ").send(vec![b'a'; CAP + 1]));
    let mut sandbox = Sandbox::new();
    sandbox.set_env("LMSTUDIO_ENDPOINT", server.url());
    let result = sandbox.capped_relay(CAP, ["run", "--json", "-m", "lmstudio/m", "hi"]).run();
    assert_contains(result.exits_with(1).json()["error"].to_string(), "limits.frame_bytes");
}

#[test]
fn a_task_from_a_pipe_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("echo-it", "cat");
    let mut relay = sandbox.capped_relay(CAP, ["run", "-p", "echo-it"]).start();
    let mut stdin = relay.take_stdin();
    std::thread::spawn(move || io::copy(&mut io::repeat(b'a'), &mut stdin));
    assert_contains(relay.wait().exits_with(2).stderr, "limits.input_bytes");
}

#[test]
fn a_call_from_pi_is_refused() {
    let sandbox = Sandbox::new();
    let mut bridge =
        sandbox.capped_relay(WIDE_CAP, ["pi-bridge", "--protocol", "1", "run"]).start();
    let mut stdin = bridge.take_stdin();
    std::thread::spawn(move || io::copy(&mut io::repeat(b'a'), &mut stdin));
    let end = bridge.wait().success().json();
    assert_contains(end["error"].to_string(), "limits.request_bytes");
}

#[test]
fn an_mcp_request_is_refused_and_the_session_goes_on() {
    let sandbox = Sandbox::new();
    let mut client = McpClient::spawn(&mut sandbox.capped_relay(WIDE_CAP, ["mcp"]));
    client.initialize("2025-11-25");
    let start = r#"{"jsonrpc":"2.0","id":99,"method":"tools/call","params":{"name":""#;
    client.send_line(start.to_owned() + &"a".repeat(WIDE_CAP));
    assert_eq!(client.response(99)["error"]["code"], -32600);
    let text = "a".repeat(64 * MIB);
    client.send_line(format!(
        r#"{{"method":"m","params":{{"a":"{text}"}},"jsonrpc":"2.0","id":98}}"#
    ));
    assert_eq!(client.response(98)["error"]["code"], -32600);
    assert_eq!(client.request("ping", json!({})), json!({}));
    assert_contains(client.finish().stderr, &format!("more than {} bytes", 64 * MIB));
}

#[test]
fn the_recorder_forwards_a_line_in_pieces() {
    let sandbox = Sandbox::new();
    let mut recorder = sandbox.capped_relay(WIDE_CAP, ["record", "--", "wc", "-c"]).start();
    let (mut stdin, length) = (recorder.take_stdin(), WIDE_CAP as u64 + 1);
    io::copy(&mut io::repeat(b'a').take(length), &mut stdin).unwrap();
    drop(stdin);
    assert_eq!(recorder.wait().success().stdout.trim(), length.to_string());
}

#[test]
fn the_recorder_refuses_an_http_event_and_the_session_goes_on() {
    let server = HttpServer::with(|request| {
        let (id, bytes) = (request.json()["id"].take(), request.json()["params"]["bytes"].take());
        Reply::sse([""; 0])
            .send(format!(r#"data: {{"jsonrpc":"2.0","id":{id},"result":""#))
            .send(vec![b'a'; bytes.as_u64().unwrap() as usize])
            .send("\"}\n\n")
    });
    let sandbox = Sandbox::new();
    let mut recorder = sandbox.capped_relay(WIDE_CAP, ["record", "--url", &server.url()]);
    let mut client = McpClient::spawn(&mut recorder);
    let id = client.start("fill", json!({ "bytes": WIDE_CAP }));
    assert_contains(client.response(id)["error"].to_string(), "over 64 MiB");
    let answer = client.request("fill", json!({ "bytes": MIB }));
    assert_eq!(answer.as_str().unwrap().len(), MIB);
}
