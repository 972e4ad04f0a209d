use serde_json::{Value, json};

use super::saying;
use crate::support::{HttpServer, REPOSITORY, Reply, Run, Sandbox, assert_contains};

fn run(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.relay([&["run", "--json", "hi"], args].concat()).json()
}

#[test]
fn each_layer_patches_the_one_below() {
    let sandbox = Sandbox::new();
    let manifest = saying("{{vars.a}} {{vars.b}} {{vars.c}}");
    let vars = "[vars]\na.default = 'user'\nb.default = 'user'\nc.default = 'user'";
    sandbox.write_config("providers.d/x.toml", manifest + vars);
    let patch = "extends: x\nvars: { b: { default: project }, c: { default: project } }";
    sandbox.write(".relay/providers.d/X.YML", patch);
    sandbox.write("extra/relay.toml", "providers.x.vars.c = 1.10");
    sandbox.relay(["trust", "--yes"]).success();
    let outcome = run(&sandbox, &["--provider", "x", "--config-dir", "extra"]);
    assert_eq!(outcome["output"], "user project 1.10");
    assert_eq!(sandbox.relay(["models", "x", "--json"]).json()[0]["layer"], "project");
}

#[test]
fn a_broken_manifest_fails_only_its_own_callers_and_never_falls_back_on_a_lower_layer() {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("codex", "touch started");
    sandbox
        .write_config("providers.d/codex.toml", "extends = 'codex'\nvar.network.default = 'off'");
    sandbox.write_config("providers.d/x.toml", saying("fine"));
    assert_eq!(run(&sandbox, &["--provider", "x"])["output"], "fine");
    for args in [&["--provider", "codex"][..], &[]] {
        let error = &run(&sandbox, args)["error"];
        assert_eq!(error["code"], "CONFIG_ERROR");
        assert_contains(error["message"].as_str().unwrap(), "codex.toml:2:1: unknown key `var`");
    }
    assert!(!sandbox.exists("started"));
}

#[test]
fn settings_that_cannot_be_read_refuse_every_run() {
    let sandbox = Sandbox::new();
    sandbox.write_config("providers.d/x.toml", saying("ran"));
    assert_eq!(run(&sandbox, &["--provider", "x"])["output"], "ran");
    let missing = run(&sandbox, &["--provider", "x", "--config-dir", "typo"]);
    assert_eq!(missing["error"]["code"], "CONFIG_ERROR");
    for settings in ["allowed_root = ['/nowhere']", "allowed_roots = ['/nowhere'", "format = 2"] {
        sandbox.write_config("relay.toml", settings);
        let error = &run(&sandbox, &["--provider", "x"])["error"];
        assert_eq!(error["code"], "CONFIG_ERROR", "{settings}");
        assert_contains(error["message"].as_str().unwrap(), "relay.toml:1");
    }
}

#[test]
fn a_mistyped_provider_in_the_settings_is_a_warning_to_every_caller() {
    let sandbox = Sandbox::new();
    sandbox.write_config("providers.d/x.toml", saying("ran"));
    sandbox.write_config("relay.toml", "providers.claud.max_concurrency = 1");
    let outcome = run(&sandbox, &["--provider", "x"]);
    assert_eq!(outcome["output"], "ran");
    assert_contains(outcome["meta"]["warnings"].to_string(), "did you mean `claude`?");
}

#[test]
fn the_default_provider_is_the_first_that_is_installed() {
    let sandbox = Sandbox::new();
    sandbox.write_config("providers.d/x.toml", saying("ran"));
    assert_eq!(run(&sandbox, &[])["error"]["code"], "BINARY_NOT_FOUND");
    sandbox.write_config("relay.toml", "default_providers = 'codex, x'");
    assert_eq!(run(&sandbox, &[])["output"], "ran");
}

#[test]
fn the_http_example_runs_with_a_key_from_keys_env() {
    let chunk =
        json!({ "choices": [{ "delta": { "content": "Hello" }, "finish_reason": "stop" }] });
    let server = HttpServer::replying([Reply::sse([chunk])]);
    let mut sandbox = Sandbox::new();
    sandbox.set_env("RELAY_CONFIG_DIR", format!("{REPOSITORY}/examples"));
    sandbox.set_env("GROQ_BASE_URL", server.url());
    assert_eq!(run(&sandbox, &["--model", "groq/m"])["error"]["code"], "PROVIDER_NOT_CONFIGURED");
    sandbox.write_config("keys.env", "\u{feff}export GROQ_API_KEY=\"gsk-123456789\"\r\n");
    assert_eq!(run(&sandbox, &["--model", "groq/m"])["output"], "Hello");
    assert_eq!(server.requests()[0].header("authorization"), Some("Bearer gsk-123456789"));
}

#[test]
fn the_text_example_runs() {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("llm", r#"echo "$* <$(cat)>""#);
    let mut relay = sandbox.relay_command(["run", "--model", "llm/m", "--tools", "read", "hi"]);
    let answer = relay.env("RELAY_CONFIG_DIR", format!("{REPOSITORY}/examples")).run().success();
    assert_eq!(answer.stdout, "prompt --no-log --model=m <hi>\n");
}

#[test]
fn models_says_what_is_ready_and_why_the_rest_is_not() {
    let server = HttpServer::with(|_| Reply::status(404));
    let mut sandbox = Sandbox::new();
    sandbox.set_env("LMSTUDIO_ENDPOINT", server.url());
    let model = "[models]\nm = { context = 128_000, max_output = 8_000, thinking.low = 'l' }";
    sandbox.write_config("providers.d/x.toml", saying("ran") + model);
    sandbox.write_config("providers.d/broken.toml", "cli = 3");
    let listing = sandbox.relay(["models", "--json"]).success().json();
    for (id, problem) in [
        ("x", Value::Null),
        ("lmstudio", Value::Null),
        ("llamacpp", json!("UNAVAILABLE")),
        ("codex", json!("BINARY_NOT_FOUND")),
        ("openai", json!("PROVIDER_NOT_CONFIGURED")),
        ("broken", json!("CONFIG_ERROR")),
    ] {
        let provider = listing.as_array().unwrap().iter().find(|it| it["id"] == id).unwrap();
        assert_eq!(provider["problem"]["code"], problem, "{id}");
        assert_eq!(provider["ready"], problem.is_null(), "{id}");
    }
    let table = "PROVIDER  MODEL  CONTEXT  OUTPUT  THINKING  LAYER  READY\n\
                 x         m      128K     8K      low       user   yes\n";
    assert_eq!(sandbox.relay(["models", "x"]).success().stdout, table);
    assert_contains(sandbox.relay(["models", "claud"]).exits_with(2).stderr, "`claude`?");
}

#[test]
fn an_empty_variable_names_no_layer() {
    Sandbox::new().relay_command(["roles"]).env("RELAY_CONFIG_DIR", "").run().success();
}
