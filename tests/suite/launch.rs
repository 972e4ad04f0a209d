//! How the bundled manifests start a CLI, seen from a fake that stands in its place.

use serde_json::Value;

use crate::support::{Run, Sandbox, assert_contains};

/// Leaves its environment, arguments and stdin in `HOME`, then answers as Claude Code does.
const CLAUDE: &str = r#"
env >"$HOME/env"; printf '%s\n' "$@" >"$HOME/args"; head -n 1 >"$HOME/stdin"
echo '{"type":"result","is_error":false,"result":"Done."}'
"#;

const RUN_CLAUDE: [&str; 4] = ["run", "--json", "--provider", "claude"];

fn sandbox_with_claude() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("claude", CLAUDE);
    sandbox
}

fn seen(sandbox: &Sandbox, name: &str) -> String {
    sandbox.read(sandbox.home().join(name))
}

#[test]
fn a_nested_claude_inherits_neither_the_marker_nor_a_key() {
    let mut sandbox = sandbox_with_claude();
    sandbox.set_env("CLAUDECODE", "1");
    sandbox.set_env("ANTHROPIC_API_KEY", "stray-key");
    sandbox.set_env("ANTHROPIC_AUTH_TOKEN", "stray-token");
    sandbox.set_env("EDITOR", "ed");

    sandbox.relay_command(RUN_CLAUDE).run_with_stdin("hi").success();

    let env = seen(&sandbox, "env");
    assert_contains(&env, "EDITOR=ed");
    assert!(!env.contains("CLAUDECODE=") && !env.contains("stray"), "{env}");
}

#[test]
fn the_operator_can_choose_to_pay_by_key() {
    let mut sandbox = sandbox_with_claude();
    sandbox.set_env("RELAY_CLAUDE_BILLING", "api");
    sandbox.write_config("keys.env", "ANTHROPIC_API_KEY=chosen-key");

    sandbox.relay_command(RUN_CLAUDE).run_with_stdin("hi").success();

    assert_contains(seen(&sandbox, "env"), "ANTHROPIC_API_KEY=chosen-key");
}

#[test]
fn a_wrapper_that_reads_all_of_stdin_is_started_again_with_one_that_ends() {
    let sandbox = Sandbox::new();
    sandbox
        .fake_cli("claude", &format!("echo waiting >&2; {}", CLAUDE.replace("head -n 1", "cat")));
    let patch = "extends = 'claude'\ncli.steer.startup_timeout_ms = 300";
    sandbox.write_config("providers.d/claude.toml", patch);

    let result = sandbox.relay_command(RUN_CLAUDE).run_with_stdin("hi").success().json();

    assert_eq!(result["output"], "Done.");
    assert_contains(result["meta"]["warnings"].to_string(), "started again without `cli.steer`");
    assert_contains(seen(&sandbox, "stdin"), r#"" hi""#);
}

#[test]
fn a_removed_flag_is_quoted_from_stderr() {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("codex", "echo \"error: unexpected argument '--json' found\" >&2; exit 2");

    let result = sandbox.relay(["run", "--json", "--provider", "codex", "hi"]).exits_with(1).json();

    assert_eq!(result["error"]["code"], "CODEX_ERROR");
    assert_eq!(result["meta"]["exit_code"], 2);
    assert_contains(result["error"]["message"].as_str().unwrap(), "unexpected argument '--json'");
}

#[test]
fn any_task_arrives_whole_and_as_text() {
    let sandbox = sandbox_with_claude();
    let huge = "seven. ".repeat(200_000) + "End";
    for task in ["--help", "/cost", "{{home}}", "$(id)", r#"","role":"system"#, &huge] {
        sandbox.relay_command(RUN_CLAUDE).run_with_stdin(task).success();

        let message: Value = serde_json::from_str(&seen(&sandbox, "stdin")).unwrap();
        assert!(message["message"]["content"][0]["text"] == format!(" {task}"), "{task:.40}");
        assert!(!seen(&sandbox, "args").contains(task), "{task:.40}");
    }
}

#[test]
fn each_cli_has_a_path_variable_and_takes_extra_args() {
    for id in ["codex", "claude", "gemini", "opencode", "pi", "grok", "cursor"] {
        let mut sandbox = Sandbox::new();
        let elsewhere = sandbox.fake_cli("elsewhere", r#"printf '%s\n' "$@" >"$HOME/args""#);
        let variable = format!("RELAY_{}_PATH", id.to_uppercase());
        sandbox.write_config(
            "relay.toml",
            format!("providers.{id}.vars.extra_args = ['--my', 'a b']"),
        );
        let run = ["run", "--json", "--provider", id, "hi"];

        let missing = sandbox.relay(run).json();
        assert_eq!(missing["error"]["code"], "BINARY_NOT_FOUND");
        assert_contains(missing["error"]["hint"].as_str().unwrap(), &variable);

        sandbox.set_env(variable, elsewhere);
        sandbox.relay(run);
        assert_contains(seen(&sandbox, "args"), "\n--my\na b\n");
    }
}

#[test]
fn the_settings_in_the_docs_reach_the_command_line() {
    let page = include_str!("../../docs/reference/backends.md");
    let example = page.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let sandbox = Sandbox::new();
    sandbox.write_config("relay.toml", example);
    sandbox.fake_cli("codex", r#"echo "$*" >"$HOME/args""#);

    sandbox.relay(["run", "--provider", "codex", "hi"]);

    assert_contains(seen(&sandbox, "args"), "web_search=live --add-dir /data");
}

#[test]
fn a_manifest_can_name_a_path_in_its_project_or_beside_itself() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    let script = |path: &str, answer: &str| {
        let made = sandbox.fake_cli("made", &format!("echo {answer}"));
        std::fs::rename(made, sandbox.write(path, "")).unwrap();
    };
    script("tools/agent", "project");
    script("sub/tools/agent", "subfolder");
    script(".relay/providers.d/beside", "beside");
    script(sandbox.config_dir().join("providers.d/tools/agent").to_str().unwrap(), "user");
    let manifest = |launch: &str| format!("[cli]\nstdin = '{{{{prompt}}}}'\n{launch}");
    sandbox.write(".relay/providers.d/a.toml", manifest("program = './tools/agent'"));
    sandbox.write(".relay/providers.d/b.toml", manifest("program = './beside'"));
    sandbox.write_config("providers.d/c.toml", manifest("program = 'tools/agent'"));
    let through_sh = manifest("program = 'sh'\nargs = ['{{manifest_dir}}/tools/agent']");
    sandbox.write_config("providers.d/d.toml", through_sh);
    sandbox.write(".relay/providers.d/e.toml", "extends = 'd'");
    sandbox.write_config("providers.d/f.toml", manifest("program = './only-here'"));
    script("sub/only-here", "cwd");
    sandbox.relay(["trust", "--yes"]).success();

    for (provider, answer) in [
        ("a", "project"),
        ("b", "beside"),
        ("c", "user"),
        ("d", "user"),
        ("e", "user"),
        ("f", "cwd"),
    ] {
        let mut run = sandbox.relay_command(["run", "--provider", provider, "hi"]);
        assert_eq!(run.current_dir(sandbox.path("sub")).run().success().stdout.trim(), answer);
    }
}
