//! Projects that need more than git: the real git-crypt, Git LFS and Node, under the fake agent.

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{Run, Sandbox, agent, assert_contains};

/// git holds something other than the content of `asset`, which has two versions.
fn filtered_by(program: &str, setup: &str) -> Sandbox {
    let sandbox = agent::sandbox();
    let missing = |_| panic!("this test needs {program}, which .ci/setup installs");
    sandbox.link_program(which::which(program).unwrap_or_else(missing));
    sandbox.git_init();
    sandbox.sh(setup);
    sandbox.sh(
        "for text in first second; do echo $text > asset; git add .; git commit -qm $text; done",
    );
    assert!(!sandbox.git(["cat-file", "blob", "HEAD:asset"]).contains("second"));
    sandbox
}

fn git_crypt() -> Sandbox {
    let setup = "git-crypt init; echo 'asset filter=git-crypt diff=git-crypt' > .gitattributes";
    filtered_by("git-crypt", setup)
}

fn git_lfs() -> Sandbox {
    filtered_by("git-lfs", "git lfs install; git lfs track asset")
}

#[track_caller]
fn run(sandbox: &Sandbox, isolation: &str, script: &str) -> Value {
    let mut command = agent::command(sandbox, &format!("{script}\nmessage done"));
    command.args(["--isolation", isolation]).run().success().json()
}

fn git_works_in_a_copy(sandbox: &Sandbox) {
    let script = "status=$(git status --short); test -z \"$status\"
        git checkout -q HEAD^ -- asset; echo third >> asset; git commit -qam third";

    let outcome = run(sandbox, "worktree", script);

    assert_eq!(outcome["files_changed"], json!(["asset"]));
    assert_eq!(outcome["meta"]["warnings"], json!([]));
    assert_eq!(sandbox.read("asset"), "first\nthird\n");
}

fn a_checkout_in_a_copy_deletes_nothing(sandbox: &Sandbox) {
    let before = sandbox.tree();

    let outcome = run(sandbox, "worktree", "echo mistake > asset; git checkout -- asset || true");

    assert_eq!(outcome["files_changed"], json!([]));
    sandbox.tree().assert_is(&before);
}

fn undo_restores_the_content_and_not_what_git_holds(sandbox: &Sandbox) {
    let (before, git_state) = (sandbox.tree(), sandbox.git_state());
    for isolation in ["none", "worktree"] {
        run(sandbox, isolation, "echo third > asset");

        assert_contains(sandbox.relay(["runs", "diff"]).success().stdout, "\n-second\n+third\n");
        sandbox.relay(["runs", "undo"]).success();

        sandbox.tree().assert_is(&before);
        assert_eq!(sandbox.git_state(), git_state);
    }
}

macro_rules! for_each_filter {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn git_crypt() {
                super::$test(&super::git_crypt());
            }

            #[test]
            fn git_lfs() {
                super::$test(&super::git_lfs());
            }
        }
    )*};
}

for_each_filter!(
    git_works_in_a_copy,
    a_checkout_in_a_copy_deletes_nothing,
    undo_restores_the_content_and_not_what_git_holds
);

#[test]
fn node_loads_the_copys_package_through_the_links_that_npm_made() {
    let sandbox = agent::sandbox();
    sandbox.link_program(Rig::install_dir().join("runtime/node_modules/.bin/node"));
    sandbox.link_program(which::which("npm").expect("this test needs npm"));
    sandbox.write(".gitignore", "node_modules/\n");
    sandbox.write("package.json", json!({ "workspaces": ["packages/*"] }).to_string());
    for (folder, name) in [("plain", "lib"), ("scoped", "@x/lib")] {
        let manifest = json!({ "name": name, "version": "1.0.0" }).to_string();
        sandbox.write(format!("packages/{folder}/package.json"), manifest);
        sandbox.write(format!("packages/{folder}/index.js"), "console.log('original')");
    }
    sandbox.sh("npm install --offline --no-audit");
    sandbox.git_init();
    sandbox.write_config("relay.toml", "isolation.link = ['node_modules']");

    let script = r#"sed -i s/original/edited/ packages/*/index.js
        node -e 'require("lib"); require("@x/lib")' > loaded"#;
    run(&sandbox, "worktree", script);

    assert_eq!(sandbox.read("loaded"), "edited\nedited\n");
}
