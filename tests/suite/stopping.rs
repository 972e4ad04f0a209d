//! A run that is stopped goes no further, and its result says what was cut.

use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::fixtures::stopping::{
    PARENTS, SAY_DONE, assert_went_no_further, cancel, cancel_at_seeded_moments, ignoring, machine,
    pid_of, run,
};
use crate::support::{McpClient, Run, Served, assert_contains, is_alive, wait_until};

fn warnings(result: &Value) -> String {
    result["meta"]["warnings"].to_string()
}

#[test]
fn a_cancel_starts_no_later_command_under_any_parent() {
    cancel_at_seeded_moments(2, PARENTS.len());
}

#[test]
fn without_a_cancel_the_later_command_runs() {
    for parent in PARENTS {
        let sandbox = machine(false);
        sandbox.write("time", "0");
        let result = run(&sandbox, "sh", parent).run().success().json();
        assert!(sandbox.exists("after"), "{parent}");
        assert_eq!(warnings(&result), "[]");
    }
}

#[test]
fn a_shell_that_starts_during_the_grace_period_is_stopped_in_the_same_way() {
    for last in ["exit", "wait"] {
        let sandbox = machine(false);
        let script = format!(
            "trap '(touch late; sleep 300; touch after) & sleep 0.3; {last}' TERM; sh work & wait"
        );
        assert_eq!(cancel(&sandbox, "sh", &script)["status"], "cancelled");
        assert!(sandbox.exists("late"));
        assert_went_no_further(&sandbox, last);
    }
}

#[test]
fn each_process_that_handles_the_signal_gets_to_clean_up() {
    let cli = "trap 'sleep 0.1; echo saved >session; exit' TERM; sh work & wait";
    for wrapper in [
        "exec sh cli",
        "sh cli; touch after",
        "trap : TERM; sh cli; touch after",
        "trap 'kill $!; wait; exit' TERM; sh cli & wait; touch after",
    ] {
        let sandbox = machine(false);
        sandbox.write("cli", cli);
        assert_eq!(cancel(&sandbox, "sh", wrapper)["status"], "cancelled");
        assert_eq!(sandbox.read("session"), "saved\n", "{wrapper}");
        assert_went_no_further(&sandbox, wrapper);
    }
}

#[test]
fn a_parent_that_is_no_shell_does_not_go_on_while_it_cleans_up() {
    // Each of these would write within the grace period, if it ran or saw its child end.
    let script = r#"
        $SIG{TERM} = sub { open my $file, ">", "stopping" };
        unless (fork) { exec "perl", "-e", 'select undef, undef, undef, 0.01 until -e "stopping"; open my $file, ">", "after"' }
        open my $pid, ">", "started"; print $pid "$$\n"; close $pid;
        select undef, undef, undef, 0.01 until -e "stopping";
        wait;
        open my $file, ">", "next";
    "#;
    for is_cancelled in [true, false] {
        let sandbox = machine(false);
        sandbox.link_program("/usr/bin/perl");
        sandbox.write_config(
            "providers.d/perl.toml",
            "cli = { program = 'perl', stdin = '{{prompt}}' }",
        );
        if is_cancelled {
            assert_eq!(cancel(&sandbox, "perl", script)["status"], "cancelled");
        } else {
            sandbox.write("stopping", "");
            run(&sandbox, "perl", script).run();
        }
        assert!(sandbox.exists("stopping"));
        assert_eq!([sandbox.exists("after"), sandbox.exists("next")], [!is_cancelled; 2]);
    }
}

#[test]
fn a_trap_runs_if_it_waits_for_a_launched_program_or_a_helper() {
    for command in [r#"sh work "$@""#, "agent-host work"] {
        let sandbox = machine(false);
        for name in ["agent", "agent-host"] {
            std::os::unix::fs::symlink("/bin/sh", sandbox.bin().join(name)).unwrap();
        }
        sandbox.write("main", format!("trap 'touch cleaned; exit 1' TERM; {command}; touch after"));
        let manifest = "cli = { program = 'agent', args = ['main', '--task={{prompt}}'] }";
        sandbox.write_config("providers.d/agent.toml", manifest);

        assert_eq!(cancel(&sandbox, "agent", "hi")["status"], "cancelled");

        assert!(sandbox.exists("cleaned"), "{command}");
        assert_went_no_further(&sandbox, command);
    }
}

