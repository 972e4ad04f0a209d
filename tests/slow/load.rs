//! More calls than a server has descriptors, and a client that stops reading.

use serde_json::json;

use crate::support::{Answer, McpClient, RELAY, Sandbox, Served, agent, wait_until};

#[test]
fn three_hundred_calls_fit_in_256_descriptors_and_the_next_is_busy() {
    const CALLS: usize = 300;
    const AT_ONCE: usize = 16;
    let sandbox = agent::sandbox();
    sandbox.git_init();
    sandbox.write_config("relay.toml", format!("limits.queued_runs = {}", CALLS - AT_ONCE));
    let script = r#"ulimit -n 256 && exec "$0" mcp"#;
    let mut client = McpClient::spawn(&mut sandbox.command("sh", ["-c", script, RELAY]));
    client.initialize("2025-11-25");
    let task = "write made; signal up; await first; say done";
    let isolated = json!({ "provider": "agent", "task": task, "isolation": "worktree" });
    let first = client.start_call("delegate", isolated);
    sandbox.await_signal("up");

    let plain = json!({ "provider": "agent", "task": "await go; say done", "tools": ["read"] });
    let mut calls: Vec<_> =
        (0..CALLS).map(|_| client.start_call("delegate", plain.clone())).collect();
    let refused = client.wait_for(|message| message["result"]["isError"] == true);
    assert_eq!(refused["result"]["structuredContent"]["error"]["code"], "BUSY", "{refused:#}");
    calls.retain(|call| refused["id"] != *call);
    wait_until("the limit is reached", || agent::starts(&sandbox) == AT_ONCE);
    let running = sandbox.relay(["runs", "list", "--json", "--status=running", "-n", "999"]);
    assert_eq!(running.json()["runs"].as_array().unwrap().len(), CALLS);

    sandbox.signal("first");
    let applied = client.result(first)["structuredContent"].take();
    assert!(applied["status"] == "success" && sandbox.exists("made"), "{applied:#}");
    sandbox.signal("go");
    for call in calls {
        let result = client.result(call)["structuredContent"].take();
        assert_eq!(result["output"], "done", "{result:#}");
        assert!(!result["meta"]["warnings"].to_string().contains("recorded"), "{result:#}");
    }
}

/// Streams `count` numbered words of `width` digits to a client that reads on only after the run.
fn read_late(count: usize, width: usize) -> (Vec<usize>, Answer) {
    let sandbox = Sandbox::new();
    agent::install(&sandbox);
    let program = format!(
        r#"BEGIN {{ for (n = 0; n < {count}; n++) printf "{{\"text\": \"%0{width}d \"}}\n", n }}"#
    );
    agent::set_script(&sandbox, &format!("awk '{program}'"));
    let served = Served::start(&sandbox);
    let messages = json!([{ "role": "user", "content": "Count" }]);
    let request = json!({ "model": "agent", "stream": true, "messages": messages });
    let stream = served.open("POST /v1/chat/completions", &[], &request.to_string());
    stream.peek(&mut [0]).unwrap();
    wait_until("the run has ended", || {
        let ended = sandbox.relay(["runs", "list", "--json", "--status=running"]).json();
        ended["runs"] == json!([])
    });

    let answer = Answer::read(stream);
    let events = answer.events();
    let text: String =
        events.iter().filter_map(|it| it["choices"][0]["delta"]["content"].as_str()).collect();
    (text.split_whitespace().map(|word| word.parse().unwrap()).collect(), answer)
}

#[test]
fn a_client_that_pauses_gets_every_word_once() {
    let (words, answer) = read_late(500_000, 6);
    assert!(words.into_iter().eq(0..500_000));
    assert!(answer.body.contains(r#""finish_reason":"stop""#) && answer.body.contains("[DONE]"));
}

#[test]
fn a_client_that_falls_too_far_behind_gets_an_error_and_no_hole() {
    let (words, answer) = read_late(15_000, 4000);
    assert!(words.len() < 15_000 && words.iter().copied().eq(0..words.len()));
    assert!(answer.events().pop().unwrap()["error"].is_object());
    assert!(!answer.body.contains(r#""finish_reason":"stop""#));
}
