//! The costly cases of `workers::faults` in `tests/suite`.

use crate::support::fixtures::workers::faults::TASK;
use crate::support::pair::{Pair, assert_fails};

#[test]
fn a_worker_refuses_a_job_that_the_run_around_it_could_not_do() {
    let pair = Pair::new();
    let inside = |tools: &str| {
        let variables = format!("RELAY_DEPTH=1 RELAY_PARENT_TOOLS={tools}");
        pair.far.fake_cli("inside", &format!("exec env {variables} \"$@\""));
    };
    pair.set_launcher("exec WORKER");
    let script = pair.near.read(pair.near.bin().join("go-far"));
    let relay = format!("'{}'", crate::support::RELAY);
    pair.near.fake_cli("go-far", &script.replace(&relay, &format!("inside {relay}")));

    inside("read");
    assert_fails(&pair.run(TASK, &[]), "UNSUPPORTED", "no more than its parent");
    inside("read,grep,find,ls,bash,edit,write");
    pair.run(TASK, &[]).success();
}

#[test]
fn changes_that_cannot_be_saved_there_fail_the_run_and_wait_for_a_resume() {
    let pair = Pair::new();
    // No file may grow past this, as on a disk that is nearly full.
    pair.set_launcher("trap '' XFSZ; ulimit -S -f 400; exec WORKER");
    let task = "for name in 1 2 3 4; do head -c 150000 /dev/urandom > $name; done; message done";
    assert_fails(&pair.run(task, &[]), "INCOMPLETE", "unsaved");
    assert!(!pair.near.exists("1"));

    pair.set_launcher("exec WORKER");
    pair.near.relay(["run", "-c", "message done"]).success();
    assert!(pair.near.exists("1") && pair.near.exists("4"));
}