#[test]
fn a_signal_to_the_supervisor_and_the_program_at_once_is_a_cancel() {
    let sandbox = machine(false);
    let script = "trap 'exit 0' TERM; echo begun; echo $PPID >supervisor; echo $$ >cli
        sh work & wait";
    let relay = run(&sandbox, "sh", script).start();
    let [supervisor, cli] = ["supervisor", "cli"].map(|it| Pid::from_raw(pid_of(&sandbox, it)));
    kill(supervisor, Signal::SIGSTOP).unwrap();
    kill(supervisor, Signal::SIGTERM).unwrap();
    kill(cli, Signal::SIGTERM).unwrap();
    wait_until("the program has exited", || !is_alive(cli.as_raw()));
    kill(supervisor, Signal::SIGCONT).unwrap();
    assert_eq!(relay.wait().json()["status"], "cancelled");
}

#[test]
fn what_is_stopped_after_the_answer_is_reported() {
    let left = run(&machine(false), "sh", "sleep 300 & echo done").run().success().json();
    assert_contains(warnings(&left), "sh left processes running, which were stopped: sleep");

    let script = format!("{SAY_DONE}; sh work");
    let lingered = run(&machine(false), "framed", &script).run().success().json();
    assert_contains(warnings(&lingered), "framed kept running after its answer, and was stopped");
}

#[test]
fn work_that_a_cli_announces_is_waited_for_within_the_limits() {
    let script = format!(
        r#"echo '{{"started": 1}}'; {SAY_DONE}; sh work; touch after; echo '{{"ended": 1}}'"#
    );
    let sandbox = machine(false);
    sandbox.write("time", "4");
    assert_eq!(warnings(&run(&sandbox, "framed", &script).run().success().json()), "[]");
    assert!(sandbox.exists("after"));

    let sandbox = machine(false);
    let result = cancel(&sandbox, "framed", &script);
    assert_eq!((&result["status"], &result["output"]), (&json!("cancelled"), &json!("done")));
    assert_contains(warnings(&result), "was stopped: the build");

    let result = run(&machine(false), "framed", &script).arg("--timeout=2s").run().json();
    assert_eq!(result["status"], "timeout");
}

#[test]
fn a_suspended_relay_does_not_take_its_own_silence_for_the_programs() {
    let sandbox = machine(false);
    let script = "echo $$ >started; until test -e go; do echo working; sleep 0.1; done";
    let relay = run(&sandbox, "sh", script).arg("--idle-timeout=3s").start();
    pid_of(&sandbox, "started");
    relay.signal(Signal::SIGSTOP);
    thread::sleep(Duration::from_millis(3500));
    relay.signal(Signal::SIGCONT);
    thread::sleep(Duration::from_millis(500));
    sandbox.write("go", "");
    relay.wait().success();
}

#[test]
fn an_ignored_signal_stops_no_server_and_another_still_does() {
    let sandbox = machine(false);
    let mut serve = ignoring(&sandbox, true, &["serve", "--listen", "127.0.0.1:0"]);
    let mut served = Served::from(serve.env("RELAY_TOKEN", Served::TOKEN).start());
    let mut client = McpClient::spawn(&mut ignoring(&sandbox, true, &["mcp"]));
    client.initialize("2025-11-25");
    for signal in [Signal::SIGHUP, Signal::SIGINT] {
        served.process.signal(signal);
        client.server.signal(signal);
    }
    let reply = client.call("delegate", json!({ "provider": "sh", "task": "sleep 0.3; echo up" }));
    assert_eq!(reply["structuredContent"]["output"].as_str().map(str::trim), Some("up"));
    assert!(!served.process.has_exited());

    served.process.signal(Signal::SIGTERM);
    served.process.wait().success();
}
