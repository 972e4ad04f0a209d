//! A connection to a live server, over either transport, that never blocks past a deadline.

use std::io::{BufReader, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::recorder::http::{self, Incoming};
use crate::recorder::server::{GRACE, Running};
use crate::recorder::{Json, Server, rpc};
use crate::run::Ending;
use crate::sys;

/// How many lines a server may be ahead.
const BACKLOG: usize = 16;

enum Event {
    Heard(Incoming),
    Closed(String),
}

/// Dropping it stops the server, or ends the HTTP session.
pub struct Link {
    // Dropped in this order: closing both channels is what asks the far end to finish.
    outgoing: UnboundedSender<Vec<u8>>,
    events: Receiver<Event>,
    peer: Peer,
}

enum Peer {
    Process(CancellationToken, Running),
    Bridge(CancellationToken, Option<JoinHandle<()>>),
}

impl Link {
    pub fn open(server: &Server) -> anyhow::Result<Self> {
        let (outgoing, mut lines) = unbounded_channel::<Vec<u8>>();
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        close_on_signal(sender.clone())?;
        let stop = CancellationToken::new();
        let peer = match server {
            Server::Stdio(program) => {
                let (server, mut stdin, stdout) = program.start(stop.clone())?;
                thread::spawn(move || {
                    while lines.blocking_recv().is_some_and(|line| stdin.write_all(&line).is_ok()) {
                    }
                });
                thread::spawn(move || {
                    let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
                    // Read to the end even when nobody listens, so that the server can exit.
                    while let Ok(true) = rpc::read_line(&mut stdout, &mut line) {
                        let _ = sender.send(Event::Heard(Incoming::Line(line.clone())));
                    }
                    sender.send(Event::Closed("the server closed its output".into()))
                });
                Peer::Process(stop, server)
            }
            Server::Http(endpoint) => {
                let (endpoint, stopped) = (endpoint.clone(), stop.clone());
                let bridge = thread::spawn(move || {
                    // A recording has these masked, so the answers that it is compared with do too.
                    let mask = |incoming| match incoming {
                        Incoming::Line(line) => Incoming::Line(endpoint.hide(&line).into_owned()),
                        lost @ Incoming::Lost { .. } => lost,
                    };
                    let deliver = |incoming| _ = sender.send(Event::Heard(mask(incoming)));
                    if let Err(error) = http::bridge(&endpoint, lines, &stopped, deliver) {
                        let _ = sender.send(Event::Closed(format!("{error:#}")));
                    }
                });
                Peer::Bridge(stop, Some(bridge))
            }
        };
        Ok(Self { outgoing, events, peer })
    }

    /// If the server has gone, the next [`Self::receive`] says so.
    pub fn send(&self, message: &Json) {
        let _ = self.outgoing.send(format!("{message}\n").into_bytes());
    }

    /// Returns what the server says next, or `None` at the deadline. An error says why it is gone.
    pub fn receive(&mut self, deadline: Instant) -> Result<Option<Incoming>, String> {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(None) };
        match self.events.recv_timeout(left) {
            Ok(Event::Heard(incoming)) => Ok(Some(incoming)),
            Ok(Event::Closed(reason)) => Err(self.peer.exit().unwrap_or(reason)),
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => Ok(None),
        }
    }
}

/// The server is in a session of its own, where Ctrl-C does not reach it.
fn close_on_signal(events: SyncSender<Event>) -> std::io::Result<()> {
    sys::on_stop_signal(move || _ = events.send(Event::Closed("the check was interrupted".into())))
}

impl Peer {
    /// How the server ended, if it has.
    fn exit(&self) -> Option<String> {
        let Self::Process(_, server) = self else { return None };
        match server.wait_for(GRACE / 2)? {
            Ok(Ending::Exited(code)) => Some(format!("the server ended with exit code {code}")),
            Ok(Ending::Signalled(signal)) => Some(format!("the server ended on signal {signal}")),
            Ok(_) => None,
            Err(failure) => Some(failure.message),
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        match self {
            Self::Process(stop, server) => {
                if server.wait_for(GRACE).is_none() {
                    stop.cancel();
                    let _ = server.wait();
                }
            }
            Self::Bridge(stop, bridge) => {
                stop.cancel();
                bridge.take().map(JoinHandle::join);
            }
        }
    }
}
