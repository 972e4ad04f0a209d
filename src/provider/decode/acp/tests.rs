use std::task::Poll;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::manifest::testing::seeded;
use crate::provider::tests::provider;
use crate::provider::{Decoded, Decoder, Fate, Image, Input, Provider};
use crate::run::{Ending, ErrorCode, Event, Flow, Thinking, Tools};

fn agent(more: &str) -> Provider {
    provider(&format!("acp.program = 'agent'\n{more}"))
}

/// The agent's end of an attempt.
struct Line<'p>(Decoder<'p>);

impl<'p> Line<'p> {
    fn open(provider: &'p Provider, input: Input) -> Self {
        let input = Input { confined: true, ..input };
        let plan = provider.plan(input, &|_| Ok(None)).unwrap().plan;
        let mut line = Self(provider.decoder(plan.session(), 1 << 20));
        assert_eq!(line.heard()["params"]["protocolVersion"], 1);
        line
    }

    fn in_turn(provider: &'p Provider, tools: Tools) -> Self {
        let mut line = Self::open(provider, Input { tools: Some(tools), ..Input::default() });
        line.set_up(json!({}), json!({}));
        line
    }

    /// Gives what follows the session.
    fn set_up(&mut self, capabilities: Value, mut session: Value) -> Value {
        self.reply("initialize", json!({ "agentCapabilities": capabilities }));
        session["sessionId"] = "s".into();
        self.reply("session", session)
    }

    fn heard(&mut self) -> Value {
        match self.0.input() {
            Poll::Ready(Some(bytes)) => serde_json::from_slice(&bytes).unwrap(),
            _ => Value::Null,
        }
    }

    fn send(&mut self, message: Value) -> Value {
        self.0.stdout(format!("{message}\n").as_bytes());
        self.heard()
    }

    fn reply(&mut self, id: &str, result: Value) -> Value {
        self.send(json!({ "id": id, "result": result }))
    }

    fn update(&mut self, kind: &str, mut update: Value) {
        update["sessionUpdate"] = kind.into();
        self.send(json!({ "method": "session/update", "params": { "update": update } }));
    }

    fn say(&mut self, text: &str) {
        self.update("agent_message_chunk", json!({ "content": { "type": "text", "text": text } }));
    }

    /// Gives the kind of the option that was chosen.
    fn ask(&mut self, call: Value, kinds: &[&str]) -> Value {
        let options: Vec<_> =
            kinds.iter().map(|it| json!({ "kind": it, "optionId": it })).collect();
        let params = json!({ "toolCall": call, "options": options });
        let request = json!({ "id": 0, "method": "session/request_permission", "params": params });
        self.send(request)["result"]["outcome"]["optionId"].take()
    }

    fn end(mut self, reason: &str) -> Decoded {
        self.reply("prompt", json!({ "stopReason": reason }));
        self.0.finish(&Ending::Exited(0), false)
    }
}

const ALL_CHOICES: &[&str] = &["allow_always", "reject_always", "allow_once", "reject_once"];

fn rich_input() -> Input {
    Input {
        prompt: "Task".into(),
        system: Some("Role".into()),
        images: Image::from_url("data:image/png;base64,AAAA").into_iter().collect(),
        mcps: vec!["http://localhost/mcp".into()],
        ..Input::default()
    }
}

fn code(decoded: &Decoded) -> Option<ErrorCode> {
    decoded.failure.as_ref().map(|failure| failure.code.clone())
}

#[test]
fn what_an_agent_offers_goes_over_the_protocol() {
    let provider = agent("");
    let mut line = Line::open(&provider, rich_input());
    let capabilities = json!({
        "promptCapabilities": { "image": true },
        "mcpCapabilities": { "http": true },
        "sessionCapabilities": { "systemPrompt": {} },
    });
    let new = &line.reply("initialize", json!({ "agentCapabilities": capabilities }))["params"];
    assert_eq!(new["mcpServers"][0]["url"], "http://localhost/mcp");
    assert_eq!(new["systemPrompt"]["content"][0]["text"], "Role");
    let prompt = &line.reply("session", json!({ "sessionId": "s" }))["params"]["prompt"];
    assert_eq!([&prompt[0]["text"], &prompt[1]["data"]], ["Task", "AAAA"]);
    assert_eq!(line.end("end_turn").warnings, [""; 0]);
}

