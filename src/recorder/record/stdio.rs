//! Relays between the agent's pipes and those of a server process.

use std::io::{self, BufReader, PipeReader, PipeWriter, Write};
use std::sync::{Arc, mpsc};
use std::thread;

use tokio_util::sync::CancellationToken;

use super::Journal;
use crate::recorder::server::{GRACE, Running};
use crate::store::recordings::Direction;
use crate::sys;

/// Returns the server's exit code once it has exited and its output is through.
pub fn relay(
    (server, mut stdin, stdout): (Running, PipeWriter, PipeReader),
    stop: &CancellationToken,
    journal: &Arc<Journal>,
) -> anyhow::Result<Option<i32>> {
    let requests = Arc::clone(journal);
    thread::spawn(move || {
        requests.relay(Direction::ToServer, io::stdin().lock(), |line| stdin.write_all(line))
    });

    let (answers, mut agent) = (Arc::clone(journal), sys::unbuffered_stdout()?);
    let (sender, drained) = mpsc::channel();
    thread::spawn(move || {
        let output = BufReader::with_capacity(sys::pipe::CAPACITY, stdout);
        // An error means that one side has gone, which the other learns from its own pipe.
        let _ = answers.relay(Direction::ToClient, output, |line| agent.write_all(line));
        // The agent sees the end of the output now, even if the server lives on.
        let _ = sys::close_stdout();
        drop(agent);
        sender.send(())
    });

    let ending = server.wait()?;
    // An agent that reads slowly is waited for, until it asks relay to stop.
    while drained.recv_timeout(GRACE) == Err(mpsc::RecvTimeoutError::Timeout)
        && !stop.is_cancelled()
    {}
    Ok(ending.exit_code())
}
