//! The bundled HTTP providers, each against a mock of its API.

use serde_json::{Value, json};

use crate::support::{ClosedPort, HttpServer, Reply, Run, Sandbox, Served, assert_contains};

const KEY: &str = "sk-0123456789abcdef";
/// The eight bytes that start a PNG, and the same in base64.
const IMAGE: (&[u8], &str) = (b"\x89PNG\r\n\x1a\n", "iVBORw0KGgo=");

struct Backend {
    target: &'static str,
    address_variable: &'static str,
    key_variable: &'static str,
    key_header: &'static str,
    path: &'static str,
    /// Where the request holds the thinking level.
    thinking: &'static str,
    /// Streams this text and usage of 9 and 2 tokens, then ends well or at the output limit.
    reply: fn(&str, bool) -> Reply,
}

fn backends() -> [Backend; 7] {
    let chat = |target, address_variable, key_variable, path, thinking| Backend {
        target,
        address_variable,
        key_variable,
        key_header: "authorization",
        path,
        thinking,
        reply: |text, whole| Reply::chat(text, if whole { "stop" } else { "length" }),
    };
    let (bare, v1) = ("/chat/completions", "/v1/chat/completions");
    [
        chat("openai/m", "OPENAI_BASE_URL", "OPENAI_API_KEY", bare, "/reasoning_effort"),
        chat(
            "openrouter/a/m",
            "OPENROUTER_BASE_URL",
            "OPENROUTER_API_KEY",
            bare,
            "/reasoning/effort",
        ),
        chat("lmstudio/m", "LMSTUDIO_ENDPOINT", "LMSTUDIO_API_KEY", v1, "/reasoning_effort"),
        chat(
            "llamacpp/m",
            "LLAMACPP_ENDPOINT",
            "LLAMA_API_KEY",
            v1,
            "/chat_template_kwargs/reasoning_effort",
        ),
        Backend {
            reply: ollama,
            ..chat("ollama/m:8b", "OLLAMA_HOST", "OLLAMA_API_KEY", "/api/chat", "/think")
        },
        Backend {
            target: "anthropic/claude-opus-5-5",
            address_variable: "ANTHROPIC_BASE_URL",
            key_variable: "ANTHROPIC_API_KEY",
            key_header: "x-api-key",
            path: "/v1/messages",
            thinking: "/output_config/effort",
            reply: anthropic,
        },
        Backend {
            target: "google/m?x",
            address_variable: "GOOGLE_GEMINI_BASE_URL",
            key_variable: "GEMINI_API_KEY",
            key_header: "x-goog-api-key",
            path: "/v1beta/models/m%3Fx:streamGenerateContent?alt=sse",
            thinking: "/generationConfig/thinkingConfig/thinkingLevel",
            reply: google,
        },
    ]
}

fn backend(prefix: &str) -> Backend {
    backends().into_iter().find(|backend| backend.target.starts_with(prefix)).unwrap()
}

fn ollama(text: &str, whole: bool) -> Reply {
    let reason = if whole { "stop" } else { "length" };
    let end =
        json!({ "done": true, "done_reason": reason, "prompt_eval_count": 9, "eval_count": 2 });
    Reply::status(200).send(format!("{}\n{end}\n", json!({ "message": { "content": text } })))
}

fn anthropic(text: &str, whole: bool) -> Reply {
    let reason = if whole { "end_turn" } else { "max_tokens" };
    Reply::sse([
        json!({ "type": "message_start", "message": { "usage": { "input_tokens": 9, "output_tokens": 1 } } }),
        json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": text } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 2 } }),
        json!({ "type": "message_stop" }),
    ])
}

fn google(text: &str, whole: bool) -> Reply {
    let reason = if whole { "STOP" } else { "MAX_TOKENS" };
    Reply::sse([json!({
        "candidates": [{ "content": { "parts": [{ "text": text }] }, "finishReason": reason }],
        "usageMetadata": { "promptTokenCount": 9, "candidatesTokenCount": 2 },
    })])
}

