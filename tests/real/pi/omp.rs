//! oh-my-pi's sessions and tasks.

use std::process::Command;

use serde_json::{Value, json};

use super::{OPUS, SKILL, claude_turns, last_tool_result, rig_with, runs, tool_names};
use crate::rig::Rig;
use crate::support::{Run, assert_contains};

fn omp(rig: &Rig, args: &[&str]) -> Command {
    let model = json!({"providers": {"mock": {
        "baseUrl": format!("{}/v1", rig.model_url()), "api": "openai-completions",
        "apiKey": "dummy", "models": [{"id": "mock-model"}],
    }}});
    rig.write_home(".omp/agent/models.yml", model.to_string());
    rig.command(Rig::install_dir().join("omp/node_modules/.bin/omp"), args)
}

/// Has oh-my-pi's own model start one task, and returns what that model is told.
fn delegate(rig: &Rig, model: &str, mut task: Value) -> String {
    rig.write_home(".omp/agent/skills/method/SKILL.md", SKILL);
    rig.write_home(
        ".omp/agent/agents/checker.md",
        format!(
            "---\nname: checker\ndescription: Checks.\nmodel: {model}\nthinking: xhigh\n\
             tools: read, glob\nautoloadSkills: method\nblocking: true\n---\nPERSONA\n"
        ),
    );
    task["agent"] = json!("checker");
    let call = format!("MOCK:CALL task {}", json!({"context": "None.", "tasks": [task]}));
    omp(rig, &["-p", "--model", "mock/mock-model", &call]).run().success();
    assert_eq!(runs(rig), 1);
    last_tool_result(rig)
}

#[test]
fn a_task_runs_once_on_claude() {
    let rig = rig_with("omp");

    let result = delegate(&rig, OPUS, json!({"task": "MOCK:SAY all is well"}));

    assert_contains(&result, "all is well");
    assert_contains(&result, "completed");
    let [turn] = &claude_turns(&rig)[..] else { panic!("not one turn") };
    assert_contains(turn["system"].to_string(), "PERSONA");
    assert_contains(turn["system"].to_string(), "skills/method/SKILL.md");
    assert_contains(turn.to_string(), "SKILL-BODY");
    assert_eq!(turn["output_config"]["effort"], "xhigh");
    assert_eq!(tool_names(turn), ["Glob", "Read"]);
}

mod full {
    use super::*;

    #[test]
    fn a_task_with_an_output_schema_runs_once_on_claude() {
        let rig = rig_with("omp");
        let schema = json!({
            "type": "object", "properties": {"count": {"type": "number"}}, "required": ["count"],
        });
        let task = r#"MOCK:CALL StructuredOutput {"count": 4711}"#;

        let result = delegate(&rig, OPUS, json!({"task": task, "outputSchema": schema}));

        assert_contains(&result, "4711");
        assert_contains(&result, "completed");
    }

    #[test]
    fn a_failed_task_runs_once_and_reads_unverified() {
        let rig = rig_with("omp");
        rig.fake_provider("broken", "echo '429 timeout' >&2; exit 1");
        let result = delegate(&rig, "relay-broken/default", json!({"task": "go"}));
        assert!(result.contains("UNVERIFIED") && !result.contains("completed"), "{result}");
    }

    #[test]
    fn a_failed_session_runs_once_and_reads_unverified() {
        let rig = rig_with("omp");
        for (count, cause) in [(1, "429 rate limit, timeout"), (2, "Prompt is too long")] {
            rig.fake_provider("broken", &format!("echo '{cause}' >&2; exit 1"));
            let ended = omp(&rig, &["-p", "--model", "relay-broken/default", "go"]).run();
            assert_contains(ended.exits_with(1).stderr, "UNVERIFIED");
            assert_eq!(runs(&rig), count);
        }
    }
}
