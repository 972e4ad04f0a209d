//! `budget`, and what `on_limit` does about a backend's own limit.

use serde_json::{Value, json};

use crate::support::fixtures::checks::{CHECK, project, verdicts};
use crate::support::{Finished, Run, Sandbox, agent, assert_contains, column};

fn run(sandbox: &Sandbox, flags: &[&str]) -> Finished {
    sandbox.relay_command(["run", "--json", "Mend the value"]).args(flags).run()
}

#[test]
fn a_spent_budget_stops_the_next_round() {
    for (limit, starts) in [("--max-cost=1", 2), ("--max-tokens=300", 3), ("--max-cost=0.5", 1)] {
        let sandbox = project();
        agent::set_script(
            &sandbox,
            "echo try >> value; say Done; usage input=90 output=10 cost=0.5",
        );
        let outcome = run(&sandbox, &["-p=agent", "--check", CHECK, "--retries=9", limit])
            .exits_with(1)
            .json();
        assert_eq!(
            (&outcome["error"]["code"], agent::starts(&sandbox)),
            (&json!("BUDGET_EXCEEDED"), starts)
        );
        assert_eq!(
            (verdicts(&outcome), &outcome["files_changed"]),
            (json!(vec![false; starts]), &json!(["value"]))
        );
    }
}

#[test]
fn a_run_is_stopped_when_its_streamed_usage_passes_the_budget() {
    for (limit, status) in
        [("--max-cost=1", "error"), ("--max-tokens=150", "error"), ("--max-cost=3", "success")]
    {
        let sandbox = project();
        let end = if status == "success" { "say Done" } else { "hang" };
        agent::set_script(
            &sandbox,
            &format!("write value right; usage input=100 cost=0.5; usage input=200 cost=2; {end}"),
        );
        let outcome = run(&sandbox, &["-p=agent", "--isolation=worktree", limit]).json();
        assert_eq!(
            (&outcome["status"], &outcome["meta"]["usage"]["cost_usd"]),
            (&json!(status), &json!(2.0))
        );
        assert_eq!(outcome["error"]["code"] == "BUDGET_EXCEEDED", status == "error");
        assert_eq!(outcome["meta"]["patch_file"].is_string(), status == "error");
        sandbox.wait_until_idle();
    }
}

#[test]
fn work_that_was_finished_as_the_budget_ran_out_stands_with_a_warning() {
    let sandbox = project();
    agent::set_script(&sandbox, "answer Done; usage cost=2");
    let outcome = run(&sandbox, &["-p=agent", "--max-cost=1"]).success().json();
    assert_contains(outcome["meta"]["warnings"].to_string(), "the budget of $1 is spent");
}

#[test]
fn a_cost_limit_needs_a_known_cost_and_a_token_limit_makes_do_with_an_estimate() {
    let sandbox = project();
    sandbox.fake_provider("plain", "echo try >> value; cat");
    for flags in [&["-p=plain"][..], &["-m=agent/a", "-m=plain"]] {
        let refused = run(&sandbox, &[flags, &["--max-cost=1"]].concat()).exits_with(2).json();
        assert_contains(refused["error"].to_string(), "plain reports no cost");
    }
    run(&sandbox, &["-p=agent", "--max-cost=0"]).exits_with(2);
    assert_eq!((agent::starts(&sandbox), &*sandbox.read("value")), (0, "wrong\n"));

    let outcome =
        run(&sandbox, &["-p=plain", "--check", CHECK, "--retries=9", "--max-tokens=5"]).json();
    assert_eq!(
        (&outcome["error"]["code"], verdicts(&outcome)),
        (&json!("BUDGET_EXCEEDED"), json!([false]))
    );
}

#[test]
fn a_cost_that_never_came_does_not_count_as_nothing() {
    let sandbox = project();
    agent::set_script(&sandbox, "echo try >> value; say Done");
    let outcome =
        run(&sandbox, &["-p=agent", "--check", CHECK, "--retries=9", "--max-cost=9"]).json();
    assert_contains(outcome["error"]["message"].to_string(), "gave no cost");
    assert_eq!(agent::starts(&sandbox), 1);

    agent::set_script(&sandbox, "hang");
    let slow = json!({ "task": "a", "provider": "agent", "timeout_ms": 500 });
    let tasks = json!({ "tasks": [slow, slow], "max_concurrency": 1, "budget": { "cost_usd": 9 } });
    let reply =
        sandbox.relay_command(["parallel", "--json", "-"]).run_with_stdin(tasks.to_string());
    assert_eq!(column(&reply.json(), "/status"), json!(["timeout", "skipped"]));
}

