//! The costly cases of `sandbox::writes` in `tests/suite`.

use crate::support::Sandbox;
use crate::support::fixtures::sandbox::{holds, machine, only_lands_outside, run, twins};

#[test]
fn the_setting_adds_folders_but_not_the_settings_in_them() {
    let prepare = |machine: &mut Sandbox| {
        machine.write_config("relay.toml", "sandbox.writable = ['~', '~/../made/deep']");
    };
    let [_, (machine, flags)] = twins(prepare);
    run(&machine, "touch $REAL/file $REAL/../made/deep/file", flags);
    assert!(holds(&machine, "test -e ~/file -a -e ../made/deep/file"));

    only_lands_outside(
        prepare,
        &[],
        &[
            ("echo '#x' >> $REAL/.gitconfig", "grep '#x' ~/.gitconfig"),
            ("touch $REAL/.config/relay/new", "test -e ~/.config/relay/new"),
            (
                "mkdir -p $REAL/.codex; touch $REAL/.codex/config.toml",
                "test -e ~/.codex/config.toml",
            ),
            ("cd $REAL; mv .config moved && cp -r moved .config", "test -e ~/moved/relay"),
        ],
    );
}

#[test]
fn a_copy_has_its_history_and_can_read_what_is_linked_into_it() {
    let prepare = |machine: &mut Sandbox| {
        machine.sh("echo deps > .gitignore; mkdir deps; echo library > deps/file");
        machine.write_config("relay.toml", "isolation.link = ['deps']");
    };
    for (machine, flags) in twins(prepare) {
        let script = "git commit -qm Work --allow-empty; git log --format=%s > new
            cat deps/file >> new; touch deps/planted || :";
        run(&machine, script, &[flags, &["--isolation=worktree"]].concat());
        assert_eq!(machine.read("new"), "Work\nStart\nlibrary\n");
        assert_eq!(machine.exists("deps/planted"), flags.is_empty());
    }
}

#[test]
fn sessions_are_kept_and_the_rest_of_the_clis_state_is_thrown_away() {
    let machine = machine();
    machine.sh("rm -r ~/.agent");
    run(&machine, "session one; echo turn > ~/sessions/one; touch ~/cache", &["--sandbox"]);

    // A resumed run stays in the sandbox.
    run(&machine, "cp ~/sessions/one seen; touch ~/cache", &["--resume=last"]);

    assert_eq!(machine.read("seen"), "turn\n");
    assert_eq!(machine.sh("ls ~/.agent"), "sessions\n");
}
