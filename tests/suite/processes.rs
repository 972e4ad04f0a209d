//! Backends that are programs: how they start, and that nothing of them outlives the run.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::fixtures::processes::{
    FAMILY, STUBBORN, answer, assert_ends_the_run, assert_signal_ends_the_run, delegation, machine,
    mcp, on_both_paths, pid_of, remains, run,
};
use crate::support::{RELAY, Run, Sandbox, assert_contains, is_alive, wait_until};

/// The result of a run that `limit` stopped. On a busy machine a short limit can pass before the
/// CLI is `ready`, and then a longer one is tried.
fn stopped_by(sandbox: &Sandbox, limit: &str, ready: &str) -> Value {
    let mut results = ["1s", "4s", "16s"].into_iter().map(|time| {
        for name in FAMILY {
            let _ = fs::remove_file(sandbox.path(name));
        }
        run(sandbox, &[limit, time]).run().exits_with(1).json()
    });
    results.find(|_| sandbox.exists(ready)).expect("the CLI never got ready")
}

#[test]
fn the_cli_reads_its_prompt_and_never_relays_stdin() {
    on_both_paths("repeat", |sandbox| {
        let mut relay = run(sandbox, &[]).start();
        let _still_open = relay.take_stdin();
        assert_eq!(relay.wait().success().json()["output"], "a task");

        let mut client = mcp(&mut sandbox.relay_command(["mcp"]));
        let reply = client.call("delegate", delegation(sandbox, "over MCP"));
        assert_eq!(reply["structuredContent"]["output"], "over MCP");
    });
}

#[test]
fn silence_hits_the_idle_limit_and_keeps_the_text() {
    on_both_paths("say 'so far'; echo $$ >cli; hang", |sandbox| {
        let result = stopped_by(sandbox, "--idle-timeout", "cli");
        assert_eq!((&result["status"], &result["output"]), (&json!("timeout"), &json!("so far")));
        assert!(!is_alive(pid_of(sandbox, "cli")));
    });
}

#[test]
fn nothing_outlives_a_timeout() {
    on_both_paths(&format!("{STUBBORN} hang"), |sandbox| {
        assert_eq!(stopped_by(sandbox, "--timeout", "cli")["status"], "timeout");
        assert_eq!(remains(sandbox), [""; 0]);
    });
}

#[test]
fn nothing_outlives_sigterm() {
    assert_signal_ends_the_run(Signal::SIGTERM);
}

#[test]
fn nothing_outlives_sigkill() {
    assert_signal_ends_the_run(Signal::SIGKILL);
}

#[test]
fn the_answer_does_not_wait_for_descendants_that_hold_stdout() {
    on_both_paths(&format!("{STUBBORN} say answered"), |sandbox| {
        assert_eq!(answer(sandbox), "answered");
        assert_eq!(remains(sandbox), [""; 0]);
    });
}

#[test]
fn a_cli_that_lingers_after_its_answer_is_stopped_and_has_succeeded() {
    on_both_paths(&format!("{STUBBORN} say answered; finish; hang"), |sandbox| {
        assert_eq!(answer(sandbox), "answered");
        assert_eq!(remains(sandbox), [""; 0]);
    });
}

#[test]
fn a_cli_is_asked_to_stop_before_it_is_killed() {
    // A shell runs no trap while it waits for a command in the foreground, so both are behind it.
    let script = r#"
        trap 'echo saved >session; exit' TERM
        sleep 300 &
        abort not signed in &
        wait"#;
    on_both_paths(script, |sandbox| {
        let result = run(sandbox, &[]).run().exits_with(1).json();
        assert_contains(result["error"]["message"].to_string(), "not signed in");
        assert_eq!(sandbox.read("session"), "saved\n");
    });
}

#[test]
fn a_process_that_is_not_the_runs_is_left_alone() {
    on_both_paths(&format!("export -p >environment; {STUBBORN} hang"), |sandbox| {
        let relay = run(sandbox, &[]).start();
        pid_of(sandbox, "cli");
        // As alike as can be: an orphan in a session of its own, with the run's folder and variables.
        let start = r#". ./environment; detach sh -c 'echo $$ >stranger; exec sleep 300' &"#;
        sandbox.command("sh", ["-c", start]).run().success();
        let stranger = pid_of(sandbox, "stranger");

        assert_ends_the_run(sandbox, || relay.signal(Signal::SIGTERM));
        relay.wait();
        assert!(is_alive(stranger));
        kill(Pid::from_raw(stranger), Signal::SIGKILL).unwrap();
    });
}

