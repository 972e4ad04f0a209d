//! One task for several models: second opinions, and races.

use serde_json::json;

use crate::support::fixtures::checks::{CHECK, project, verdicts};
use crate::support::fixtures::races::{each, race, racing};
use crate::support::{HttpServer, McpClient, Reply, Run, Sandbox, agent, assert_contains};

/// Picks the diff that adds `extra`.
const PICKS_LARGE: &str = r#"letter=$(awk '/^Diff /{it=substr($2,1,1)} /^\+\+\+ b\/extra/{print it}' "$HOME/judged")
    say "{\"reason\": \"It does more.\", \"winner\": \"$letter\"}""#;

#[test]
fn the_smallest_diff_that_passes_is_applied_and_the_rest_are_kept() {
    let sandbox = racing("");
    sandbox.sh("echo mine > notes; echo '[ -e notes ]' >> tests/run");
    let (before, git_state) = (sandbox.tree(), sandbox.git_state());
    let flags = ["--json", "--check", CHECK, "--protect=tests", "--retries=1"];
    let outcome = race(&sandbox, "large wrong cheat late idle down", &flags).success().json();
    assert_eq!(each(&outcome, "/won"), json!([false, false, false, true, false, false]));
    let failed = "CHECK_FAILED";
    assert_eq!(
        each(&outcome, "/error/code"),
        json!([null, failed, failed, null, failed, "PROVIDER_ERROR"])
    );
    assert_eq!(
        (&outcome["output"], &outcome["files_changed"]),
        (&json!("I am late"), &json!(["value"]))
    );
    assert_eq!(
        (verdicts(&outcome), &outcome["meta"]["usage"]["cost_usd"]),
        (json!([false, true]), &json!(2.5))
    );
    assert_eq!((before.differences(&sandbox.tree()).len(), sandbox.git_state()), (1, git_state));
    assert_eq!(sandbox.leftover_copies(), 0);

    // The race stands for its candidates, also as `last`.
    assert_contains(sandbox.relay(["runs", "diff", "last"]).success().stdout, "+right");
    sandbox.relay(["runs", "undo"]).success();
    sandbox.tree().assert_is(&before);
    sandbox
        .relay(["runs", "apply", outcome["candidates"][0]["run_id"].as_str().unwrap()])
        .success();
    assert!(sandbox.exists("extra"));
    for (command, total) in [(&["usage"][..], "/total"), (&["runs", "list"], "/totals/agent")] {
        let sums = sandbox.relay([command, &["--json"]].concat()).success().json();
        assert_eq!(sums.pointer(total).unwrap()["usage"]["cost_usd"], 2.5);
    }
}

#[test]
fn the_shell_prints_a_table_of_the_candidates() {
    let sandbox = racing("");
    let shell = race(&sandbox, "small wrong", &["--check", CHECK]).success();
    assert_eq!(shell.stdout, "I am small\n");
    let shown = [
        shell.stderr,
        sandbox.relay(["runs", "show"]).stdout,
        sandbox.relay(["runs", "transcript"]).stdout,
    ];
    for text in &shown {
        for row in [
            r"MODEL +RUN +CHECK +CHANGED +TIME +COST +RESULT",
            r"agent/small +\w{8} +passed +1 file \+1 -1 +\w+s +\$0.2500 +won: only its changes passed",
            r"agent/wrong +\w{8} +failed +1 file \+1 -1 +\w+s +\$0.2500 +out: the check",
        ] {
            assert!(regex::Regex::new(row).unwrap().is_match(text), "no {row} in\n{text}");
        }
    }
    assert_contains(&shown[2], "· agent/small won");
}

