//! Backends that are programs: how they start, and that nothing of them outlives the run.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{
    McpClient, RELAY, Run, Running, Sandbox, agent, assert_contains, is_alive, wait_until,
    wait_until_within,
};

const PROMISED: Duration = Duration::from_secs(5);

/// A CLI and three descendants that all ignore SIGTERM: a tool in a session of its own, a daemon
/// whose parent is gone, and an orphan. Each writes down its pid. Where orphans are not adopted, the
/// daemon's parent stays long enough to be seen with it.
const STUBBORN: &str = r#"
trap '' TERM
stay='echo $$ >"$0"; exec sleep 300'
detach sh -c "$stay" tool &
(detach sh -c "$stay" daemon & [ -d /proc ] && [ -z "$RELAY_NO_SUBREAPER" ] || sleep 2)
(sh -c "$stay" orphan &)
until [ -s tool ] && [ -s daemon ] && [ -s orphan ]; do sleep 0.05; done
echo "$SCRATCH" >scratch
echo $PPID >supervisor
echo $$ >cli
"#;

const FAMILY: [&str; 4] = ["cli", "tool", "daemon", "orphan"];

/// Runs `test` as this system supervises, and as one does that cannot adopt orphans.
fn on_both_paths(script: &str, test: impl Fn(&Sandbox) + Sync) {
    let (native, mut portable) = (machine(script), machine(script));
    portable.set_env("RELAY_NO_SUBREAPER", "1");
    thread::scope(|scope| {
        for (name, sandbox) in [("native", &native), ("portable", &portable)] {
            thread::Builder::new().name(name.into()).spawn_scoped(scope, || test(sandbox)).unwrap();
        }
    });
}

fn machine(script: &str) -> Sandbox {
    let sandbox = agent::following(script);
    // POSIX has no command that starts a session; Linux has setsid and macOS has perl.
    let detach = match which::which("setsid") {
        Ok(setsid) => format!(r#"exec '{}' "$@""#, setsid.display()),
        Err(_) => r#"exec /usr/bin/perl -MPOSIX -e 'setsid; exec @ARGV' "$@""#.to_owned(),
    };
    sandbox.fake_cli("detach", &detach);
    sandbox
}

fn run(sandbox: &Sandbox, options: &[&str]) -> Command {
    sandbox.relay_command([&["run", "--provider", "agent", "--json", "a task"], options].concat())
}

fn answer(sandbox: &Sandbox) -> Value {
    run(sandbox, &[]).run().success().json()["output"].take()
}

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

fn mcp(command: &mut Command) -> McpClient {
    let mut client = McpClient::spawn(command);
    client.initialize("2025-11-25");
    client
}

fn delegation(sandbox: &Sandbox, task: &str) -> Value {
    json!({ "task": task, "provider": "agent", "workdir": sandbox.work() })
}

/// Waits until the process has written its pid.
fn pid_of(sandbox: &Sandbox, name: &str) -> i32 {
    let read = || fs::read_to_string(sandbox.path(name)).ok()?.strip_suffix('\n')?.parse().ok();
    wait_until(&format!("{name} has started"), || read().is_some());
    read().unwrap()
}

/// What is left of a [`STUBBORN`] run.
fn remains(sandbox: &Sandbox) -> Vec<&'static str> {
    let mut left: Vec<_> = FAMILY.into_iter().filter(|it| is_alive(pid_of(sandbox, it))).collect();
    left.extend(sandbox.exists(sandbox.read("scratch").trim()).then_some("scratch"));
    left
}

/// Waits until a [`STUBBORN`] run is under way, and checks that `stop` ends all of it in time.
#[track_caller]
fn assert_ends_the_run(sandbox: &Sandbox, stop: impl FnOnce()) {
    assert_eq!(remains(sandbox), ["cli", "tool", "daemon", "orphan", "scratch"]);
    stop();
    wait_until_within(PROMISED, "nothing of the run remains", || remains(sandbox).is_empty());
}

