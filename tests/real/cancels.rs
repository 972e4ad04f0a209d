//! The real Claude Code is cancelled at seeded moments, while it runs several commands in a row.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::rig::Rig;
use crate::support::{Moments, Run, Running, wait_until};

const STEPS: usize = 4;

/// Each command writes down its start and how its `sleep` ended. The last sleeps for `last` seconds.
fn start(rig: &Rig, last: &str) -> Running {
    let times = std::iter::repeat_n("0.1", STEPS - 1).chain([last]);
    let steps = times.map(|it| format!("MOCK:SHELL echo start >>log; sleep {it}; echo $? >>log\n"));
    let task = steps.collect::<String>() + "MOCK:SHELL touch after";
    rig.relay_command(["run", "--json", "--provider", "claude", &task]).start()
}

fn whole_log() -> String {
    "start\n0\n".repeat(STEPS)
}

fn cancel(times: usize, seed: u8) {
    for moment in Moments::within(Duration::from_millis(700), seed).take(times) {
        let rig = Rig::new();
        let relay = start(&rig, "300");
        wait_until("the first command runs", || rig.exists("log"));
        std::thread::sleep(moment);
        relay.signal(Signal::SIGINT);

        assert_eq!(relay.wait().json()["status"], "cancelled", "after {moment:?}");
        let log = rig.read("log");
        assert!(whole_log().starts_with(&log), "after {moment:?} something went on:\n{log}");
        assert!(!rig.exists("after"), "after {moment:?}");
    }
}

#[test]
fn five_cancels_start_no_later_command() {
    cancel(5, 1);
}

#[test]
fn without_a_cancel_every_command_runs() {
    let rig = Rig::new();
    start(&rig, "0").wait().success();
    assert_eq!(rig.read("log"), whole_log());
    assert!(rig.exists("after"));
}

mod full {
    #[test]
    fn thirty_cancels_start_no_later_command() {
        super::cancel(30, 2);
    }
}
