//! The costly cases of `state_folder` in `tests/suite`.

use serde_json::json;

use crate::support::fixtures::state_folder::task;
use crate::support::{McpClient, agent, wait_until};

#[test]
fn a_late_cancel_keeps_the_patch_whoever_sends_it() {
    for sender in ["owner", "other server", "shell"] {
        let sandbox = agent::sandbox();
        sandbox.git_init();
        let mut owner = McpClient::connect(&sandbox);
        let tasks = [task("write early; say done"), task("await go; write late; say done")];
        let batch = owner.ask("delegate_parallel", json!({ "tasks": tasks, "wait_ms": 0 }));
        let id = batch["run_id"].as_str().unwrap();
        let first = || agent::show(&sandbox, id)["items"][0].take();
        wait_until("the first has done its work", || first()["meta"]["patch_file"].is_string());

        let run = json!({ "run_id": first()["run_id"] });
        let reply = match sender {
            "owner" => owner.ask("delegate_cancel", run),
            "other server" => McpClient::connect(&sandbox).ask("delegate_cancel", run),
            _ => {
                sandbox.relay(["runs", "cancel", "--json", run["run_id"].as_str().unwrap()]).json()
            }
        };
        assert_eq!(reply["status"], "cancelled", "{sender}");
        sandbox.signal("go");
        agent::wait(&sandbox, id).exits_with(1);
        assert_eq!([sandbox.exists("early"), sandbox.exists("late")], [false, true], "{sender}");
        assert!(sandbox.exists(first()["meta"]["patch_file"].as_str().unwrap()));
    }
}
