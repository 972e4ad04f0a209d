//! Launchers as configuration: their files, and which one a run gets.

use serde_json::{Value, json};

use crate::project::examples;
use crate::support::{McpClient, RELAY, Run, Sandbox, assert_contains, wait_until};

const WORKER: &str = "[worker]\nprogram = 'far'\nargs = ['relay', 'worker']\n";
const WRAP: &str = "[wrap]\nprogram = 'jail'\nargs = [\
    { each = 'paths', as = 'it', then = '{{it.path}}' }, '--', \
    { each = 'command', as = 'it', then = '{{it}}' }]\n";
const SETTINGS: &str =
    "default_providers = ['x']\nsandbox.launchers = { linux = 'usual', macos = 'usual' }\n";

/// Has the workers `a` and `b`, which cannot start, and the wraps `usual`, `jail` and `nice`, which
/// confine nothing. `usual` is the sandbox, and `nice` ignores `paths`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("x", "cat >/dev/null; echo done");
    sandbox.fake_cli("far", "exit 1");
    sandbox.fake_cli("jail", r#"while [ "$1" != -- ]; do shift; done; shift; exec "$@""#);
    sandbox.write_config("relay.toml", SETTINGS);
    let nice = "wrap = { program = 'nice', args = '{{command}}' }";
    for (id, text) in
        [("a", WORKER), ("b", WORKER), ("usual", WRAP), ("jail", WRAP), ("nice", nice)]
    {
        sandbox.write_config(format!("launchers.d/{id}.toml"), text);
    }
    sandbox.git_init();
    sandbox
}

/// Where the first step of `flow` would run, such as `a+sandbox`, or else why it is refused.
fn placement(sandbox: &Sandbox, flow: &str, flags: &[&str]) -> String {
    sandbox.write("flow.yaml", flow);
    let preview =
        sandbox.relay([&["flow", "flow.yaml", "--dry-run", "--json"], flags].concat()).json();
    match preview["steps"].get(0) {
        Some(step) => describe(step),
        None => format!("{} {}", preview["error"]["message"], preview["error"]["hint"]),
    }
}

fn describe(request: &Value) -> String {
    let sandbox = if request["sandbox"] == true { "+sandbox" } else { "" };
    format!("{}{sandbox}", request["launcher"].as_str().unwrap_or("here"))
}

fn step(keys: &str) -> String {
    format!("tasks: [{{ task: hi, {keys} }}]")
}

fn listed(sandbox: &Sandbox, id: &str) -> Value {
    sandbox.relay(["doctor", id, "--json"]).json()["launchers"][0].take()
}

