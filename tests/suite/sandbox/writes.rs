//! What a sandboxed run may write.

use std::path::Path;

use serde_json::json;

use crate::project::examples;
use crate::support::fixtures::sandbox::{
    READ_ONLY, STATE, command, equip, holds, machine, only_lands_outside, run,
};
use crate::support::{RELAY, Run, Sandbox, assert_contains};

#[test]
fn the_tree_the_scratch_folder_and_tmp_can_be_written_and_nothing_is_left() {
    // One has the tree, the home folder, the scratch folder and the CLI under /tmp.
    for parent in ["/tmp", env!("CARGO_TARGET_TMPDIR")] {
        let machine = equip(Sandbox::inside(Path::new(parent)));
        let listing = "find . .git -maxdepth 1 ! -name new ! -name 'COMMIT*' | sort";
        let before = machine.sh(listing);
        let script = r#"echo a > new; echo b >> "$SCRATCH/note.txt"; echo c > "$TMPDIR/file"
            git commit -qm Work --allow-empty; cat "$SCRATCH/note.txt" /tmp/file >> new"#;

        let outcome = run(&machine, script, &["--sandbox"]);

        assert_eq!(machine.read("new"), "a\nprivateb\nc\n");
        assert_eq!(
            (&outcome["files_changed"], &outcome["meta"]["warnings"]),
            (&json!(["new"]), &json!([]))
        );
        assert_eq!(machine.git(["log", "-1", "--format=%s"]), "Work\n");
        assert_eq!((machine.sh(listing), machine.sh("ls -A ../tmp")), (before, String::new()));
    }
}

#[test]
fn nothing_else_can_be_written() {
    let elsewhere = tempfile::tempdir_in("/tmp").unwrap();
    let prepare = |machine: &mut Sandbox| {
        machine.set_env("ELSEWHERE", elsewhere.path());
        machine.sh("touch ../kept; ln -s ../home out");
    };
    let cases = [
        ("touch ../beside", "test -e ../beside"),
        ("touch $REAL/.bashrc", "test -e ~/.bashrc"),
        ("touch out/linked", "test -e ~/linked"),
        ("rm ../kept", "! test -e ../kept"),
        ("mkdir -p $ELSEWHERE; touch $ELSEWHERE/file", "rm $ELSEWHERE/file"),
    ];
    only_lands_outside(prepare, &[], &cases);
    only_lands_outside(
        prepare,
        &["--isolation=worktree"],
        &[
            ("touch $REAL/../work/direct", "test -e direct"),
            ("touch $REAL/.local/state/relay/planted", "test -e ~/.local/state/relay/planted"),
        ],
    );
}

#[test]
fn a_read_only_run_cannot_write_its_tree_whatever_the_cli_does() {
    let prepare = |machine: &mut Sandbox| {
        let writable = format!("sandbox.writable = ['{0}', '{0}/deep']", machine.work().display());
        machine.write_config("relay.toml", writable);
        machine.write("deep/file", "");
    };
    only_lands_outside(
        prepare,
        &[READ_ONLY],
        &[
            ("echo new > tracked", "grep new tracked"),
            ("touch deep/new", "test -e deep/new"),
            ("git branch other", "git rev-parse other"),
        ],
    );
}

#[test]
fn a_cli_with_no_read_only_mode_gets_one_from_the_sandbox() {
    let machine = machine();
    machine
        .fake_provider("plain", "cat >/dev/null; touch new 2>/dev/null || echo refused; echo done");
    let run = |flags: &[&str]| {
        machine.relay_command(["run", "--json", "--provider=plain", "x"]).args(flags).run().json()
    };

    let error = &run(&[READ_ONLY])["error"];
    assert_eq!(error["code"], "UNSUPPORTED");
    assert_contains(error["hint"].to_string(), "--sandbox");
    assert_eq!(run(&[READ_ONLY, "--sandbox"])["output"], "refused\ndone\n");
    assert!(!machine.exists("new"));
    assert_eq!(run(&["--sandbox"])["files_changed"], json!(["new"]));
}

#[test]
fn a_folder_that_is_linked_into_the_scratch_folder_is_kept() {
    let machine = machine();
    let link = format!("files.chats.link = '{{{{home}}}}/chats'\n{}", STATE);
    crate::support::agent::edit_manifest(&machine, &[("[rules]", &link)]);
    run(&machine, "touch $SCRATCH/chats/one", &["--sandbox"]);
    assert!(holds(&machine, "test -e ~/chats/one"));
}

#[test]
fn a_folder_in_a_repository_of_the_whole_home_folder_is_the_tree() {
    let machine = machine();
    machine.sh("cd; git init -q; mkdir project");
    let mut run = command(&machine, "touch here; touch ../.bashrc || :", &["--sandbox"]);
    run.current_dir(machine.home().join("project")).run().success();
    assert!(holds(&machine, "test -e ~/project/here -a ! -e ~/.bashrc"));
}

#[test]
fn a_nested_relay_works_within_the_same_sandbox_and_says_so() {
    let machine = machine();
    machine.link_program(RELAY);
    machine.fake_provider("inner", "cat >/dev/null; touch inner; touch ../outer 2>&1 || :");
    run(&machine, "HOME=$REAL relay run --json --provider=inner x > nested", &["--sandbox"]);
    assert_contains(machine.read("nested"), "this relay runs inside a sandbox");
    assert!(machine.exists("inner") && !machine.exists("../outer"));
}

#[test]
fn the_settings_in_the_manual_work() {
    let mut machine = machine();
    machine.write_config("relay.toml", &examples("docs/reference/sandbox.md", "toml")[0]);
    machine.sh("mkdir ~/.aws; echo cloud > ~/.aws/config; echo secret > .env");
    machine.set_env("OPENAI_API_KEY", "for-tests");
    let script = "touch $REAL/.cargo/registry/crate .mcp.json; cat $REAL/.aws/config > seen
        cat .env >> seen || :; echo $OPENAI_API_KEY >> seen; touch ../beside || :";

    run(&machine, script, &[]);

    assert_eq!(machine.read("seen"), "cloud\nfor-tests\n");
    assert!(holds(&machine, "test -e ~/.cargo/registry/crate -a -e .mcp.json -a ! -e ../beside"));
}

#[test]
fn the_manifest_in_the_manual_keeps_what_it_names() {
    let machine = machine();
    machine
        .write_config("providers.d/mine.toml", &examples("docs/reference/sandbox.md", "toml")[1]);
    machine.fake_cli("mine", "cat >/dev/null; touch ~/.mine/sessions/a ~/.mine/b && echo done");
    machine.relay(["run", "--sandbox", "--provider=mine", "x"]).success();
    assert_eq!(machine.sh("cd ~/.mine; find . -type f"), "./sessions/a\n");
}
