//! What each released relay stored opens whole in this one.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    HOST_FILES, HttpServer, McpClient, RELEASES, Reply, Run, Sandbox, assert_contains,
};

fn upgraded() -> impl Iterator<Item = Sandbox> {
    RELEASES.iter().map(|release| {
        let sandbox = Sandbox::new();
        sandbox.upgrade_from(release);
        sandbox
    })
}

fn id(sandbox: &Sandbox, run: &str) -> String {
    sandbox.read(sandbox.root().join("ids").join(run))
}

/// Fields may have been added since, at any depth.
#[track_caller]
fn assert_kept(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            for (key, then) in then {
                let now = now.get(key).unwrap_or_else(|| panic!("{place} has lost `{key}`"));
                assert_kept(then, now, &format!("{place}.{key}"));
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (index, (then, now)) in then.iter().zip(now).enumerate() {
                assert_kept(then, now, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

#[test]
fn runs_logs_and_recordings_read_as_the_release_printed_them() {
    for sandbox in upgraded() {
        let files: Vec<_> = sandbox.root().join("printed").read_dir().unwrap().collect();
        assert!(files.len() > 20);
        for file in files.into_iter().map(Result::unwrap) {
            let command = file.file_name().into_string().unwrap();
            let then = serde_json::from_str(&sandbox.read(file.path())).unwrap();
            assert_kept(&then, &sandbox.relay(command.split(' ')).success().json(), &command);
        }
    }
}

#[test]
fn logs_decode_again() {
    for sandbox in upgraded() {
        for (run, code, output) in [
            ("succeeded", 0, "Hello"),
            ("claude", 0, "From Claude Code."),
            ("http", 0, "Over HTTP."),
            ("fell-back", 0, "From the second target."),
            ("failed", 1, "Half"),
            ("interrupted", 1, "So far"),
        ] {
            let replayed = sandbox.relay(["runs", "replay", &id(&sandbox, run), "--json"]);
            assert_eq!(replayed.exits_with(code).json()["output"], output, "{run}");
        }
    }
}

#[test]
fn runs_go_on_in_their_sessions_and_events_are_added_to() {
    for sandbox in upgraded() {
        let events = sandbox.state_dir().join("events.jsonl");
        let earlier_events = sandbox.read(&events);
        for (run, session) in [("resumed", "first"), ("interrupted", "interrupted")] {
            let resumed = sandbox.relay(["run", "--resume", &id(&sandbox, run), r#"say "$*""#]);
            assert_contains(resumed.success().stdout, &format!("--resume={session}"));
        }

        let mut more = sandbox.relay_command(["run", "--json", "--resume"]);
        let more = more.args([&id(&sandbox, "resumed"), "say More; spend 1 2"]).run();
        assert_eq!(more.success().json()["meta"]["usage"]["cost_usd"], 1.5);
        let events = sandbox.read(&events);
        assert_eq!(events.strip_prefix(&earlier_events).unwrap().matches("finished").count(), 3);
    }
}

#[test]
fn a_target_is_still_cooling_down() {
    for sandbox in upgraded() {
        let outcome = sandbox.relay(["run", "--json", "-m", "thrifty", "say Hi"]).success().json();
        let first = &outcome["meta"]["attempts"][0];
        assert_eq!(json!([first["provider"], first["status"]]), json!(["broke", "skipped"]));
    }
}

#[test]
fn a_kept_patch_and_the_copy_of_a_killed_relay_outlive_pruning_and_apply() {
    for sandbox in upgraded() {
        assert_eq!(sandbox.leftover_copies(), 1);
        sandbox.relay(["runs", "prune", "--older-than", "0s"]).success();

        for run in ["patch", "left-copy"] {
            sandbox.relay(["runs", "apply", &id(&sandbox, run)]).success();
        }

        let files = ["kept.txt", "binary", "rescued.txt"].map(|file| sandbox.read(file));
        assert_eq!(files, ["one\ntwo\n", "\0\x01", "saved\n"]);
        assert_eq!(sandbox.leftover_copies(), 0);
    }
}

#[test]
fn a_recording_replays_and_its_export_checks() {
    for sandbox in upgraded() {
        let mut client = McpClient::spawn(&mut sandbox.relay_command(["replay", "greeting"]));
        client.initialize("2025-11-25");
        assert_eq!(client.call("greet", json!({}))["content"][0]["text"], "hello");

        for (greeting, code) in [("hello", 0), ("goodbye", 1)] {
            let mut check = sandbox.relay_command(["check", "../home/greeting.json", "--"]);
            check.arg("greeter").env("GREETING", greeting).run().exits_with(code);
        }
    }
}

#[test]
fn a_project_is_trusted_until_it_changes() {
    for sandbox in upgraded() {
        assert_eq!(sandbox.relay(["run", "-m", "ours", "quiet"]).success().stdout.trim(), "QUIET");

        sandbox.write(".relay/relay.toml", "");
        sandbox.relay(["run", "-p", "local", "quiet"]).exits_with(2);
    }
}

#[test]
fn manifests_pass_their_own_tests_and_settings_keys_and_roles_hold() {
    for sandbox in upgraded() {
        let linted = sandbox.relay(["lint"]).success();
        assert_contains(linted.stdout + &linted.stderr, " 0 errors");

        assert_eq!(sandbox.relay(["run", "say $FLAVOUR"]).success().stdout.trim(), "plain");
        assert_contains(sandbox.relay(["roles", "judge"]).success().stdout, "Be brief.");
        let judged = sandbox.relay(["run", "--json", "--role", "judge", "say Perhaps"]);
        assert_eq!(judged.exits_with(1).json()["structured_output"], json!({"fair": false}));

        let server = HttpServer::replying([Reply::chat("Hi", "finished")]);
        let mut run = sandbox.relay_command(["run", "-m", "gateway/small", "Hello"]);
        assert_eq!(run.env("GATEWAY_URL", server.url()).run().success().stdout.trim(), "Hi");
        assert_eq!(server.requests()[0].header("authorization"), Some("Bearer not-a-real-key"));
    }
}

#[test]
fn uninstalling_removes_what_the_release_made_and_no_more() {
    for sandbox in upgraded() {
        for (host, _) in HOST_FILES {
            let report = sandbox.relay(["uninstall", host, "--json"]).success().json();
            assert_eq!(report["action"], "removed", "{host}");
        }

        for made in [".claude.json", ".codex", ".config/opencode", ".pi"] {
            assert!(!sandbox.home().join(made).exists(), "{made}");
        }
        let settings = sandbox.read(sandbox.home().join(".gemini/settings.json"));
        assert_eq!(settings, "{\"theme\": \"dark\"}\n");
        assert_eq!(fs::read_dir(sandbox.state_dir().join("installs")).unwrap().count(), 0);
    }
}