#[test]
fn a_server_reuses_its_supervisor_and_replaces_a_dead_one() {
    on_both_paths("say $PPID", |sandbox| {
        let mut client = mcp(&mut sandbox.relay_command(["mcp"]));
        let mut supervisor = || -> i32 {
            let reply = client.call("delegate", delegation(sandbox, "a task"));
            reply["structuredContent"]["output"].as_str().unwrap().parse().unwrap()
        };
        let first = supervisor();
        assert_eq!(supervisor(), first);

        kill(Pid::from_raw(first), Signal::SIGKILL).unwrap();
        wait_until("the supervisor is dead", || !is_alive(first));
        let second = supervisor();
        assert_ne!(second, first);

        client.finish();
        wait_until("the spare supervisor exits", || !is_alive(second));
    });
}

#[test]
fn a_server_still_runs_programs_after_an_update_replaced_its_file() {
    let sandbox = machine("say fine");
    let installed = sandbox.bin().join("relay");
    let install = || {
        sandbox.command("sh", ["-c", r#"rm -f "$1"; cp "$0" "$1""#, RELAY]).arg(&installed).run()
    };
    install().success();
    let mut client = mcp(&mut sandbox.command(&installed, ["mcp"]));
    install().success();

    let reply = client.call("delegate", delegation(&sandbox, "a task"));
    assert_eq!(reply["structuredContent"]["output"], "fine");
}

#[test]
fn a_script_outside_a_bare_path_finds_its_interpreter() {
    let sandbox = machine("");
    let folder = sandbox.root().join("installed");
    fs::create_dir(&folder).unwrap();
    let interpreter = sandbox.fake_cli("interpreter", r#"echo '{"answer": "interpreted"}'"#);
    fs::rename(interpreter, folder.join("interpreter")).unwrap();
    let install = r#"rm "$0"; echo '#!/usr/bin/env interpreter' >"$1"; chmod +x "$1""#;
    let paths = [sandbox.bin().join("fake-agent"), folder.join("fake-agent")];
    sandbox.command("sh", ["-c", install]).args(paths).run().success();

    assert_eq!(run(&sandbox, &[]).run().json()["error"]["code"], "BINARY_NOT_FOUND");
    let found = run(&sandbox, &[]).env("RELAY_SEARCH_PATH", &folder).run().success();
    assert_eq!(found.json()["output"], "interpreted");
}

#[test]
fn the_workdir_cannot_supply_programs_through_a_relative_path_entry() {
    let sandbox = machine(r#"say "$(basename /installed)""#);
    for name in ["fake-agent", "basename"] {
        let planted = sandbox.fake_cli("planted", "echo planted");
        fs::rename(planted, sandbox.path(name)).unwrap();
    }
    let path = format!(".::{}", sandbox.bin().display());
    assert_eq!(run(&sandbox, &[]).env("PATH", path).run().success().json()["output"], "installed");
}

#[test]
fn pwd_names_the_workdir() {
    let sandbox = Sandbox::new();
    // Not a shell, which would mend the variable itself.
    sandbox
        .write_config("providers.d/agent.toml", "cli = { program = 'env', stdin = '{{prompt}}' }");
    sandbox.write("inner/.keep", "");
    let result =
        run(&sandbox, &["--workdir", "inner"]).env("PWD", sandbox.work()).run().success().json();
    let expected = format!("PWD={}", sandbox.path("inner").display());
    assert!(result["output"].as_str().unwrap().lines().any(|line| line == expected), "{result}");
}

#[test]
fn a_temporary_folder_that_cannot_be_used_is_named() {
    let sandbox = machine("touch started");
    let result = run(&sandbox, &[]).env("TMPDIR", sandbox.path("missing")).run().json();
    assert_contains(result["error"]["hint"].to_string(), "TMPDIR");
    assert!(!sandbox.exists("started"));
}
