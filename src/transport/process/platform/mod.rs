//! What each system has its own way of saying about processes.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{io, iter};

use nix::unistd::Pid;

pub use self::system::{adopt_orphans, own_program, process};

pub const INIT: Pid = Pid::from_raw(1);

/// A pid is used again in time, but not with the same start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub pid: Pid,
    /// In the system's own unit.
    pub started: u64,
}

impl Identity {
    pub fn of(pid: Pid) -> io::Result<Self> {
        let process =
            process(pid).ok_or_else(|| io::Error::other("cannot read the process table"))?;
        Ok(process.id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub id: Identity,
    pub parent: Pid,
    pub session: Pid,
    /// False if it only waits to be reaped.
    pub alive: bool,
}

pub enum Reaped {
    Child(Pid, ExitStatus),
    NoneEnded,
    NoChildren,
}

pub fn processes() -> Vec<Process> {
    system::pids().into_iter().filter_map(process).collect()
}

/// Nearest first, short of [`INIT`].
pub fn ancestors(pid: Pid) -> impl Iterator<Item = Pid> {
    let parent = |pid: &Pid| Some(process(*pid)?.parent).filter(|parent| *parent > INIT);
    iter::successors(parent(&pid), parent)
}

pub fn command_line(pid: Pid) -> Vec<String> {
    let block = system::arguments(pid).unwrap_or_default();
    String::from_utf8_lossy(&block).split_terminator('\0').map(str::to_owned).collect()
}

/// Whether the process was started with this variable.
pub fn has_variable(pid: Pid, name: &str) -> bool {
    let block = system::environment(pid).unwrap_or_default();
    let mut entries = block.split(|byte| *byte == 0);
    entries.any(|entry| matches!(entry.strip_prefix(name.as_bytes()), Some([b'=', ..])))
}

/// Collects one child that has ended, without waiting.
pub fn reap() -> Reaped {
    let mut status = 0;
    // nix's wrapper would lose a child that died of a real-time signal.
    // SAFETY: `status` is valid for the one write.
    match unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) } {
        ..0 => Reaped::NoChildren,
        0 => Reaped::NoneEnded,
        pid => Reaped::Child(Pid::from_raw(pid), ExitStatus::from_raw(status)),
    }
}
