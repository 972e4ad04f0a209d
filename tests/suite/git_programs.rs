//! relay's git starts no program that a run named. Each planted program only leaves the mark `ran`,
//! and in each test the user's own git then shows that it would have.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Run, Sandbox, agent, assert_contains, wait_until};

/// `arm` gives git a reason to filter `f`, and `plant` gives it the filter.
const PRELUDE: &str = r#"mark='touch "$HOME/ran"; cat'
arm() { echo "* filter=${1-x}" > .gitattributes; touch -t 200001010000 f; }
plant() { arm; git config "$@" filter.x.clean "$mark"; }
nest() { git init -q "$1"; cd "$1"; echo 1 > f; git add f; git commit -qm f; }
"#;

fn repository(before: &str) -> Sandbox {
    let sandbox = agent::sandbox();
    sandbox.write("f", "1\n");
    sandbox.write(".gitignore", "ignored/\n");
    sandbox.git_init();
    shell(&sandbox, before);
    sandbox
}

fn shell(sandbox: &Sandbox, script: &str) {
    sandbox.command("sh", ["-ec", &format!("{PRELUDE}{script}")]).run().success();
}

fn task(script: &str) -> String {
    // A blank line would end the paragraph that the agent takes for its script.
    format!("{PRELUDE}{script}\nsay done").replace("\n\n", "\n")
}

fn run(sandbox: &Sandbox, options: &[&str], script: &str) -> Value {
    let mut command = sandbox.relay_command(["run", "--json", "-p", "agent"]);
    command.args(options).arg(task(script)).run().success().json()
}

#[track_caller]
fn assert_only_the_users_git_runs_it(sandbox: &Sandbox, folder: &str, case: &str) {
    assert!(!sandbox.signalled("ran"), "{case}");
    sandbox.command("git", ["-C", folder, "status"]).run();
    assert!(sandbox.signalled("ran"), "harmless anyway: {case}");
}

const SUBMODULE: &str = "(nest sub); git add sub; git commit -qm sub";

#[test]
fn not_in_place_nor_in_the_next_run() {
    for (before, script, folder) in [
        ("", "plant", "."),
        ("", "nest n; plant", "n"),
        ("", "nest n; nest m; plant", "n/m"),
        ("", "(nest n); git add n; cd n; plant", "."),
        ("", "(nest n); git add n; git commit -qm n; cd n; plant", "."),
        (SUBMODULE, "cd sub; plant", "."),
        ("", "plant --global", "."),
        ("", "git config extensions.worktreeConfig true; plant --worktree", "."),
        ("git config include.path ../shared", "plant --file shared", "."),
        ("", "mv .git elsewhere; echo 'gitdir: elsewhere' > .git; plant", "."),
        ("", r#"arm a=b.c; git config filter.a=b.c.clean "$mark""#, "."),
        ("", r#"arm; git config filter.x.process 'touch "$HOME/ran"'"#, "."),
        ("git config filter.x.clean cat", "plant; git config filter.x.required true", "."),
        ("echo cat > s; git config filter.x.clean 'sh s'", r#"arm; echo "$mark" > s"#, "."),
        ("", r#"git config core.fsmonitor 'touch "$HOME/ran"'"#, "."),
    ] {
        let sandbox = repository(before);
        run(&sandbox, &[], script);
        // Writing the settings again does not make what is in them the user's.
        sandbox.git(["config", "user.name", "Somebody"]);
        run(&sandbox, &[], "");
        run(&sandbox, &["--isolation", "worktree"], "");
        assert_only_the_users_git_runs_it(&sandbox, folder, script);
    }
}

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
fn not_after_a_crash() {
    for isolation in ["none", "patch"] {
        let sandbox = repository("");
        let script = task("(plant); nest n; plant; signal planted; await never");
        let args = ["run", "-p", "agent", "--isolation", isolation, &script];
        let running = sandbox.relay_command(args).start();
        wait_until("the filter is planted", || sandbox.signalled("planted"));
        running.signal(Signal::SIGKILL);
        running.wait();
        wait_until("the agent is gone", || sandbox.processes().is_empty());

        run(&sandbox, &[], "");
        assert_eq!(sandbox.leftover_copies(), 0);
        assert!(!sandbox.signalled("ran"), "{isolation}");
        if isolation == "none" {
            assert_only_the_users_git_runs_it(&sandbox, "n", "crash");
        }
    }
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
