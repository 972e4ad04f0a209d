//! Codex's network modes and its git check.

use super::clis::CODEX;
use super::{READ_ONLY, attempt};
use crate::rig::Rig;
use crate::support::assert_contains;

#[test]
fn search_turns_on_live_web_search() {
    for (mode, live) in [("off", false), ("search", true)] {
        let mut rig = Rig::new();
        rig.set_env("RELAY_CODEX_NETWORK_MODE", mode);

        // Newer models get their tools wrapped in one that runs JavaScript.
        attempt(&rig, &["--provider", "codex", "--model", "gpt-5.5"], "Look it up");

        let tools = rig.turns_with("Look it up")[0]["tools"].to_string();
        assert_eq!(tools.contains(r#""external_web_access":true"#), live, "{mode}");
    }
}

#[test]
fn only_dangerous_leaves_the_sandbox_and_never_when_read_only() {
    for (mode, options, lands) in [
        ("off", &[][..], false),
        ("search", &[], false),
        ("dangerous", &READ_ONLY, false),
        ("dangerous", &[], true),
    ] {
        let mut rig = Rig::new();
        rig.set_env("RELAY_CODEX_NETWORK_MODE", mode);

        CODEX.succeed(&rig, options, "MOCK:SHELL touch ../home/outside");

        assert_eq!(rig.home().join("outside").exists(), lands, "{mode} {options:?}");
    }
}

#[test]
fn a_folder_outside_git_needs_the_operators_leave() {
    let mut rig = Rig::new();
    std::fs::remove_dir_all(rig.path(".git")).unwrap();

    let refused = CODEX.attempt(&rig, &[], "Hello");
    assert_contains(refused["error"]["hint"].as_str().unwrap(), "RELAY_SKIP_GIT_CHECK=1");

    rig.set_env("RELAY_SKIP_GIT_CHECK", "1");
    CODEX.succeed(&rig, &[], "Hello");
}
