//! Limits on how many runs go at once, in one process and across several.

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use crate::support::fixtures::queues::{limited_to, log, logged, submit, wait_for_lines};
use crate::support::{McpClient, Run, agent, wait_until};

#[test]
fn a_providers_limit_is_reached_and_not_passed_by_all_processes_together() {
    let sandbox = limited_to(2);
    let attached = agent::command(&sandbox, &logged("a")).start();
    wait_for_lines(&sandbox, 1);
    let mut client = McpClient::connect(&sandbox);
    submit(&mut client, &logged("b"));
    wait_for_lines(&sandbox, 2);
    let queued = ["c", "d", "e"].map(|name| agent::detach(&sandbox, &logged(name), &[]));
    assert_eq!(agent::show(&sandbox, &queued[0])["meta"]["activity"], "waiting to start");

    for (name, lines) in [("b", 4), ("a", 6), ("d", 8), ("c", 9), ("e", 10)] {
        sandbox.signal(name);
        wait_for_lines(&sandbox, lines);
    }
    attached.wait().success();
    assert_eq!(log(&sandbox).join(" "), "+a +b -b +c -a +d -d +e -c -e");
}

#[test]
fn a_place_is_freed_when_its_holder_is_killed_or_cancelled() {
    let sandbox = limited_to(1);
    let holder = agent::command(&sandbox, "signal up; hang").start();
    sandbox.await_signal("up");
    agent::detach(&sandbox, "hang", &[]);
    kill(sandbox.workers()[0], Signal::SIGKILL).unwrap();
    let cancelled = agent::detach(&sandbox, "hang", &[]);
    let last = agent::detach(&sandbox, "say done", &[]);
    sandbox.relay(["runs", "cancel", &cancelled]).success();
    assert_eq!(agent::starts(&sandbox), 1);

    holder.signal(Signal::SIGKILL);

    agent::wait(&sandbox, &last).success();
    assert_eq!(agent::starts(&sandbox), 2);
}

#[test]
fn a_full_queue_is_busy_or_sends_the_run_to_the_next_target() {
    let sandbox = agent::sandbox();
    sandbox.fake_provider("spare", "cat");
    let settings = "providers.agent.max_concurrency = 1\nlimits.queued_runs = 2";
    sandbox.write_config("relay.toml", format!("{settings}\nroutes.any = ['agent', 'spare']"));
    for _ in 0..3 {
        agent::detach(&sandbox, "await go; say done", &[]);
    }
    let third = agent::last_run(&sandbox)["run_id"].take();

    let error = agent::command(&sandbox, "say done").run().exits_with(1).json()["error"].take();
    assert_eq!((&error["code"], &error["retryable"]), (&json!("BUSY"), &json!(true)));
    assert_eq!(sandbox.relay(["run", "-m", "any", "hi"]).success().stdout, "hi\n");

    sandbox.signal("go");
    agent::wait(&sandbox, third.as_str().unwrap()).success();
    let routed = sandbox.relay(["run", "--json", "-m", "any", "say done"]).success().json();
    assert_eq!(routed["meta"]["provider"], "agent", "a full queue is no reason to cool down");
}

#[test]
fn a_suspended_waiter_holds_nobody_up_and_runs_when_it_continues() {
    let sandbox = limited_to(1);
    agent::detach(&sandbox, "signal up; await go; say first", &[]);
    sandbox.await_signal("up");
    let suspended = agent::command(&sandbox, "say second").start();
    wait_until("it is queued", || suspended.stderr_so_far().contains("queued: waiting"));
    // Whoever holds this lock must not be suspended.
    let lock = std::fs::File::open(sandbox.state_dir().join("queues/agent.0/lock")).unwrap();
    lock.lock().unwrap();
    suspended.signal(Signal::SIGSTOP);
    wait_until("it has stopped", || {
        let state =
            sandbox.command("ps", ["-o", "state=", "-p", &suspended.pid().to_string()]).run();
        state.stdout.starts_with('T')
    });
    drop(lock);
    sandbox.signal("go");

    assert_eq!(agent::command(&sandbox, "say third").run().success().json()["output"], "third");
    suspended.signal(Signal::SIGCONT);
    assert_eq!(suspended.wait().success().json()["output"], "second");
}

#[test]
fn a_queued_worker_takes_a_changed_limit() {
    let sandbox = limited_to(1);
    agent::detach(&sandbox, "signal up; hang", &[]);
    sandbox.await_signal("up");
    let queued = agent::detach(&sandbox, "say done", &[]);
    assert_eq!(agent::show(&sandbox, &queued)["meta"]["activity"], "waiting to start");

    sandbox.write_config("relay.toml", "providers.agent.max_concurrency = 2");

    assert_eq!(agent::wait(&sandbox, &queued).success().json()["output"], "done");
}
