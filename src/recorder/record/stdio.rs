//! Relays between the agent's pipes and those of a server process.

use std::fs::File;
use std::io::{self, BufReader, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdin, ChildStdout};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, dup2_stdout};
use signal_hook::iterator::Signals;

use super::{Journal, unbuffered_stdout};
use crate::recorder::server::GRACE;
use crate::store::recordings::Direction;

/// What a pipe usually holds.
const CHUNK: usize = 64 << 10;

enum Event {
    Signal(Signal),
    /// All that the server wrote has been passed on, or the agent has gone.
    Drained,
}

/// Returns the server's exit code once it has exited. `signals` must include `SIGCHLD`.
pub fn relay(
    (server, mut stdin, stdout): (Child, ChildStdin, ChildStdout),
    mut signals: Signals,
    journal: &Arc<Journal>,
) -> io::Result<Option<i32>> {
    let (sender, events) = mpsc::channel();
    let (exited, alive) = io::pipe()?;

    let requests = Arc::clone(journal);
    thread::spawn(move || {
        requests.relay(Direction::ToServer, io::stdin().lock(), |line| stdin.write_all(line))
    });

    let (answers, drained, mut agent) = (Arc::clone(journal), sender.clone(), unbuffered_stdout()?);
    thread::spawn(move || {
        let output = BufReader::with_capacity(CHUNK, Output { stdout, exited });
        // An error means that one side has gone, which the other learns from its own pipe.
        let _ = answers.relay(Direction::ToClient, output, |line| agent.write_all(line));
        // The agent sees the end of the output now, even if the server lives on.
        let _ = File::create("/dev/null").map(dup2_stdout);
        drop(agent);
        drained.send(Event::Drained)
    });

    thread::spawn(move || {
        let mut known = signals.forever().filter_map(|number| Signal::try_from(number).ok());
        known.try_for_each(|signal| sender.send(Event::Signal(signal)))
    });
    supervise(server, alive, &events)
}

/// Passes signals on until the server has exited and its output is through. Only this reaps the
/// server, so its pid cannot have gone to another process when it is signalled.
fn supervise(
    mut server: Child,
    alive: io::PipeWriter,
    events: &Receiver<Event>,
) -> io::Result<Option<i32>> {
    let (mut alive, mut drained, mut deadline) = (Some(alive), false, None::<Instant>);
    loop {
        if let Some(status) = server.try_wait()? {
            drop(alive.take());
            if drained {
                return Ok(status.code());
            }
        }
        let event = match deadline {
            Some(end) => events.recv_timeout(end.saturating_duration_since(Instant::now())).ok(),
            None => events.recv().ok(),
        };
        match event {
            Some(Event::Drained) => drained = true,
            Some(Event::Signal(Signal::SIGCHLD)) => {}
            Some(Event::Signal(signal)) => {
                deadline.get_or_insert_with(|| Instant::now() + GRACE);
                if alive.is_some() {
                    let _ = kill(Pid::from_raw(server.id().cast_signed()), signal);
                }
            }
            None => {
                server.kill()?;
                return Ok(server.wait()?.code());
            }
        }
    }
}

/// The server's stdout. It ends when the server has exited and the pipe is empty, even if a process
/// that the server left behind keeps it open.
struct Output {
    stdout: ChildStdout,
    exited: PipeReader,
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let watch = |pipe| PollFd::new(pipe, PollFlags::POLLIN);
        // The exit is looked at first, so that the last output cannot slip in between.
        let mut pipes = [self.exited.as_fd(), self.stdout.as_fd()].map(watch);
        poll(&mut pipes, PollTimeout::NONE)?;
        let [_, stdout] = pipes;
        if stdout.any() == Some(false) { Ok(0) } else { self.stdout.read(buffer) }
    }
}
