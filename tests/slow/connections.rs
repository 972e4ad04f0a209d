//! `relay serve` against clients that connect and then stall.

use std::io::{Read, Write};
use std::net::TcpStream;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;

use crate::support::{Answer, PATIENCE, RELAY, Run, Sandbox, Served, assert_contains, wait_until};

const HALF_A_REQUEST: &str = "POST /mcp HTTP/1.1\r\nhost: localhost\r\n";

fn serve_with_descriptors(sandbox: &Sandbox, limit: usize) -> Served {
    // The clients need more descriptors than macOS gives a process at first.
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(1024).min(hard), hard).unwrap();
    let script = format!(r#"ulimit -n {limit} && exec "$0" serve --listen 127.0.0.1:0"#);
    let mut command = sandbox.command("/bin/sh", ["-c", &script, RELAY]);
    Served::from(command.env("RELAY_TOKEN", Served::TOKEN).start())
}

fn send(served: &Served, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&served.address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// The headers of a request with the token, on a connection that is kept alive.
fn head(line: &str, body_length: usize) -> String {
    let token = Served::TOKEN;
    let headers = format!("authorization: Bearer {token}\r\ncontent-length: {body_length}");
    format!("{line} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n\r\n")
}

fn read_until_closed(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).expect("the server closes the connection");
    text
}

fn chat_with(model: &str) -> String {
    json!({"model": model, "messages": [{"role": "user", "content": "hi"}]}).to_string()
}

fn with_agent(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("agent", script);
    sandbox.write_config("relay.toml", "serve.tools = ['read', 'bash', 'edit', 'write']");
    sandbox
}

#[test]
fn half_sent_requests_without_the_token_keep_nobody_out() {
    let sandbox = with_agent("cat");
    let served = serve_with_descriptors(&sandbox, 256);
    let mut earlier = send(&served, &head("GET /healthz", 0));
    earlier.peek(&mut [0]).unwrap();

    let _stalled: Vec<_> = (0..260).map(|_| send(&served, HALF_A_REQUEST)).collect();

    assert_eq!(served.send("GET /healthz", &[("authorization", "")], "").body, "ok\n");
    let answer = served.send("POST /v1/chat/completions", &[], &chat_with("agent"));
    assert_eq!(answer.json()["choices"][0]["message"]["content"], "hi");
    // Had the server made room by a timeout, it would have closed this idle connection first.
    earlier.write_all(b"GET /healthz HTTP/1.0\r\nhost: localhost\r\n\r\n").unwrap();
    assert_eq!(read_until_closed(earlier).matches("200 OK").count(), 2);
}

#[test]
fn accepting_goes_on_after_the_descriptors_have_run_out() {
    let sandbox = Sandbox::new();
    let served = serve_with_descriptors(&sandbox, 64);
    // With the token, each of these is kept until its body times out.
    let stalled: Vec<_> = (0..70).map(|_| send(&served, &head("POST /mcp", 10))).collect();

    assert_eq!(served.send("GET /healthz", &[], "").body, "ok\n");
    drop(stalled);
    assert_eq!(served.send("GET /v1/models/claude", &[], "").status, 200);
}

#[test]
fn stalled_and_idle_connections_are_closed_but_a_long_run_is_answered() {
    let sandbox = with_agent(": >started; until [ -e go ]; do sleep 0.1; done; cat");
    let served = Served::start(&sandbox);
    let run = served.open("POST /v1/chat/completions", &[], &chat_with("agent"));
    wait_until("the agent has started", || sandbox.exists("started"));

    let [silent, half_sent, idle, to_mcp, to_v1] = [
        "",
        HALF_A_REQUEST,
        &head("GET /healthz", 0),
        &(head("POST /mcp", 10) + "{"),
        &(head("POST /v1/chat/completions", 10) + "{"),
    ]
    .map(|text| send(&served, text))
    .map(read_until_closed);

    assert_eq!([silent, half_sent], ["", ""]);
    assert_contains(idle, "200 OK");
    assert_contains(to_mcp, "400 Bad Request");
    assert_contains(to_v1, "400 Bad Request");
    sandbox.write("go", "");
    assert_eq!(Answer::read(run).json()["choices"][0]["message"]["content"], "hi");
}
