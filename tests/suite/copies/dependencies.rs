//! The ignored folders that a project cannot be built or tested without.

use serde_json::json;

use super::{project, run, warning_about, warnings};
use crate::support::assert_contains;

/// The links that npm and pnpm make to a project's own packages, beside one that they fetched.
const WORKSPACE: &str = r#"mkdir -p packages/lib packages/app
    echo original > packages/lib/index; touch packages/app/index; git add .; git commit -qm Packages
    mkdir -p node_modules/fetched node_modules/@x node_modules/.bin packages/app/node_modules
    echo fetched > node_modules/fetched/index
    ln -s ../packages/lib node_modules/lib
    ln -s ../../packages/lib node_modules/@x/lib
    ln -s "$PWD/packages/lib" node_modules/absolute
    ln -s ../lib/index node_modules/.bin/lib
    ln -s ../../lib packages/app/node_modules/lib"#;

#[test]
fn a_linked_folder_leads_to_the_copys_own_packages() {
    let sandbox = project(WORKSPACE);
    sandbox.write_config("relay.toml", r#"isolation.link = ["node_modules"]"#);
    let before = sandbox.tree();

    let script = r#"echo edited > packages/lib/index
        grep . node_modules/fetched/index node_modules/lib/index node_modules/@x/lib/index \
          node_modules/absolute/index node_modules/.bin/lib packages/app/node_modules/lib/index \
          > "$HOME/loaded""#;
    let outcome = run(&sandbox, "patch", script).success().json();

    assert_eq!(
        sandbox.read("../home/loaded"),
        "node_modules/fetched/index:fetched\n\
         node_modules/lib/index:edited\n\
         node_modules/@x/lib/index:edited\n\
         node_modules/absolute/index:edited\n\
         node_modules/.bin/lib:edited\n\
         packages/app/node_modules/lib/index:edited\n"
    );
    assert_eq!(outcome["files_changed"], json!(["packages/lib/index"]));
    assert_eq!(warnings(&outcome), [""; 0]);
    sandbox.tree().assert_is(&before);
}

#[test]
fn a_copy_that_lacks_its_dependencies_says_how_to_get_them() {
    for folder in ["node_modules", ".venv", "src/node_modules"] {
        let sandbox = project(&format!("mkdir {folder}; touch {folder}/dependency"));

        let outcome = run(&sandbox, "worktree", &format!("test ! -e {folder}")).success().json();

        let warning = warning_about(&outcome, folder);
        assert_contains(warning, "isolation.link");
        assert_contains(warning, "isolation.setup");
    }
}

#[test]
fn a_run_that_has_its_dependencies_is_not_warned() {
    for (isolation, settings) in [
        ("none", ""),
        ("worktree", "isolation.link = ['node_modules']"),
        ("worktree", r#"isolation.setup = 'cp -R "$RELAY_ORIGIN/node_modules" .'"#),
    ] {
        let sandbox = project("mkdir node_modules; touch node_modules/dependency build.log");
        sandbox.write_config("relay.toml", settings);

        let outcome = run(&sandbox, isolation, "test -e node_modules/dependency").success().json();

        assert_eq!(warnings(&outcome), [""; 0], "{settings}");
    }
}

#[test]
fn a_link_to_one_folder_does_not_hide_the_lack_of_another() {
    let sandbox = project("mkdir node_modules .venv; touch node_modules/one .venv/other");
    sandbox.write_config("relay.toml", "isolation.link = ['node_modules']");

    let outcome = run(&sandbox, "worktree", "true").success().json();

    assert!(!warning_about(&outcome, ".venv").contains("node_modules"), "{outcome:#}");
}
