//! The costly cases of `roles::servers` in `tests/suite`.

use crate::support::assert_contains;
use crate::support::fixtures::roles::servers::{SETTINGS, machine, run};

#[test]
fn a_server_that_cannot_start_refuses_the_run() {
    let sandbox = machine();
    sandbox.write_config("keys.env", "");
    for (settings, cause) in [
        (SETTINGS, "NOTES_KEY is not set"),
        ("mcp_servers.notes.command = 'absent'", "`absent` is not in PATH"),
        ("mcp_servers.notes.args = ['a']", "`command` is missing"),
        ("mcp_servers.notes = { command = 'sh', secrets = ['sk-pasted'] }", "a bad name"),
        ("mcp_servers.notes = { command = 'sh', env = { 'A;b' = 'c' } }", "a bad name"),
        ("mcp_servers.notes = { command = 'sh', args = [\"\\u0000\"] }", "NUL"),
        ("mcp_servers.'http://a'.command = 'sh'", "cannot be a server's name"),
    ] {
        sandbox.write_config("relay.toml", settings);
        let error = &run(&sandbox, &["--mcp=notes"])["error"];
        assert_eq!(error["code"], "CONFIG_ERROR", "{settings}");
        assert_contains(error["message"].to_string(), cause);
        assert!(!sandbox.relay(["lint"]).stdout.contains("sk-pasted"));
    }
    assert!(!sandbox.signalled("argv"));
}
