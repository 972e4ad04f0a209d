//! A database that another program keeps locked for longer than relay usually waits.

use std::time::Duration;

use crate::support::{agent, wait_until};

#[test]
fn a_worker_keeps_its_answer_until_it_can_store_it() {
    let sandbox = agent::sandbox();
    let id = agent::detach(&sandbox, "signal up; await locked; say kept", &[]);
    sandbox.await_signal("up");
    let database = rusqlite::Connection::open(sandbox.state_dir().join("relay.db")).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    sandbox.signal("locked");
    wait_until("the agent has gone", || !sandbox.processes().concat().contains("--tools="));

    // Any other relay gives up on a write after 10 s, and the run has up to two left.
    std::thread::sleep(Duration::from_secs(25));
    database.execute_batch("ROLLBACK").unwrap();

    assert_eq!(agent::wait(&sandbox, &id).success().json()["output"], "kept");
}