#[test]
fn candidates_and_tasks_share_one_budget() {
    let sandbox = project();
    agent::set_script(&sandbox, "answer Done; usage cost=0.6");
    sandbox.write_config("relay.toml", "[providers.agent]\nmax_concurrency = 1");
    let race =
        run(&sandbox, &["-m=agent/a", "-m=agent/b", "-m=agent/c", "--tools=read", "--max-cost=1"]);
    assert_contains(race.success().json()["candidates"].to_string(), "BUDGET_EXCEEDED");
    assert_eq!(agent::starts(&sandbox), 2);

    let tasks = json!({ "tasks": ["a", "b", "c"], "model": "agent", "max_concurrency": 1, "budget": { "cost_usd": 1 } });
    let reply =
        sandbox.relay_command(["parallel", "--json", "-"]).run_with_stdin(tasks.to_string());
    let reply = reply.exits_with(1).json();
    assert_eq!(column(&reply, "/status"), json!(["success", "success", "skipped"]));
    assert_eq!(
        (&reply["error"]["code"], &reply["meta"]["usage"]["cost_usd"]),
        (&json!("BUDGET_EXCEEDED"), &json!(1.2))
    );
}

/// The model `first` edits a file and runs out of credit, unless it is resumed.
fn limited(reset: &str) -> Sandbox {
    let sandbox = project();
    let script = r#"case "$*" in
        *=first*--resume*|*=second*) usage cost=2; cp half whole; say Finished;;
        *) session s; usage cost=1; tool 1 bash 'make half'; write half done; say Halfway; fail 'out of credit RESET';;
        esac"#;
    agent::set_script(&sandbox, &script.replace("RESET", reset));
    let reads_reset =
        "fail = \"{{event.fail}}\", cause.resets = \"{{match event.fail 'credit (.*)'}}\" }";
    agent::edit_manifest(&sandbox, &[("fail = \"{{event.fail}}\" }", reads_reset)]);
    let manifest = sandbox.read(sandbox.config_dir().join("providers.d/agent.toml"));
    sandbox.write_config("providers.d/other.toml", manifest);
    sandbox.write_config(
        "relay.toml",
        "[routes]\nboth = [\"agent/first\", \"lmstudio/x\", \"other/second\"]",
    );
    sandbox
}

#[test]
fn next_hands_the_edits_and_a_record_to_the_routes_next_agent() {
    for isolation in ["none", "worktree"] {
        let sandbox = limited("");
        let outcome = run(&sandbox, &["-m=both", "--on-limit=next", "--isolation", isolation])
            .success()
            .json();
        assert_eq!(
            (&outcome["files_changed"], &*sandbox.read("whole")),
            (&json!(["half", "whole"]), "done\n")
        );
        let attempts = outcome["meta"]["attempts"].as_array().unwrap();
        let statuses: Value =
            attempts.iter().map(|it| json!([it["status"], it["usage"]["cost_usd"]])).collect();
        assert_eq!(statuses, json!([["error", 1.0], ["skipped", null], ["success", 2.0]]));
        assert_eq!(outcome["meta"]["usage"]["cost_usd"], 3.0);
        let told = agent::received(&sandbox, "prompt");
        for part in ["Mend the value", "Halfway", "edits are still in half", "- bash make half"] {
            assert_contains(&told, part);
        }
    }
}

#[test]
fn by_default_a_run_that_has_edited_fails_at_its_limit() {
    let sandbox = limited("1s");
    let outcome = run(&sandbox, &["-m=both"]).exits_with(1).json();
    assert_eq!((&outcome["error"]["code"], agent::starts(&sandbox)), (&json!("QUOTA_EXCEEDED"), 1));
}

#[test]
fn wait_sleeps_until_the_reset_and_resumes_the_session() {
    let sandbox = limited("1s");
    let outcome = run(&sandbox, &["-m=agent/first", "--on-limit=wait", "--isolation=worktree"])
        .success()
        .json();
    assert_eq!(
        (&outcome["output"], &outcome["files_changed"]),
        (&json!("Finished"), &json!(["half", "whole"]))
    );
    assert!(outcome["meta"]["duration_ms"].as_u64() >= Some(1000));
    assert_contains(sandbox.relay(["runs", "transcript"]).stdout, "! waiting until");
}

#[test]
fn wait_does_not_sleep_in_vain_and_a_cancel_wakes_it() {
    for (reset, says) in [("", "did not say when"), ("2h", "past the run's time limit")] {
        let outcome =
            run(&limited(reset), &["-m=agent/first", "--on-limit=wait"]).exits_with(1).json();
        assert_eq!(outcome["error"]["code"], "QUOTA_EXCEEDED");
        assert_contains(outcome["meta"]["warnings"].to_string(), says);
    }
    let sandbox = limited("2h");
    let id =
        agent::detach(&sandbox, "Mend it", &["--model=first", "--on-limit=wait", "--timeout=3h"]);
    crate::support::wait_until("it waits", || {
        agent::show(&sandbox, &id)["meta"]["activity"].to_string().contains("waiting until")
    });
    sandbox.relay(["runs", "cancel"]).success();
    let outcome = agent::wait(&sandbox, &id).json();
    assert_eq!(
        (&outcome["status"], &outcome["files_changed"]),
        (&json!("cancelled"), &json!(["half"]))
    );
}
