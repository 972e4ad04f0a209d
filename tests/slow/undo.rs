//! relay is killed at seeded moments of an undo, and of a run that is then to be undone.

use std::time::Instant;

use nix::sys::signal::{Signal, kill as send};

use crate::support::{Moments, PATIENCE, Run, Sandbox, agent};

const KILLS: usize = 24;

/// Throws away uncommitted work, and changes, adds and deletes files.
const SCRIPT: &str = "rm -r untracked; signal begun; mkdir added
    for file in clean/* edited/*; do echo theirs > $file; done
    for file in clean/*; do echo $file > added/${file#*/}; done; say done";

/// Has three folders with that many files each.
fn dirty_repository(files: usize) -> Sandbox {
    let sandbox = agent::sandbox();
    let fill = |folder: &str, text: &str| {
        for file in 0..files {
            sandbox.write(format!("{folder}/{file}"), format!("{text} {file}\n"));
        }
    };
    fill("clean", "committed");
    fill("edited", "committed");
    sandbox.git_init();
    fill("edited", "mine");
    fill("untracked", "notes");
    sandbox
}

/// The process that writes the files outlives relay, but not a power cut.
fn kill_everything(sandbox: &Sandbox) {
    for process in sandbox.processes_by_id().into_keys() {
        // It may have finished.
        let _ = send(process, Signal::SIGKILL);
    }
}

#[test]
fn a_killed_undo_takes_back_all_or_nothing() {
    let sandbox = dirty_repository(150);
    let (undone, git_state) = (sandbox.tree(), sandbox.git_state());
    agent::command(&sandbox, SCRIPT).run().success();
    let done = sandbox.tree();
    let started = Instant::now();
    sandbox.relay(["runs", "undo"]).success();
    let whole_undo = started.elapsed();

    let (mut untouched, mut torn) = (0, 0);
    for (kill, delay) in Moments::within(whole_undo, 3).take(KILLS).enumerate() {
        sandbox.relay(["runs", "apply", "last"]).success();
        sandbox.tree().assert_is(&done);

        let relay = sandbox.relay_command(["runs", "undo"]).start();
        // Chance alone would seldom hit the writing.
        if kill % 4 < 2 {
            let since = Instant::now();
            while sandbox.exists("added/0") && !sandbox.exists("untracked/0") {
                assert!(since.elapsed() < PATIENCE, "the undo never began");
            }
        } else {
            std::thread::sleep(if kill % 4 == 2 { delay } else { delay / 4 });
        }
        relay.signal(Signal::SIGKILL);
        if kill % 2 == 0 {
            kill_everything(&sandbox);
        }
        relay.wait();
        sandbox.wait_until_idle();
        torn += usize::from(![&done, &undone].contains(&&sandbox.tree()));

        sandbox.relay(["runs", "list"]).success();
        if sandbox.tree() == done {
            untouched += 1;
            sandbox.relay(["runs", "undo"]).success();
        }
        sandbox.tree().assert_is(&undone);
        assert_eq!(sandbox.leftover_copies(), 0, "kill {kill}");
    }
    println!("of {KILLS} kills, {untouched} came before the writing and {torn} cut it short");
    assert!(untouched > 0 && torn > 0);
    assert_eq!(sandbox.git_state(), git_state);
}

#[test]
fn a_run_in_place_can_be_read_and_undone_whenever_relay_was_killed() {
    let sandbox = dirty_repository(50);
    let (before, git_state) = (sandbox.tree(), sandbox.git_state());
    let started = Instant::now();
    agent::command(&sandbox, SCRIPT).run().success();
    let whole_run = started.elapsed();
    sandbox.relay(["runs", "undo"]).success();

    let mut interrupted = 0;
    for (kill, delay) in Moments::within(whole_run, 4).take(KILLS).enumerate() {
        let _ = std::fs::remove_file(sandbox.home().join("begun"));
        let relay = agent::command(&sandbox, SCRIPT).start();
        // The agent has only a small share of the time.
        if kill % 2 == 0 {
            sandbox.await_signal("begun");
        } else {
            std::thread::sleep(delay);
        }
        relay.signal(Signal::SIGKILL);
        relay.wait();
        sandbox.wait_until_idle();
        let left = sandbox.tree();
        if left == before {
            continue;
        }

        let diff = sandbox.relay(["runs", "diff"]).success().stdout;
        interrupted += usize::from(agent::last_run(&sandbox)["status"] == "interrupted");
        sandbox.relay(["runs", "undo"]).success();
        sandbox.tree().assert_is(&before);

        sandbox.command("git", ["apply"]).run_with_stdin(&diff).success();
        sandbox.tree().assert_is(&left);
        sandbox.command("git", ["apply", "-R"]).run_with_stdin(&diff).success();
    }
    println!("{interrupted} of {KILLS} kills interrupted a run that had written");
    assert!(interrupted > 0);
    assert_eq!(sandbox.git_state(), git_state);
}
