//! A connection to a live server, over either transport, that never blocks past a deadline.

use std::io::{BufReader, Write};
use std::process::Child;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use signal_hook::iterator::Signals;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::recorder::http::{self, Incoming};
use crate::recorder::server::{GRACE, ProcessGroup, STOP_SIGNALS};
use crate::recorder::{Json, Server, rpc};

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
    far_end: FarEnd,
}

enum FarEnd {
    Process(Child),
    Bridge(CancellationToken, Option<JoinHandle<()>>),
}

impl Link {
    pub fn open(server: &Server) -> anyhow::Result<Self> {
        let (outgoing, mut lines) = unbounded_channel::<Vec<u8>>();
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        close_on_signal(sender.clone())?;
        let far_end = match server {
            Server::Stdio(program) => {
                let (child, mut stdin, stdout) = program.start(ProcessGroup::Own)?;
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
                FarEnd::Process(child)
            }
            Server::Http(endpoint) => {
                let stop = CancellationToken::new();
                let (endpoint, stopped) = (endpoint.clone(), stop.clone());
                let bridge = thread::spawn(move || {
                    // A recording has these masked, so the answers that it is compared with do too.
                    let mask = |incoming| match incoming {
                        Incoming::Line(line) => {
                            Incoming::Line(endpoint.secrets().mask_bytes(&line))
                        }
                        lost @ Incoming::Lost { .. } => lost,
                    };
                    let deliver = |incoming| _ = sender.send(Event::Heard(mask(incoming)));
                    if let Err(error) = http::bridge(&endpoint, lines, &stopped, deliver) {
                        let _ = sender.send(Event::Closed(format!("{error:#}")));
                    }
                });
                FarEnd::Bridge(stop, Some(bridge))
            }
        };
        Ok(Self { outgoing, events, far_end })
    }

    /// If the server has gone, the next [`Self::receive`] says so.
    pub fn send(&self, message: &Json) {
        let _ = self.outgoing.send(format!("{message}\n").into_bytes());
    }

    /// What the server says next, or `None` at the deadline. An error says why it is gone.
    pub fn receive(&mut self, deadline: Instant) -> Result<Option<Incoming>, String> {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(None) };
        match self.events.recv_timeout(left) {
            Ok(Event::Heard(incoming)) => Ok(Some(incoming)),
            Ok(Event::Closed(reason)) => Err(self.far_end.exit().unwrap_or(reason)),
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => Ok(None),
        }
    }
}

/// The server is in a process group of its own, where Ctrl-C does not reach it.
fn close_on_signal(events: SyncSender<Event>) -> std::io::Result<()> {
    let mut signals = Signals::new(STOP_SIGNALS)?;
    thread::spawn(move || {
        for _ in signals.forever() {
            let _ = events.send(Event::Closed("the check was interrupted".into()));
        }
    });
    Ok(())
}

impl FarEnd {
    fn exit(&mut self) -> Option<String> {
        let Self::Process(child) = self else { return None };
        exit_within(child, GRACE / 4).map(|status| format!("the server ended with {status}"))
    }
}

impl Drop for FarEnd {
    fn drop(&mut self) {
        match self {
            Self::Process(child) => {
                // A group's id stays taken for as long as the group has a member.
                let group = Pid::from_raw(child.id().cast_signed());
                if exit_within(child, GRACE).is_none() {
                    let _ = killpg(group, Signal::SIGTERM);
                    exit_within(child, GRACE);
                }
                let _ = killpg(group, Signal::SIGKILL);
                let _ = child.kill().and_then(|()| child.wait());
            }
            Self::Bridge(stop, bridge) => {
                stop.cancel();
                bridge.take().map(JoinHandle::join);
            }
        }
    }
}

fn exit_within(child: &mut Child, time: Duration) -> Option<std::process::ExitStatus> {
    let deadline = Instant::now() + time;
    while child.try_wait().ok()?.is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(2));
    }
    child.try_wait().ok()?
}
