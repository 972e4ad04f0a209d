//! A schema that a CLI or its API would refuse reaches the model as an instruction.

use serde_json::{Value, json};

use crate::rig::Rig;

/// Runs the CLI with the schema, and tells whether the model's API was given it as a schema.
fn is_sent_natively(target: &str, schema: &Value, answer: &Value) -> bool {
    let (rig, task, schema) = (Rig::new(), format!("MOCK:SAY {answer}"), schema.to_string());
    let result = rig.relay(["run", "--json", "--model", target, "--output-schema", &schema, &task]);
    assert_eq!(result.json()["structured_output"], *answer, "{result:?}");

    // Within the text of a message, its quotes are escaped.
    let (turn, quoted) = (rig.turns_with("MOCK:SAY")[0].to_string(), json!(schema).to_string());
    let is_instructed = turn.contains(quoted.trim_matches('"'));
    let is_native = turn.contains(r#""legs":{"#);
    assert_ne!(is_native, is_instructed, "{turn}");
    is_native
}

fn object(legs: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": { "legs": legs }, "required": required, "additionalProperties": false })
}

fn assert_native(target: &str, of_optional: bool, of_unknown_keyword: bool) {
    let (count, answer) = (json!({ "type": "integer" }), json!({ "legs": 2 }));
    let noted = json!({ "type": "integer", "x-unit": "legs" });
    let list = json!({ "type": "array", "items": object(count.clone(), &["legs"]) });
    for (schema, answer, is_native) in [
        (object(count.clone(), &["legs"]), &answer, true),
        (object(count, &[]), &answer, of_optional),
        (object(noted, &["legs"]), &answer, of_unknown_keyword),
        (list, &json!([answer]), false),
    ] {
        assert_eq!(is_sent_natively(target, &schema, answer), is_native, "{schema}");
    }
}

#[test]
fn codex_is_given_only_a_schema_that_can_be_strict() {
    assert_native("codex/gpt-6-luna", false, false);
}

#[test]
fn claude_is_given_only_an_object_with_keywords_that_it_knows() {
    assert_native("claude/claude-opus-5-5", true, false);
}

#[test]
fn grok_is_given_only_an_object() {
    assert_native("grok/grok-4.5", true, true);
}
