use std::time::{SystemTime, UNIX_EPOCH};

use super::{Cli, first_turn_with};
use crate::rig::Rig;
use crate::support::assert_contains;

pub fn answers(cli: &Cli) {
    let rig = Rig::new();

    let result = cli.succeed(&rig, &[], "MOCK:SAY Grüße, 世界");

    assert_eq!(result["output"], "Grüße, 世界");
    assert_eq!(result["files_changed"], serde_json::json!([]));
    assert_eq!(result["meta"]["warnings"], serde_json::json!([]));
    assert_eq!(result["meta"]["usage"]["input_tokens"], 11);
    assert_eq!(result["meta"]["usage"]["output_tokens"], 7);
    let model = cli.model.rsplit('/').next().unwrap();
    let turn = rig.requests().into_iter().find(|request| request["offers_tools"] == true).unwrap();
    assert_contains(format!("{} {}", turn["path"], turn["body"]["model"]), model);
}

pub fn passes_the_thinking_level(cli: &Cli) {
    let rig = Rig::new();
    for level in ["low", "high"] {
        let task = format!("A {level} task");

        cli.succeed(&rig, &["--thinking", level], &task);

        assert_eq!(rig.turns_with(&task)[0].pointer(cli.thinking.unwrap()).unwrap(), level);
    }
}

pub fn resumes(cli: &Cli) {
    let rig = Rig::new();
    let first = cli.succeed(&rig, &[], "Remember the heron.\nMOCK:SAY Noted.");

    let resume = ["--resume", first["run_id"].as_str().unwrap()];
    let second = cli.succeed(&rig, &resume, "Which bird?\nMOCK:SAY That one.");

    assert_eq!(second["output"], "That one.");
    assert_eq!(second["meta"]["usage"]["output_tokens"], 7, "only this run counts");
    assert_contains(first_turn_with(&rig, "Which bird?"), "Remember the heron.");
}

pub fn fails_fast_on_401(cli: &Cli) {
    let rig = Rig::new();

    let result = cli.attempt(&rig, &[], "MOCK:HTTP 401");

    assert_eq!(result["error"]["code"], "AUTH_FAILURE", "{result:#}");
    assert_contains(result["error"]["hint"].as_str().unwrap(), cli.id);
    // From the first refusal, since a busy machine may take long to start the CLI.
    let refused = rig.requests().into_iter().find(|request| request["offers_tools"] == true);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let seconds = now - refused.unwrap()["time"].as_f64().unwrap();
    assert!(seconds < 15.0, "it took {seconds} s");
}
