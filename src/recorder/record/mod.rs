//! Stands between an agent and a server, and stores each message before passing it on.
//!
//! Each direction has a thread that blocks on its pipe, which adds the least delay.

mod journal;
mod stdio;

use std::io::{self, Write};
use std::sync::Arc;
use std::thread;

use tokio_util::sync::CancellationToken;

use self::journal::Journal;
use super::http::{self, Incoming};
use super::{Endpoint, Library, Server, rpc};
use crate::store::StoreError;
use crate::store::recordings::Direction;
use crate::sys;

/// Records until the session ends. Returns the server's exit code, unless a signal ended it.
pub fn record(server: &Server, name: Option<&str>, to: &Library) -> anyhow::Result<Option<i32>> {
    let recordings = match to.create() {
        // No later session could be stored there either, so the user has to hear of it.
        Err(refusal @ (StoreError::Foreign(_) | StoreError::Newer { .. })) => Err(refusal)?,
        opened => opened,
    };
    let begin = || Journal::new(recordings.and_then(|all| all.begin(name, &server.command())));
    let stop = CancellationToken::new();
    let on_signal = stop.clone();
    sys::on_stop_signal(move || on_signal.cancel())?;
    let (journal, exit_code);
    match server {
        Server::Stdio(program) => {
            let started = program.start(stop.clone())?;
            journal = Arc::new(begin());
            exit_code = stdio::relay(started, &stop, &journal);
        }
        Server::Http(endpoint) => {
            journal = Arc::new(begin().hiding_keys_of(endpoint.clone()));
            let relayed = relay_http(endpoint, &stop, &journal);
            exit_code = relayed.map(|()| (!stop.is_cancelled()).then_some(0));
        }
    }
    journal.end(*exit_code.as_ref().unwrap_or(&None));
    exit_code
}

fn relay_http(
    endpoint: &Endpoint,
    stop: &CancellationToken,
    journal: &Arc<Journal>,
) -> anyhow::Result<()> {
    let (sender, outgoing) = tokio::sync::mpsc::unbounded_channel();
    let requests = Arc::clone(journal);
    thread::spawn(move || {
        let send = |line: &[u8]| sender.send(line.to_vec()).map_err(io::Error::other);
        requests.relay(Direction::ToServer, io::stdin().lock(), send)
    });
    let agent = sys::unbuffered_stdout()?;
    http::bridge(endpoint, outgoing, stop, |incoming| {
        let mut line = match incoming {
            Incoming::Line(line) => line,
            Incoming::Lost { id, reason } => {
                tracing::warn!("{}", reason.escape_debug());
                rpc::error(Some(&id), rpc::INTERNAL_ERROR, &reason).to_string().into_bytes()
            }
        };
        line.push(b'\n');
        journal.store(Direction::ToClient, &line);
        if (&agent).write_all(&line).is_err() {
            stop.cancel();
        }
    })
}
