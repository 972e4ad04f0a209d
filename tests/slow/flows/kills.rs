//! The `build` flow is killed at more moments than the real CLIs have time for.

use crate::support::{Sandbox, agent, kills};

#[test]
fn a_killed_flow_is_whole_or_untouched_and_no_finished_step_runs_twice() {
    let fresh = || {
        let sandbox = agent::following(agent::BUILDS);
        sandbox.write("notes", "committed\n");
        sandbox.git_init();
        sandbox.write("notes", "mine\n");
        sandbox
    };
    let work_on =
        |sandbox: &Sandbox, task: &str| agent::received(sandbox, "worked").matches(task).count();
    let args = ["flow", "build", "-m", "agent", "--input=goal=Add two files", "--check=ls part-*"];
    let finished = kills::kill_and_resume(80, fresh, &args, work_on);
    assert!([0, 1, 3, 4].iter().all(|count| finished.contains(count)), "{finished:?}");
}
