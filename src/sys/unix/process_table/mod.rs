//! Reads and sets what each system keeps about processes in its own way.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use std::iter;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::unistd::Pid;

pub use self::system::{
    OPEN_FILES, adopt_orphans, has_pending_sigterm, hears_every_ring, name_senders, own_program,
    process, receive_with_sender, seen_by, widen_pipe,
};

const INIT: Pid = Pid::from_raw(1);

/// A pid is used again in time, but not with the same start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub pid: Pid,
    /// The unit is the system's own.
    pub started: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub id: Identity,
    pub parent: Pid,
    pub session: Pid,
    /// This is false if it only waits to be reaped.
    pub alive: bool,
    /// This is false if SIGTERM would end it at once, or do nothing.
    pub handles_sigterm: bool,
}

pub enum Reaped {
    Child(Pid, ExitStatus),
    NoneEnded,
    NoChildren,
}

pub fn processes() -> Vec<Process> {
    system::pids().into_iter().filter_map(process).collect()
}

/// Lists the ancestors nearest first, and leaves out the first process.
pub fn ancestors(pid: Pid) -> impl Iterator<Item = Pid> {
    let parent = |pid: &Pid| Some(process(*pid)?.parent).filter(|parent| *parent > INIT);
    iter::successors(parent(&pid), parent)
}

pub fn command_line(pid: Pid) -> Vec<String> {
    strings(&system::arguments(pid).unwrap_or_default())
}

/// Returns the file name in its first argument. For a script that is the interpreter.
pub fn program_name(pid: Pid) -> String {
    let words = command_line(pid);
    // A program may put a whole title there, and a login shell starts it with a dash.
    let name = words.first().and_then(|first| first.split(' ').next()?.rsplit('/').next());
    name.unwrap_or_default().trim_start_matches('-').to_owned()
}

/// Returns the `NAME=value` pairs that it was started with, if the system will tell.
pub fn environment(pid: Pid) -> Option<Vec<String>> {
    system::environment(pid).as_deref().map(strings)
}

/// Returns a signal's place in a set of them.
fn bit(signal: libc::c_int) -> u64 {
    1 << (signal - 1)
}

fn strings(block: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(block).split_terminator('\0').map(str::to_owned).collect()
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
    fn reads_the_environment_that_a_process_started_with() {
        let path = format!("PATH={}", std::env::var("PATH").unwrap());
        assert!(environment(getpid()).unwrap().contains(&path));
    }

    #[test]
    fn describes_a_process_of_root() {
        assert!(process(INIT).is_some_and(|init| init.alive));
    }

    #[test]
    fn describes_a_child() {
        let script = "trap : TERM; echo; read line";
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
            (found.parent, found.session, found.alive, found.handles_sigterm),
            (getpid(), getsid(None).unwrap(), true, true)
        );
        assert!(found.id.started >= process(getpid()).unwrap().id.started);
        assert_eq!(command_line(pid)[1..], ["-c", script]);
        assert_eq!(program_name(pid), "sh");

        child.wait().unwrap();
        assert_eq!(process(pid), None);
    }
}
