//! What a CLI's model sees of a pi session.

use serde_json::Value;

use super::{OPUS, SKILL, rig_with, runs, tool_names};
use crate::rig::Rig;
use crate::support::{Run, assert_contains};

const GROK: &str = "relay-grok/grok-4.6";
const CODEX: &str = "relay-codex/gpt-6.3-astra";

/// Runs a read-only persona, checks that it arrives, and returns the model's turn.
fn turn(rig: &Rig, model: &str, level: &str) -> Value {
    rig.write("method/SKILL.md", SKILL);
    let answer = format!("said on {level}");
    let ended = rig
        .command("pi", ["-p", "--model", model, "--thinking", level, "--tools", "read,grep"])
        .args(["--system-prompt", "PERSONA", "--skill", "method"])
        .arg(format!("MOCK:SAY {answer}"))
        .run();
    assert_eq!(ended.success().stdout.trim(), answer);
    let turn = rig.turns_with(&answer).pop().unwrap();
    for part in ["PERSONA", "SKILL-BODY"] {
        assert_eq!(turn.to_string().matches(part).count(), 1, "{part} in {turn}");
    }
    turn
}

fn claude_at(levels: &[(&str, &str)]) {
    let rig = rig_with("pi");
    for (level, effort) in levels {
        let turn = turn(&rig, OPUS, level);
        assert_eq!(turn["model"], "claude-opus-5-5");
        assert_eq!(turn["output_config"]["effort"], *effort);
        assert_eq!(tool_names(&turn), ["Grep", "Read"]);
    }
}

fn grok_at(levels: &[(&str, &str)]) {
    let rig = rig_with("pi");
    for (level, effort) in levels {
        let turn = turn(&rig, GROK, level);
        assert_eq!(turn["reasoning_effort"], *effort);
        assert_eq!(tool_names(&turn), ["grep", "read_file"]);
    }
}

fn codex_at(levels: &[(&str, &str)]) {
    let rig = rig_with("pi");
    for (level, effort) in levels {
        let turn = turn(&rig, CODEX, level);
        assert_eq!(turn["reasoning"]["effort"], *effort);
        assert_contains(turn.to_string(), "`sandbox_mode` is `read-only`");
    }
}

#[test]
fn claude() {
    claude_at(&[("high", "high")]);
}

#[test]
fn grok() {
    grok_at(&[("low", "low")]);
}

#[test]
fn codex() {
    codex_at(&[("xhigh", "xhigh")]);
}

#[test]
fn a_write_lands_only_if_pi_has_the_tool() {
    let rig = rig_with("pi");
    let task = format!("MOCK:WRITE {}", rig.path("new").display());
    for (tools, lands) in [("read", false), ("read,write", true)] {
        rig.command("pi", ["-p", "--model", OPUS, "--tools", tools, &task]).run().success();
        assert_eq!(rig.exists("new"), lands);
    }
}

#[test]
fn a_failure_is_unverified_and_neither_retried_nor_silent() {
    let rig = rig_with("pi");
    // In an error, pi answers the first with three more runs and the second with exit 0.
    for (count, cause) in [(1, "429 rate limit, timeout"), (2, "Prompt is too long")] {
        rig.fake_provider("broken", &format!("echo '{cause}' >&2; exit 1"));

        let ended = rig.command("pi", ["-p", "--model", "relay-broken/default", "go"]).run();

        let stderr = ended.exits_with(1).stderr;
        assert!(stderr.starts_with("UNVERIFIED") && stderr.contains(cause), "{stderr}");
        assert_eq!(runs(&rig), count);
    }
}

mod full {
    use super::*;

    const UP_TO_XHIGH: [(&str, &str); 6] = [
        ("off", "low"),
        ("minimal", "low"),
        ("low", "low"),
        ("medium", "medium"),
        ("high", "high"),
        ("xhigh", "xhigh"),
    ];

    #[test]
    fn claude_at_every_level() {
        claude_at(&[&UP_TO_XHIGH[..], &[("max", "max")]].concat());
    }

    #[test]
    fn grok_at_every_level() {
        grok_at(&[&UP_TO_XHIGH[..], &[("max", "xhigh")]].concat());
    }

    #[test]
    fn codex_at_every_level() {
        codex_at(&[&UP_TO_XHIGH[..], &[("max", "max")]].concat());
    }

    #[test]
    fn pi_lists_the_limits_of_the_manifest() {
        let listed =
            rig_with("pi").command("pi", ["--list-models", "relay"]).run().success().stdout;
        let rows: Vec<_> = listed
            .lines()
            .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        assert_contains(rows.join("\n"), "relay-claude claude-opus-5-5 1M 128K yes yes");
        assert_contains(rows.join("\n"), "relay reviewer");
    }

    #[test]
    fn pi_starts_and_says_why_when_relay_has_moved() {
        let rig = Rig::new();
        rig.link_program(crate::support::RELAY);
        rig.command(rig.bin().join("relay"), ["install", "pi"]).run().success();
        std::fs::remove_file(rig.bin().join("relay")).unwrap();

        let ended = rig.command("pi", ["-p", "MOCK:SAY still here"]).run().success();

        assert_contains(ended.stdout, "still here");
        assert_contains(ended.stderr, "Run `relay install` again");
    }
}
