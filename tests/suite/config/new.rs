use serde_json::json;

use crate::support::{HttpServer, REPOSITORY, Reply, Run, Sandbox, assert_contains};

#[test]
fn every_kind_of_new_file_lints_clean_and_finds_its_schema() {
    let sandbox = Sandbox::new();
    let suggested = regex::Regex::new(r"(?m)^# ([\w.-]+ = .*|\[\w+\])$").unwrap();
    for args in [
        &["My-CLI.2"][..],
        &["api", "--http"],
        &["speaker", "--acp"],
        &["vendor", "--extends", "_openai-chat"],
        &["other", "--extends", "OpenRouter"],
        &["codex", "--extends", "codex"],
        &["local", "--cli", "--project"],
    ] {
        let path = sandbox.relay([&["new", "provider"], args].concat()).success().stdout;
        let path = sandbox.path(path.trim());
        let text = sandbox.read(&path);
        let schema = text.lines().next().unwrap().strip_prefix("#:schema ").unwrap();
        assert!(path.with_file_name(schema).exists());
        let lint = || sandbox.relay_command(["lint", "--deny-warnings"]).arg(&path).run().success();
        assert_contains(lint().stdout, "Checked 1 provider");
        // What it suggests in comments must be right too.
        sandbox.write(&path, suggested.replace_all(&text, "$1").as_bytes());
        lint();
    }
    assert!(sandbox.exists(".relay/providers.d/local.toml"));
}

#[test]
fn the_new_http_files_work_once_they_have_an_address() {
    let server = HttpServer::replying([
        Reply::json(
            200,
            json!({ "choices": [{ "message": { "content": "Hi" }, "finish_reason": "stop" }] }),
        ),
        Reply::sse([
            json!({ "choices": [{ "delta": { "content": "Hi" }, "finish_reason": "stop" }] }),
        ]),
    ]);
    let mut sandbox = Sandbox::new();
    for (id, start) in [("a", "--http"), ("b", "--extends=_openai-chat")] {
        sandbox.relay(["new", "provider", id, start]).success();
        sandbox.set_env(format!("{}_BASE_URL", id.to_uppercase()), server.url());
        assert_eq!(
            sandbox.relay(["run", "--provider", id, "--model", "m", "hi"]).success().stdout,
            "Hi\n"
        );
    }
}

#[test]
fn nothing_is_overwritten_or_shadowed_by_accident() {
    let sandbox = Sandbox::new();
    sandbox.write_config("providers.d/Mine.yaml", "extends: codex");
    for (args, cause) in [
        (&["mine", "--extends", "codex"][..], "Mine.yaml exists already"),
        (&["claude"], "--extends claude"),
        (&["../x"], "letters, digits"),
        (&["x", "--extends", "openai-chat"], "did you mean `_openai-chat`?"),
    ] {
        let refused = sandbox.relay([&["new", "provider"], args].concat()).exits_with(2);
        assert_contains(refused.stderr, cause);
    }
    assert_eq!(std::fs::read_dir(sandbox.config_dir().join("providers.d")).unwrap().count(), 1);

    for (name, is_taken) in [("reviewer", true), ("auditor", false)] {
        let said = sandbox.relay(["new", "role", name]).success().stderr;
        assert_eq!(said.contains("is also named"), is_taken, "{said}");
    }
}

#[test]
fn the_settings_in_the_docs_are_valid_and_none_is_left_out() {
    let sandbox = Sandbox::new();
    let page = sandbox.read(format!("{REPOSITORY}/docs/reference/configuration.md"));
    let example = page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    sandbox.write_config("relay.toml", example);
    sandbox.relay(["lint", "--deny-warnings"]).success();

    let schema = sandbox.relay(["schema", "settings"]).success().json();
    for (key, setting) in schema["properties"].as_object().unwrap() {
        assert_contains(&page, &format!("| `{key}"));
        for inner in setting["properties"].as_object().into_iter().flat_map(|it| it.keys()) {
            assert_contains(&page, &format!("| `{key}.{inner}`"));
        }
    }
}