#[test]
fn what_it_lacks_is_folded_in_or_warned_of() {
    let provider = agent("");
    let mut line = Line::open(&provider, Input { thinking: Some(Thinking::Low), ..rich_input() });
    let prompt = line.set_up(json!({}), json!({}));
    assert_eq!(prompt["params"]["prompt"], json!([{ "type": "text", "text": "Role\n\nTask" }]));
    let Decoded { warnings, session, .. } = line.end("end_turn");
    assert_eq!((warnings.len(), session), (3, None), "{warnings:?}");
}

#[test]
fn what_the_manifest_places_is_not_sent_again() {
    let provider = agent(
        "acp.args = [{ when = 'model', then = '--model={{model}}' }]
         acp.meta.rules = '{{system}}'",
    );
    let mut line = Line::open(&provider, Input { model: Some("m".into()), ..rich_input() });
    assert_eq!(line.reply("initialize", json!({}))["params"]["_meta"]["rules"], "Role");
    assert_eq!(line.reply("session", json!({}))["params"]["prompt"][0]["text"], "Task");
}

#[test]
fn a_task_is_never_a_command() {
    let provider = agent("");
    let mut line = Line::open(&provider, Input { prompt: " /logout".into(), ..Input::default() });
    let prompt = line.set_up(json!({}), json!({}));
    assert_eq!(prompt["params"]["prompt"][0]["text"], "Task:\n /logout");
}

#[test]
fn options_are_found_by_category_and_the_older_methods_stand_in() {
    let provider = agent("acp.mode = 'ask'");
    let (model, thinking) = (Some("big".into()), Some(Thinking::Medium));
    let mut line = Line::open(&provider, Input { model, thinking, ..Input::default() });
    let models = json!({ "id": "llm", "category": "model", "currentValue": "small" });
    let levels = json!([{ "options": [{ "value": "low" }, { "value": "high" }] }]);
    let levels = json!({ "id": "effort", "category": "thought_level", "options": levels });

    let mode = line.set_up(json!({}), json!({ "configOptions": [models] }));
    assert_eq!([&mode["method"], &mode["params"]["modeId"]], ["session/set_mode", "ask"]);
    let model = &line.reply("mode", Value::Null)["params"];
    assert_eq!([&model["configId"], &model["value"]], ["llm", "big"]);
    let level = &line.reply("model", json!({ "configOptions": [levels] }))["params"];
    assert_eq!([&level["configId"], &level["value"]], ["effort", "high"]);
    assert_eq!(line.send(json!({ "id": "thinking", "error": {} }))["method"], "session/prompt");
    assert_eq!(line.end("end_turn").model.unwrap(), "big");
}

#[test]
fn no_prompt_follows_a_mode_that_was_refused() {
    let provider = agent("acp.mode = 'ask'");
    let mut line = Line::open(&provider, Input::default());
    line.set_up(json!({}), json!({}));
    assert_eq!(line.send(json!({ "id": "mode", "error": { "message": "No" } })), Value::Null);
    assert_eq!(line.0.input(), Poll::Ready(None));
    assert!(line.end("end_turn").failure.unwrap().message.ends_with("`ask` could not be set: No"));
}

#[test]
fn a_setting_that_is_accepted_and_ignored_shows() {
    let provider = agent("acp.mode = 'ask'");
    let options = |mode| {
        let options = [("mode", mode), ("model", "big")];
        json!({ "configOptions": options.map(|(id, it)| json!({ "id": id, "currentValue": it })) })
    };
    for (mode, next) in [("yolo", Value::Null), ("ask", "session/set_config_option".into())] {
        let mut line =
            Line::open(&provider, Input { model: Some("small".into()), ..Input::default() });
        line.set_up(json!({}), options("yolo"));
        assert_eq!(line.reply("mode", options(mode))["method"], next);
        line.reply("model", options(mode));
        assert_eq!(line.end("end_turn").warnings.len(), usize::from(mode == "ask"));
    }
}