#[test]
fn the_nearest_source_names_the_launcher_and_none_removes_confinement() {
    let sandbox = sandbox();
    for (flags, of_flow, of_role, of_step, expected) in [
        (&[][..], "", "", "", "here"),
        (&["--on", "A"], "", "", "", "a"),
        (&["--on", "a"], "launcher: b", "", "", "a"),
        (&["--on", "a"], "", "launcher: b", "", "b"),
        (&[], "", "launcher: b", "launcher: a", "a"),
        (&["--on", ""], "launcher: a", "", "", "here"),
        (&[], "launcher: a", "launcher: b", "launcher: ''", "here"),
        (&["--sandbox"], "sandbox: false", "", "sandbox: false", "here+sandbox"),
        (&[], "sandbox: true", "sandbox: false", "launcher: a", "a+sandbox"),
        (&[], "", "sandbox: true", "sandbox: false", "here+sandbox"),
        (&[], "", "launcher: jail", "launcher: jail", "jail"),
        (&[], "", "launcher: jail", "launcher: ''", "jail"),
        (&[], "launcher: jail", "launcher: a", "launcher: ''", "jail"),
        (&[], "", "launcher: jail", "launcher: a", "a+sandbox"),
        (&["--on", "a"], "launcher: jail", "", "", "a+sandbox"),
        (&[], "", "launcher: gone", "launcher: a", "a+sandbox"),
        (&[], "", "", "launcher: nice", "nice"),
    ] {
        sandbox.write_config("roles/r.yaml", format!("system: Work.\n{of_role}"));
        let flow = format!("{of_flow}\n{}", step(&format!("role: r, {of_step}")));
        assert_eq!(placement(&sandbox, &flow, flags), expected, "{flags:?} {of_role} {flow}");
    }

    sandbox.write_config("relay.toml", format!("{SETTINGS}sandbox.enabled = true"));
    assert_eq!(placement(&sandbox, &step("sandbox: false"), &[]), "here+sandbox");
    assert_contains(placement(&sandbox, &step("launcher: nice"), &[]), "`nice` ignores `paths`");
    sandbox.write("flow.yaml", step("launcher: a"));
    let drawn = sandbox.relay(["flow", "flow.yaml", "--dry-run"]).success().stdout;
    assert_contains(drawn, "on a; sandboxed");
}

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
fn a_run_on_a_worker_is_isolated() {
    let sandbox = sandbox();
    for (asked, expected) in [("none", "worktree"), ("patch", "patch")] {
        sandbox.relay(["run", "hi", "--on=a", "--isolation", asked]);
        assert_eq!(sandbox.relay(["runs", "show", "--spec"]).json()["isolation"], expected);
    }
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
fn a_launcher_that_cannot_be_used_is_refused_before_anything_starts() {
    let sandbox = sandbox();
    sandbox.fake_cli("x", "touch started");
    sandbox.write_config("launchers.d/broken.toml", "[worker]\nprogramm = 'far'");
    let settings = "default_providers = ['x']\nlaunchers.b.vars.hots = 'box'\n\
                    sandbox.launchers = { linux = 'a', macos = 'a' }";
    sandbox.write_config("relay.toml", settings);
    for (flag, code, parts) in [
        ("--on=shh", "INVALID_ARGS", ["unknown launcher `shh`", "did you mean `ssh`?"]),
        ("--on=broken", "CONFIG_ERROR", ["broken.toml:2", "relay lint"]),
        ("--on=ssh", "CONFIG_ERROR", ["ssh needs", "host"]),
        ("--on=b", "CONFIG_ERROR", ["relay.toml:2", "unknown variable `hots`"]),
        ("--sandbox", "CONFIG_ERROR", ["`a` is a worker", "sandbox.launchers"]),
    ] {
        let error =
            sandbox.relay(["run", "hi", "--json", flag]).exits_with(2).json()["error"].take();
        assert_eq!(error["code"], code, "{error}");
        parts.iter().for_each(|part| assert_contains(error.to_string(), part));
    }
    assert!(!sandbox.exists("started"));
    sandbox.relay(["run", "hi"]);
    assert!(sandbox.exists("started"));
}

#[test]
fn a_later_layer_patches_a_launcher_and_a_projects_needs_trust() {
    let sandbox = sandbox();
    let program = || listed(&sandbox, "ssh")["program"].as_str().unwrap().to_owned();
    let patch = "extends = 'ssh'\nvars.host.default = 'box'\nworker.program = 'far'";
    sandbox.write_config("launchers.d/ssh.toml", patch);
    sandbox.write(
        ".relay/launchers.d/SSH.yml",
        "\u{feff}extends: ssh\r\nworker:\r\n  program: ./hop\r\n",
    );
    sandbox.write(".relay/launchers.d/own.toml", WORKER);
    std::fs::copy(sandbox.bin().join("far"), sandbox.path("hop")).unwrap();
    let own = || placement(&sandbox, &step("launcher: own"), &[]);

    assert!(program().ends_with("/bin/far"));
    assert_contains(own(), "the project is not trusted");
    assert_contains(sandbox.relay(["trust", "--yes"]).success().stdout, "program: ./hop");
    assert!(program().ends_with("/hop") && own() == "own");
    sandbox.write(".relay/launchers.d/new.toml", WORKER);
    assert_contains(own(), "the project is not trusted");
}

#[test]
fn an_untrusted_role_may_ask_for_the_sandbox_and_not_for_a_launcher() {
    let sandbox = sandbox();
    sandbox.write(".relay/roles/safe.md", "---\nsandbox: true\n---\nWork.");
    sandbox.write(".relay/roles/far.md", "---\nlauncher: a\n---\nWork.");
    let of = |role| placement(&sandbox, &step(&format!("role: {role}")), &[]);
    assert_eq!(of("safe"), "here+sandbox");
    assert_contains(of("far"), "the project is not trusted");

    assert_contains(sandbox.relay(["trust", "--yes"]).success().stdout, "launcher: a");
    assert_eq!(of("far"), "a");
    assert_contains(sandbox.relay(["roles", "far"]).success().stdout, "launcher   a");
    sandbox.write(".relay/roles/far.md", "---\nlauncher: b\n---\nWork.");
    assert_contains(of("far"), "the project is not trusted");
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
fn a_launchers_secret_is_masked_also_in_runs_that_do_not_use_it() {
    let mut sandbox = sandbox();
    let vars = "[vars]\nkey = { secret = true }\ntoken = { env = 'FAR_TOKEN', secret = true }\n";
    sandbox.write_config("launchers.d/a.toml", format!("{vars}{WORKER}"));
    sandbox.write_config(
        "relay.toml",
        format!("{SETTINGS}launchers.a.vars.key = 'from-the-settings'"),
    );
    sandbox.set_env("FAR_TOKEN", "from-the-environment");
    sandbox.fake_cli("x", "echo from-the-settings and from-the-environment");
    assert_eq!(sandbox.relay(["run", "hi"]).success().stdout, "*** and ***\n");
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

#[test]
fn the_manifests_and_commands_in_the_manual_work() {
    let sandbox = sandbox();
    sandbox.link_program(RELAY);
    sandbox.fake_cli("ssh", "exit 1");
    sandbox.fake_cli("incus", "exit 1");
    let files = [
        "launchers.d/build-box.toml",
        "launchers.d/incus.toml",
        "relay.toml",
        "launchers.d/low.toml",
    ];
    let blocks = examples("docs/reference/launchers.md", "toml");
    assert_eq!(blocks.len(), files.len());
    for (file, text) in files.iter().zip(blocks) {
        sandbox.write_config(file, text);
    }
    sandbox.relay(["lint", "--deny-warnings"]).success();
    for script in examples("docs/reference/launchers.md", "sh") {
        sandbox.command("sh", ["-exc", &script]).run().success();
    }
}