#[test]
fn the_judge_picks_from_diffs_without_knowing_whose_they_are() {
    let sandbox = racing(PICKS_LARGE);
    let outcome =
        race(&sandbox, "small large wrong", &["--json", "--check", CHECK, "--judge=judge"]);
    let outcome = outcome.success().json();
    assert_eq!(
        (each(&outcome, "/won"), sandbox.exists("extra")),
        (json!([false, true, false]), true)
    );
    assert_contains(outcome["candidates"][1]["reason"].to_string(), "It does more.");
    assert_eq!(outcome["meta"]["usage"]["cost_usd"], 1.0);
    let judged = agent::received(&sandbox, "judged");
    assert_contains(&judged, "Mend the value");
    assert!(["agent/", "I am", "worse"].iter().all(|it| !judged.contains(it)), "{judged}");
    assert_eq!(
        agent::received(&sandbox, "args").split(' ').next(),
        Some("--tools=read,grep,find,ls")
    );
}

#[test]
fn read_only_models_give_opinions_which_a_judge_merges() {
    let sandbox = racing("say They agree.");
    let plain = race(&sandbox, "one down one", &["--tools=read"]).success();
    assert_eq!(plain.stdout, "## agent/one\n\nI am one\n\n## agent/one #2\n\nI am one\n");
    assert_contains(plain.stderr, "agent/down gave no answer");

    let merged =
        race(&sandbox, "one two", &["--tools=read", "--judge=judge", "--json"]).success().json();
    assert_eq!(
        (&merged["output"], each(&merged, "/output")),
        (&json!("They agree."), json!(["I am one", "I am two"]))
    );
    assert_contains(agent::received(&sandbox, "judged"), "## agent/two\n\nI am two");
    race(&sandbox, "down down", &["--tools=read"]).exits_with(1);
}

#[test]
fn http_models_give_opinions_over_mcp() {
    let mut sandbox = Sandbox::new();
    let server = HttpServer::with(|request| {
        Reply::chat(&format!("{} says so", request.json()["model"].as_str().unwrap()), "stop")
    });
    sandbox.set_env("LMSTUDIO_ENDPOINT", server.url());
    let call = json!({ "task": "Is it safe?", "provider": "lmstudio", "models": ["a", "b"] });
    let outcome = McpClient::connect(&sandbox).ask("delegate", call);
    assert_eq!(outcome["output"], "## a\n\na says so\n\n## b\n\nb says so");
}

#[test]
fn a_race_that_could_not_end_well_is_refused_before_it_starts() {
    let sandbox = racing("");
    for (models, flag, says) in [
        ("one", "--judge=judge", "two or more"),
        ("one two", "--judge=jugde", "did you mean `judge`"),
        ("one two", "--resume=last", "one model"),
        (["a"; 17].join(" ").as_str(), "--tools=read", "more than 16"),
    ] {
        assert_contains(race(&sandbox, models, &[flag]).exits_with(2).stderr, says);
    }
    let planned = race(&sandbox, "one two", &["--dry-run", "--check=make test"]).success().stdout;
    assert!(
        ["--model=one", "--model=two", "--- check\nmake test"]
            .iter()
            .all(|it| planned.contains(it))
    );
    assert_eq!(agent::starts(&sandbox), 0);
}

#[test]
fn a_projects_own_judge_is_still_its_own_without_trust() {
    let sandbox = project();
    sandbox.write(".relay/roles/judge.md", "You judge pies.");
    agent::command(&sandbox, "say Done").arg("--role=judge").run().success();
    assert_contains(agent::received(&sandbox, "prompt"), "You judge pies.");
}

#[test]
fn a_race_has_no_cost_if_that_of_a_candidate_is_not_known() {
    let sandbox = racing("");
    sandbox.fake_provider("plain", "echo hi");
    let outcome = race(&sandbox, "one", &["--json", "--model=plain"]).success().json();
    assert_eq!(each(&outcome, "/meta/usage/cost_usd"), json!([0.25, null]));
    assert_eq!(
        outcome["meta"]["usage"],
        json!({ "input_tokens": 10, "output_tokens": 5, "cost_usd": null })
    );
}
