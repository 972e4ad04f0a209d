//! `relay doctor` and the example manifests against the real CLIs.

use crate::rig::Rig;
use crate::support::{REPOSITORY, assert_contains};

/// The bundled flags raise no alarm, one more does, and neither check asks the model anything.
fn finds_drift_and_only_drift(id: &str) {
    let rig = Rig::new();
    let healthy = rig.relay(["doctor", id, "--json"]).success().json();
    assert_eq!(healthy["providers"][0]["drift"], serde_json::json!([]));
    assert!(healthy["providers"][0]["version"].is_string());

    let bundled = rig.read(format!("{REPOSITORY}/providers.d/{id}.toml"));
    let line =
        bundled.lines().position(|line| line.contains("each = \"vars.extra_args\"")).unwrap();
    let mut lines: Vec<_> = bundled.lines().collect();
    lines.insert(line, r#"{ when = "read_only", then = "--since-removed" },"#);
    rig.write_config(format!("providers.d/{id}.toml"), lines.join("\n"));
    let shown = rig.relay(["doctor", id]).exits_with(1).stdout;
    assert_eq!(shown.matches("[drift]").count(), 1, "{shown}");
    assert_contains(&shown, "does not accept `--since-removed`");
    assert_contains(&shown, &format!("{id}.toml:{}:", line + 1));

    assert!(rig.requests().iter().all(|request| request["method"] != "POST"));
}

#[test]
fn codex() {
    finds_drift_and_only_drift("codex");
}

#[test]
fn claude() {
    finds_drift_and_only_drift("claude");
}

#[test]
fn a_live_check_reaches_the_model() {
    let rig = Rig::new();
    rig.relay(["doctor", "--live", "codex"]).success();
    assert_eq!(rig.turns_with("the one word OK").len(), 1);
}

#[test]
fn the_jsonl_example_and_the_patch_run() {
    let mut rig = Rig::new();
    rig.set_env("RELAY_CONFIG_DIR", format!("{REPOSITORY}/examples"));
    for id in ["pi-mini", "claude"] {
        let answer = rig.relay(["run", "--provider", id, &format!("MOCK:SAY I am {id}")]).success();
        assert_eq!(answer.stdout.trim(), format!("I am {id}"));
    }
    assert_contains(rig.turns_with("I am claude")[0]["model"].to_string(), "sonnet");
}

mod full {
    use super::*;

    #[test]
    fn gemini() {
        finds_drift_and_only_drift("gemini");
    }

    #[test]
    fn opencode() {
        finds_drift_and_only_drift("opencode");
    }

    #[test]
    fn pi() {
        finds_drift_and_only_drift("pi");
    }

    #[test]
    fn grok() {
        finds_drift_and_only_drift("grok");
    }
}
