//! Resume and replay with the real CLIs.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::rig::Rig;
use crate::support::{Run, assert_contains, wait_until};

fn resume(rig: &Rig, task: &str) -> Value {
    rig.relay(["run", "--json", "--resume=last", task]).success().json()
}

fn a_session_survives_relays_death(provider: &str) {
    let rig = Rig::new();
    let sleep = format!("sleep 600.{}{}", std::process::id(), provider.len());
    let is_asleep = || {
        let processes = rig.command("ps", ["-A", "-o", "args="]).run().stdout;
        processes.lines().any(|args| args == sleep)
    };
    let task = &format!("Think of a heron.\nMOCK:SHELL true; {sleep}");
    let run = rig.relay_command(["run", "--provider", provider, task]).start();
    let last = || rig.relay(["runs", "show", "last", "--json"]).success().json();
    wait_until("the agent works", || is_asleep() && last()["session"].is_string());
    run.signal(Signal::SIGKILL);
    run.wait();
    let killed = last();
    assert_eq!(killed["status"], "interrupted");
    wait_until("the agent is stopped", || !is_asleep());

    assert_eq!(resume(&rig, "Which bird?\nMOCK:SAY That one.")["output"], "That one.");
    assert_contains(rig.turns_with("Which bird?")[0].to_string(), "Think of a heron.");
    assert_eq!(last()["session"], killed["session"]);
}

fn a_resumed_run_counts_only_its_own_usage(provider: &str) {
    let rig = Rig::new();
    let first = rig.relay(["run", "--json", "--provider", provider, "One"]).success().json();
    let figures = |run: &Value| {
        let usage = &run["meta"]["usage"];
        let cost = usage["cost_usd"].as_f64().map(|cost| format!("{cost:.9}"));
        (usage["input_tokens"].as_u64().unwrap(), usage["output_tokens"].as_u64().unwrap(), cost)
    };
    for task in ["Two", "Three"] {
        assert_eq!(figures(&resume(&rig, task)), figures(&first));
    }
}

fn a_run_becomes_a_test_of_its_manifest(provider: &str) {
    let rig = Rig::new();
    let file = format!("providers.d/{provider}.toml");
    let mut manifest = rig.read(format!("{}/{file}", env!("CARGO_MANIFEST_DIR")));
    for task in ["MOCK:SHELL echo hi", "MOCK:HTTP 400"] {
        let result = rig.relay(["run", "--json", "--provider", provider, task]).json();
        let replayed = rig.relay(["runs", "replay", "last", "--json"]).json();
        for key in ["status", "output", "error"] {
            assert_eq!(replayed[key], result[key], "{key}");
        }
        manifest += &rig.relay(["runs", "replay", "last", "--as-test"]).success().stdout;
    }
    rig.relay_command(["lint"]).arg(rig.write_config(file, manifest)).run().success();
}

macro_rules! for_each_cli {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn codex() {
                super::$test("codex");
            }

            #[test]
            fn claude() {
                super::$test("claude");
            }
        }
    )*};
}

for_each_cli!(
    a_session_survives_relays_death,
    a_resumed_run_counts_only_its_own_usage,
    a_run_becomes_a_test_of_its_manifest
);
