//! Runs a program so that nothing it starts outlives the run.
//!
//! relay cannot clean up after its own SIGKILL, so a second process does the starting and the
//! stopping: the supervisor, which is relay again, in a session of its own. relay holds a
//! [`Handle`], the supervisor runs the [`event_loop`], and the two share a socket, the
//! [`lifeline`]. When relay's end closes, for whatever reason, the supervisor stops the program's
//! whole [`family`] and removes the [`scratch`] folder. The program's input and output go straight
//! through pipes to relay.

mod enclosure;
mod event_loop;
mod family;
mod handle;
mod lifeline;
mod scratch;
mod shutdown;

use std::io;

use nix::unistd::{Pid, getpid};

pub use self::enclosure::through_gate;
pub use self::event_loop::supervise;
pub use self::handle::{Handle, add_variables, keep_warm, warm_up};
use super::process_table;
use crate::sys::supervisor::{SUBCOMMAND, TOOLS_VARIABLE};

/// A supervisor is recognised by its command line, which is one of the names and [`SUBCOMMAND`].
const RUN_NAME: &str = "relay";
/// A recorded server's supervisor has another name, so that a relay below it is not nested.
const SERVER_NAME: &str = "relay-server";

/// Fails where there is no supervisor, without which relay starts no program.
pub fn check_supported() -> io::Result<()> {
    Ok(())
}

/// The supervisor of a run that this process is inside.
pub struct Enclosing(Pid);

impl Enclosing {
    pub fn all() -> Vec<Self> {
        let is_supervisor = |pid: &Pid| process_table::command_line(*pid) == [RUN_NAME, SUBCOMMAND];
        process_table::ancestors(getpid()).filter(is_supervisor).map(Self).collect()
    }

    /// The `NAME=value` pairs that it was started with, if the system will tell.
    pub fn environment(&self) -> Option<Vec<String>> {
        process_table::environment(self.0)
    }
}

/// Whether the process supervises a run or a recorded server.
fn is_supervisor(pid: Pid) -> bool {
    let words = process_table::command_line(pid);
    [RUN_NAME, SERVER_NAME].iter().any(|name| words == [name, SUBCOMMAND])
}
