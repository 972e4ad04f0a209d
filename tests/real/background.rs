//! Commands that are still running when a real CLI ends its turn.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{RELAY, Run, assert_contains, wait_until};

const BUILD: &str = "sleep 8; echo built > out.txt";
const ENDLESS: &str = "touch started; sleep 300; echo built > out.txt";

fn in_claudes_background(command: &str) -> String {
    format!("MOCK:CALL Bash {}", json!({ "command": command, "run_in_background": true }))
}

fn run(rig: &Rig, provider: &str, task: &str) -> Value {
    rig.relay(["run", "--json", "--provider", provider, task]).json()
}

#[track_caller]
fn assert_cut(rig: &Rig, result: &Value, status: &str) {
    assert_eq!(result["status"], status, "{result}");
    assert_contains(result["meta"]["warnings"].to_string(), "stopped");
    assert!(!rig.exists("out.txt"));
}

#[test]
fn claude_is_waited_for() {
    let result = run(&Rig::new(), "claude", &in_claudes_background(BUILD));
    assert_eq!(result["status"], "success", "{result}");
    assert_eq!(result["files_changed"], json!(["out.txt"]));
    assert_eq!(result["meta"]["warnings"], json!([]));
    // Two requests before the command ended, and one after.
    assert_eq!(result["meta"]["usage"]["output_tokens"], 3 * 7);
}

#[test]
fn a_cancel_after_claudes_answer_is_no_success() {
    let rig = Rig::new();
    let task = in_claudes_background(ENDLESS);
    let relay = rig.relay_command(["run", "--json", "--provider", "claude", &task]).start();
    wait_until("Claude has answered", || {
        rig.exists("started") && rig.relay(["runs", "logs", "last"]).stdout.contains("total_cost")
    });
    std::thread::sleep(Duration::from_millis(200));
    relay.signal(Signal::SIGINT);
    assert_cut(&rig, &relay.wait().json(), "cancelled");
}

#[test]
fn a_command_that_codex_abandons_is_reported() {
    let rig = Rig::new();
    let call = json!({ "cmd": ENDLESS, "yield_time_ms": 300 });
    assert_cut(&rig, &run(&rig, "codex", &format!("MOCK:CALL exec_command {call}")), "success");
}

mod full {
    use super::*;

    #[test]
    fn claude_is_waited_for_only_until_the_limit() {
        let rig = Rig::new();
        let task = in_claudes_background(ENDLESS);
        let result = rig.relay(["run", "--json", "-p", "claude", "--timeout=15s", &task]).json();
        assert_cut(&rig, &result, "timeout");
    }

    #[test]
    fn a_command_that_gemini_abandons_is_reported() {
        let rig = Rig::new();
        let call = json!({ "command": ENDLESS, "is_background": true });
        let result = run(&rig, "gemini", &format!("MOCK:CALL run_shell_command {call}"));
        assert_cut(&rig, &result, "success");
    }

    #[test]
    fn what_a_shell_leaves_behind_is_reported() {
        for provider in ["claude", "opencode", "pi"] {
            let rig = Rig::new();
            let result = run(&rig, provider, &format!("MOCK:SHELL ({ENDLESS}) >/dev/null 2>&1 &"));
            assert_cut(&rig, &result, "success");
        }
    }

    #[test]
    fn an_ordinary_run_with_mcp_servers_reports_nothing_stopped() {
        for provider in ["claude", "codex", "gemini", "opencode", "pi", "grok"] {
            let mut rig = Rig::new();
            rig.set_env("RELAY_GROK_APPROVE_ALL", "1");
            add_slow_server(&rig);
            let result = run(&rig, provider, "MOCK:SHELL sleep 2; touch made");
            assert_eq!(result["files_changed"], json!(["made"]), "{result}");
            assert!(rig.home().join("served").exists(), "{provider} started no server");
            assert!(!result["meta"]["warnings"].to_string().contains("stopped"), "{result}");
        }
    }

    /// Gives every CLI a server that is slow to exit once its input has ended.
    fn add_slow_server(rig: &Rig) {
        let (served, command) = (rig.home().join("served"), rig.bin().join("server"));
        let script = format!(
            "touch '{}'; RELAY_SEARCH_PATH= '{RELAY}' mcp; exec sleep 0.5",
            served.display()
        );
        rig.fake_cli("server", &script);
        let read = |file| std::fs::read_to_string(rig.home().join(file)).ok();
        let usual = json!({ "slow": { "command": command, "args": [] } });
        let local = json!({ "slow": { "type": "local", "command": [command] } });
        for (file, key, servers) in [
            (".claude.json", "mcpServers", &usual),
            (".gemini/settings.json", "mcpServers", &usual),
            (".pi/agent/mcp.json", "mcpServers", &usual),
            (".config/opencode/opencode.json", "mcp", &local),
        ] {
            let mut settings: Value = read(file).map_or(json!({}), |it| it.parse().unwrap());
            settings[key] = servers.clone();
            rig.write_home(file, settings.to_string());
        }
        for file in [".codex/config.toml", ".grok/config.toml"] {
            let table = format!("[mcp_servers.slow]\ncommand = '{}'\n", command.display());
            rig.write_home(file, read(file).unwrap() + &table);
        }
    }
}
