//! relay's git starts no program that a run named. Each planted program only leaves the mark `ran`,
//! and in each test the user's own git then shows that it would have.

use serde_json::json;

use crate::support::assert_contains;
use crate::support::fixtures::git_programs::{
    SUBMODULE, assert_only_the_users_git_runs_it, repository, run, shell,
};

#[test]
fn the_run_is_still_measured_and_the_user_is_warned() {
    let sandbox = repository("");
    let outcome = run(&sandbox, &[], "nest n; plant");
    assert_eq!(outcome["files_changed"], json!(["n/.gitattributes", "n/f"]));
    assert_contains(outcome["meta"]["warnings"][0].as_str().unwrap(), "n/.git/config");
}

#[test]
fn not_in_a_repository_that_relay_first_sees_in_a_later_run() {
    let sandbox = repository("");
    run(&sandbox, &[], "nest ignored/n; plant");
    run(&sandbox, &["--workdir", "ignored/n"], "");
    assert_only_the_users_git_runs_it(&sandbox, "ignored/n", "ignored");
}

#[test]
fn not_in_the_next_run_with_history_off() {
    let sandbox = repository("");
    sandbox.write_config("relay.toml", "history.enabled = false");
    run(&sandbox, &[], "nest n; plant");
    run(&sandbox, &[], "");
    assert_only_the_users_git_runs_it(&sandbox, "n", "no history");
}

#[test]
fn not_without_a_state_folder_nor_in_a_fallback() {
    let mut sandbox = repository("echo '* filter=x' > .gitattributes; touch -t 200001010000 f");
    sandbox.set_env("RELAY_STATE_DIR", sandbox.write("../not-a-folder", ""));
    let plant =
        r#"git config filter.x.clean 'touch "$HOME/ran"; cat'; echo 'no credit' >&2; exit 1"#;
    sandbox.fake_provider("first", plant);
    let manifest = sandbox.read(sandbox.config_dir().join("providers.d/first.toml"));
    let error = "[errors.QUOTA_EXCEEDED]\nwhen.message.contains = \"no credit\"";
    sandbox.write_config("providers.d/first.toml", format!("{manifest}{error}"));
    sandbox.write_config("relay.toml", "routes.both = [\"first\", \"agent\"]");
    let outcome = sandbox.relay(["run", "--json", "-m", "both", "say done"]).success().json();
    assert_eq!(outcome["meta"]["provider"], "agent");
    assert_only_the_users_git_runs_it(&sandbox, ".", "fallback");
}

#[test]
fn not_in_a_copy() {
    for script in [
        "plant",
        "nest n; plant",
        "(nest n); git add n; cd n; plant",
        // The link makes relay record the copy twice.
        r#"ln -s "$PWD/.gitignore" link; rm f; nest f; plant"#,
    ] {
        let sandbox = repository("");
        run(&sandbox, &["--isolation", "worktree"], script);
        assert!(!sandbox.signalled("ran"), "{script}");
        let twin = repository("");
        run(&twin, &["--isolation", "patch"], &format!("{script}; git status > /dev/null"));
        assert!(twin.signalled("ran"), "harmless anyway: {script}");
    }
}

#[test]
fn not_a_script_that_a_patch_brought() {
    let sandbox = repository("echo cat > s; git config filter.x.clean 'sh s'");
    run(&sandbox, &["--isolation", "patch"], r#"echo "$mark" > s"#);
    sandbox.relay(["runs", "apply", "last"]).success();
    run(&sandbox, &[], "arm");
    assert_only_the_users_git_runs_it(&sandbox, ".", "applied");
}

#[test]
fn not_to_fetch_what_a_partial_clone_lacks() {
    let sandbox = repository("");
    let script = r#"git config core.repositoryFormatVersion 1; git config extensions.partialClone o
        git config remote.o.url .; git config remote.o.uploadPack 'touch "$HOME/ran"; false'
        git config protocol.file.allow always
        echo 2 > f; git commit -qam f; tree=$(git rev-parse HEAD^{tree})
        rm -f .git/objects/$(echo $tree | cut -c1-2)/$(echo $tree | cut -c3-) .git/index"#;
    run(&sandbox, &[], script);
    assert_only_the_users_git_runs_it(&sandbox, ".", "lazy fetch");
}

#[test]
fn the_users_filters_still_run_in_the_tree_and_its_submodules() {
    let upper = r#"arm; git config filter.x.clean 'echo >> "$HOME/log"; tr a-z A-Z'
        echo ab > f; git add .; git commit -qm upper"#;
    let sandbox = repository("");
    run(&sandbox, &[], "");
    shell(&sandbox, &format!("{SUBMODULE}; (cd sub; {upper}); {upper}"));
    for text in ["aB", "Ab"] {
        let outcome = run(&sandbox, &[], &format!("echo {text} > f; echo {text} > sub/f"));
        assert_eq!(outcome["files_changed"], json!([]));
        assert_eq!(outcome["meta"]["warnings"], json!([]));
    }
}
