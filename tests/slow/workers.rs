//! Silence on a worker's connection, which takes a minute to tell.

use nix::sys::signal::Signal;

use crate::support::Run;
use crate::support::pair::{Pair, assert_fails};

#[test]
fn only_a_side_that_stands_still_is_given_up_on() {
    let pairs = [(); 3].map(|()| Pair::new());
    let [quiet, frozen_far, frozen_near] = pairs.each_ref().map(|pair| {
        let running =
            pair.command("write src/a new; signal edited; await go; message done", &[]).start();
        pair.far.await_signal("edited");
        running
    });
    pairs[1].signal_worker(Signal::SIGSTOP);
    frozen_near.signal(Signal::SIGSTOP);

    assert_fails(&frozen_far.wait(), "INCOMPLETE", "it said nothing for 1m");
    pairs[2].far.wait_until_idle();
    frozen_near.signal(Signal::SIGCONT);
    assert_fails(&frozen_near.wait(), "INCOMPLETE", "was lost");
    pairs[0].far.signal("go");
    quiet.wait().success();

    assert_eq!(pairs.each_ref().map(|pair| pair.near.read("src/a")), ["new\n", "old\n", "old\n"]);
    pairs.iter().for_each(Pair::wait_until_idle);
}
