//! A real Codex run that has relay as an approved MCP server, and delegates a write.

use crate::rig::Rig;
use crate::support::{RELAY, assert_contains};

/// Codex clears the server's environment, and starts it outside its sandbox.
fn delegate_a_write(tools: &str) -> Rig {
    let rig = Rig::new();
    let server = format!(
        "[mcp_servers.relay]\ncommand = '{RELAY}'\nargs = ['mcp']\n\
         default_tools_approval_mode = 'approve'\nenv.RELAY_SEARCH_PATH = ''\n"
    );
    let settings = rig.read(rig.home().join(".codex/config.toml"));
    rig.write_home(".codex/config.toml", settings + &server);
    // Escaped, so that the directive is the inner run's alone.
    let task = r#"MOCK:CALL delegate {"provider": "codex", "task": "MOCK\u003aSHELL touch made"}"#;
    rig.relay(["run", "-p", "codex", "-m", "gpt-5.4", "--tools", tools, task]).success();
    assert!(!rig.turns_with("MOCK:SHELL touch made").is_empty(), "the inner run never began");
    rig
}

#[test]
fn a_read_only_parents_delegate_does_not_write() {
    let rig = delegate_a_write("read,grep");
    assert!(!rig.exists("made"));
    let last = rig.turns_with("MOCK:CALL delegate").pop().unwrap();
    assert_contains(last.to_string(), "no more than its parent has");
}

#[test]
fn a_writing_parents_delegate_writes() {
    assert!(delegate_a_write("read,bash,edit,write").exists("made"));
}
