//! Isolated runs of the real CLIs.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::assert_contains;

#[test]
fn eight_codex_runs_edit_one_dirty_repository_at_once() {
    let rig = Rig::new();
    for name in ["moved", "deleted", "tool.sh", "staged", "edited"] {
        rig.write(name, format!("{name}\n"));
    }
    rig.write("image", [0, 159, 146]);
    rig.write("shared", "1\n2\n3\n4\n5\n");
    rig.git_init();
    rig.write("staged", "in the index\n");
    rig.git(["add", "staged"]);
    rig.write("edited", "not committed\n");
    rig.write("untracked", "not tracked\n");
    let before = rig.git_state();

    let work: [(&str, &[&str]); 8] = [
        ("cat staged >> edited", &["edited"]),
        ("cp untracked copied", &["copied"]),
        ("head -c 2 /dev/zero >> image", &["image"]),
        ("mkdir to && mv moved to/here", &["moved", "to/here"]),
        ("rm deleted", &["deleted"]),
        ("chmod +x tool.sh && ln -s tool.sh link", &["link", "tool.sh"]),
        ("sed -i s/1/one/ shared", &["shared"]),
        ("sed -i s/5/five/ shared", &["shared"]),
    ];
    // None begins before all eight are running. Codex's sandbox lets them write in `TMPDIR`.
    let meeting = rig.write(rig.tmp().join("meeting"), "").display().to_string();
    let all_here = format!("[ $(wc -l < {meeting}) = 8 ]");
    // Codex gives up waiting for a command after some seconds, so the wait is repeated.
    let waits = format!("MOCK:SHELL until {all_here}; do sleep 0.2; done\n").repeat(8);
    let tasks = work.map(|(command, _)| {
        let task =
            format!("MOCK:SHELL echo >> {meeting}\n{waits}MOCK:SHELL {all_here} && {command}");
        json!({ "provider": "codex", "task": task })
    });
    rig.write("../batch.json", json!({ "tasks": tasks, "max_concurrency": 8 }).to_string());

    let reply = rig.relay(["parallel", "--json", "../batch.json"]).success().json();
    let items = reply["items"].as_array().unwrap();
    let listed: Value = items.iter().map(|item| item["files_changed"].clone()).collect();
    assert_eq!(listed, json!(work.map(|(_, files)| files)), "{reply:#}");

    assert_eq!(rig.read("edited"), "not committed\nin the index\n");
    assert_eq!(rig.read("copied"), "not tracked\n");
    assert_eq!(std::fs::read(rig.path("image")).unwrap(), [0, 159, 146, 0, 0]);
    assert_eq!(rig.read("to/here"), "moved\n");
    assert!(!rig.exists("moved") && !rig.exists("deleted") && rig.path("link").is_symlink());
    assert_ne!(rig.path("tool.sh").metadata().unwrap().permissions().mode() & 0o100, 0);
    assert_eq!(rig.read("shared"), "one\n2\n3\n4\nfive\n");
    assert_eq!(rig.git_state(), before);
    assert_eq!(rig.git(["worktree", "list"]).lines().count(), 1);
    assert_eq!(rig.leftover_copies(), 0);
}

/// Claude Code finds a session only from the folder in which it began.
#[test]
fn claude_resumes_an_isolated_run_with_its_session_and_its_files() {
    let rig = Rig::new();
    let first = "MOCK:SHELL echo marmalade > a && git add a && git commit -qm a";
    rig.relay(["run", "--provider", "claude", "--isolation", "patch", first]).success();
    let outcome = rig.relay(["run", "--json", "--resume", "last", "MOCK:SHELL cp a second"]);
    assert_eq!(outcome.success().json()["files_changed"], json!(["a", "second"]));
    assert_contains(rig.turns_with("cp a second")[0].to_string(), "echo marmalade");
    assert!(!rig.exists("a"));

    rig.relay(["runs", "apply", "last"]).success();
    assert_eq!(rig.read("second"), "marmalade\n");
}
