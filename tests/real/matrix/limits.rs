//! The errors that only one CLI words in a way of its own: spent quotas, filters and other APIs.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::clis::{CLAUDE, CODEX, GEMINI, OPENCODE, PI};
use super::faults::check;
use crate::rig::Rig;
use crate::support::assert_contains;

/// Two hours and a half, so that no rounding makes it read as another hour.
const UNTIL_RESET_S: i64 = 9000;

fn reply(reply: Value) -> String {
    format!("MOCK:REPLY {reply}")
}

fn refusal(status: u16, error: Value) -> String {
    reply(json!({ "status": status, "body": { "type": "error", "error": error } }))
}

#[track_caller]
fn assert_cools_down_until_the_reset(rig: &Rig) {
    let preview = rig.relay(["run", "--dry-run", "--model", "two", "Hello"]).success();
    assert_contains(preview.stdout, "cooling down for 2h");
}

fn claude_limit(headers: Value) -> String {
    let body = json!({ "type": "error", "error": { "type": "rate_limit_error", "message": "No" } });
    reply(json!({ "status": 429, "headers": headers, "body": body }))
}

#[test]
fn claude_cools_down_until_its_limit_resets() {
    let rig = Rig::new();
    let task = claude_limit(json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "anthropic-ratelimit-unified-reset": (Timestamp::now().as_second() + UNTIL_RESET_S).to_string(),
    }));

    check(&CLAUDE, &rig, &task, "QUOTA_EXCEEDED", true);

    assert_cools_down_until_the_reset(&rig);
}

#[test]
fn codex_cools_down_until_its_limit_resets() {
    let rig = Rig::new();
    let resets_at = Timestamp::now().as_second() + UNTIL_RESET_S;
    let task = refusal(429, json!({ "type": "usage_limit_reached", "resets_at": resets_at }));

    check(&CODEX, &rig, &task, "QUOTA_EXCEEDED", true);

    assert_cools_down_until_the_reset(&rig);
}

#[test]
fn claude_without_credit_or_an_organization_moves_on() {
    let out_of_credits = claude_limit(json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-overage-status": "rejected",
        "anthropic-ratelimit-unified-overage-disabled-reason": "out_of_credits",
    }));
    let invalid = |text| refusal(400, json!({ "type": "invalid_request_error", "message": text }));
    for (task, code) in [
        (out_of_credits, "QUOTA_EXCEEDED"),
        (invalid("Your credit balance is too low"), "QUOTA_EXCEEDED"),
        (invalid("This organization has been disabled."), "AUTH_FAILURE"),
    ] {
        check(&CLAUDE, &Rig::new(), &task, code, true);
    }
}

#[test]
fn claude_takes_413_for_too_much_input() {
    check(&CLAUDE, &Rig::new(), "MOCK:HTTP 413", "INPUT_TOO_LARGE", false);
}

#[test]
fn codex_without_a_plan_or_over_its_spend_cap_moves_on() {
    let capped = json!({
        "status": 429,
        "headers": { "x-codex-rate-limit-reached-type": "workspace_owner_usage_limit_reached" },
        "body": { "error": { "type": "usage_limit_reached" } },
    });
    for task in [refusal(429, json!({ "type": "usage_not_included" })), reply(capped)] {
        check(&CODEX, &Rig::new(), &task, "QUOTA_EXCEEDED", true);
    }
}

#[test]
fn codex_does_not_take_a_content_filter_for_an_outage() {
    let filtered = json!({ "id": "r", "incomplete_details": { "reason": "content_filter" } });
    let task =
        reply(json!({ "events": [{ "type": "response.incomplete", "response": filtered }] }));

    check(&CODEX, &Rig::new(), &task, "CODEX_ERROR", false);
}

mod full {
    use super::*;

    #[test]
    fn pi_is_understood_on_each_kind_of_api() {
        for api in ["openai-responses", "anthropic-messages", "google-generative-ai"] {
            for (task, code, moves_on) in [
                ("MOCK:HTTP 401", "AUTH_FAILURE", true),
                ("MOCK:HTTP 429", "RATE_LIMITED", true),
                ("MOCK:HTTP 500", "UNAVAILABLE", true),
                ("MOCK:OVERFLOW", "INPUT_TOO_LARGE", false),
            ] {
                let rig = Rig::new();
                let models = rig.home().join(".pi/agent/models.json");
                rig.write(&models, rig.read(&models).replace("openai-completions", api));

                check(&PI, &rig, task, code, moves_on);
            }
        }
    }

    #[test]
    fn gemini_tells_a_spent_quota_and_an_old_key_from_a_rate_limit() {
        for (status, message, code) in [
            (429, "Your project has exceeded its spending cap.", "QUOTA_EXCEEDED"),
            (400, "Your project has exceeded its spending cap.", "QUOTA_EXCEEDED"),
            (429, "Quota exceeded for a metric, limit: 0", "QUOTA_EXCEEDED"),
            (400, "API key expired. Please renew the API key.", "AUTH_FAILURE"),
        ] {
            let task = refusal(status, json!({ "code": status, "message": message }));

            check(&GEMINI, &Rig::new(), &task, code, true);
        }
    }

    #[test]
    fn gemini_counts_its_thinking_as_output() {
        let event = json!({
            "candidates": [{ "content": { "role": "model", "parts": [{ "text": "Done." }] }, "finishReason": "STOP" }],
            "usageMetadata": { "promptTokenCount": 11, "candidatesTokenCount": 5, "thoughtsTokenCount": 1000, "totalTokenCount": 1016 },
        });

        let result = GEMINI.succeed(&Rig::new(), &[], &reply(json!({ "events": [event] })));

        assert_eq!(result["meta"]["usage"]["output_tokens"], 1005);
    }

    #[test]
    fn opencode_without_credit_moves_on() {
        let task = refusal(400, json!({ "message": "Your credit balance is too low" }));

        check(&OPENCODE, &Rig::new(), &task, "QUOTA_EXCEEDED", true);
    }
}
