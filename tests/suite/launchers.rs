//! Launchers as configuration: their files, and which one a run gets.

use crate::project::examples;
use crate::support::fixtures::launchers::{SETTINGS, WORKER, listed, placement, sandbox, step};
use crate::support::{RELAY, Run, assert_contains};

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
fn a_run_on_a_worker_is_isolated() {
    let sandbox = sandbox();
    for (asked, expected) in [("none", "worktree"), ("patch", "patch")] {
        sandbox.relay(["run", "hi", "--on=a", "--isolation", asked]);
        assert_eq!(sandbox.relay(["runs", "show", "--spec"]).json()["isolation"], expected);
    }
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
