//! The costly cases of `nested` in `tests/suite`.

use serde_json::json;

use crate::support::fixtures::nested::{inside, machine};

#[test]
fn batches_and_patches_are_held_to_it_too() {
    for command in ["relay parallel --json ../batch.json", "relay runs apply --json ID"] {
        for (tools, may_write) in [("read", false), ("read,write", true)] {
            let sandbox = machine();
            let batch = json!({ "tasks": [{ "provider": "child", "task": "go" }] });
            sandbox.write("../batch.json", batch.to_string());
            let kept = sandbox.relay(["run", "--json", "-p", "child", "--isolation=patch", "go"]);
            let id = kept.success().json()["run_id"].take();

            inside(&sandbox, tools, &command.replace("ID", id.as_str().unwrap()));
            assert_eq!(sandbox.exists("made"), may_write, "{command}");
        }
    }
}