impl Backend {
    fn run(&self, address: &str, key: &str) -> Value {
        let sandbox = Sandbox::new();
        sandbox.write("a.png", IMAGE.0);
        let args = ["run", "--json", "--thinking", "high", "--image", "a.png", "--model"];
        let mut command = sandbox.relay_command(args.into_iter().chain([self.target, "Look."]));
        command.env(self.address_variable, address).env(self.key_variable, key).run().json()
    }

    fn is_local(&self) -> bool {
        !self.address_variable.ends_with("_BASE_URL")
    }
}

#[test]
fn each_sends_its_key_an_image_and_a_level_and_reads_the_answer_and_usage() {
    for backend in backends() {
        let server = HttpServer::replying([(backend.reply)("Hello", true)]);
        let outcome = backend.run(&format!("{}/", server.url()), KEY);
        assert_eq!(
            (&outcome["status"], &outcome["output"]),
            (&json!("success"), &json!("Hello")),
            "{outcome}"
        );
        let usage = &outcome["meta"]["usage"];
        assert_eq!([&usage["input_tokens"], &usage["output_tokens"]], [9, 2]);
        assert_ne!(usage["cost_source"], "reported");
        assert_eq!(outcome["meta"]["warnings"], json!([]));

        let request = &server.requests()[0];
        assert_eq!(request.path, backend.path);
        assert_contains(request.header(backend.key_header).unwrap(), KEY);
        assert_contains(&request.body, IMAGE.1);
        assert_eq!(
            request.json().pointer(backend.thinking).unwrap().to_string().to_lowercase(),
            r#""high""#
        );
    }
}

#[test]
fn an_answer_that_stops_at_the_output_limit_is_kept_but_is_no_success() {
    for backend in backends() {
        let server = HttpServer::replying([(backend.reply)("Hel", false)]);
        let outcome = backend.run(&server.url(), KEY);
        assert_eq!(
            (&outcome["error"]["code"], &outcome["output"]),
            (&json!("INCOMPLETE"), &json!("Hel")),
            "{outcome}"
        );
        assert_eq!(outcome["meta"]["cut_short"], true);
    }
}

#[test]
fn a_refused_key_is_named_by_its_variable_and_never_shown() {
    for backend in backends() {
        let refusal = Reply::json(401, json!({ "error": { "message": format!("Bad key {KEY}") } }));
        let outcome = backend.run(&HttpServer::replying([refusal]).url(), KEY);
        assert_eq!(outcome["error"]["code"], "AUTH_FAILURE", "{outcome}");
        assert_contains(outcome["error"]["hint"].to_string(), backend.key_variable);
        assert!(!outcome.to_string().contains(KEY), "{outcome}");
    }
}

#[test]
fn with_nothing_set_up_the_error_says_what_to_set() {
    let port = ClosedPort::reserve();
    for backend in backends() {
        let error = &backend.run(&port.url(), "")["error"];
        let (code, variable) = match backend.is_local() {
            true => ("UNAVAILABLE", backend.address_variable),
            false => ("PROVIDER_NOT_CONFIGURED", backend.key_variable),
        };
        assert_eq!(error["code"], code, "{error}");
        assert_contains(error["hint"].to_string(), variable);
    }
}

#[test]
fn a_local_address_may_end_in_v1() {
    for backend in backends().into_iter().filter(Backend::is_local) {
        let server = HttpServer::replying([(backend.reply)("Hello", true)]);
        for ending in ["/v1", "/v1/"] {
            backend.run(&(server.url() + ending), "");
        }
        let requests = server.requests();
        assert_eq!(
            requests.iter().map(|request| &*request.path).collect::<Vec<_>>(),
            [backend.path; 2]
        );
        assert_eq!(requests[0].header(backend.key_header), None);
    }
}

