//! `relay runs transcript` on a huge journal.

use std::fs::File;
use std::io::{BufWriter, Write};

use serde_json::json;

use crate::support::{MIB, Run, agent};

#[test]
fn a_journal_larger_than_memory_is_printed() {
    let sandbox = agent::sandbox();
    let id = agent::command(&sandbox, "say Hi").run().success().json()["run_id"].take();
    let path = sandbox.state_dir().join(format!("runs/{}.jsonl", id.as_str().unwrap()));
    let entry = json!({"version": 1, "seq": 0, "type": "text", "text": "a".repeat(MIB / 4)});
    let (mut journal, line) = (BufWriter::new(File::create(path).unwrap()), format!("{entry}\n"));
    (0..4 * 72).for_each(|_| journal.write_all(line.as_bytes()).unwrap());
    drop(journal);
    let shown = sandbox.capped_relay(64 * MIB, ["runs", "transcript"]).run();
    assert!(shown.code == Some(0) && shown.stdout.len() > 72 * MIB, "{}", shown.stderr);
}
