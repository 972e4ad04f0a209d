//! The live server of a recording or a check.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::Endpoint;
use crate::job::{ErrorCode, Failure};

/// The signals that end a session.
pub const STOP_SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];

/// How long a server has to exit before it is made to.
pub const GRACE: Duration = Duration::from_secs(2);

pub enum Server {
    Stdio(Program),
    Http(Endpoint),
}

pub struct Program {
    pub name: OsString,
    pub args: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ProcessGroup {
    /// Whoever signals relay's group reaches the server too.
    Shared,
    /// relay can signal the server together with its children.
    Own,
}

impl Server {
    /// What a recording says about it.
    pub fn command(&self) -> Vec<String> {
        match self {
            Self::Http(endpoint) => vec![endpoint.public_url()],
            Self::Stdio(Program { name, args }) => {
                let words = std::iter::once(name).chain(args);
                words.map(|word| word.to_string_lossy().into_owned()).collect()
            }
        }
    }
}

impl Program {
    /// Starts it with relay's own environment, folder and stderr.
    pub fn start(&self, group: ProcessGroup) -> Result<(Child, ChildStdin, ChildStdout), Failure> {
        let mut command = Command::new(&self.name);
        command.args(&self.args).stdin(Stdio::piped()).stdout(Stdio::piped());
        if group == ProcessGroup::Own {
            command.process_group(0);
        }
        let started = command.spawn().and_then(|mut child| {
            let pipes = child.stdin.take().zip(child.stdout.take());
            let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
            Ok((child, stdin, stdout))
        });
        started.map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &io::Error) -> Failure {
        let name = self.name.to_string_lossy();
        let hint = if name.starts_with("http://") || name.starts_with("https://") {
            "give the address of an HTTP server with --url"
        } else if name.contains(' ') {
            "give the program and its arguments as separate words"
        } else {
            "give its full path, or put it on the PATH that relay is started with"
        };
        let message = format!("cannot start `{name}`: {error}");
        Failure::new(ErrorCode::BinaryNotFound, message).with_hint(hint)
    }
}
