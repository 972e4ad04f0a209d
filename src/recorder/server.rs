//! The live server of a recording or a check.

use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, thread};

use tokio_util::sync::CancellationToken;

use super::Endpoint;
use crate::run::{Ending, ErrorCode, Failure};
use crate::sys::pipe::Streams;
use crate::transport;

/// How long a server has to exit before it is made to.
pub const GRACE: Duration = Duration::from_secs(2);

/// Where the system looks for a program if there is no `PATH`.
const DEFAULT_PATH: &str = "/usr/bin:/bin";

pub enum Server {
    Stdio(Program),
    Http(Endpoint),
}

#[derive(Clone)]
pub struct Program {
    pub name: OsString,
    pub args: Vec<OsString>,
}

/// A server process. Nothing that it starts outlives it, or relay.
pub struct Running(Receiver<Result<Ending, Failure>>);

impl Server {
    /// Returns what a recording says about it.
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
    /// Starts it with relay's own environment, folder and stderr, and gives its stdin and stdout.
    pub fn start(
        &self,
        stop: CancellationToken,
    ) -> anyhow::Result<(Running, PipeWriter, PipeReader)> {
        let path = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
        which::which_in(&self.name, Some(path), env::current_dir()?)
            .map_err(|_| self.not_found())?;
        let (streams, stdin, stdout) = Streams::blocking()?;

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (Self { name, args }, (sender, ending)) = (self.clone(), mpsc::channel());
        thread::spawn(move || {
            let _ =
                sender.send(runtime.block_on(transport::run_server(&name, &args, streams, &stop)));
        });
        Ok((Running(ending), stdin, stdout))
    }

    fn not_found(&self) -> Failure {
        let name = self.name.to_string_lossy();
        let hint = if name.starts_with("http://") || name.starts_with("https://") {
            "give the address of an HTTP server with --url"
        } else if name.contains(' ') {
            "give the program and its arguments as separate words"
        } else {
            "give its full path, or put it on the PATH that relay is started with"
        };
        let message = format!("cannot start `{name}`: it is missing, or not executable");
        Failure::new(ErrorCode::BinaryNotFound, message).with_hint(hint)
    }
}

/// Only the first call that sees the ending gets it.
impl Running {
    pub fn wait(&self) -> anyhow::Result<Ending> {
        Ok(self.0.recv()??)
    }

    pub fn wait_for(&self, time: Duration) -> Option<Result<Ending, Failure>> {
        self.0.recv_timeout(time).ok()
    }
}
