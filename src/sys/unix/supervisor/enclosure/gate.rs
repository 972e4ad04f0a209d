//! Tells whether a launcher got as far as its program.
//!
//! The launcher's stderr is a socket to the supervisor, and the program's own is descriptor 3. In
//! place of the program the launcher starts a shell, which says that it has arrived, waits for a
//! reply and then becomes the program. So every start is its own probe, and nothing that the
//! program prints or exits with can pass for the launcher's failure.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::Pid;

use crate::run::{ProcessPlan, Tail};
use crate::sys::SHELL;
use crate::sys::unix::process_table;

const PROGRAM_STDERR: RawFd = 3;
const SCRIPT: &str = r#": >&3 && echo arrived >&2 && read -r _ <&2 && exec "$@" 2>&3 3>&-"#;
const ARRIVED: &[u8] = b"arrived\n";
const QUOTED_BYTES: usize = 2 << 10;

/// Gives the plan that a launcher is to run in place of `plan`.
pub fn through_gate(plan: ProcessPlan) -> ProcessPlan {
    let shell = ["-c", SCRIPT, "sh", &plan.program].map(String::from);
    let args = shell.into_iter().chain(plan.args).collect();
    ProcessPlan { program: SHELL.into(), args, ..plan }
}

pub struct Gate {
    socket: UnixStream,
    launchers_end: Option<UnixStream>,
    printed: Tail,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Waiting,
    Open,
    /// The launcher closed its end first.
    Abandoned,
}

pub struct Arrival {
    /// The process that is about to become the program, if the system tells.
    pub process: Option<Pid>,
}

impl Gate {
    pub fn new() -> io::Result<Self> {
        let (socket, launchers_end) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        process_table::name_senders(&socket)?;
        let (launchers_end, printed) = (Some(launchers_end), Tail::new(QUOTED_BYTES));
        Ok(Self { socket, launchers_end, printed, state: State::Waiting })
    }

    pub fn connect(&mut self, launcher: &mut Command, stderr: OwnedFd) {
        if let Some(end) = self.launchers_end.take() {
            launcher.stderr(OwnedFd::from(end));
        }
        let pass_on = move || {
            // The supervisor has descriptor 3 open for itself, so `stderr` is another.
            // SAFETY: both are plain numbers to the call, in a child that is about to `exec`.
            match unsafe { libc::dup2(stderr.as_raw_fd(), PROGRAM_STDERR) } {
                ..0 => Err(io::Error::last_os_error()),
                _ => Ok(()),
            }
        };
        // SAFETY: `pass_on` only makes a system call, and allocates nothing.
        unsafe { launcher.pre_exec(pass_on) };
    }

    pub fn socket(&self) -> Option<&UnixStream> {
        (self.state == State::Waiting).then_some(&self.socket)
    }

    /// Reads what has come, without waiting. After an arrival the shell waits for [`Self::open`].
    pub fn arrival(&mut self) -> Option<Arrival> {
        let mut buffer = [0; QUOTED_BYTES];
        while self.state == State::Waiting {
            match process_table::receive_with_sender(&self.socket, &mut buffer) {
                Ok((length, process)) if buffer[..length].ends_with(ARRIVED) => {
                    return Some(Arrival { process });
                }
                Ok((length @ 1.., _)) => self.printed.push(&buffer[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                _ => self.state = State::Abandoned,
            }
        }
        None
    }

    pub fn open(&mut self) {
        let is_told = self.socket.write_all(b"\n").is_ok();
        self.state = if is_told { State::Open } else { State::Abandoned };
    }

    pub fn is_open(&self) -> bool {
        self.state == State::Open
    }

    /// The end of what the launcher printed, if it printed anything.
    pub fn printed(&mut self) -> Option<String> {
        self.arrival();
        Some(self.printed.text().trim().to_owned()).filter(|text| !text.is_empty())
    }
}
