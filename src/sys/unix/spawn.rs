//! Ways to start a process that the standard library has only for Unix.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::{fs, io};

use super::process_table::{OPEN_FILES, own_program};
use crate::run::Ending;

/// Runs POSIX scripts.
pub const SHELL: &str = "/bin/sh";

/// Builds a command that starts this very program under the name `relay`.
pub fn relay_command() -> io::Result<Command> {
    own_command("relay")
}

pub(super) fn own_command(name: &str) -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    command.arg0(name);
    Ok(command)
}

/// Keeps the child out of reach of a signal to the caller's process group.
pub fn in_own_process_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Makes the program start in a session of its own, and not as the caller's descendant.
///
/// The child that `spawn` returns only forks the program and exits, so take its pipes, which lead
/// to the program, and then wait for it. Inside a run, that run's supervisor adopts the program.
pub fn daemonize(command: &mut Command) {
    let detach = || {
        nix::unistd::setsid()?;
        // SAFETY: the child has one thread, and each side goes straight on to `exec` or `_exit`.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            // SAFETY: the call has no preconditions, and runs none of the caller's exit handlers.
            _ => unsafe { libc::_exit(0) },
        }
    };
    // SAFETY: `detach` only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(detach) };
}

/// Closes every descriptor above stderr, so that a daemon holds none of its caller's pipes or locks.
///
/// Call it first in `main`: it would also close a file that this process has opened.
pub fn close_inherited_files() {
    let entries = fs::read_dir(OPEN_FILES).into_iter().flatten().flatten();
    // The listing has a descriptor of its own, so it must end before any is closed.
    let open: Vec<libc::c_int> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|it| *it > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
}

/// Returns the status of a program that ended by itself.
pub fn exit_status(ending: &Ending) -> Option<ExitStatus> {
    match *ending {
        Ending::Exited(code) => Some(ExitStatus::from_raw(code << 8)),
        Ending::Signalled(signal) => Some(ExitStatus::from_raw(signal)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    use nix::unistd::{Pid, getpid, getsid};

    use super::*;
    use crate::sys::unix::process_table::{ancestors, process};

    #[test]
    fn a_daemon_is_no_descendant_and_keeps_its_pipes() {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "echo $$; read line; echo \"got $line\""]);
        daemonize(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let mut first = command.spawn().unwrap();
        let mut stdin = first.stdin.take().unwrap();
        let mut lines = BufReader::new(first.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(first.wait().unwrap().success());

        let pid = Pid::from_raw(lines.next().unwrap().parse().unwrap());
        assert_ne!(process(pid).unwrap().session, getsid(None).unwrap());
        assert!(ancestors(pid).all(|ancestor| ancestor != getpid()));
        writeln!(stdin, "it").unwrap();
        assert_eq!(lines.next().unwrap(), "got it");
    }

    #[test]
    fn a_daemon_that_cannot_start_is_an_error() {
        let mut command = Command::new("/no/such/program");
        daemonize(&mut command);
        assert_eq!(command.spawn().unwrap_err().kind(), io::ErrorKind::NotFound);
    }

    /// The test runs itself again, since it would close the files of the other tests.
    #[test]
    fn inherited_files_are_closed_and_the_standard_streams_are_not() {
        if std::env::var_os("HAS_INHERITED_FILE").is_some() {
            // SAFETY: the call only asks about a descriptor.
            let is_open = |descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } >= 0;
            assert!(is_open(7));
            close_inherited_files();
            assert_eq!([0, 1, 2, 7].map(is_open), [true, true, true, false]);
            return;
        }
        let output = Command::new("/bin/sh")
            .args(["-c", "HAS_INHERITED_FILE=1 exec \"$0\" inherited_files_are_closed 7</dev/null"])
            .arg(std::env::current_exe().unwrap())
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
}
