//! Batches, races and flows on a worker.

use serde_json::json;

use super::Pair;
use crate::support::{agent, column};

#[test]
fn the_tasks_of_a_batch_merge_after_one_check_there_of_them_all() {
    let pair = Pair::new();
    let task =
        |name| json!({ "provider": "agent", "task": format!("write {name} x; message done") });
    let check = "echo $(ls) >> \"$HOME/checked\"";
    let file = json!({ "check": check, "tasks": (["one", "two", "three"].map(task)) });
    pair.near.write("../tasks.json", file.to_string());
    let batch = pair.near.relay(["parallel", "../tasks.json", "--json", "--on=far"]);
    assert_eq!(column(&batch.success().json(), "/meta/launcher"), json!(["far", "far", "far"]));
    assert_eq!(pair.near.sh("cat one two three"), "x\nx\nx\n");
    assert_eq!(agent::received(&pair.far, "checked").lines().nth(3), Some("one src three two"));
    assert!(!pair.near.signalled("checked"));
}
