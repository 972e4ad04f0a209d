//! Ways to start a process that the standard library has only for Windows.

use std::io;
use std::os::windows::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use super::unsupported;
use crate::run::Ending;

const DETACHED_PROCESS: u32 = 0x8;
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

pub const SHELL: &str = "sh";

/// A second relay would keep its caller's pipes open, and share none of its locks.
pub fn relay_command() -> io::Result<Command> {
    unsupported("work in the background")
}

pub fn in_own_process_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

pub fn daemonize(command: &mut Command) {
    command.creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP);
}

/// Only a daemon needs this, and [`relay_command`] starts none.
pub fn close_inherited_files() {}

pub fn exit_status(ending: &Ending) -> Option<ExitStatus> {
    match *ending {
        Ending::Exited(code) => Some(ExitStatus::from_raw(code.cast_unsigned())),
        _ => None,
    }
}
