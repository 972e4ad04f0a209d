//! A run's check and set-up command are in its sandbox.

use crate::support::fixtures::sandbox::commands::{escape, escapes};
use crate::support::fixtures::sandbox::{await_pause, command, pause, resume, run, twins};
use crate::support::{Run, Sandbox};

#[test]
fn a_check_in_place_is_confined_and_has_no_key() {
    for (machine, flags) in twins(|machine| machine.set_env("AGENT_KEY", "own")) {
        let check = format!("{}; echo key=$AGENT_KEY; touch agent.json", escape("check"));
        let outcome = run(&machine, ":", &[flags, &["--check", &check]].concat());
        let output = outcome["checks"][0]["output"].to_string();
        let is_free = flags.is_empty();
        assert_eq!(escapes(&machine, "check"), usize::from(is_free));
        assert_eq!([output.contains("key=own"), machine.exists("agent.json")], [is_free; 2]);
        assert_eq!(
            outcome["meta"]["warnings"].to_string().contains("agent.json.refused"),
            !is_free
        );
        assert!(machine.exists("inside"));
    }
}

#[test]
fn both_are_confined_in_a_copy_and_on_the_merged_tree() {
    let prepare = |machine: &mut Sandbox| {
        let setup = format!("cp $RELAY_ORIGIN/tracked set-up && {}", escape("setup"));
        machine.write_config("relay.toml", format!("isolation.setup = '{setup}'"));
        machine.sh("mkdir ~/.agent/sessions");
    };
    for (machine, flags) in twins(prepare) {
        let check = format!("test -e set-up && {}", escape("check"));
        let flags = [flags, &["--isolation=worktree", "--check", &check]].concat();
        let running = command(&machine, &format!("touch new; {}", pause("edited")), &flags).start();
        await_pause(&machine, "edited");
        machine.write("users", "");
        resume(&machine, "edited");

        assert_eq!(running.wait().success().json()["checks"][1]["merged"], true);
        let expected = if flags.contains(&"--sandbox") { 0 } else { 2 };
        assert_eq!([escapes(&machine, "setup"), escapes(&machine, "check")], [expected; 2]);
    }
}
