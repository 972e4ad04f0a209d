//! A worker's connection that falls silent, which takes a minute to tell, or is cut.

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

#[test]
fn a_connection_that_is_lost_at_any_frame_lands_all_or_nothing() {
    for last in ["hello", "wanted", "attempt", "report", "files", "chunk"] {
        let pair = Pair::new();
        let cut = format!(
            r#"mkfifo "$HOME/out"; exec 3<&0; WORKER <&3 > "$HOME/out" &
            while IFS= read -r line; do
              printf '%s\n' "$line"; case "$line" in *'{{"{last}":'*) exit 255;; esac
            done < "$HOME/out""#
        );
        pair.set_launcher(&cut);
        // Its content takes two chunks.
        let finished = pair.run("write src/a new; message done; head -c 600000 /dev/zero > z", &[]);
        let outcome =
            assert_fails(&finished, "INCOMPLETE", "was lost: its command ended with exit code 255");
        assert_eq!(outcome["meta"].get("patch_file"), None, "{last}");
        assert_eq!(pair.near.git(["status", "--porcelain"]), "", "{last}");
        assert_eq!(pair.jobs("stopped"), pair.jobs("launched"));
        pair.wait_until_idle();
    }
}
