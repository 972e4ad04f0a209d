//! A launcher or a connection that fails gives a clear error, and leaves the tree as it was.

use super::{Pair, assert_fails};
use crate::support::fixtures::workers::faults::TASK;
use crate::support::{Run, assert_contains};

#[test]
fn a_worker_that_cannot_be_reached_is_an_error_that_names_the_cause() {
    let other_version =
        r#"printf '\036{"hello":{"version":99,"release":"9.0.0"}}\n'; cat > /dev/null"#;
    for (script, code, message) in [
        ("echo 'Welcome to the cluster'; exec WORKER", "CONFIG_ERROR", "`Welcome to the cluster`"),
        ("printf 'no line end'; exec WORKER", "CONFIG_ERROR", "`no line end"),
        ("exec relay-is-missing worker", "UNAVAILABLE", "exit code 127: "),
        (
            "echo \"unrecognized subcommand 'worker'\" >&2; exit 2",
            "UNAVAILABLE",
            "unrecognized subcommand",
        ),
        ("exit 0", "UNAVAILABLE", "did not start"),
        (other_version, "CONFIG_ERROR", "relay 9.0.0, which speaks version 99"),
        ("exec cat", "INVALID_OUTPUT", "out of turn"),
    ] {
        let pair = Pair::new();
        pair.set_launcher(script);
        let outcome = assert_fails(&pair.run(TASK, &[]), code, message);
        assert_eq!(
            outcome["error"]["hint"] == "ask the keeper of the far side",
            code == "UNAVAILABLE"
        );
        assert_eq!(pair.near.read("src/a"), "old\n");
        pair.wait_until_idle();
    }
}

#[test]
fn what_a_launcher_says_on_stderr_or_after_the_end_does_no_harm() {
    let pair = Pair::new();
    pair.set_launcher("echo 'job 7 queued' >&2; WORKER; echo 'pod deleted'");
    pair.run(TASK, &[]).success();
    assert_eq!(pair.near.read("src/a"), "new\n");
}

#[test]
fn broken_settings_there_are_named() {
    let pair = Pair::new();
    let file = pair.far.write_config("relay.toml", "timeout_ms = 'soon'");
    assert_fails(&pair.run(TASK, &[]), "CONFIG_ERROR", file.to_str().unwrap());
}

#[test]
fn a_worker_names_what_is_wrong_with_its_input() {
    let pair = Pair::new();
    for (input, message) in [("\u{1e}{\n", "cannot read a frame"), ("\u{1e}", "has gone")] {
        let refused = pair.far.relay_command(["worker"]).run_with_stdin(input);
        assert_ne!(refused.code, Some(0));
        assert_contains(refused.stderr, message);
    }
}
