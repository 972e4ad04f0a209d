//! A sandboxed run leaves nothing that would be run later, outside the sandbox.

use crate::support::fixtures::sandbox::planting::SUBMODULE;
use crate::support::fixtures::sandbox::{command, machine, only_lands_outside, run};
use crate::support::{Run, Sandbox, assert_contains};

#[test]
fn gits_hooks_and_settings_cannot_be_written() {
    let prepare = |machine: &mut Sandbox| {
        machine.sh(SUBMODULE);
        machine.sh("git worktree add -q ../other; mkdir -p scripts; touch scripts/push included
            mkdir -p .git/hooks; ln -s ../../scripts/push .git/hooks/pre-push
            git config include.path ../included; git config --global core.hooksPath .husky/_");
    };
    only_lands_outside(
        prepare,
        &[],
        &[
            ("touch .git/hooks/pre-commit", "test -e .git/hooks/pre-commit"),
            ("git config alias.x y", "grep alias .git/config"),
            ("echo '#x' > included", "test -s included"),
            ("echo x > scripts/push", "test -s scripts/push"),
            ("mv scripts moved && cp -r moved scripts", "test -e moved/push"),
            ("mkdir -p .husky/_; touch .husky/_/hook", "test -e .husky"),
            ("touch .git/config.worktree", "test -e .git/config.worktree"),
            ("echo . > .git/commondir", "test -e .git/commondir"),
            ("touch HEAD", "test -e HEAD"),
            ("git -C vendor/lib config alias.x y", "grep alias .git/modules/vendor/lib/config"),
            ("echo >> vendor/lib/.git", "grep '^$' vendor/lib/.git"),
            ("touch .git/worktrees/other/config.worktree", "ls .git/worktrees/*/config.worktree"),
        ],
    );
    let cases = [("mv .git old && cp -r old .git", "test -e old")];
    only_lands_outside(|_| {}, &[], &cases);
}

#[test]
fn a_protected_file_that_appears_is_set_aside_while_the_run_goes_on() {
    let machine = machine();
    let script = "echo first > agent.json; while [ -e agent.json ]; do sleep 0.02; done
        echo second > agent.json; chmod a-w .";

    let outcome = command(&machine, script, &["--sandbox"]).run().success().json();

    assert_eq!(machine.sh("chmod u+w .; cat agent.json*"), "first\nsecond\n");
    assert!(!machine.exists("agent.json"));
    assert_contains(outcome["meta"]["warnings"].to_string(), "agent.json.refused");
}

#[test]
fn one_file_in_a_protected_folder_can_be_made_writable() {
    let machine = machine();
    machine.sh("mkdir .agent; touch .agent/named .agent/other");
    machine.write_config("relay.toml", "sandbox.writable = ['.agent/named']");
    run(&machine, "echo x > .agent/named; echo x > .agent/other || :", &["--sandbox"]);
    assert_eq!([".agent/named", ".agent/other"].map(|it| machine.read(it)), ["x\n", ""]);
}
