//! Plain files in the folder of a submodule would keep git from ever checking it out.

use serde_json::json;

use super::{project, run, warning_about};
use crate::support::Sandbox;

const CHECK_OUT: &str = "git submodule -q update --init";

fn with_an_empty_submodule() -> Sandbox {
    project(
        r#"git config --global protocol.file.allow always
        (git init -q ~/lib; cd ~/lib; echo library > code; git add .; git commit -qm Library)
        git submodule -q add "$HOME/lib" vendor/lib; git commit -qm Vendor
        git submodule -q deinit --all; rm -rf .git/modules"#,
    )
}

#[test]
fn a_submodule_that_the_agent_checks_out_stays_empty_for_the_user() {
    let sandbox = with_an_empty_submodule();

    let script = format!("{CHECK_OUT}; cp vendor/lib/code src/a");
    let outcome = run(&sandbox, "worktree", &script).success().json();

    assert_eq!(sandbox.sh("ls -A vendor/lib"), "");
    assert_eq!(outcome["files_changed"], json!(["src/a"]));
    assert_eq!(sandbox.read("src/a"), "library\n");
    sandbox.sh(CHECK_OUT);
}

#[test]
fn an_edit_in_such_a_submodule_is_not_dropped_in_silence() {
    let sandbox = with_an_empty_submodule();

    let script = format!("{CHECK_OUT}; echo patched > vendor/lib/code");
    let outcome = run(&sandbox, "worktree", &script).json();

    assert_eq!(sandbox.sh("ls -A vendor/lib"), "");
    warning_about(&outcome, "vendor/lib");
}

#[test]
fn an_edit_in_a_submodule_that_the_user_has_checked_out_lands() {
    let sandbox = with_an_empty_submodule();
    sandbox.sh(CHECK_OUT);

    run(&sandbox, "worktree", "echo patched > vendor/lib/code").success();

    assert_eq!(sandbox.read("vendor/lib/code"), "patched\n");
}
