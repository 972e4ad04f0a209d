//! A sandboxed run stops as any other does.

use nix::sys::signal::Signal;

use crate::support::fixtures::sandbox::{await_pause, command, machine, run};
use crate::support::{Run, assert_contains};

#[test]
fn a_cancel_or_relays_sigkill_lets_the_cli_clean_up_and_leaves_nothing() {
    let cleans_up = r#"trap 'sleep 0.1; touch cleaned agent.json; echo 2 > ~/login.json; exit' TERM
        (trap '' TERM; sleep 300) &
        touch ~/sessions/at-work; sleep 300 & wait; touch next"#;
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let machine = machine();
        machine.sh("echo 1 > ~/.agent/login.json");
        let running = command(&machine, cleans_up, &["--sandbox"]).start();
        await_pause(&machine, "work");

        running.signal(signal);

        running.wait();
        machine.wait_until_idle();
        let left = machine.sh("ls -A | LC_ALL=C sort; ls -A ../tmp; cat ~/.agent/login.json");
        assert_eq!(left, ".git\nagent.json.refused\ncleaned\ntracked\n2\n", "{signal}");
    }
}

#[test]
fn a_cli_behind_a_wrapper_that_dies_at_once_still_cleans_up() {
    let machine = machine();
    let script = "(trap 'sleep 0.1; touch cleaned; exit' TERM
        touch ~/sessions/at-work; sleep 300 & wait); touch next";
    let running = command(&machine, script, &["--sandbox"]).start();
    await_pause(&machine, "work");
    running.signal(Signal::SIGINT);
    assert_eq!(running.wait().json()["status"], "cancelled");
    assert!(machine.exists("cleaned") && !machine.exists("next"));
}

#[test]
fn what_the_cli_leaves_running_is_stopped_and_named() {
    let machine = machine();
    let outcome = run(&machine, "sleep 300 >/dev/null 2>&1 &", &["--sandbox"]);
    assert_contains(outcome["meta"]["warnings"].to_string(), "which were stopped: sleep\"");
    machine.wait_until_idle();
}
