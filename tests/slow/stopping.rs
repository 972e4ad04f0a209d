//! The costly cases of `stopping` in `tests/suite`.

use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::fixtures::stopping::{
    SAY_DONE, assert_went_no_further, cancel, cancel_at_seeded_moments, ignoring, machine, pid_of,
    run,
};
use crate::support::{Moments, Run, Running, Sandbox, assert_contains, is_alive, wait_until};

#[test]
fn two_hundred_cancels_start_no_later_command() {
    cancel_at_seeded_moments(4, 50);
}

#[test]
fn a_cancel_that_races_the_end_is_a_success_only_if_nothing_was_cut() {
    for moment in Moments::within(Duration::from_millis(150), 7).take(15) {
        let sandbox = machine(false);
        sandbox.write("time", "0");
        let script = "trap 'exit 0' TERM; echo begun; sh work & wait; touch after";
        let relay = run(&sandbox, "sh", script).start();
        wait_until("the work begins", || sandbox.exists("started"));
        thread::sleep(moment);
        relay.signal(Signal::SIGTERM);

        let status = relay.wait().json()["status"].take();
        assert!(
            status == "cancelled" || status == "success" && sandbox.exists("after"),
            "{status}"
        );
    }
}

#[test]
fn limits_aborts_and_leftovers_start_no_later_command() {
    let begin =
        "(sh work; touch after) & until test -s started; do sleep 0.01; done; sleep 0.3; echo";
    let framed = |frame| format!("{begin} '{frame}'; wait; touch after");
    for (script, limit, status) in [
        (framed("{}"), "--timeout=3s", "timeout"),
        (framed("{}"), "--idle-timeout=3s", "timeout"),
        (framed(r#"{"quit": "no"}"#), "--timeout=1m", "error"),
        (framed(r#"{"say": "done"}"#), "--timeout=1m", "success"),
        (format!("{begin}; {SAY_DONE}"), "--timeout=1m", "success"),
    ] {
        let sandbox = machine(false);
        assert_eq!(run(&sandbox, "framed", &script).arg(limit).run().json()["status"], status);
        assert_went_no_further(&sandbox, &script);
    }
}

#[test]
fn a_program_that_ends_well_because_it_is_stopped_has_not_succeeded() {
    let script =
        r#"finish() { echo '{"say": "done"}'; exit 0; }; trap finish TERM; sh work & wait"#;
    for provider in ["sh", "framed"] {
        assert_eq!(cancel(&machine(false), provider, script)["status"], "cancelled");
        for limit in ["--timeout=1s", "--idle-timeout=1s"] {
            let result = run(&machine(false), provider, script).arg(limit).run().json();
            assert_eq!(result["status"], "timeout", "{provider} {limit}");
        }
    }
}

#[test]
fn the_wall_limit_holds_while_relay_is_suspended() {
    let script = format!("finish() {{ {SAY_DONE}; exit 0; }}; trap finish TERM; sh work & wait");
    for portable in [false, true] {
        let sandbox = machine(portable);
        let relay = run(&sandbox, "framed", &script).arg("--timeout=4s").start();
        let work = pid_of(&sandbox, "started");
        relay.signal(Signal::SIGSTOP);
        wait_until("the work is stopped", || !is_alive(work));
        relay.signal(Signal::SIGCONT);

        let result = relay.wait().json();
        assert_eq!(result["status"], "timeout");
        assert_contains(result["error"]["message"].to_string(), "did not finish within 4s");
    }
}

const AWAIT_GO: &str =
    "echo $PPID >supervisor; echo $$ >started; until test -e go; do sleep 0.02; done; echo done";

#[test]
fn an_ignored_signal_stops_no_command() {
    let batch = json!({ "tasks": [{ "provider": "sh", "task": AWAIT_GO, "isolation": "none" }] });
    let commands: [&[&str]; 3] = [
        &["run", "--provider", "sh", AWAIT_GO],
        &["parallel", "batch.json"],
        &["record", "--", "sh", "-c", AWAIT_GO],
    ];
    for args in commands {
        for signal in [Signal::SIGHUP, Signal::SIGINT] {
            let start = |ignores| -> (Sandbox, Running) {
                let sandbox = machine(false);
                sandbox.write("batch.json", batch.to_string());
                let relay = ignoring(&sandbox, ignores, args).start();
                pid_of(&sandbox, "started");
                relay.signal(signal);
                (sandbox, relay)
            };
            let (sandbox, relay) = start(true);
            kill(Pid::from_raw(pid_of(&sandbox, "supervisor")), signal).unwrap();
            thread::sleep(Duration::from_millis(300));
            sandbox.write("go", "");
            assert_contains(relay.wait().success().stdout, "done");

            let (_sandbox, relay) = start(false);
            assert!(!relay.wait().stdout.contains("done"), "{args:?} {signal}");
        }
    }
}
