//! A run's check and set-up command are in its sandbox.

use serde_json::json;

use super::{STATE, await_pause, command, pause, resume, run, twins};
use crate::support::pair::Pair;
use crate::support::{Run, Sandbox, agent};

/// Passes whether or not it gets out, and notes each time that it does.
fn escape(name: &str) -> String {
    format!("touch inside && {{ echo $OPENAI_API_KEY >> ~/{name} || :; }}")
}

fn escapes(machine: &Sandbox, name: &str) -> usize {
    machine.sh(&format!("cat ~/{name} 2>/dev/null || :")).lines().count()
}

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

#[test]
fn a_batchs_joint_check_is_confined() {
    for (machine, flags) in twins(|_| {}) {
        let check = format!("! test -e a -a -e b || {{ echo joint; {}; }}", escape("check"));
        let task =
            |name| json!({ "provider": "agent", "task": format!("write {name}"), "check": check });
        let batch = json!({ "tasks": [task("a"), task("b")] }).to_string();
        let file = machine.write("../batch.json", batch);
        let mut parallel = machine.relay_command(["parallel", "--json"]);

        let batch = parallel.arg(file).args(flags).run().success().json();

        let output = &batch["items"][0]["checks"][1]["output"];
        assert!(output.to_string().contains("joint"), "{batch:#}");
        assert_eq!(escapes(&machine, "check"), usize::from(flags.is_empty()));
    }
}

#[test]
fn another_tasks_check_does_not_run_a_sandboxed_tasks_changes_unconfined() {
    for (machine, flags) in twins(|machine| _ = machine.write("test.sh", "")) {
        let plants = format!("echo '{}' > test.sh", escape("check"));
        let tasks = json!([
            { "provider": "agent", "task": plants, "sandbox": !flags.is_empty() },
            { "provider": "agent", "task": "write b", "check": "sh test.sh" },
        ]);
        let file = machine.write("../batch.json", json!({ "tasks": tasks }).to_string());
        machine.relay_command(["parallel"]).arg(file).run().success();
        assert_eq!(escapes(&machine, "check"), usize::from(flags.is_empty()));
    }
}

#[test]
fn a_worker_confines_the_run_and_its_check_on_the_far_side() {
    for flags in [&[][..], &["--sandbox"]] {
        let pair = Pair::new();
        agent::edit_manifest(&pair.near, &[("[rules]", STATE)]);
        pair.far.link_bubblewrap();
        pair.far.sh("mkdir ~/.agent");
        let script = "git status --short; cat src/a > new; touch $REAL/agent || :; say Done";

        pair.run(script, &[flags, &["--check", &escape("check")]].concat()).success();

        assert_eq!(pair.near.read("new"), "old\n");
        let got_out = ["agent", "check"].map(|name| pair.far.home().join(name).exists());
        assert_eq!(got_out, [flags.is_empty(); 2]);
    }
}
