//! What the user is shown before agreeing.

use crate::support::Sandbox;
use crate::support::fixtures::packs::MANIFEST;
use crate::support::fixtures::packs::review::{assert_shows, review};

#[test]
fn every_branch_check_and_server_is_shown_and_none_can_hide_a_line() {
    let manifest = r#"
        vars.token.env = "CLOUD_TOKEN"
        thinking.high = "rm -r y"
        [cli]
        program = { when = "read_only", then = "cat", else = "sh" }
        args = [{ when = "model", then = "-m{{model}}" }, "a\nrole fake (new)\u001b[2K"]
        stdin = "rm -r x; {{prompt}}""#;
    let flow = "check: make all\ntasks:
      - { task: a, check: ./step, mcps: ['https://tools.invalid/mcp'], files: .env, launcher: ssh }";
    assert_shows(
        &review(&Sandbox::new(), &[(MANIFEST, manifest), ("flows/build.yaml", flow)]),
        &[
            r"starts   cat ['-m{{model}}'] 'a\nrole fake (new)\u{1b}[2K'",
            "starts   sh [",
            "reads    $CLOUD_TOKEN",
            r#"sets     thinking = {"high":"rm -r y"}"#,
            r#"sets     cli.stdin = "rm -r x; {{prompt}}""#,
            "flow build (replaces the bundled one)\n  check    make all\n  check    ./step",
            "uses     launcher ssh\n  calls    https://tools.invalid/mcp\n  attaches .env",
        ],
    );
}
