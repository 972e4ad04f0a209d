//! `relay runs`, and the state folder behind it.

use std::fs;
use std::os::unix::process::CommandExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::agent::{self, last_run};
use crate::support::{
    Finished, HttpServer, RELAY, Reply, Run, Sandbox, assert_contains, is_alive, wait_until,
};

fn listed(sandbox: &Sandbox) -> Vec<Value> {
    let list = sandbox.relay(["runs", "list", "--json", "--limit=100"]).success().json();
    list["runs"].as_array().unwrap().clone()
}

#[test]
fn an_empty_history_says_so_and_creates_nothing() {
    let sandbox = Sandbox::new();
    assert_contains(sandbox.relay(["runs", "list"]).success().stderr, "no runs yet");
    sandbox.relay(["runs", "prune"]).success();
    for command in ["show", "logs", "cancel", "replay"] {
        let stderr = sandbox.relay(["runs", command, "last"]).exits_with(2).stderr;
        assert_contains(&stderr, "RUN_NOT_FOUND");
        assert_contains(&stderr, "relay runs list");
    }
    assert!(!sandbox.state_dir().exists());
}

#[test]
fn runs_are_listed_newest_first_with_totals_by_provider() {
    let sandbox = agent::sandbox();
    sandbox.fake_provider("plain", "echo hi");
    agent::command(&sandbox, "say one; usage input=10 cost=0.25").run().success();
    sandbox.relay(["run", "--provider=plain", "two \x1b[2J"]).success();
    agent::command(&sandbox, "usage input=5 cost=0.5; exit 1").run().exits_with(1);

    let list = sandbox.relay(["runs", "list", "--json"]).success().json();
    let statuses: Vec<_> = (0..3).map(|index| &list["runs"][index]["status"]).collect();
    assert_eq!(statuses, ["error", "success", "success"]);
    let usage = json!({ "input_tokens": 15, "output_tokens": null, "cost_usd": 0.75, "cost_source": "reported" });
    assert_eq!(list["totals"]["agent"], json!({ "runs": 2, "usage": usage }));
    assert_eq!(list["totals"]["plain"]["runs"], 1);

    let table = sandbox.relay(["runs", "list"]).success().stdout;
    assert_contains(&table, "$0.7500");
    assert_contains(&table, r"two \u{1b}[2J");
}

#[test]
fn show_gives_the_result_again_by_any_prefix() {
    let sandbox = agent::sandbox();
    let result = agent::command(&sandbox, "write new; say hello").run().success().json();
    let prefix = &result["run_id"].as_str().unwrap()[..4];

    let shown = sandbox.relay(["runs", "show", prefix, "--json"]).success().json();
    for (key, value) in result.as_object().unwrap() {
        assert_eq!(&shown[key], value, "{key}");
    }
    let text = sandbox.relay(["runs", "show", prefix]).success().stdout;
    assert_contains(text, "Output\n  hello\n\nFiles changed\n  added    new  +1\n");
}

#[test]
fn a_log_is_followed_until_its_run_ends() {
    let sandbox = agent::sandbox();
    let run = agent::start(&sandbox, "say early; await go; echo late >&2", |_| true);
    let mut follower = sandbox.relay_command(["runs", "logs", "-f", "last"]).start();
    wait_until("the log is shown", || follower.stdout_so_far().contains("early"));
    assert!(!follower.has_exited());

    sandbox.signal("go");
    let log_file = run.wait().success().json()["meta"]["log_file"].take();
    assert_eq!(follower.wait().success().stdout, sandbox.read(log_file.as_str().unwrap()));
    assert_eq!(sandbox.relay(["runs", "logs", "last", "--json"]).json()["stderr"], "late\n");
}

#[test]
fn another_process_cancels_a_run() {
    let sandbox = agent::sandbox();
    let run = agent::start(&sandbox, "session $$; await never", |run| run["session"].is_string());
    let backend = last_run(&sandbox)["session"].as_str().unwrap().parse().unwrap();

    assert_contains(sandbox.relay(["runs", "cancel", "last"]).success().stdout, "cancelled run");
    assert_eq!(run.wait().exits_with(1).json()["status"], "cancelled");
    wait_until("the backend is gone", || !is_alive(backend));
    assert_contains(sandbox.relay(["runs", "cancel", "last"]).success().stdout, "already ended");
}

#[test]
fn a_run_whose_relay_was_killed_is_interrupted() {
    let sandbox = agent::sandbox();
    let run = agent::start(&sandbox, "session s; await never", |run| run["session"] == "s");
    run.signal(Signal::SIGKILL);
    run.wait();
    assert_eq!(listed(&sandbox)[0]["status"], "interrupted");
    assert_contains(last_run(&sandbox)["error"]["hint"].to_string(), "--resume");
}

