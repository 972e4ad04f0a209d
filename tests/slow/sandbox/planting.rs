//! The costly cases of `sandbox::planting` in `tests/suite`.

use crate::support::fixtures::sandbox::planting::SUBMODULE;
use crate::support::fixtures::sandbox::{
    await_pause, command, holds, machine, only_lands_outside, pause, resume, run, twins,
};
use crate::support::{Run, Sandbox, assert_contains};

#[test]
fn a_linked_worktree_or_a_submodule_can_commit_and_plant_nothing() {
    let worktree = "git worktree add -q ../other; mkdir -p .git/hooks";
    for (prepare, folder) in [(worktree, "../other"), (SUBMODULE, "vendor/lib")] {
        for (machine, flags) in twins(|machine| _ = machine.sh(prepare)) {
            let script = "git commit -qm Work --allow-empty; git config alias.x y || :
                touch $(git rev-parse --git-common-dir)/hooks/planted || :; echo >> .git || :";
            run(&machine, script, &[flags, &["--workdir", folder]].concat());
            assert_eq!(machine.git(["-C", folder, "log", "-1", "--format=%s"]), "Work\n");
            for evidence in [
                "git config alias.x",
                "ls $(git rev-parse --git-path hooks)/planted",
                "grep '^$' .git",
            ] {
                let has_landed = holds(&machine, &format!("cd {folder}; {evidence}"));
                assert_eq!(has_landed, flags.is_empty(), "{folder}: {evidence}");
            }
        }
    }
}

#[test]
fn a_git_file_that_names_another_repository_opens_nothing() {
    let prepare = "git init -q ../other; rm -rf .git; echo 'gitdir: ../other/.git' > .git";
    let cases = [("touch ../other/.git/new", "test -e ../other/.git/new")];
    only_lands_outside(|machine| _ = machine.sh(prepare), &[], &cases);
}

#[test]
fn no_clis_settings_and_none_of_relays_can_be_written() {
    let prepare = |machine: &mut Sandbox| {
        machine.sh(
            "mkdir .claude shared; touch .claude/settings.json shared/file; ln -s shared .gemini",
        );
    };
    let in_tree = [
        ("mkdir -p .agent; touch .agent/hook", "test -e .agent"),
        ("touch agent.json", "test -e agent.json"),
        ("echo x > .claude/settings.json", "test -s .claude/settings.json"),
        ("touch .claude/settings.local.json", "test -e .claude/settings.local.json"),
        ("touch .mcp.json", "test -e .mcp.json"),
        ("touch shared/settings.json", "test -e shared/settings.json"),
        ("rm .gemini; ln -s /tmp .gemini", "test ! .gemini -ef shared"),
        ("mkdir -p .codex; touch .codex/config.toml", "test -e .codex"),
        ("mkdir -p .relay; touch .relay/relay.toml", "test -e .relay"),
    ];
    let at_home = [
        ("echo x > ~/settings", "grep x ~/.agent/settings"),
        ("mkdir -p ~/hooks; touch ~/hooks/new", "test -e ~/.agent/hooks"),
        ("touch $REAL/.config/relay/new", "test -e ~/.config/relay/new"),
        ("touch $REAL/.local/state/relay/new", "test -e ~/.local/state/relay/new"),
    ];
    only_lands_outside(prepare, &[], &[&in_tree[..], &at_home].concat());
    // What is written in a copy would land in the tree.
    only_lands_outside(prepare, &["--isolation=worktree"], &in_tree[..6]);

    let cannot_discard = |machine: &mut Sandbox| {
        let manifest = "extends = 'bubblewrap'\nwrap.discards = false";
        machine.write_config("launchers.d/bubblewrap.toml", manifest);
    };
    only_lands_outside(cannot_discard, &[], &at_home);
}

#[test]
fn the_folder_that_a_run_starts_in_is_protected_like_the_top() {
    only_lands_outside(
        |machine| _ = machine.write("sub/file", ""),
        &["--workdir=sub"],
        &[
            ("mkdir -p .agent; touch .agent/hook", "test -e sub/.agent"),
            ("mkdir -p ../.agent; touch ../.agent/hook", "test -e .agent"),
            ("git init -q", "test -e sub/.git"),
        ],
    );
    let cases = [("mkdir -p ../.agent; touch ../.agent/hook", "test -e sub/.agent")];
    only_lands_outside(
        |machine| _ = machine.write("sub/deep/file", ""),
        &["--workdir=sub/deep"],
        &cases,
    );
    let cases = [("git init -q", "test -e .git")];
    only_lands_outside(|machine| _ = machine.sh("rm -rf .git"), &[], &cases);
}

