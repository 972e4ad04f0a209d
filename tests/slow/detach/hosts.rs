//! The costly cases of `detach::hosts` in `tests/suite`.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::fixtures::detach::hosts::{named, task, with};
use crate::support::fixtures::detach::{GATED, repository};
use crate::support::{McpClient, column};

#[test]
fn a_new_server_collects_the_run_and_the_batch_of_one_that_has_ended() {
    for signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGKILL)] {
        let sandbox = repository();
        let mut first = McpClient::connect(&sandbox);
        let run = first.ask("delegate", with(task(GATED), "detach", true));
        let tasks = ["a", "b"].map(|file| task(&format!("await go; write {file}; say {file}")));
        let batch = first.ask("delegate_parallel", json!({ "tasks": tasks, "detach": true }));
        assert_eq!([&run["status"], &batch["status"]], ["running"; 2]);
        if let Some(signal) = signal {
            first.server.signal(signal);
        }
        first.finish();

        let mut second = McpClient::connect(&sandbox);
        for reply in [&run, &batch] {
            assert_eq!(
                second.ask("delegate_wait", with(named(reply), "wait_ms", 0))["status"],
                "running"
            );
        }
        sandbox.signal("go");
        assert_eq!(second.ask("delegate_wait", named(&run))["output"], "done");
        assert_eq!(
            column(&second.ask("delegate_wait", named(&batch)), "/output"),
            json!(["a", "b"])
        );
        assert!(sandbox.exists("a") && sandbox.exists("b"));
    }
}
