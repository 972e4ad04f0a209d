//! The costly cases of `launchers` in `tests/suite`.

use serde_json::{Value, json};

use crate::support::fixtures::launchers::{WRAP, describe, listed, placement, sandbox, step};
use crate::support::{McpClient, Sandbox, assert_contains, wait_until};

#[test]
fn a_resumed_run_keeps_its_launcher_and_its_confinement() {
    let sandbox = sandbox();
    sandbox.write_config("roles/far.yaml", "system: Work.\nlauncher: a");
    for (earlier, keys, expected) in [
        (&["--on", "a"][..], "", "a"),
        (&["--on", "a"], "launcher: b", "b"),
        (&["--on", "a"], "launcher: ''", "here"),
        (&["--sandbox"], "sandbox: false", "here+sandbox"),
        (&["--on", "jail"], "launcher: a", "a+sandbox"),
        (&["--role", "far", "--on", ""], "", "here"),
    ] {
        sandbox.relay([&["run", "hi"], earlier].concat());
        let flow = step(&format!("resume: last, {keys}"));
        assert_eq!(placement(&sandbox, &flow, &[]), expected, "{earlier:?} {keys}");
    }
}

/// The request of each run so far, as it was stored.
fn requests(sandbox: &Sandbox) -> Vec<Value> {
    let runs = sandbox.relay(["runs", "list", "--json"]).success().json();
    let spec = |run: &Value| {
        let id = run["run_id"].as_str().unwrap();
        sandbox.relay(["runs", "show", id, "--spec"]).success().json()
    };
    runs["runs"].as_array().unwrap().iter().map(spec).collect()
}

#[test]
fn every_front_end_passes_both_fields_on_and_a_judge_inherits_them() {
    let sandbox = sandbox();
    let flags = ["--on", "jail", "--sandbox"];
    sandbox.write("tasks.yaml", "tasks: [hi]");
    sandbox.relay([&["parallel", "tasks.yaml"][..], &flags].concat()).success();
    let mut client = McpClient::connect(&sandbox);
    client.ask("delegate", json!({ "task": "hi", "launcher": "jail", "sandbox": true }));
    let batch = json!({ "tasks": [{ "task": "hi" }], "launcher": "jail", "sandbox": true });
    client.ask("delegate_parallel", batch);
    let manifest =
        "[cli]\nprogram = 'x'\nstdin = '{{prompt}}'\nenv.MODEL = '{{model}}'\nwrites = false";
    sandbox.write_config("providers.d/x.toml", manifest);
    let race = ["run", "hi", "-m=x/one", "-m=x/two", "--judge=judge"];
    sandbox.relay([&race[..], &flags].concat()).success();

    let requests = requests(&sandbox);
    assert!(requests.len() >= 6 && requests.iter().any(|it| it["role"] == "judge"), "{requests:?}");
    requests.iter().for_each(|it| assert_eq!(describe(it), "jail+sandbox", "{it}"));
}

#[test]
fn a_resumed_flow_keeps_its_confinement_and_repeats_what_ran_without_it() {
    let sandbox = sandbox();
    sandbox.write("tasks.yaml", "tasks: [hi]");
    let first = sandbox.relay(["flow", "tasks.yaml", "--json"]).success().json();
    let id = first["run_id"].as_str().unwrap();
    let is_reused = |flags: &[&str]| {
        let resumed = sandbox.relay([&["flow", "--json", "--resume", id], flags].concat());
        resumed.success().json()["items"][0]["reused"] == true
    };
    assert!(is_reused(&[]) && !is_reused(&["--on=jail"]) && is_reused(&["--on="]));
    assert!(!is_reused(&["--sandbox"]) && is_reused(&[]));
}

#[test]
fn a_server_follows_a_launchers_file_and_keeps_its_last_good_version() {
    let sandbox = sandbox();
    let mut client = McpClient::connect(&sandbox);
    let mut comes_to = |what: &str, holds: &dyn Fn(Value) -> bool| {
        let request = json!({ "task": "hi", "launcher": "new" });
        wait_until(what, || holds(client.ask("delegate", request.clone())));
    };
    comes_to("it is unknown", &|it| it["error"]["code"] == "INVALID_ARGS");
    let path = sandbox.write_config("launchers.d/new.toml", WRAP);
    comes_to("it is loaded", &|it| it["status"] == "success");
    sandbox.write(&path, "[wrap");
    comes_to("the last good version serves", &|it| {
        let warnings = it["meta"]["warnings"].to_string();
        it["status"] == "success" && warnings.contains("last good version of launcher `new`")
    });
    std::fs::remove_file(path).unwrap();
    comes_to("it is gone", &|it| it["error"]["code"] == "INVALID_ARGS");

    let listed = client.ask("catalog", json!({}))["launchers"].take();
    let is_ready = |id| listed.as_array().unwrap().iter().any(|it| it["id"] == id);
    assert!(is_ready("a") && !is_ready("ssh"), "{listed}");
}

#[test]
fn doctor_lists_launchers_and_fails_only_for_one_that_is_named_or_broken() {
    let sandbox = sandbox();
    let shown = sandbox.relay(["doctor"]).success().stdout;
    assert_contains(&shown, &format!("ok   a           {}", sandbox.bin().join("far").display()));
    assert_contains(sandbox.relay(["doctor", "--all"]).stdout, "--   ssh         ssh needs");
    assert_eq!(
        [&listed(&sandbox, "a")["kind"], &listed(&sandbox, "jail")["kind"]],
        ["worker", "wrap"]
    );
    sandbox.relay(["doctor", "a"]).success();
    sandbox.relay(["doctor", "x", "ssh"]).exits_with(1);

    sandbox.write_config("launchers.d/c.toml", "hint = 'ask for it'\nworker.program = 'absent'");
    assert_contains(sandbox.relay(["doctor"]).success().stdout, "fix: ask for it");
    sandbox.write_config("launchers.d/c.toml", "worker.program = []");
    assert_contains(sandbox.relay(["doctor"]).exits_with(1).stdout, "c.toml:1");
}

#[test]
fn every_kind_of_new_launcher_lints_clean() {
    let sandbox = Sandbox::new();
    let suggested = regex::Regex::new(r"(?m)^# ([\w.-]+ = .*)$").unwrap();
    for args in
        [&["far"][..], &["jail", "--wrap"], &["box", "--extends=SSH"], &["ssh", "--extends=ssh"]]
    {
        let path = sandbox.relay([&["new", "launcher"], args].concat()).success().stdout;
        let path = path.trim();
        let lint = || sandbox.relay(["lint", "--deny-warnings", path]).success().stdout;
        assert_contains(lint(), "1 launcher");
        sandbox.write(path, suggested.replace_all(&sandbox.read(path), "$1").as_bytes());
        lint();
    }
    assert!(sandbox.config_dir().join("schemas/launcher.json").exists());
    assert_contains(
        sandbox.relay(["new", "launcher", "slurm"]).exits_with(2).stderr,
        "--extends slurm",
    );
}
