//! A route from the real Codex to the real Claude Code.

use serde_json::json;

use super::attempt;
use crate::rig::Rig;

/// Only Codex asks for a `gpt` model, so only Codex is refused.
const RATE_LIMIT: &str = "MOCK:REFUSE gpt 429";

fn rig_with_route() -> Rig {
    let rig = Rig::new();
    rig.write_config("relay.toml", "[routes]\neither = [\"codex\", \"claude\"]");
    rig
}

#[test]
fn a_rate_limit_falls_through() {
    let rig = rig_with_route();

    let result = attempt(&rig, &["--model", "either"], RATE_LIMIT);

    assert_eq!(result["status"], "success", "{result:#}");
    assert_eq!(result["meta"]["provider"], "claude");
    assert_eq!(result["meta"]["attempts"][0]["provider"], "codex");
    assert_eq!(result["meta"]["attempts"][0]["error"]["code"], "RATE_LIMITED");
}

#[test]
fn a_rate_limit_after_a_write_does_not() {
    let rig = rig_with_route();

    let result = attempt(&rig, &["--model", "either"], &format!("MOCK:WRITE a.txt\n{RATE_LIMIT}"));

    assert_eq!(result["error"]["code"], "RATE_LIMITED", "{result:#}");
    assert_eq!(result["meta"]["provider"], "codex");
    assert_eq!(result["files_changed"], json!(["a.txt"]));
    assert!(rig.requests().iter().all(|request| request["path"] == "/v1/responses"));
}
