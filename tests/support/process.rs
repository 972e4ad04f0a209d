//! Running a command and reading what it printed.

use std::fmt;
use std::io::Write;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Once;

use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait_until;

pub trait Run {
    /// Starts the command with its stdin open.
    fn start(&mut self) -> Running;

    #[track_caller]
    fn run(&mut self) -> Finished {
        self.run_with_stdin("")
    }

    #[track_caller]
    fn run_with_stdin(&mut self, input: impl AsRef<[u8]>) -> Finished {
        let mut running = self.start();
        let (mut stdin, input) = (running.take_stdin(), input.as_ref().to_vec());
        // The command may never read it.
        std::thread::spawn(move || stdin.write_all(&input));
        running.wait()
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        Running::spawn(self, None)
    }
}

/// A child that is killed when the test drops it. Its output goes to files, so it never blocks on
/// a full pipe.
pub struct Running {
    pub(super) child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub(super) fn spawn(command: &mut Command, other_stdout: Option<Stdio>) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        heed_signals();
        let child = command
            .stdin(Stdio::piped())
            .stdout(other_stdout.unwrap_or_else(|| stdout.reopen().unwrap().into()))
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self { child, stdout, stderr }
    }

    pub fn pid(&self) -> i32 {
        self.child.id().try_into().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid()), signal).unwrap();
    }

    /// Dropping the result closes the child's stdin.
    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("stdin was taken before")
    }

    pub fn stdout_so_far(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr_so_far(&self) -> String {
        text_of(&self.stderr)
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for the end and leaves stdin as it is.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        wait_until("the command exits", || self.has_exited());
        let code = self.child.wait().unwrap().code();
        Finished { code, stdout: self.stdout_so_far(), stderr: self.stderr_so_far() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("stderr of process {}:\n{}", self.pid(), self.stderr_so_far());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The tests may have been started with SIGHUP or SIGINT ignored, and relay would keep them so. A
/// handler that does nothing is not inherited. Resetting them in each child would need a `fork`,
/// which is slow in a process with many threads.
fn heed_signals() {
    extern "C" fn ignore(_: libc::c_int) {}
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for number in [Signal::SIGHUP, Signal::SIGINT] {
            // SAFETY: the handler does nothing, and the default disposition runs no code.
            unsafe {
                if !matches!(signal(number, SigHandler::Handler(ignore)), Ok(SigHandler::SigIgn)) {
                    signal(number, SigHandler::SigDfl).unwrap();
                }
            }
        }
    });
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
}

pub struct Finished {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits_with(0)
    }

    #[track_caller]
    pub fn exits_with(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code}, got {self:?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}): {self:?}"),
        }
    }
}

impl fmt::Debug for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}\n--- stdout\n{}\n--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

/// Whether the process runs. A zombie does not, and in a container nothing may ever reap it.
pub fn is_alive(pid: i32) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).run().stdout;
    state.trim().chars().next().is_some_and(|state| state != 'Z')
}

/// Each command line that starts with `prefix`, followed by its environment. Every sandbox asks
/// when it is dropped, and `ps` takes longer than many a test.
#[cfg(target_os = "linux")]
pub(super) fn processes(prefix: &str) -> Vec<(Pid, String)> {
    let process = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let words = |file| {
            let bytes = std::fs::read(entry.path().join(file)).ok()?;
            Some(String::from_utf8_lossy(&bytes).replace(['\0', '\n'], " "))
        };
        let command = words("cmdline").filter(|command| command.starts_with(prefix))?;
        Some((pid, command + &words("environ").unwrap_or_default()))
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(process).collect()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn processes(prefix: &str) -> Vec<(Pid, String)> {
    let listing = Command::new("ps").args(["-axwwE", "-o", "pid=,command="]).run().success();
    let process = |line: &str| {
        let (pid, command) = line.trim_start().split_once(' ')?;
        let pid = Pid::from_raw(pid.parse().ok()?);
        command.starts_with(prefix).then(|| (pid, command.to_owned()))
    };
    listing.stdout.lines().filter_map(process).collect()
}
