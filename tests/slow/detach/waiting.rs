//! The costly cases of `detach::waiting` in `tests/suite`.

use crate::support::{Finished, Run, Sandbox, agent, wait_until};

const GATE: &str = "---\noutput_schema: { type: object }\non_failure: { verdict: NO }\n---\nJudge.";

/// Ends in this way, with this flag and script. The test cancels a run that reaches its last tool.
const ENDINGS: [(&str, &str, &str); 8] = [
    ("success", "--timeout=5m", "message first; tool a bash ls; write made; message second"),
    ("success", "--role=gate", r#"say '{"verdict": "YES"}'"#),
    ("success", "--timeout=5m", "for n in 1 2 3 4 5 6; do say $(printf %060000d $n); done"),
    ("error", "--timeout=5m", "say half; usage input=3; fail out of credit"),
    ("error", "--role=gate", "say no JSON"),
    ("timeout", "--timeout=100ms", "hang"),
    ("cancelled", "--timeout=5m", "say half; tool a bash last; hang"),
    ("cancelled", "--role=gate", "say half; tool a bash last; hang"),
];

/// Runs one ending in a new sandbox, with `relay run` alone or by detaching and waiting.
fn end(ending: (&str, &str, &str), detaches: bool, format: &[&str]) -> Finished {
    let (status, flag, script) = ending;
    let sandbox = agent::following(script);
    sandbox.write_config("roles/gate.md", GATE);
    let running = if detaches {
        let id = agent::detach(&sandbox, "Go", &[flag]);
        sandbox.relay_command(["runs", "wait", &id]).args(format).start()
    } else {
        sandbox.relay_command(["run", "-p", "agent", flag, "Go"]).args(format).start()
    };
    if status == "cancelled" {
        wait_until("it is at its last tool", || running.stderr_so_far().contains("last"));
        sandbox.relay(["runs", "cancel"]).success();
    }
    let finished = running.wait();
    assert_eq!(agent::last_run(&sandbox)["status"], status);
    without_what_varies(&sandbox, finished)
}

fn without_what_varies(sandbox: &Sandbox, finished: Finished) -> Finished {
    let id = agent::last_run(sandbox)["run_id"].as_str().unwrap().to_owned();
    let seconds = regex::Regex::new(r#"\d+\.\ds|_ms": \d+"#).unwrap();
    let plain = |text: String| {
        let text = text.replace(&id, "ID").replace(&id[..8], "ID");
        let text = text.replace(sandbox.root().to_str().unwrap(), "");
        seconds.replace_all(&text, r#"_ms": 0"#).into_owned()
    };
    Finished { stdout: plain(finished.stdout), stderr: plain(finished.stderr), ..finished }
}

#[test]
fn the_text_and_the_exit_code_are_the_same() {
    for ending in ENDINGS {
        let [attached, waited] = [false, true].map(|detaches| end(ending, detaches, &[]));
        assert_eq!(attached.code, Some((ending.0 != "success").into()));
        assert!(format!("{waited:?}") == format!("{attached:?}"), "{waited:?}\n{attached:?}");
    }
}

#[test]
fn the_json_is_the_same() {
    for ending in ENDINGS {
        let [attached, waited] = [false, true].map(|detaches| end(ending, detaches, &["--json"]));
        assert_eq!(waited.code, attached.code);
        assert_eq!(waited.json(), attached.json());
    }
}
