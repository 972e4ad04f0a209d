//! What each revision of MCP asks of a server when a message is not one plain, sound request.

use serde_json::{Value, json};

use crate::support::{Answer, McpClient, Run, Sandbox, Served, agent, wait_until};

const WITH_BATCHES: &str = "2025-03-26";

fn connect(sandbox: &Sandbox, revision: &str) -> McpClient {
    let mut client = McpClient::spawn(&mut sandbox.relay_command(["mcp"]));
    client.initialize(revision);
    client.forget_received();
    client
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

fn initialize(revision: &str) -> Value {
    let client = json!({"name": "test", "version": "1"});
    request(
        1,
        "initialize",
        json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client}),
    )
}

fn delegate(id: u64, script: &str) -> Value {
    let arguments = json!({"provider": "agent", "task": script});
    request(id, "tools/call", json!({"name": "delegate", "arguments": arguments}))
}

/// `[id, error code]` of each response, by id.
fn summary(responses: &Value) -> Value {
    let pair = |response: &Value| json!([response["id"], response["error"]["code"]]);
    let mut pairs: Vec<_> = responses.as_array().unwrap().iter().map(pair).collect();
    pairs.sort_by_key(|pair| pair[0].as_u64());
    pairs.into()
}

/// Two sound requests, a notification, and four that are refused.
fn mixed_batch() -> (Value, Value) {
    let batch = json!([
        delegate(2, "echo hi"),
        notification("notifications/roots/list_changed", json!({})),
        request(3, "ping", json!({})),
        request(4, "unknown", json!({})),
        {"jsonrpc": "2.0", "id": 5},
        initialize(WITH_BATCHES),
        7,
    ]);
    (batch, json!([[null, -32600], [1, -32600], [2, null], [3, null], [4, -32601], [5, -32600]]))
}

