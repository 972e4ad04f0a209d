//! Seeing, undoing, redoing and discarding what a run changed.

mod diff;
mod keeping;
mod manual;
mod mcp;
mod summaries;
mod undo;

use serde_json::{Value, json};

use crate::support::{Finished, Run, Sandbox, agent};

const NOTES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// Adds, modifies, deletes and renames a file.
const EDITS: &str = "echo new > added; sed s/2/two/ notes > n; mv n notes; rm gone; mv old moved";

const ROWS: [&str; 4] = [
    "added    added        +1",
    "deleted  gone         -2",
    "renamed  old → moved",
    "modified notes        +1 -1",
];

fn plain_folder() -> Sandbox {
    let sandbox = agent::sandbox();
    sandbox.write("notes", NOTES);
    sandbox.write("gone", "a\nb\n");
    sandbox.write("old", "the same text\n");
    sandbox
}

fn repository() -> Sandbox {
    let sandbox = plain_folder();
    sandbox.write(".gitignore", "*.log\n");
    sandbox.git_init();
    sandbox
}

/// Returns the run's id, however it ends.
fn run(sandbox: &Sandbox, isolation: &str, script: &str) -> String {
    let mut command = agent::command(sandbox, &format!("{script}\nsay done"));
    id_of(&command.args(["--isolation", isolation]).run().json())
}

fn id_of(result: &Value) -> String {
    result["run_id"].as_str().unwrap().to_owned()
}

/// Runs a batch whose tasks are labelled `first` and `second`.
fn batch(sandbox: &Sandbox, [first, second]: [&str; 2], flags: &[&str]) -> Finished {
    let task = |label, script| json!({ "task_label": label, "task": format!("{script}\nsay done"), "provider": "agent" });
    let tasks = [task("first", first), task("second", second)];
    sandbox.write("../batch.json", json!({ "tasks": tasks }).to_string());
    sandbox.relay([&["parallel", "../batch.json"], flags].concat()).success()
}

/// `relay runs`, with these words after it.
fn runs(sandbox: &Sandbox, words: &str) -> Finished {
    sandbox.relay(["runs"].into_iter().chain(words.split(' ')))
}