#[test]
fn the_vendor_in_the_docs_works_also_without_native_schemas() {
    let docs = include_str!("../../docs/reference/http-backends.md");
    let manifest = docs.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let unset = docs.split('`').find(|code| code.starts_with("unset = ")).unwrap();
    let server = HttpServer::replying([Reply::chat("7", "stop")]);
    let mut sandbox = Sandbox::new();
    sandbox.set_env("GROQ_BASE_URL", server.url());
    sandbox.set_env("GROQ_API_KEY", KEY);
    sandbox.write_config("providers.d/groq.toml", format!("{manifest}{unset}"));
    sandbox.write("schema.json", r#"{"type": "integer"}"#);

    let args = ["run", "--json", "--model", "groq/m", "--output-schema", "schema.json", "Count."];
    assert_eq!(sandbox.relay(args).success().json()["structured_output"], 7);
    let body = server.requests()[0].json();
    assert_eq!(body.get("response_format"), None);
    assert_contains(body["messages"][0]["content"].as_str().unwrap(), r#"{"type":"integer"}"#);
}

#[test]
fn the_makers_own_variables_give_the_key_too() {
    for (target, key_variable, header) in [
        ("google/", "GOOGLE_API_KEY", "x-goog-api-key"),
        ("lmstudio/", "LM_API_TOKEN", "authorization"),
        ("anthropic/", "ANTHROPIC_AUTH_TOKEN", "authorization"),
    ] {
        let backend = Backend { key_variable, ..backend(target) };
        let server = HttpServer::replying([(backend.reply)("Hello", true)]);
        assert_eq!(backend.run(&server.url(), KEY)["output"], "Hello", "{target}");
        assert_contains(server.requests()[0].header(header).unwrap(), KEY);
    }
}

#[test]
fn a_delay_in_the_body_of_an_error_decides_whether_to_wait() {
    for (delay, requests) in [("0.01s", 3), ("34s", 1)] {
        let error = json!({ "code": 429, "message": "Wait", "details": [{ "retryDelay": delay }] });
        let server = HttpServer::replying([Reply::json(429, json!({ "error": error }))]);
        assert_eq!(backend("google/").run(&server.url(), KEY)["error"]["code"], "RATE_LIMITED");
        assert_eq!(server.requests().len(), requests, "{delay}");
    }
}

#[test]
fn what_a_served_model_cannot_take_is_asked_in_words_or_named_in_a_warning() {
    let server = HttpServer::replying([anthropic(r#"{"a":1}"#, true)]);
    let mut sandbox = Sandbox::new();
    sandbox.set_env("ANTHROPIC_BASE_URL", server.url());
    sandbox.set_env("ANTHROPIC_API_KEY", KEY);
    let answer = Served::start(&sandbox).chat(&json!({
        "model": "anthropic/claude-opus-5-5",
        "messages": [{ "role": "user", "content": "hi" }],
        "response_format": { "type": "json_object" },
        "temperature": 0.5,
        "stop": "END",
    }));

    let (reply, sent) = (answer.json(), server.requests()[0].json());
    assert_eq!(reply["choices"][0]["message"]["content"], r#"{"a":1}"#, "{reply:#}");
    assert_contains(reply["relay"]["warnings"].to_string(), r#"ignored: temperature"]"#);
    assert_eq!((sent.get("output_config"), &sent["stop_sequences"]), (None, &json!(["END"])));
    assert_contains(sent["messages"].to_string(), "JSON Schema");
}

#[test]
fn a_manifest_can_add_a_finish_reason_of_its_own() {
    let server = HttpServer::replying([Reply::chat("Hello", "all_said")]);
    let mut sandbox = Sandbox::new();
    sandbox.set_env("LLAMACPP_ENDPOINT", server.url());
    let run = || sandbox.relay(["run", "--json", "--provider", "llamacpp", "hi"]).json();
    assert_contains(run()["error"]["message"].to_string(), "all_said");

    let patch = "extends = 'llamacpp'\nrules.stop.when.choice.finish_reason = 'all_said'";
    sandbox.write_config("providers.d/llamacpp.toml", patch);
    assert_eq!(run()["status"], "success");
}