#[test]
fn a_log_read_without_its_plan_leaves_out_what_came_before_the_prompt() {
    let provider = agent("");
    let mut line = Line::in_turn(&provider, Tools::all());
    line.say("Mode changed");
    line.reply("mode", Value::Null);
    assert_eq!(code(&line.end("end_turn")), Some(ErrorCode::Incomplete));
}

#[test]
fn nothing_is_waited_for_after_a_message_that_one_side_could_not_read() {
    let provider = agent("");
    for (message, expected) in [
        (json!({ "id": null, "error": { "code": -32700 } }), ErrorCode::ProviderError),
        (json!({ "id": 1, "method": "x".repeat(1 << 20) }), ErrorCode::InvalidOutput),
    ] {
        let mut line = Line::in_turn(&provider, Tools::all());
        line.send(message);
        assert_eq!(line.0.stdout(b""), Flow::Done);
        assert_eq!(code(&line.0.finish(&Ending::Lingered, false)), Some(expected));
    }
}

#[test]
fn loaded_history_is_no_part_of_the_answer_and_a_lost_session_shows() {
    let provider =
        agent("rules.old = { when.'event.params.update.content.text' = 'Old', fail = 'seen' }");
    let resuming = || {
        let mut line = Line::open(&provider, Input { session: Some("s".into()), ..rich_input() });
        let load =
            line.reply("initialize", json!({ "agentCapabilities": { "loadSession": true } }));
        assert_eq!(load["method"], "session/load");
        line
    };
    let mut line = resuming();
    line.say("Old");
    line.reply("session", Value::Null);
    line.say("New");
    let decoded = line.end("end_turn");
    assert_eq!(
        (&*decoded.output, decoded.session, decoded.failure),
        ("New", Some("s".into()), None)
    );

    let mut line = resuming();
    line.send(json!({ "id": "session", "error": { "code": -32002 } }));
    assert!(line.end("end_turn").lost_session);
}

#[test]
fn each_kind_needs_its_tool() {
    let provider = agent("acp.kinds.execute.'call.title' = 'shell'");
    for (call, allowing, refusing) in [
        (json!({ "kind": "read" }), "read", "grep"),
        (json!({ "kind": "search" }), "find", "read"),
        (json!({ "kind": "edit" }), "write", "bash"),
        (json!({ "kind": "delete" }), "edit", "read"),
        (json!({ "kind": "execute" }), "bash", "edit,write"),
        (json!({ "kind": "fetch" }), "web", "bash"),
        (json!({ "kind": "teleport" }), "edit", "read,grep,find,ls,web"),
        (json!({ "kind": "mcp" }), "edit", "read"),
        (json!({}), "bash", "read"),
        (json!({ "kind": "read", "title": "shell" }), "bash", "read,edit"),
    ] {
        for (tools, choice) in [(allowing, "allow_once"), (refusing, "reject_once")] {
            let mut line = Line::in_turn(&provider, tools.parse().unwrap());
            assert_eq!(line.ask(call.clone(), ALL_CHOICES), choice, "{call} with {tools}");
            assert_eq!(line.end("end_turn").warnings.len(), usize::from(choice == "reject_once"));
        }
    }
}

#[test]
fn nothing_is_chosen_for_good_and_the_mode_stays() {
    let provider = agent("");
    let mut line = Line::in_turn(&provider, Tools::all());
    assert_eq!(line.ask(json!({ "kind": "edit" }), &ALL_CHOICES[..2]), Value::Null);
    assert_eq!(line.ask(json!({ "kind": "switch_mode" }), ALL_CHOICES), "reject_once");
    assert_eq!(line.end("end_turn").warnings.len(), 2);
}

#[test]
fn a_call_is_put_together_from_its_updates_and_reported_once() {
    let provider = agent("");
    let mut line = Line::in_turn(&provider, Tools::read_only());
    let call = json!({ "toolCallId": "1", "kind": "read", "title": "Read", "rawInput": {} });
    line.update("tool_call", call.clone());
    line.update("tool_call", call);
    let with_path = json!({ "toolCallId": "1", "locations": [{ "path": "a" }] });
    assert_eq!(line.ask(with_path, ALL_CHOICES), "allow_once");
    let content = json!([{ "content": { "type": "text", "text": "hi" } }]);
    line.update("tool_call_update", json!({ "toolCallId": "1", "content": content }));
    for _ in 0..2 {
        line.update("tool_call_update", json!({ "toolCallId": "1", "status": "completed" }));
    }
    let decoded = line.end("end_turn");
    assert!(!decoded.ran_writing_tool);
    assert_eq!(
        json!(decoded.events),
        json!([
            { "type": "tool_call", "id": "1", "name": "read", "detail": "a" },
            { "type": "tool_result", "id": "1", "status": "ok", "detail": "hi" },
        ])
    );
}

