//! Real clients call their own tools through relay, on each family of APIs.

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{Run, Served, assert_contains};

const SIGNATURE: &str = "c2lnbmVkIGJ5IHRoZSBtb2Nr";

/// A model of each API, and the end of the path that it is asked at.
const FAMILIES: [(&str, &str); 5] = [
    ("lmstudio/signed", "/chat/completions"),
    ("anthropic/signed", "/messages"),
    ("google/signed", "alt=sse"),
    ("ollama/signed", "/api/chat"),
    ("openai/gpt-5.5-pro-signed", "/responses"),
];

fn rig() -> Rig {
    let mut rig = Rig::new();
    let url = rig.model_url().to_owned();
    for name in ["OLLAMA_HOST", "OPENAI_BASE_URL"] {
        rig.set_env(name, &url);
    }
    for name in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"] {
        rig.set_env(name, "dummy");
    }
    rig
}

fn last_body(rig: &Rig, path: &str) -> String {
    let is_there = |request: &Value| request["path"].as_str().unwrap().ends_with(path);
    rig.requests().into_iter().rfind(is_there).unwrap()["body"].to_string()
}

/// Has a client read a file and then edit it. `edit` gives the arguments for a path.
fn edits_through_each_family(rig: &Rig, edit: fn(&str) -> Value, client: impl Fn(&str, &str)) {
    for (model, path) in FAMILIES {
        let file = rig.write("notes.txt", "the old words\n");
        let name = file.to_str().unwrap();
        let read = json!({ "path": name, "filePath": name });
        client(model, &format!("MOCK:CALL read {read}\nMOCK:CALL edit {}\n", edit(name)));
        assert_eq!(rig.read("notes.txt"), "the new words\n", "{model}");

        let last = last_body(rig, path);
        assert_contains(&last, "the old words");
        assert_eq!(last.matches(SIGNATURE).count(), 2, "{model}: {last}");
        assert!(!last.contains("__relay") && !last.contains("you do not have these tools"));
    }
}

fn pi_edit(path: &str) -> Value {
    json!({ "path": path, "edits": [{ "oldText": "old", "newText": "new" }] })
}

fn run_pi(rig: &Rig, model: &str, task: &str) {
    assert_eq!(rig.command("pi", ["-p", "--model", model, task]).run().success().stdout, "Done.\n");
}

#[test]
fn pi_pointed_at_relay_serve_edits_a_file() {
    let rig = rig();
    let served = Served::start(&rig);
    let gateway = json!({
        "baseUrl": format!("http://{}/v1", served.address), "api": "openai-completions",
        "apiKey": Served::TOKEN, "models": FAMILIES.map(|(id, _)| json!({ "id": id })),
    });
    rig.write_home(".pi/agent/models.json", json!({ "providers": { "gw": gateway } }).to_string());
    edits_through_each_family(&rig, pi_edit, |model, task| {
        run_pi(&rig, &format!("gw/{model}"), task)
    });
}

#[test]
fn pi_edits_a_file_on_relays_own_providers() {
    let rig = rig();
    rig.relay(["install", "pi"]).success();
    edits_through_each_family(&rig, pi_edit, |model, task| {
        run_pi(&rig, &format!("relay-{model}"), task);
    });
    let sent: Value = serde_json::from_str(&last_body(&rig, "/messages")).unwrap();
    assert_contains(sent["tools"][0]["description"].to_string(), "file");
}

#[test]
fn the_openai_sdk_runs_a_tool_loop_streamed_and_not() {
    let rig = rig();
    let served = Served::start(&rig);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/openai_tools.py");
    rig.python(&served).arg(script).args(FAMILIES.map(|(model, _)| model)).run().success();
    for (model, path) in FAMILIES {
        let last = last_body(&rig, path);
        assert!(last.contains("sum=3") && last.contains("sum=7"), "{model}: {last}");
        assert_eq!(last.matches(SIGNATURE).count(), 2, "{model}: {last}");
    }
}

#[test]
fn the_manuals_settings_point_pi_at_relay_serve() {
    let mut rig = rig();
    let served = Served::start(&rig);
    let (_, rest) =
        include_str!("../../docs/reference/tool-calls.md").split_once("```json\n").unwrap();
    let (settings, _) = rest.split_once("```").unwrap();
    rig.write_home(".pi/agent/models.json", settings.replace("127.0.0.1:7341", &served.address));
    let (_, rest) = rest.split_once("```toml\n").unwrap();
    rig.write_config("relay.toml", rest.split_once("```").unwrap().0);
    rig.set_env("RELAY_TOKEN", Served::TOKEN);
    let write = r#"MOCK:CALL write {"path": "new.txt", "content": "made"}"#;
    run_pi(&rig, "gateway/coder", &format!("MOCK:REFUSE claude 401\n{write}"));
    assert_eq!(rig.read("new.txt"), "made");
    assert_contains(served.process.stderr_so_far(), "model=coder");
}

mod full {
    use super::*;

    #[test]
    fn oh_my_pi_writes_a_file_on_relays_own_provider() {
        let rig = rig();
        rig.relay(["install", "omp"]).success();
        rig.write_config("providers.d/anthropic.toml", "extends = 'anthropic'\nmodels.signed = {}");
        let task = r#"MOCK:CALL write {"path": "new.txt", "content": "made", "i": "a test"}"#;
        let omp = Rig::install_dir().join("omp/node_modules/.bin/omp");
        rig.command(omp, ["-p", "--model", "relay-anthropic/signed", task]).run().success();
        assert_eq!(rig.read("new.txt"), "made");
        assert_contains(last_body(&rig, "/messages"), SIGNATURE);
    }

    #[test]
    fn opencode_pointed_at_relay_serve_edits_a_file() {
        let rig = rig();
        let served = Served::start(&rig);
        let gateway = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": { "baseURL": format!("http://{}/v1", served.address), "apiKey": Served::TOKEN },
            // opencode has no `edit` for a model whose name holds `gpt`.
            "models": { "responses": {} },
        });
        let mut settings = json!({ "autoupdate": false, "enabled_providers": ["gw"], "provider": { "gw": gateway } });
        for (model, _) in &FAMILIES[..4] {
            settings["provider"]["gw"]["models"][model] = json!({});
        }
        rig.write_home(".config/opencode/opencode.json", settings.to_string());
        rig.write_config("relay.toml", format!("routes.responses = ['{}']", FAMILIES[4].0));
        let edit = |path: &str| json!({ "filePath": path, "oldString": "old", "newString": "new" });
        edits_through_each_family(&rig, edit, |model, task| {
            let model = if model.contains("gpt") { "responses" } else { model };
            let arguments = ["run", "--title", "t", "--model", &format!("gw/{model}")];
            assert_contains(
                rig.command("opencode", arguments).run_with_stdin(task).success().stdout,
                "Done.",
            );
        });
    }
}
