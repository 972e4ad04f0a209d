//! The shapes in which an answer may arrive, and what is not a part of it.

use serde_json::{Value, json};

use crate::support::{HttpServer, Reply, Sandbox};

const RULES: &str = r#"
    rules.message = { when.event.type = "message", text = "{{event.text}}" }
    rules.delta = { when.event.type = "delta", delta = "{{event.content}}" }
    rules.tool = { when.event.type = "tool", tool = "look" }
    rules.end = { when.event.type = "end", done = true }
"#;
const SAFE: [&str; 2] = ["--output-schema", r#"{"type": "object", "required": ["safe"]}"#];

/// The result of a program that prints `output`.
fn result_of(manifest: &str, output: &str) -> Value {
    let sandbox = Sandbox::new();
    let file = sandbox.write(sandbox.tmp().join("output"), output);
    sandbox.fake_cli("agent", &format!("cat '{}'", file.display()));
    let cli = "cli = { program = 'agent', stdin = '{{prompt}}' }";
    sandbox.write_config("providers.d/agent.toml", format!("{cli}\n{manifest}"));
    sandbox.relay(["run", "--json", "--provider", "agent", "hi"]).json()
}

fn framed(framing: &str, output: &str) -> Value {
    result_of(&format!("output = '{framing}'\n{RULES}"), output)
}

fn lines(frames: &[Value]) -> String {
    frames.iter().chain([&json!({ "type": "end" })]).map(|frame| format!("{frame}\n")).collect()
}

fn message(text: &str) -> Value {
    json!({ "type": "message", "text": text })
}

fn delta(content: Value) -> Value {
    json!({ "type": "delta", "content": content })
}

#[track_caller]
fn assert_answer(result: &Value, output: &str) {
    assert!(result["status"] == "success" && result["output"] == output, "{result:#}");
    assert_eq!(result["meta"]["warnings"], json!([]));
}

#[test]
fn a_window_title_does_not_hide_the_last_message() {
    let output = format!("{}\n\x1b]0;demo\x07{}", message("early"), lines(&[message("last")]));
    for framing in ["json", "jsonl", "sse"] {
        assert_answer(&framed(framing, &output), "last");
    }
}

#[test]
fn events_may_come_as_one_array() {
    let events = json!([message("early"), message("last"), { "type": "end" }]);
    for framing in ["json", "jsonl", "sse"] {
        assert_answer(&framed(framing, &format!("{events}")), "last");
        assert_answer(&framed(framing, &format!("[info] starting\n{events:#}\n")), "last");
    }
    assert_answer(&framed("sse", &format!("data: {events}\n\n")), "last");
}

#[test]
fn rules_that_read_an_array_get_it_whole() {
    let array = r#"[{"text":"a"},{"text":"b"}]"#;
    for (rule, output) in [
        ("text = '{{event.[0].text}}'", "a"),
        ("each = 'event', as = 'item', delta = '{{item.text}}'", "ab"),
        ("text = '{{event}}'", array),
    ] {
        for framing in ["json", "jsonl"] {
            let manifest = format!("output = '{framing}'\nrules.all = {{ {rule}, done = true }}");
            assert_answer(&result_of(&manifest, array), output);
        }
    }
}

#[test]
fn a_delta_is_never_raw_json() {
    let parts = [json!([{ "type": "text", "text": "a" }]), json!({ "url": "x" }), json!("b")];
    assert_answer(&framed("jsonl", &lines(&parts.map(delta))), "ab");
}

#[test]
fn reasoning_at_the_start_of_a_reply_is_no_structured_answer() {
    let content = r#"<think>Maybe {"safe": true}?</think>It is not safe."#;
    let end = json!({ "choices": [{ "finish_reason": "stop" }] });
    let letters = content.chars().map(|it| json!({ "choices": [{ "delta": { "content": it } }] }));
    let whole =
        json!({ "choices": [{ "message": { "content": content }, "finish_reason": "stop" }] });
    for reply in [Reply::sse(letters).event(end), Reply::json(200, whole)] {
        let (server, mut sandbox) = (HttpServer::replying([reply]), Sandbox::new());
        sandbox.set_env("LLAMACPP_ENDPOINT", server.url());
        let run = ["run", "--json", "--provider", "llamacpp", "Is it safe?"];

        assert_answer(&sandbox.relay(run).json(), "It is not safe.");
        let result = sandbox.relay(run.iter().chain(&SAFE)).json();
        assert_eq!(result["error"]["code"], "INVALID_OUTPUT", "{result:#}");
        assert_eq!(result["structured_output"], Value::Null);
    }
}

#[test]
fn each_message_of_an_agent_may_start_with_reasoning() {
    let (first, second) =
        (delta(json!("<think>a</think>One")), delta(json!("<think>b</think>Two")));
    assert_answer(
        &framed("jsonl", &lines(&[first, json!({ "type": "tool" }), second])),
        "One\n\nTwo",
    );

    let unclosed = framed("jsonl", &lines(&[message("early"), message("<think>Hm")]));
    assert!(unclosed["error"]["code"] == "INCOMPLETE" && unclosed["output"] == "", "{unclosed:#}");
}

#[test]
fn a_manifest_may_name_other_tags_or_none() {
    let output = "<think>a</think>b";
    assert_answer(&result_of("", output), "b");
    assert_answer(&result_of("reasoning_tags = []", output), output);
    assert_answer(&result_of("reasoning_tags = ['plan']", "<plan>a</plan>b"), "b");
}