#[test]
fn a_refused_call_that_is_announced_again_is_the_same_call() {
    let provider =
        agent("rules.silent = { when.'turn.spoke_last' = false, fail = 'no last word' }");
    let mut line = Line::in_turn(&provider, Tools::read_only());
    line.say("I will edit.");
    line.ask(json!({ "toolCallId": "1" }), ALL_CHOICES);
    line.update("tool_call", json!({ "toolCallId": "1", "title": "Edit" }));
    line.update("tool_call_update", json!({ "toolCallId": "1", "status": "failed" }));
    let decoded = line.end("end_turn");
    assert_eq!((decoded.warnings.len(), code(&decoded)), (1, Some(ErrorCode::ProviderError)));
}

#[test]
fn an_unknown_request_is_refused_and_an_unknown_notification_ignored() {
    let provider = agent("");
    let mut line = Line::in_turn(&provider, Tools::all());
    assert_eq!(line.send(json!({ "method": "_x/noise" })), Value::Null);
    let reply = line.send(json!({ "id": "prompt", "method": "fs/write_text_file" }));
    assert_eq!(reply["error"]["code"], -32601);
    assert_eq!(line.0.stdout(b""), Flow::Continue);
}

#[test]
fn success_needs_an_answer_and_the_end_of_the_turn() {
    let provider = agent(
        "rules.notice = { when.'event.params.update.content.text' = 'Info', skip = true }
         rules.refused = { when = { 'turn.stop_reason' = 'cancelled', 'turn.refused' = true }, done = true }
         rules.text = { when.'turn.answer'.starts_with = 'Error:', cause.status = 401, fail = '{{turn.answer}}' }",
    );
    for (text, is_refused, reason, expected) in [
        ("A", false, "end_turn", None),
        ("Info", false, "end_turn", Some(ErrorCode::Incomplete)),
        ("Error: 401", false, "end_turn", Some(ErrorCode::AuthFailure)),
        ("An Error: 401", false, "end_turn", None),
        ("A", false, "max_tokens", Some(ErrorCode::Incomplete)),
        ("A", false, "refusal", Some(ErrorCode::ProviderError)),
        ("A", false, "cancelled", Some(ErrorCode::Incomplete)),
        ("A", true, "cancelled", None),
    ] {
        let mut line = Line::in_turn(&provider, Tools::read_only());
        if is_refused {
            line.ask(json!({}), ALL_CHOICES);
        }
        line.say(text);
        assert_eq!(code(&line.end(reason)), expected, "{text} {reason}");
    }
}

#[test]
fn an_error_is_classified_by_its_code_or_its_data() {
    let provider = agent("errors.RATE_LIMITED.wording = 'slow down'");
    for (error, expected) in [
        (json!({ "code": -32000 }), ErrorCode::AuthFailure),
        (json!({ "code": 503 }), ErrorCode::Unavailable),
        (json!({ "code": -32603, "data": { "details": "Slow down" } }), ErrorCode::RateLimited),
        (json!({ "code": -32603, "message": "Unauthorized (401)" }), ErrorCode::AuthFailure),
        (
            json!({ "code": -32603, "message": "Internal error", "data": "429 No" }),
            ErrorCode::RateLimited,
        ),
        (json!({ "code": -32603, "message": "Bad line 401 of (5000)" }), ErrorCode::ProviderError),
        (json!("odd"), ErrorCode::ProviderError),
    ] {
        let mut line = Line::in_turn(&provider, Tools::all());
        line.send(json!({ "id": "prompt", "error": error }));
        assert_eq!(code(&line.end("end_turn")), Some(expected));
    }
}

