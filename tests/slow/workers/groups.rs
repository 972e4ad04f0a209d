//! The costly cases of `workers::groups` in `tests/suite`.

use crate::support::pair::{Pair, assert_fails};
use crate::support::{Run, agent, wait_until};

#[test]
fn the_candidate_that_passes_there_wins() {
    let pair = Pair::new();
    let flags = ["-m", "bad", "-m", "good", "--check", "grep good src/a"];
    let outcome = pair.run("echo \"$*\" > src/a; message done", &flags).success().json();
    assert_eq!([0, 1].map(|place| &outcome["candidates"][place]["won"]), [false, true]);
    assert!(pair.near.read("src/a").contains("good"));
}

#[test]
fn a_step_there_and_a_step_here_see_each_others_edits() {
    let pair = Pair::new();
    agent::install(&pair.near);
    let flow = "
tasks:
  - { id: a, provider: agent, task: write one 1; message done }
  - { id: b, provider: agent, needs: [a], launcher: far, task: cp one two; message done }
  - { id: c, provider: agent, needs: [b], task: cp two three; message done }
";
    pair.near.write_config("flows/mixed.yaml", flow);
    pair.near.relay(["flow", "mixed"]).success();
    assert_eq!(pair.near.sh("cat one two three"), "1\n1\n1\n");
    assert_eq!([&pair.near, &pair.far].map(agent::starts), [2, 1]);
}

#[test]
fn a_budget_holds_for_one_run_and_for_all_candidates_together() {
    let pair = Pair::new();
    let alone = pair.run("usage input=101; hang", &["--max-tokens=100"]);
    assert_fails(&alone, "BUDGET_EXCEEDED", "100 tokens");

    let task = r#"case "$*" in
        *first*) await begun; usage input=60; message done;;
        *) signal begun; await go; usage input=60; hang;;
        esac"#;
    let running = pair.command(task, &["-m", "first", "-m", "second", "--max-tokens=100"]).start();
    wait_until("the first has spent its part", || {
        pair.near.relay(["runs", "list", "--status=success", "--json"]).stdout.contains("first")
    });
    pair.far.signal("go");
    let outcome = running.wait().json();
    assert_eq!(outcome["candidates"][1]["error"]["code"], "BUDGET_EXCEEDED", "{outcome:#}");
}
