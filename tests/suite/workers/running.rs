//! A run that goes well, and what does and does not travel with it.

use serde_json::json;

use super::{Pair, assert_fails};
use crate::support::{agent, assert_contains};

const KEY: &str = "sk-far-0123456789";

#[test]
fn a_dirty_tree_is_edited_there_and_the_changes_land_and_can_be_undone() {
    let pair = Pair::new();
    pair.near.sh("echo dirty > src/a; echo new > untracked; rm src/b; echo x > ignored.log");
    let (before, git_state) = (pair.near.tree(), pair.near.git_state());
    let task = "cat src/a untracked > seen; test ! -e src/b; test ! -e ignored.log
        git status --porcelain > \"$HOME/status\"; rm untracked; chmod +x seen; ln -s src/a link
        usage input=3 output=4; message done";
    let outcome = pair.run(task, &[]).success().json();

    assert_eq!(outcome["files_changed"], json!(["link", "seen", "untracked"]));
    assert_eq!((&outcome["output"], &outcome["meta"]["launcher"]), (&json!("done"), &json!("far")));
    assert_eq!(outcome["meta"]["usage"]["output_tokens"], 4);
    assert_eq!(
        pair.near.sh("test -x seen; test ! -e untracked; cat seen link"),
        "dirty\nnew\ndirty\n"
    );
    assert_eq!(agent::received(&pair.far, "status"), "?? seen\n");
    assert_contains(agent::received(&pair.far, "folder"), pair.far.state_dir().to_str().unwrap());
    assert_eq!(pair.near.git_state(), git_state);
    assert_contains(pair.near.relay(["runs", "diff"]).success().stdout, "+dirty");
    assert_contains(
        pair.near.relay(["runs", "logs", "last"]).success().stdout,
        r#"{"message":"done"}"#,
    );

    pair.near.relay(["runs", "undo"]).success();
    pair.near.tree().assert_is(&before);
    pair.wait_until_idle();
    assert_eq!(pair.near.leftover_copies(), 0);
    assert_eq!(
        pair.far.sh("find \"$HOME\"/.local/state/relay/worker/runs -name tree -o -name '*.patch'"),
        ""
    );
    assert_eq!(pair.jobs("stopped"), [""; 0]);
}

#[test]
fn a_run_that_is_resumed_here_gets_the_history() {
    let pair = Pair::new();
    pair.run("session s1; message First", &[]).success();
    agent::install(&pair.near);
    pair.near.relay(["run", "-c", "--on", "", "message Second"]).success();
    assert!(!agent::received(&pair.near, "args").contains("--resume"));
    assert_contains(agent::received(&pair.near, "prompt"), "First");
}

#[test]
fn a_key_travels_only_if_the_launcher_names_it_and_is_never_shown() {
    let mut pair = Pair::new();
    pair.near.set_env("FAR_KEY", KEY);
    pair.set_launcher("tee -a \"$HOME/sent\" | WORKER");
    let default = format!("vars.key = {{ secret = true, default = '{KEY}' }}\n[cli]");
    agent::edit_manifest(&pair.near, &[("[cli]", &default)]);
    let task = "echo \"$FAR_KEY\" > \"$HOME/key\"; message \"It is $FAR_KEY\"";
    assert_fails(&pair.run(task, &[]), "PROVIDER_NOT_CONFIGURED", "key");
    agent::edit_manifest(&pair.near, &[]);
    pair.run(task, &[]).success();
    assert_eq!(agent::received(&pair.far, "key"), "\n");
    assert!(!agent::received(&pair.near, "sent").contains(KEY));

    pair.near.write_config("relay.toml", "launchers.far.vars.send_env = ['FAR_KEY', 'FAR_KYE']");
    let outcome = pair.run(task, &[]).success().json();
    assert_eq!(outcome["output"], "It is ***");
    assert_eq!(
        outcome["meta"]["warnings"],
        json!(["`FAR_KYE` in the `send_env` of far is not set"])
    );
    assert_eq!(agent::received(&pair.far, "key").trim(), KEY);
    for side in [&pair.near, &pair.far] {
        side.sh(&format!("! grep -r {KEY} \"$HOME/.local\""));
    }
}

#[test]
fn the_default_provider_is_the_first_that_is_installed_there() {
    let pair = Pair::new();
    pair.near.fake_provider("local", "echo Here");
    pair.near.write_config("relay.toml", "default_providers = ['local', 'codex', 'agent']");
    let outcome = pair.near.relay(["run", "--json", "--on=far", "message There"]).success().json();
    assert_eq!(
        (&outcome["meta"]["provider"], &outcome["output"]),
        (&json!("agent"), &json!("There"))
    );

    let missing = pair.near.relay(["run", "--json", "--on=far", "--provider=local", "Work"]);
    assert_fails(&missing, "BINARY_NOT_FOUND", "on far: `local`");
}

#[test]
fn the_agent_is_told_where_the_paths_of_its_task_are() {
    let pair = Pair::new();
    let task = format!("Look at {}.\n\nmessage done", pair.near.path("src/a").display());
    pair.run(&task, &["--tools=read"]).success();
    let (copy, origin) = (agent::received(&pair.far, "folder"), pair.near.work());
    assert_contains(
        agent::received(&pair.far, "prompt"),
        &format!("{copy}, a copy of {}", origin.display()),
    );
}

#[test]
fn a_dry_run_shows_the_launchers_commands_and_starts_neither() {
    let pair = Pair::new();
    let shown = pair.run("Work", &["--dry-run"]).success().json();
    assert_eq!(
        (&shown["plan"]["program"], &shown["stop"]["program"]),
        (&json!("go-far"), &json!("stop-far"))
    );
    assert_eq!(shown["plan"]["args"], shown["stop"]["args"]);
    assert_eq!(pair.jobs("launched"), [""; 0]);
}

#[test]
fn a_default_that_needs_no_tree_here_does_not_keep_it_from_an_agent_there() {
    let pair = Pair::new();
    pair.near.write_config("relay.toml", "default_providers = ['agent', 'lmstudio']");
    pair.near.relay(["run", "--on=far", "cp src/a c; message done"]).success();
    assert_eq!(pair.near.read("c"), "old\n");
}

#[test]
fn what_the_set_up_command_writes_is_no_part_of_a_file_that_the_agent_edits() {
    let pair = Pair::new();
    pair.near.write("lock", "1\n2\n3\n");
    pair.near.write_config("relay.toml", "isolation.setup = 'echo installed >> lock'");
    pair.run("sed s/1/one/ lock > new; mv new lock; message done", &[]).success();
    assert_eq!(pair.near.read("lock"), "one\n2\n3\n");
}

#[test]
fn your_ignore_rules_hold_there_and_those_of_the_far_side_do_not() {
    let pair = Pair::new();
    pair.far.write(pair.far.home().join(".config/git/ignore"), "*.sql\n");
    pair.near.write(pair.near.home().join(".config/git/ignore"), "personal\n");
    pair.near.write(".git/info/exclude", "built\n");
    pair.near.write_config("relay.toml", "limits.returned_bytes = 5");
    let task = "write a.sql x; write personal large; write built large; message done";
    assert_eq!(pair.run(task, &[]).success().json()["files_changed"], json!(["a.sql"]));
}
