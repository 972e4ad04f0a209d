//! After `relay install`, each real host starts relay and completes a `delegate` call.

use serde_json::json;

use crate::rig::Rig;
use crate::support::{Run, assert_contains};

const KEY: &str = "key-from-the-shell";

/// A provider that answers only if its key got through the host.
fn rig_with(host: &str) -> Rig {
    let mut rig = Rig::new();
    rig.fake_cli("acme", &format!(r#"[ "$KEY" = {KEY} ] && tr a-z A-Z"#));
    rig.write_config(
        "providers.d/acme.toml",
        "vars.key = { env = 'ACME_API_KEY', secret = true }\n\
         [cli]\nprogram = 'acme'\nstdin = '{{prompt}}'\nenv.KEY = '{{vars.key}}'\n",
    );
    rig.set_env("ACME_API_KEY", KEY);
    rig.relay(["install", host]).success();
    rig
}

fn delegates(rig: &Rig, program: &str, args: &[&str]) {
    let call = json!({"provider": "acme", "task": "there and back", "workdir": rig.work()});
    let ended = rig.command(program, args).run_with_stdin(format!("MOCK:CALL delegate {call}"));
    assert_contains(ended.success().stdout, "Done.");
    let last_turn = rig.turns_with("there and back").pop().unwrap();
    assert_contains(last_turn.to_string(), "THERE AND BACK");
}

#[test]
fn claude() {
    let mut rig = rig_with("claude");
    // The scripted model does not search for tools.
    rig.set_env("ENABLE_TOOL_SEARCH", "false");
    delegates(&rig, "claude", &["-p", "--allowedTools", "mcp__relay"]);
}

#[test]
fn codex() {
    // Newer models must search for an MCP tool, which the scripted one does not do.
    let approve = "mcp_servers.relay.default_tools_approval_mode=approve";
    delegates(&rig_with("codex"), "codex", &["exec", "--model", "gpt-5.4", "-c", approve, "-"]);
}

mod full {
    use super::*;

    #[test]
    fn gemini() {
        let mut rig = rig_with("gemini");
        rig.set_env("GEMINI_CLI_TRUST_WORKSPACE", "true");
        let settings = rig.home().join(".gemini/settings.json");
        rig.write(
            &settings,
            rig.read(&settings).replace(r#""command""#, r#""trust": true, "command""#),
        );
        delegates(&rig, "gemini", &[]);
    }

    #[test]
    fn opencode() {
        delegates(&rig_with("opencode"), "opencode", &["run", "--title", "test"]);
    }
}
