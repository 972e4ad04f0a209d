//! Holds the table in docs/reference/backends.md to the bundled manifests.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::support::{Run, Sandbox};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each row's cells, by their headings.
fn rows() -> Vec<BTreeMap<&'static str, &'static str>> {
    let lines = include_str!("../../docs/reference/backends.md").lines();
    let lines = lines.skip_while(|it| !it.starts_with('|')).take_while(|it| it.starts_with('|'));
    let cells = |line: &'static str| line.split('|').map(|cell| cell.trim().trim_matches('`'));
    let lines: Vec<_> = lines.collect();
    lines[2..].iter().map(|line| cells(lines[0]).zip(cells(line)).collect()).collect()
}

#[test]
fn the_table_of_agents_says_what_their_manifests_do() {
    let mut sandbox = Sandbox::new();
    sandbox.git_init();
    sandbox.write("a.png", b"\x89PNG\r\n\x1a\n");
    let listing = sandbox.relay(["models", "--json"]).success().json();
    let agents = listing.as_array().unwrap().iter();
    let agents = agents.filter(|it| it["transport"] != "http");
    let transports: BTreeMap<_, _> =
        agents.map(|it| (it["id"].as_str().unwrap(), it["transport"].as_str().unwrap())).collect();
    assert_eq!(transports, rows().iter().map(|row| (row["Id"], row["Transport"])).collect());

    let pins = fs::read_to_string(format!("{ROOT}/tests/rig/install")).unwrap();
    for row in rows() {
        let (id, version) = (row["Id"], row["Tested"]);
        let is_pinned =
            pins.split_whitespace().any(|pin| pin.rsplit(['@', '=']).next() == Some(version));
        assert!(is_pinned || version == "a fake", "{id}");
        let manifest = fs::read_to_string(format!("{ROOT}/providers.d/{id}.toml")).unwrap();
        assert_eq!(row["A message"] == "joins", manifest.contains("[cli.steer]"), "{id}");

        let program = sandbox.fake_cli("agent", "echo 99.0.0");
        sandbox.set_env(format!("RELAY_{}_PATH", id.to_uppercase()), program);
        let plan = |flags: &[&str]| -> Value {
            let mut command = sandbox.relay_command(["run", "--dry-run", "--json", "-p", id, "hi"]);
            command.args(flags).run().json()
        };
        let read_only = plan(&["--tools=read"]);
        let is_confined = read_only["error"]["code"] == "SANDBOX_UNAVAILABLE"
            || read_only["plan"]["program"] == "/usr/bin/sandbox-exec";
        assert_eq!(row["Read-only by"].contains("relay's sandbox"), is_confined, "{read_only:#}");

        let warnings =
            plan(&["--image=a.png", "--mcp=http://localhost/mcp"])["warnings"].to_string();
        for (column, warning) in [("Images", "cannot take images"), ("mcps", "cannot attach MCP")] {
            let (says_no, is_dropped) = (row[column] == "no", warnings.contains(warning));
            // What an ACP agent takes shows only once it runs.
            let is_open = row["Transport"] == "acp" && !is_dropped;
            assert!(says_no == is_dropped || is_open, "{column} of {id}: {warnings}");
        }
    }
}