#[test]
fn every_line_that_expects_an_answer_gets_one_before_and_after_the_handshake() {
    let unreadable = Some(json!([null, -32700]));
    let cases: [(&[u8], _); 14] = [
        (b"hello", unreadable.clone()),
        (b"\xff\xfe", unreadable.clone()),
        (br#"{"jsonrpc":"2.0","id":7,"method":"ping""#, unreadable.clone()),
        (b"[1,", unreadable),
        (br#"{"jsonrpc":"2.0","id":7}"#, Some(json!([7, -32600]))),
        (br#"{"jsonrpc":"1.0","id":"x","method":"ping"}"#, Some(json!(["x", -32600]))),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, Some(json!([null, -32600]))),
        (b"42", Some(json!([null, -32600]))),
        (
            b"\xef\xbb\xbf{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"ping\"}\r",
            Some(json!([7, null])),
        ),
        (
            b"{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"ping\",\"a\":\"\xe9\"}",
            Some(json!([7, null])),
        ),
        (b" \r", None),
        (br#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":3}"#, None),
        (br#"{"jsonrpc":"2.0","id":7,"result":{}}"#, None),
        (br#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"echoed"}}"#, None),
    ];
    let sandbox = Sandbox::new();
    for (line, expected) in cases {
        let handshake = format!("\n{}\n", initialize("2025-11-25"));
        let mut server = sandbox.relay_command(["mcp"]).start();
        let mut stdin = server.take_stdin();
        let last = format!("\n{}\n", request(99, "ping", json!({})));
        let input = [line, handshake.as_bytes(), line, last.as_bytes()].concat();
        std::io::Write::write_all(&mut stdin, &input).unwrap();
        let count = if expected.is_some() { 4 } else { 2 };
        wait_until("all is answered", || server.stdout_so_far().matches('\n').count() >= count);
        drop(stdin);

        let printed = server.wait().success().stdout;
        let answers = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let answers: Value = answers.filter(|it| it["id"] != 1 && it["id"] != 99).collect();
        let twice: Value = expected.iter().chain(&expected).cloned().collect();
        assert_eq!(summary(&answers), twice, "{}", line.escape_ascii());
    }
}

#[test]
fn an_unreadable_id_is_null_or_left_out_as_the_revision_has_it() {
    for (revision, id) in [("2024-11-05", Some(&Value::Null)), ("2025-11-25", None)] {
        let sandbox = Sandbox::new();
        let mut client = connect(&sandbox, revision);
        client.send_line("{");
        assert_eq!(client.wait_for(|_| true).get("id"), id, "{revision}");
    }
}

#[test]
fn a_cursor_that_relay_did_not_give_is_refused() {
    let sandbox = Sandbox::new();
    let mut client = connect(&sandbox, "2025-11-25");
    for method in ["tools/list", "prompts/list"] {
        for (cursor, code) in [("x", json!(-32602)), ("", json!(null))] {
            let id = client.start(method, json!({"cursor": cursor}));
            assert_eq!(client.response(id)["error"]["code"], code, "{method} from {cursor}");
        }
    }
}

#[test]
fn a_batch_is_answered_as_one_under_the_revision_that_has_batches() {
    let sandbox = agent::sandbox();
    let (batch, expected) = mixed_batch();
    let mut client = connect(&sandbox, WITH_BATCHES);

    client.send_line(json!([notification("notifications/initialized", json!({}))]));
    client.send_line(&batch);
    assert_eq!(summary(&client.wait_for(|_| true)), expected);

    client.forget_received();
    client.send_line("[]");
    assert_eq!(client.wait_for(|_| true)["error"]["code"], -32600);

    for revision in ["2024-11-05", "2025-06-18", "2025-11-25"] {
        let mut client = connect(&sandbox, revision);
        client.send_line(&batch);
        assert_eq!(client.wait_for(|_| true)["error"]["code"], -32600, "{revision}");
    }
}

#[test]
fn a_cancelled_request_does_not_hold_its_batch_back() {
    let sandbox = agent::sandbox();
    let batch = json!([delegate(2, "signal begun; await never"), request(3, "ping", json!({}))]);
    let cancel = notification("notifications/cancelled", json!({"requestId": 2}));

    let mut client = connect(&sandbox, WITH_BATCHES);
    client.send_line(&batch);
    wait_until("the run has begun", || sandbox.signalled("begun"));
    client.send_line(&cancel);
    assert_eq!(summary(&client.wait_for(|_| true)), json!([[3, null]]));

    std::fs::remove_file(sandbox.home().join("begun")).unwrap();
    let served = Served::start(&sandbox);
    let session = open_session(&served, WITH_BATCHES);
    let headers = [("mcp-session-id", session.as_str())];
    let connection = served.open("POST /mcp", &headers, &batch.to_string());
    wait_until("the run has begun", || sandbox.signalled("begun"));
    assert_eq!(served.send("POST /mcp", &headers, &cancel.to_string()).status, 202);
    assert_eq!(summary(&Answer::read(connection).json()), json!([[3, null]]));
}

fn open_session(served: &Served, revision: &str) -> String {
    session_of(&served.send("POST /mcp", &[], &initialize(revision).to_string()))
}

fn session_of(answer: &Answer) -> String {
    answer.head.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).unwrap().to_owned()
}

#[test]
fn batches_work_over_http_too() {
    let sandbox = agent::sandbox();
    let served = Served::start(&sandbox);
    let (batch, expected) = mixed_batch();
    let post = |session: &str, revision: &str, body: &Value| {
        let headers = [("mcp-session-id", session), ("mcp-protocol-version", revision)];
        served.send("POST /mcp", &headers, &body.to_string())
    };

    let session = open_session(&served, WITH_BATCHES);
    let initialized = json!([notification("notifications/initialized", json!({}))]);
    assert_eq!(post(&session, "", &initialized).status, 202);
    assert_eq!(summary(&post(&session, "", &batch).json()), expected);
    assert_eq!(post("unknown", "", &batch).status, 404);

    let refused = post(&open_session(&served, "2025-06-18"), "2025-06-18", &batch);
    assert_eq!((refused.status, &refused.json()["error"]["code"]), (400, &json!(-32600)));
}

#[test]
fn an_http_client_is_answered_in_a_form_that_it_accepts() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox);
    let open = |accept| {
        served.send("POST /mcp", &[("accept", accept)], &initialize("2025-11-25").to_string())
    };

    for accept in ["", "*/*", "text/*", "Text/Event-Stream", "text/html, */*;q=0.8"] {
        let response = open(accept).events().pop().unwrap_or_else(|| panic!("{accept}"));
        assert_eq!(response["result"]["serverInfo"]["name"], "relay", "{accept}");
    }
    for accept in ["application/json", "application/*", "*/*, text/event-stream;q=0"] {
        let session = session_of(&open(accept));
        let headers = [("accept", accept), ("mcp-session-id", &session)];
        // Half an emoji, as JavaScript writes it.
        let ping = r#"{"jsonrpc":"2.0","id":2,"method":"ping","params":{"_meta":{"a":"\ud83d"}}}"#;
        let answer = served.send("POST /mcp", &headers, ping);
        assert_eq!(answer.json(), json!({"jsonrpc": "2.0", "id": 2, "result": {}}), "{accept}");
        assert!(answer.head.contains("content-type: application/json"));
    }
    assert_eq!(open("text/html").status, 406);
}
