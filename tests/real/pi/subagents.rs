//! Children of the pi-subagents package.

use serde_json::{Value, json};

use super::{OPUS, SKILL, claude_turns, last_tool_result, rig_with, runs, tool_names};
use crate::rig::Rig;
use crate::support::{Run, assert_contains};

/// Has pi's own model start one child, and returns what that model is told.
fn delegate(rig: &Rig, model: &str, mut call: Value) -> String {
    rig.write_home(".pi/agent/skills/method/SKILL.md", SKILL);
    rig.write_home(
        ".pi/agent/agents/checker.md",
        format!(
            "---\nname: checker\ndescription: Checks.\nmodel: {model}\nthinking: xhigh\n\
             tools: read, bash\nskills: method\n---\nPERSONA\n"
        ),
    );
    call["agent"] = json!("checker");
    call["async"] = json!(false);
    let package = Rig::install_dir().join("npm/node_modules/pi-subagents");
    let task = format!("MOCK:CALL subagents_enable {{}}\nMOCK:CALL subagent {call}");
    rig.command("pi", ["-p", &task, "-e"]).arg(package).run().success();
    assert_eq!(runs(rig), 1);
    last_tool_result(rig)
}

#[test]
fn a_child_runs_once_on_claude_in_its_own_folder() {
    let rig = rig_with("pi");
    rig.write("inner/file", "");

    let call = json!({"task": "MOCK:SHELL touch here", "cwd": rig.path("inner")});
    assert_contains(delegate(&rig, OPUS, call), "Done.");

    assert!(rig.exists("inner/here"));
    let turn = claude_turns(&rig).pop().unwrap();
    assert_contains(turn["system"].to_string(), "PERSONA");
    assert_contains(turn["system"].to_string(), "SKILL-BODY");
    assert_eq!(turn["output_config"]["effort"], "xhigh");
    assert_eq!(tool_names(&turn), ["Bash", "Read"]);
}

mod full {
    use super::*;

    #[test]
    fn a_failed_child_runs_once_and_reads_unverified() {
        let rig = rig_with("pi");
        rig.fake_provider("broken", "echo PASS; echo '429 timeout' >&2; exit 1");
        let result = delegate(&rig, "relay-broken/default", json!({"task": "go"}));
        assert_contains(result, "UNVERIFIED");
    }

    #[test]
    fn a_child_with_an_output_schema_runs_once() {
        let rig = rig_with("pi");
        rig.fake_provider("counts", r#"echo '{"value": {"count": 4711}}'"#);
        let schema = json!({"type": "object", "properties": {"count": {"type": "number"}}});
        let call = json!({"task": "go", "options": {"outputSchema": schema}});
        let result = delegate(&rig, "relay-counts/default", call);
        assert!(result.contains("4711") && !result.contains("UNVERIFIED"), "{result}");
    }
}
