//! A key is masked in whichever field it turns up.

use serde_json::json;

use crate::support::{Finished, Run, Sandbox, agent, assert_contains, column, wait_until};

const KEY: &str = "sk-or-very-secret";
/// The same in JSON, where it is a key only once it has been parsed.
const ESCAPED: &str = r"\u0073k-or-very-secret";

fn sandbox() -> Sandbox {
    let mut sandbox = agent::sandbox();
    sandbox.set_env("OPENROUTER_API_KEY", KEY);
    sandbox.git_init();
    sandbox
}

/// Looks at what was printed, and at all that relay stores but the user's own files.
#[track_caller]
fn assert_masked(sandbox: &Sandbox, finished: &Finished) {
    assert!(!format!("{finished:?}").contains(KEY), "{finished:?}");
    let verbatim = ["patches", "changes", "snapshots"].map(|name| sandbox.state_dir().join(name));
    for entry in walkdir::WalkDir::new(sandbox.state_dir()) {
        let path = entry.unwrap().into_path();
        if path.is_file() && !verbatim.iter().any(|folder| path.starts_with(folder)) {
            let bytes = std::fs::read(&path).unwrap();
            assert!(!String::from_utf8_lossy(&bytes).contains(KEY), "{path:?}");
        }
    }
}

#[test]
fn in_a_changed_files_name() {
    let task = "echo > a-$OPENROUTER_API_KEY";
    for isolation in ["none", "worktree", "patch"] {
        let sandbox = sandbox();
        let run = sandbox.relay(["run", "--json", "-p", "agent", "--isolation", isolation, task]);
        assert_masked(&sandbox, &run);
        assert_eq!(run.success().json()["files_changed"], json!(["a-***"]));
        assert_eq!(sandbox.exists(format!("a-{KEY}")), isolation != "patch");
    }
}

#[test]
fn in_what_applying_a_patch_prints() {
    let sandbox = sandbox();
    let task = "echo theirs > $OPENROUTER_API_KEY";
    sandbox.relay(["run", "-p", "agent", "--isolation", "patch", task]).success();
    let mine = sandbox.write(KEY, "mine\n");
    let clash = sandbox.relay(["runs", "apply", "last"]).exits_with(1);
    assert_masked(&sandbox, &clash);
    assert_contains(clash.stderr, "others in ***");

    std::fs::remove_file(mine).unwrap();
    assert_eq!(sandbox.relay(["runs", "apply", "last"]).success().stdout, "***\n");
    assert_eq!(sandbox.read(KEY), "theirs\n");
}

#[test]
fn in_a_model_a_schema_a_session_and_a_structured_answer() {
    let sandbox = sandbox();
    let answer = format!(r#"{{"{ESCAPED}": ["{ESCAPED}"]}}"#);
    let session = format!(r#"{{"session":"{ESCAPED}"}}"#);
    agent::set_script(&sandbox, &format!("printf '%s\\n' '{session}'; say '{answer}'"));
    let schema = json!({ "type": "object", "title": KEY }).to_string();

    let args = ["run", "--json", "-p", "agent", "-m", KEY, "--output-schema", &schema, "hi"];
    let run = sandbox.relay(args).success();
    assert_masked(&sandbox, &run);
    assert_eq!(run.json()["structured_output"], json!({ "***": ["***"] }));
    assert_eq!(run.json()["meta"]["model"], "***");
    let replay = sandbox.relay(["runs", "replay", "last", "--json"]).success();
    assert_eq!(replay.json()["session"], "***");
}

#[test]
fn in_a_label_and_in_the_progress_of_a_batch() {
    let sandbox = sandbox();
    let tasks = json!({ "tasks": [{ "task": "say hi", "provider": "agent", "task_label": KEY }] });
    sandbox.write("../batch.json", tasks.to_string());
    assert_masked(&sandbox, &sandbox.relay(["parallel", "../batch.json"]).success());
    let reply = sandbox.relay(["parallel", "--json", "../batch.json"]).success().json();
    assert_eq!(reply["items"][0]["task_label"], "***");
}

#[test]
fn a_providers_name_that_stands_in_for_a_key_is_not_masked() {
    let mut sandbox = sandbox();
    sandbox.set_env("OPENROUTER_API_KEY", "my-server");
    sandbox.write_config("providers.d/my-server.toml", "extends = 'agent'");
    sandbox.relay(["run", "-m", "my-server/m", "say one"]).success();

    let resumed = sandbox.relay(["run", "--json", "--resume", "last", "say two"]).success().json();

    assert_eq!(resumed["meta"]["provider"], "my-server");
}

#[test]
fn in_all_that_a_detached_run_or_batch_stores() {
    let sandbox = sandbox();
    sandbox.write("AGENTS.md", KEY);
    sandbox.write_config("roles/keyed.md", format!("Use {KEY}."));
    let task = format!(
        "model {KEY}; session {KEY}; think {KEY}; tool {KEY} {KEY} {KEY}; result_error {KEY} {KEY}
         say sk-or-very; say -secret; tool b bash {KEY}; await go; message {KEY}"
    );
    let flags = ["--detach", "--role=keyed", "--context", KEY, "--model", KEY];
    let started = agent::command(&sandbox, &task).args(flags).run().success();
    wait_until("its activity is stored", || {
        agent::last_run(&sandbox)["meta"]["activity"].to_string().contains("bash ***")
    });
    assert_masked(&sandbox, &started);
    sandbox.signal("go");
    assert_masked(&sandbox, &agent::wait(&sandbox, "last").success());
    let spec = sandbox.relay(["runs", "show", "--spec"]).success();
    assert_contains(&spec.stdout, "Use ***.");
    assert_masked(&sandbox, &spec);

    let tasks = json!([{ "provider": "agent", "task": task, "task_label": KEY }, { "task": KEY, "role": KEY }]);
    let mut batch = sandbox.relay_command(["parallel", "--detach", "--json", "-"]);
    let started = batch.run_with_stdin(json!({ "tasks": tasks }).to_string()).success();
    let ended = agent::wait(&sandbox, started.json()["run_id"].as_str().unwrap()).exits_with(1);
    assert_eq!(column(&ended.json(), "/output"), json!(["***", ""]));
    assert_masked(&sandbox, &started);
    assert_masked(&sandbox, &ended);
}
