//! Slurm, with two nodes of two CPUs.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{PATIENCE, Run, Running, agent, wait_until, wait_until_within};
use crate::workers::site::{Server, Site};
use crate::workers::watch::Watch;

crate::workers::everywhere::tests!(Server::Slurm, has_the_session: true);

fn fill_the_nodes(site: &Site) -> Running {
    let job = ["--job-name=filler", "--nodes=2", "--exclusive", "--chdir=/", "/bin/sleep", "900"];
    // Without the sandbox's `HOME`, it does not count among relay's processes.
    let filler = site.client("srun", job).env_remove("HOME").start();
    wait_until("both nodes are busy", || {
        site.far_processes().values().filter(|it| *it == "/bin/sleep 900").count() == 2
    });
    filler
}

#[test]
fn the_queue_is_emptied_with_the_run_and_is_not_wall_time() {
    const LIMIT_MS: u64 = 20_000;
    let site = Site::start(Server::Slurm);
    let _filler = fill_the_nodes(&site);
    a_kill_or_a_cancel_empties_the_queue(&site);

    let running =
        site.run_command("MOCK:WRITE written", &[&format!("--timeout={LIMIT_MS}ms")]).start();
    wait_until("the run has been queued for longer than its limit", || {
        let meta = &agent::last_run(&site)["meta"];
        meta["activity"] == "queued on slurm"
            && meta["duration_ms"].as_u64() > Some(LIMIT_MS + 5000)
    });
    site.ask("scancel --name filler");
    let outcome = running.wait().success().json();
    assert!(outcome["meta"]["queued_ms"].as_u64() > Some(LIMIT_MS), "{outcome:#}");
    assert!(site.exists("written"));
}

#[test]
fn a_job_that_is_cancelled_in_slurm_is_an_error() {
    let site = Site::start(Server::Slurm);
    let watch = Watch::new(&site);
    let running = watch.start_working();
    site.ask(&format!("scancel --name {}", site.jobs()[0]));
    watch.assert_fails(running, "INCOMPLETE");

    let _filler = fill_the_nodes(&site);
    let watch = Watch::new(&site);
    let running = watch.start_queued();
    site.ask(&format!("scancel --name {}", site.jobs()[0]));
    watch.assert_fails(running, "UNAVAILABLE");
}

#[test]
fn thirty_two_tasks_spread_over_both_nodes_and_merge() {
    let site = Site::start(Server::Slurm);
    site.write(site.far_path("home/worker/.bash_profile"), "echo Welcome aboard; . ~/.profile");
    // Unchanged lines between them let git merge the edits.
    let lines = |state| String::from_iter((0..32).map(|n| format!("{n} {state}\n-\n-\n")));
    site.write("shared", lines("open"));
    let tasks = Vec::from_iter((0..32).map(|n| {
        let edit =
            format!("sed -i 's/^{n} open/{n} done/' shared; echo $SLURMD_NODENAME > node-{n}");
        json!({ "provider": "claude", "task": format!("MOCK:SHELL {edit}") })
    }));
    site.write("../batch.json", json!({ "tasks": tasks, "max_concurrency": 8 }).to_string());

    let mut batch =
        site.relay_command(["parallel", "--json", "--on=slurm", "../batch.json"]).start();
    // They run four at a time.
    wait_until_within(PATIENCE * 8, "the batch ends", || batch.has_exited());
    batch.wait().success();

    assert_eq!(site.read("shared"), lines("done"));
    let nodes = BTreeSet::from_iter((0..32).map(|n| site.read(format!("node-{n}"))));
    assert_eq!(Vec::from_iter(nodes), ["n1\n", "n2\n"]);
    wait_until("no job is left", || site.jobs().is_empty());
}

#[test]
fn relay_can_be_killed_at_any_moment() {
    a_kill_during_the_start_leaves_nothing(&Site::start(Server::Slurm));
}
