//! What each system has its own way of saying about processes.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use std::iter;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::unistd::Pid;

pub use self::system::{adopt_orphans, allow_huge_pages, own_program, process, widen_pipe};

const INIT: Pid = Pid::from_raw(1);

/// A pid is used again in time, but not with the same start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub pid: Pid,
    /// In the system's own unit.
    pub started: u64,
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

/// Nearest first, short of the first process.
pub fn ancestors(pid: Pid) -> impl Iterator<Item = Pid> {
    let parent = |pid: &Pid| Some(process(*pid)?.parent).filter(|parent| *parent > INIT);
    iter::successors(parent(&pid), parent)
}

pub fn command_line(pid: Pid) -> Vec<String> {
    let block = system::arguments(pid).unwrap_or_default();
    String::from_utf8_lossy(&block).split_terminator('\0').map(str::to_owned).collect()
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

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use nix::unistd::{getpid, getsid};

    use super::*;

    #[test]
    fn describes_a_child() {
        let script = "echo; read line";
        let mut child = Command::new("/bin/sh")
            .args(["-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let pid = Pid::from_raw(child.id().cast_signed());

        let found = processes().into_iter().find(|process| process.id.pid == pid).unwrap();
        assert_eq!(
            (found.parent, found.session, found.alive),
            (getpid(), getsid(None).unwrap(), true)
        );
        assert!(found.id.started >= process(getpid()).unwrap().id.started);
        assert_eq!(command_line(pid)[1..], ["-c", script]);

        child.wait().unwrap();
        assert_eq!(process(pid), None);
    }
}