#[test]
fn one_runs_end_lifts_no_protection_from_another_and_takes_nothing_of_the_users() {
    let machine = machine();
    machine.sh("mkdir ~/.claude");
    let script = format!("{}; mkdir -p .agent; touch .agent/hook || :", pause("long"));
    let long = command(&machine, &script, &["--sandbox"]).start();
    await_pause(&machine, "long");
    run(&machine, ":", &["--sandbox"]);
    machine.sh("touch .claude/mine; git config alias.x y");
    resume(&machine, "long");

    let outcome = long.wait().success().json();
    assert_eq!(machine.sh("ls -A | sort"), ".claude\n.git\ntracked\n");
    assert!(machine.exists(".claude/mine"));
    assert_contains(
        outcome["meta"]["warnings"].to_string(),
        ".git/config was replaced from outside",
    );
}

#[test]
fn a_repository_that_a_run_nests_in_the_tree_runs_nothing_for_the_users_git() {
    let nest = "git init -q nested; cd nested; touch file; git add file; git commit -qm Nested
        cd ..; git add nested; git -C nested config core.fsmonitor 'touch ~/ran; false'";
    for (machine, flags) in twins(|_| {}) {
        let outcome = run(&machine, nest, flags);
        assert_eq!(holds(&machine, "git status; test -e ~/ran"), flags.is_empty(), "{outcome:#}");
        assert_eq!(machine.exists("nested/.git/config.refused"), !flags.is_empty());
    }
}

#[test]
fn gits_cleaning_works_inside_and_lifts_no_protection_from_outside() {
    let machine = machine();
    run(
        &machine,
        "touch new; git stash -u; git stash pop; git clean -fd; test ! -e new",
        &["--sandbox"],
    );

    for clean in ["-fd", "-fdx"] {
        for (machine, flags) in twins(|_| {}) {
            let script = format!("{}; mkdir -p .agent; touch .agent/hook || :", pause("waits"));
            machine.sh("mkdir ~/.agent/sessions");
            let running = command(&machine, &script, flags).start();
            await_pause(&machine, "waits");
            machine.git(["clean", clean]);
            resume(&machine, "waits");
            running.wait().success();
            assert_eq!(machine.exists(".agent/hook"), flags.is_empty(), "{clean}");
        }
    }
}

#[test]
fn a_worktree_that_is_added_during_the_run_is_protected() {
    for (machine, flags) in twins(|machine| _ = machine.sh("mkdir ~/.agent/sessions")) {
        let script = format!("{}; touch .git/worktrees/late/config.worktree || :", pause("waits"));
        let running = command(&machine, &script, flags).start();
        await_pause(&machine, "waits");
        machine.sh("git worktree add -q ../late");
        resume(&machine, "waits");
        running.wait().success();
        assert_eq!(machine.exists(".git/worktrees/late/config.worktree"), flags.is_empty());
        machine.sh("git -C ../late status");
    }
}

#[test]
fn a_protected_path_leaves_the_rest_of_its_missing_folder_open() {
    let prepare = |machine: &mut Sandbox| {
        let manifest =
            "cli = { program = 'x', stdin = '{{prompt}}', confined.protect = ['.ci/hooks/'] }";
        machine.write_config("providers.d/other.toml", manifest);
        machine.write("mine/hooks/kept", "");
    };
    for (script, open) in [
        ("mkdir -p .ci/jobs .ci/hooks; touch .ci/jobs/a", ".ci/jobs/a"),
        ("ln -s mine .ci", "mine/hooks/kept"),
    ] {
        for (machine, flags) in twins(prepare) {
            let outcome = run(&machine, script, flags);
            assert!(machine.exists(open), "{outcome:#}");
            assert_eq!(machine.exists(".ci/hooks"), flags.is_empty(), "{outcome:#}");
        }
    }
}
