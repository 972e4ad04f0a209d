//! The costly cases of `sandbox::commands` in `tests/suite`.

use serde_json::json;

use crate::support::fixtures::sandbox::commands::{escape, escapes};
use crate::support::fixtures::sandbox::{STATE, twins};
use crate::support::pair::Pair;
use crate::support::{Run, agent};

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
