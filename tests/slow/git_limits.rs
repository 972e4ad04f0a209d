//! The costly cases of `git_limits` in `tests/suite`.

use nix::sys::signal::Signal;

use crate::support::fixtures::git_limits::{end, repository, start};
use crate::support::{assert_contains, wait_until};

#[test]
fn a_copy_that_cannot_be_saved_in_time_is_kept_and_named() {
    let sandbox = repository();
    // git waits for ever for somebody to write to the pipe.
    let script =
        r#"echo > new; pwd > "$HOME/copy"; rm .git/config; mkfifo .git/config; signal stuck"#;
    let running = start(&sandbox, &["--isolation", "worktree", "--timeout", "1h"], script);
    wait_until("the agent is done", || sandbox.signalled("stuck"));
    running.signal(Signal::SIGINT);
    let outcome = end(&sandbox, running);
    let copy = sandbox.read("../home/copy").trim().to_owned();
    assert_eq!(outcome["status"], "cancelled");
    assert_contains(outcome.to_string(), &format!("the changes are still in {copy}"));

    std::fs::remove_file(format!("{copy}/.git/config")).unwrap();
    assert_eq!(sandbox.relay(["runs", "apply", "last"]).success().stdout, "new\n");
}
