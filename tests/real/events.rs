//! What the bundled manifests make of each real CLI's model, tool calls and usage so far.

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::Run;

/// Runs the task, and has `relay lint` hold what the CLI printed against `expect`.
#[track_caller]
fn check(rig: &Rig, (id, model): (&str, &str), options: &[&str], task: &str, expect: Value) {
    rig.relay_command(["run", "--provider", id, "--model", model])
        .args(options)
        .run_with_stdin(task)
        .success();
    let log = rig.relay(["runs", "logs", "--json", "last"]).success().json();
    let stdout = log["stdout"].as_str().unwrap();
    let given = json!({ "task": "hi" });
    let mut tests = json!({ "whole": { "given": given, "reply": stdout, "expect": expect } });

    // These two count tokens only at the end.
    if !["codex", "gemini"].contains(&id) {
        let before_answer = stdout.lines().take_while(|line| !line.contains("Done."));
        let reply = Vec::from_iter(before_answer).join("\n");
        let calls = expect["tool_calls"].as_array().unwrap().len();
        let expect = json!({ "error": "INCOMPLETE", "usage": { "output_tokens": 7 * calls } });
        tests["cut-off"] = json!({ "given": given, "reply": reply, "expect": expect });
    }
    let manifest = json!({ "extends": id, "tests": tests }).to_string();
    let file = rig.write_config("providers.d/replayed.yaml", manifest);
    rig.relay_command(["lint"]).arg(file).run().success();
}

fn reports_its_work(id: &str, model: &str) {
    let rig = Rig::new();
    rig.write("present", "text");
    let named = if ["codex", "opencode"].contains(&id) { json!(false) } else { json!(model) };
    let output = if id == "grok" { r"exit: 0\ntext" } else { "text" };
    let failed = if id == "gemini" { "ok" } else { "failed" };
    let expect = json!({
        "model": named,
        "tool_calls": [{ "status": "ok", "result": output }, { "status": failed }],
        "usage": { "input_tokens": 33, "output_tokens": 21 },
    });
    check(&rig, (id, model), &[], "MOCK:SHELL cat present\nMOCK:SHELL cat absent", expect);

    // Codex prints nothing for a call that its sandbox refuses.
    if id != "codex" {
        let expect = json!({ "tool_calls": [{ "status": "denied" }] });
        check(&rig, (id, model), &["--tools", "read"], "MOCK:SHELL touch a", expect);
    }
}

#[test]
fn claude() {
    reports_its_work("claude", "claude-opus-5-5");
}

#[test]
fn codex() {
    reports_its_work("codex", "gpt-6.2-sol");
}

#[test]
fn grok() {
    reports_its_work("grok", "grok-4.5");
}

#[test]
fn pi() {
    reports_its_work("pi", "mock/mock-model");
}

mod full {
    use super::reports_its_work;

    #[test]
    fn gemini() {
        reports_its_work("gemini", "gemini-3.8-flash");
    }

    #[test]
    fn opencode() {
        reports_its_work("opencode", "mock/mock-model");
    }
}