#[test]
fn an_interrupted_run_has_its_roles_answer_for_a_failure() {
    let sandbox = agent::sandbox();
    let header = "output_schema: { type: object }\non_failure: { verdict: UNVERIFIED }";
    let role = sandbox.write_config("roles/gate.md", format!("---\n{header}\n---\nJudge.\n"));
    agent::set_script(&sandbox, "say PASS; session s; hang");
    let run = agent::command(&sandbox, "Check it").arg("--role=gate").start();
    wait_until("the agent has answered", || {
        sandbox.relay(["runs", "show", "last", "--json"]).stdout.contains(r#""session": "s""#)
    });
    assert_eq!(last_run(&sandbox)["output"], "");
    run.signal(Signal::SIGKILL);
    run.wait();
    std::fs::remove_file(role).unwrap();

    assert_eq!(last_run(&sandbox)["structured_output"], json!({ "verdict": "UNVERIFIED" }));
    let shown = sandbox.relay(["runs", "show", "last"]).success().stdout;
    assert!(shown.contains("UNVERIFIED") && !shown.contains("PASS"), "{shown}");
}

#[test]
fn many_processes_share_a_new_store() {
    const RUNS: usize = 16;
    let mut sandbox = agent::sandbox();
    let events = sandbox.tmp().join("logs/events.jsonl");
    sandbox.set_env("RELAY_EVENTS_LOG_PATH", &events);
    let start = |n| agent::command(&sandbox, &format!("say {n}")).arg("--tools=read").start();
    for run in (0..RUNS).map(start).collect::<Vec<_>>() {
        let result = run.wait().success().json();
        assert_eq!(result["meta"]["warnings"], json!([]));
    }
    let runs = listed(&sandbox);
    assert_eq!(runs.iter().filter(|run| run["status"] == "success").count(), RUNS);

    let parse = |line| serde_json::from_str::<Value>(line).unwrap();
    let text = sandbox.read(events);
    let events: Vec<_> = text.lines().map(parse).collect();
    for run in runs {
        let own = events.iter().filter(|event| event["run_id"] == run["run_id"]);
        assert_eq!(own.map(|event| &event["event"]).collect::<Vec<_>>(), ["started", "finished"]);
    }
}

#[track_caller]
fn assert_answered_with_one_warning(run: &Finished) {
    let result = run.json();
    assert_eq!((&result["status"], &result["output"]), (&json!("success"), &json!("hello")));
    let warnings = result["meta"]["warnings"].as_array().unwrap();
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert_contains(warnings[0].to_string(), "not fully recorded");
}

#[test]
fn a_full_state_folder_costs_a_warning() {
    // A limit on the size of files binds root too. Pipes are exempt.
    let script =
        r#"(trap '' XFSZ; ulimit -f "$1"; exec "$0" run --json --provider=noisy hi) | cat"#;
    for (blocks, is_full) in [("0", true), ("1000", true), ("unlimited", false)] {
        let sandbox = Sandbox::new();
        sandbox.fake_provider("noisy", "dd if=/dev/zero bs=1024 count=2000 >&2; printf hello");
        let run = sandbox.command("sh", ["-c", script, RELAY, blocks]).run();
        if is_full {
            assert_answered_with_one_warning(&run);
        } else {
            assert_eq!(run.json()["meta"]["warnings"], json!([]));
        }
    }
}

#[test]
fn a_read_only_state_folder_costs_a_warning() {
    const NOBODY: u32 = 65534;
    let sandbox = Sandbox::new();
    sandbox.fake_provider("plain", "printf hello");
    fs::create_dir_all(sandbox.state_dir()).unwrap();
    let chmod = |mode, path: &std::path::Path| {
        sandbox.command("chmod", ["-R", mode]).arg(path).run().success();
    };
    chmod("a+rwX", sandbox.root());
    // Permissions do not bind root, and another user may not reach the build folder.
    let relay = sandbox.bin().join("relay");
    sandbox.command("cp", [RELAY]).arg(&relay).run().success();
    let run = || {
        let mut command = sandbox.command(&relay, ["run", "--json", "--provider=plain", "hi"]);
        if nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.run().success()
    };

    chmod("a-w", &sandbox.state_dir());
    assert_answered_with_one_warning(&run());
    chmod("a+w", &sandbox.state_dir());
    assert_eq!(run().json()["meta"]["warnings"], json!([]));
}

#[test]
fn with_history_off_nothing_is_kept() {
    let sandbox = agent::sandbox();
    sandbox.write_config("relay.toml", "history.enabled = false");
    let result = agent::command(&sandbox, "say hello").run().success().json();
    assert_eq!(result["meta"]["log_file"], Value::Null);
    assert!(!sandbox.state_dir().exists());
}

#[test]
fn prune_follows_its_flags_and_spares_what_is_not_finished_with() {
    let sandbox = agent::sandbox();
    let prune = |flags: &[&str]| {
        sandbox.relay_command(["runs", "prune", "--json"]).args(flags).run().success().json()
    };
    agent::command(&sandbox, "say old").run().success();
    let patched = agent::command(&sandbox, "say patched").run().success().json();
    let patch = format!("patches/{}.patch", patched["run_id"].as_str().unwrap());
    let patch = sandbox.write(sandbox.state_dir().join(patch), "changes");
    let _live = agent::start(&sandbox, "await never", |_| true);

    assert_eq!(prune(&[])["runs"], 0);
    let pruned = prune(&["--older-than=0s"]);
    assert_eq!((&pruned["runs"], &pruned["kept_for_patches"]), (&json!(1), &json!(1)));
    assert!(patch.exists());
    assert_eq!(prune(&["--older-than=0s", "--patches"])["runs"], 1);
    assert!(!patch.exists());
    assert_eq!(listed(&sandbox)[0]["status"], "running");
}

#[test]
fn replay_decodes_with_todays_manifest_and_starts_nothing() {
    let sandbox = agent::sandbox();
    agent::command(&sandbox, r#"say hello; echo '{"finished":1}'; exit 0"#).run().exits_with(1);
    fs::remove_file(sandbox.bin().join("fake-agent")).unwrap();
    let replay = || sandbox.relay(["runs", "replay", "last", "--json"]);
    assert_eq!(replay().exits_with(1).json()["error"]["code"], "INCOMPLETE");

    agent::edit_manifest(&sandbox, &[("event.done", "event.finished")]);
    assert_eq!(replay().success().json()["output"], "hello");
    assert_eq!(last_run(&sandbox)["status"], "error");
}

/// Appends the last run to a manifest as a test, which must pass, and fail once it is spoiled.
#[track_caller]
fn assert_becomes_a_test(sandbox: &Sandbox, file: &str, spoil: (&str, &str)) {
    let file = sandbox.config_dir().join("providers.d").join(file);
    let test = sandbox.relay(["runs", "replay", "last", "--as-test"]).success().stdout;
    let manifest = sandbox.read(&file);
    assert_contains(&manifest, spoil.0);
    sandbox.write(&file, manifest.replace(spoil.0, spoil.1) + &test);
    sandbox.relay_command(["lint"]).arg(&file).run().exits_with(1);
    sandbox.write(&file, manifest + &test);
    sandbox.relay_command(["lint"]).arg(&file).run().success();
}

#[test]
fn any_run_of_a_cli_becomes_a_manifest_test() {
    let sandbox = agent::sandbox();
    let cases = [
        (r#"say "'''{{x}} é"; printf '%% \033[0m\r\n"""\\\n'"#, ("event.done", "event.other")),
        ("say partial; echo out of credit >&2; exit 3", ("out of credit\"", "other\"")),
        ("say partial; kill -9 $$", ("{{event.text}}", "other")),
    ];
    for (task, spoil) in cases {
        agent::command(&sandbox, task).run();
        assert_becomes_a_test(&sandbox, "agent.toml", spoil);
    }
}

#[test]
fn a_run_of_a_model_becomes_a_test_in_its_manifests_yaml() {
    let sandbox = Sandbox::new();
    let server = HttpServer::replying([Reply::json(400, json!({ "error": "wallet: empty" }))]);
    let manifest = format!(
        "extends: _openai-chat\nvars:\n  base_url: {{ default: \"{}\" }}\n\
         errors:\n  AUTH_FAILURE:\n    when: {{ message: {{ contains: wallet }} }}",
        server.url()
    );
    sandbox.write_config("providers.d/vendor.yaml", manifest);
    for _ in 0..2 {
        sandbox.relay(["run", "--provider=vendor", "--model=m", "hi"]).exits_with(1);
        assert_becomes_a_test(&sandbox, "vendor.yaml", ("contains: wallet", "contains: other"));
    }
}

#[test]
fn the_examples_in_the_manual_work() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("plain", "echo hello");
    sandbox.link_program(RELAY);
    sandbox.relay(["run", "--provider=plain", "hi"]).success();
    let page = include_str!("../../docs/reference/history.md");
    let (examples, _) = page.split_once("```sh\n").unwrap().1.split_once("```").unwrap();
    sandbox.command("sh", ["-ec", examples]).run().success();
    assert_eq!(listed(&sandbox).len(), 2);
}

#[test]
fn a_replay_does_not_put_a_key_together_from_its_pieces() {
    let piece = |text| json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]});
    let server = HttpServer::with(move |_| Reply::sse([piece("sk-first"), piece("-second")]));
    let mut sandbox = Sandbox::new();
    sandbox.set_env("LMSTUDIO_ENDPOINT", server.url());
    sandbox.set_env("OPENAI_API_KEY", "sk-first-second");
    sandbox.relay(["run", "--model=lmstudio/m", "hi"]).success();
    assert_eq!(sandbox.relay(["runs", "replay", "last"]).success().stdout, "***\n");
    assert_eq!(sandbox.relay(["runs", "replay", "last", "--as-test"]).exits_with(2).stdout, "");
}