fn assert_signal_ends_the_run(signal: Signal) {
    on_both_paths(&format!("{STUBBORN} hang"), |sandbox| {
        let relay = run(sandbox, &[]).start();
        assert_ends_the_run(sandbox, || relay.signal(signal));
        wait_until("the supervisor exits", || !is_alive(pid_of(sandbox, "supervisor")));
        let finished = relay.wait();
        if signal != Signal::SIGKILL {
            assert_eq!(finished.json()["status"], "cancelled");
        }
    });
}

fn resident_kib(process: &Running) -> u64 {
    let ps = Command::new("ps").args(["-o", "rss=", "-p", &process.pid().to_string()]).run();
    ps.stdout.trim().parse().unwrap()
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
fn a_large_prompt_may_be_read_late_in_part_or_never() {
    for (script, expected) in [
        ("head -c 300000 /dev/zero >&2; said=$(($(wc -c)))", "1400000"),
        ("exec <&-; said=closed", "closed"),
        ("said=ignored", "ignored"),
    ] {
        on_both_paths("", |sandbox| {
            // The usual program reads all of its prompt at once.
            let answer = r#"printf '{"answer": "%s"}\n' $said"#;
            sandbox.fake_cli("fake-agent", &format!("{script}; {answer}"));
            let mut relay = sandbox.relay_command(["run", "--provider", "agent", "--json"]);
            let result = relay.run_with_stdin("x".repeat(1_400_000)).success().json();
            assert_eq!(result["output"], expected);
        });
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_cli_may_echo_a_large_prompt_and_exit_without_waiting_for_relay() {
    let script =
        r#"printf '{"answer": "%s"}\n' $(cat) >all; dd if=all bs=1M oflag=nonblock 2>/dev/null"#;
    on_both_paths("", |sandbox| {
        sandbox.fake_cli("fake-agent", script);
        let mut relay = sandbox.relay_command(["run", "--provider", "agent", "--json"]);
        let result = relay.run_with_stdin("x".repeat(1_000_000)).json();
        assert_eq!(result["status"], "success", "{}", result["error"]["code"]);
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
fn output_on_either_stream_resets_the_idle_limit() {
    let script = "
        chatter() { i=0; while [ $((i += 1)) -le 35 ]; do echo '{}'; sleep 0.1; done; }
        chatter; chatter >&2; say finished";
    on_both_paths(script, |sandbox| {
        let result = run(sandbox, &["--idle-timeout", "3s"]).run().success().json();
        assert_eq!(result["output"], "finished");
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
fn nothing_outlives_sigint() {
    assert_signal_ends_the_run(Signal::SIGINT);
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
fn nothing_outlives_sigkill_of_relays_whole_group() {
    on_both_paths(&format!("{STUBBORN} hang"), |sandbox| {
        let relay = run(sandbox, &[]).process_group(0).start();
        let group = Pid::from_raw(relay.pid());
        assert_ends_the_run(sandbox, || killpg(group, Signal::SIGKILL).unwrap());
    });
}

#[test]
fn of_a_killed_supervisors_run_only_a_detached_daemon_is_left() {
    for (signal, left) in [(Signal::SIGTERM, &[][..]), (Signal::SIGKILL, &["daemon"])] {
        on_both_paths(&format!("{STUBBORN} hang"), |sandbox| {
            let relay = run(sandbox, &[]).start();
            pid_of(sandbox, "cli");
            kill(Pid::from_raw(pid_of(sandbox, "supervisor")), signal).unwrap();
            relay.wait().exits_with(1);
            assert_eq!(remains(sandbox), left);
            for name in left {
                kill(Pid::from_raw(pid_of(sandbox, name)), Signal::SIGKILL).unwrap();
            }
        });
    }
}

#[test]
fn nothing_outlives_a_cancelled_call_and_other_runs_go_on() {
    let script = format!(
        r#"if [ "$(cat)" = other ]; then echo $$ >other; await go; say unharmed; finish; exit; fi
        {STUBBORN} hang"#
    );
    on_both_paths(&script, |sandbox| {
        let mut client = mcp(&mut sandbox.relay_command(["mcp"]));
        let doomed = client.start_call("delegate", delegation(sandbox, "doomed"));
        pid_of(sandbox, "cli");
        sandbox.write("elsewhere/.keep", "");
        let mut other = delegation(sandbox, "other");
        other["workdir"] = json!(sandbox.path("elsewhere"));
        let other = client.start_call("delegate", other);
        pid_of(sandbox, "elsewhere/other");

        assert_ends_the_run(sandbox, || client.cancel(doomed));
        sandbox.signal("go");
        assert_eq!(client.result(other)["structuredContent"]["output"], "unharmed");
    });
}

#[test]
fn nothing_outlives_the_end_of_an_mcp_servers_stdin() {
    on_both_paths(&format!("{STUBBORN} hang"), |sandbox| {
        let mut client = mcp(&mut sandbox.relay_command(["mcp"]));
        client.start_call("delegate", delegation(sandbox, "a task"));
        assert_ends_the_run(sandbox, || client.close_stdin());
    });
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
fn a_flood_of_output_passes_in_flat_memory() {
    let script = r#"
        say started; echo $$ >cli; await flood
        line="{\"noise\": \"$(head -c 50000 /dev/zero | tr '\0' x)\"}"
        i=0; while [ $((i += 1)) -le 2000 ]; do echo "$line"; done
        head -c 1000000 /dev/zero | tr '\0' x >&2
        echo $$ >flooded; await go
        say ' and finished'"#;
    on_both_paths(script, |sandbox| {
        let relay = run(sandbox, &[]).start();
        pid_of(sandbox, "cli");
        let before = resident_kib(&relay);
        sandbox.signal("flood");
        wait_until("100 MB have passed", || {
            let flooded = sandbox.exists("flooded");
            let growth = resident_kib(&relay).saturating_sub(before);
            assert!(growth < 20 * 1024, "grew by {growth} KiB");
            flooded
        });
        sandbox.signal("go");
        assert_eq!(relay.wait().success().json()["output"], "started and finished");
    });
}

#[test]
fn delegation_inside_delegation_stops_at_the_limit() {
    for launcher in ["", r#"env -i HOME="$HOME" PATH="$PATH" RELAY_SEARCH_PATH="#] {
        // An MCP client whose every task is to delegate again.
        let script = format!(
            r#"echo >>levels; level=$(($(wc -l <levels))); [ $level -lt 5 ] || exit
            {{ cat requests; until grep -qs '"id":2' replies$level; do sleep 0.05; done; }} |
                {launcher} relay mcp >replies$level
            say "level $level""#
        );
        on_both_paths(&script, |sandbox| {
            let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {},
                "clientInfo": { "name": "fake", "version": "1" } });
            let call = json!({ "name": "delegate", "arguments": delegation(sandbox, "again") });
            let requests = [
                json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
                json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
                json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call }),
            ];
            sandbox.write("requests", requests.map(|request| format!("{request}\n")).concat());
            sandbox.link_program(RELAY);

            assert_eq!(answer(sandbox), "level 1");
            assert_contains(sandbox.read("replies1"), "level 2");
            assert_contains(sandbox.read("replies2"), "DEPTH_EXCEEDED");
        });
    }
}

#[test]
fn a_nested_run_ends_with_the_outer_one() {
    let script = format!(
        r#"[ "$(cat)" = inner ] || exec relay run --provider agent inner
        {STUBBORN} hang"#
    );
    on_both_paths(&script, |sandbox| {
        sandbox.link_program(RELAY);
        let relay = run(sandbox, &[]).start();
        assert_ends_the_run(sandbox, || relay.signal(Signal::SIGKILL));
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
