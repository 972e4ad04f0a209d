//! The costly cases of `processes` in `tests/suite`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::fixtures::processes::{
    STUBBORN, answer, assert_ends_the_run, assert_signal_ends_the_run, delegation, mcp,
    on_both_paths, pid_of, remains, run,
};
use crate::support::{RELAY, Run, Running, assert_contains, wait_until};

fn resident_kib(process: &Running) -> u64 {
    let ps = Command::new("ps").args(["-o", "rss=", "-p", &process.pid().to_string()]).run();
    ps.stdout.trim().parse().unwrap()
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
fn nothing_outlives_sigint() {
    assert_signal_ends_the_run(Signal::SIGINT);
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