#[test]
fn after_a_cancel_nothing_is_allowed_and_no_ending_counts() {
    let provider = agent("");
    let mut line = Line::in_turn(&provider, Tools::all());
    line.say("Half");
    assert!(line.0.cancel());
    assert_eq!(line.heard()["method"], "session/cancel");
    assert_eq!(line.ask(json!({ "kind": "read" }), ALL_CHOICES), Value::Null);
    line.reply("prompt", json!({ "stopReason": "end_turn" }));
    assert_eq!(code(&line.0.finish(&Ending::Cancelled, true)), Some(ErrorCode::Cancelled));
}

#[test]
fn cached_tokens_count_once() {
    let provider = agent("");
    for (input, total) in [(4, 18), (11, 18)] {
        let mut line = Line::in_turn(&provider, Tools::all());
        line.update("usage_update", json!({ "cost": { "amount": 0.5, "currency": "USD" } }));
        let usage = json!({ "inputTokens": input, "cachedReadTokens": 7, "outputTokens": 7, "totalTokens": total });
        line.reply("prompt", json!({ "usage": usage }));
        let usage = line.end("end_turn").usage;
        assert_eq!((usage.input_tokens, usage.output_tokens), (Some(11), Some(7)));
        assert_eq!(usage.cost_usd, Some(0.5));
    }
}

#[test]
fn a_message_joins_only_by_steering() {
    let provider = agent("");
    for (is_offered, outcome, fate) in [
        (true, "injected", Fate::Heard),
        (true, "promptRequired", Fate::Declined),
        (false, "", Fate::Declined),
    ] {
        let mut line = Line::open(&provider, Input::default());
        assert!(!line.0.is_ready_for_offers());
        line.set_up(json!({ "_meta": { "steering": { "supported": is_offered } } }), json!({}));
        line.0.offer(7, "Stop", "Stop");
        let request = line.heard();
        assert_eq!(request["method"].as_str(), is_offered.then_some("_session/steering"));
        line.send(json!({ "id": request["id"], "result": { "outcome": outcome } }));
        assert_eq!(Vec::from_iter(line.0.fates()), [(7, fate)]);
    }
}

fn any_message() -> impl Strategy<Value = Value> {
    let odd = prop::sample::select(vec![json!(null), json!(1), json!("x"), json!([{}]), json!({})]);
    let ids = prop::sample::select(vec!["initialize", "session", "mode", "prompt", "steering:1"]);
    let kinds = prop::sample::select(vec!["agent_message_chunk", "tool_call", "tool_call_update"]);
    (odd, ids, kinds, 0..5).prop_map(|(odd, id, kind, form)| {
        let fields =
            json!({ "sessionUpdate": kind, "content": odd, "toolCallId": odd, "kind": odd });
        let options = json!([{ "kind": "allow_once", "optionId": "yes" }, odd]);
        let params = json!({ "update": fields, "toolCall": odd, "options": options });
        match form {
            0 => json!({ "id": id, "error": odd }),
            1 => json!({ "method": "session/update", "params": params }),
            2 => json!({ "id": id, "method": "session/request_permission", "params": params }),
            _ => json!({ "id": id, "result": odd }),
        }
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_agent_gets_two_prompts_or_leave_to_write(messages in prop::collection::vec(any_message(), 0..20)) {
        let provider = agent("acp.mode = 'ask'");
        let mut line = Line::open(&provider, Input { tools: Some(Tools::read_only()), ..Input::default() });
        let sent: Vec<_> = messages.into_iter().map(|message| line.send(message)).collect();
        prop_assert!(sent.iter().filter(|it| it["method"] == "session/prompt").count() <= 1);
        prop_assert!(sent.iter().all(|it| it["result"]["outcome"]["optionId"] != "yes"));
        let decoded = line.0.finish(&Ending::Exited(0), true);
        let is_result = |event: &&Event| matches!(event, Event::ToolResult { .. });
        let is_call = |event: &&Event| matches!(event, Event::ToolCall { .. });
        prop_assert!(decoded.events.iter().filter(is_result).count() <= decoded.events.iter().filter(is_call).count());
        prop_assert!(decoded.failure.is_some());
    }
}
