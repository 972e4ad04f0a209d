//! A run that is stopped goes no further, and its result says what was cut.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{
    McpClient, Moments, RELAY, Run, Running, Sandbox, Served, assert_contains, is_alive, wait_until,
};

/// A shell with frames. Its task is a script.
const FRAMED: &str = r#"
output = "jsonl"
cli = { program = "sh", stdin = "{{prompt}}" }
[rules]
say = { when = "event.say", text = "{{event.say}}", done = true }
quit = { when = "event.quit", abort = "{{event.quit}}" }
started = { when = "event.started", started = { id = "{{event.started}}", detail = "the build" } }
ended = { when = "event.ended", ended = "{{event.ended}}" }
"#;

const SAY_DONE: &str = r#"echo '{"say": "done"}'"#;

/// Parents that would go on if the `sh work` under them were stopped first.
const PARENTS: [&str; 10] = [
    "sh work; touch after",
    "sh work; : >after",
    "sh work || touch after; touch after",
    "sh -c 'sh work; touch after'; touch after",
    "sh work | { cat; touch after; }",
    "sh work & wait; touch after",
    "trap '' TERM; sh work; touch after",
    "trap 'exit 0' TERM; (trap '' TERM HUP; sh work; touch after) & wait",
    "trap 'n=$(wc -l <steps); sleep 0.2; test $n = $(wc -l <steps) || touch after; exit 0' TERM
        (sh work; touch after) & wait",
    "trap : TERM; sh work; touch after",
];

/// Writes down how each step ended, and then sleeps for as long as the file `time` says.
const WORK: &str = r#"
true >steps; echo $$ >started
for step in 1 2 3 4 5; do sleep 0.01; echo $? >>steps; done
sleep "$(cat time)"; echo $? >>steps
"#;

/// `sh` is a shell whose output is text. `portable` takes the path that cannot adopt orphans.
fn machine(portable: bool) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.write_config("providers.d/sh.toml", "cli = { program = 'sh', stdin = '{{prompt}}' }");
    sandbox.write_config("providers.d/framed.toml", FRAMED);
    sandbox.write("work", WORK);
    sandbox.write("time", "300");
    if portable {
        sandbox.set_env("RELAY_NO_SUBREAPER", "1");
    }
    sandbox
}

fn run(sandbox: &Sandbox, provider: &str, script: &str) -> Command {
    sandbox.relay_command(["run", "--json", "--provider", provider, script])
}

/// Waits until the process has written its pid.
fn pid_of(sandbox: &Sandbox, name: &str) -> i32 {
    let read = || fs::read_to_string(sandbox.path(name)).ok()?.strip_suffix('\n')?.parse().ok();
    wait_until(&format!("{name} is written"), || read().is_some());
    read().unwrap()
}

fn cancel(sandbox: &Sandbox, provider: &str, script: &str) -> Value {
    let relay = run(sandbox, provider, script).start();
    pid_of(sandbox, "started");
    relay.signal(Signal::SIGINT);
    relay.wait().json()
}

#[track_caller]
fn assert_went_no_further(sandbox: &Sandbox, case: &str) {
    let steps = sandbox.read("steps");
    assert!(steps.lines().all(|code| code == "0"), "{case}: a step saw another stopped: {steps}");
    assert!(!sandbox.exists("after"), "{case}");
    assert!(!is_alive(pid_of(sandbox, "started")), "{case}");
}

fn warnings(result: &Value) -> String {
    result["meta"]["warnings"].to_string()
}

/// Each seed has a server of its own, and the odd ones take the portable path.
fn cancel_at_seeded_moments(seeds: u8, cancels_each: usize) {
    let cancel_all = |seed| {
        let sandbox = machine(seed % 2 == 1);
        let mut client = McpClient::spawn(&mut sandbox.relay_command(["mcp"]));
        client.initialize("2025-11-25");
        let moments = Moments::within(Duration::from_millis(120), seed);
        for (parent, moment) in PARENTS.iter().cycle().zip(moments).take(cancels_each) {
            sandbox.write("started", "");
            let task = format!("echo begun; {parent}");
            let run =
                client.call("delegate", json!({ "provider": "sh", "task": task, "wait_ms": 0 }));
            pid_of(&sandbox, "started");
            thread::sleep(moment);
            let id = &run["structuredContent"]["run_id"];
            let reply = client.call("delegate_cancel", json!({ "run_id": id }));

            let case = format!("`{parent}` after {moment:?}, seed {seed}");
            assert_eq!(reply["structuredContent"]["status"], "cancelled", "{case}");
            assert_went_no_further(&sandbox, &case);
        }
    };
    thread::scope(|scope| {
        for seed in 0..seeds {
            scope.spawn(move || cancel_all(seed));
        }
    });
}

#[test]
fn a_cancel_starts_no_later_command_under_any_parent() {
    cancel_at_seeded_moments(2, PARENTS.len());
}

#[test]
fn two_hundred_cancels_start_no_later_command() {
    cancel_at_seeded_moments(4, 50);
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

/// relay as `nohup` or a script's `&` starts it, or else with no signal ignored.
fn ignoring(sandbox: &Sandbox, ignores: bool, args: &[&str]) -> Command {
    let script = if ignores { r#"trap '' HUP INT; exec "$@""# } else { r#"exec "$@""# };
    sandbox.command("sh", [&["-c", script, "sh", RELAY], args].concat())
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
