//! Runs a program that relay needs for its own work, such as git.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::pin::pin;
use std::process::{self, Command, ExitStatus};

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::time::{Instant, timeout_at};

use super::handle::{Handle, Pipes};
use super::lifeline::Job;
use super::{CHUNK, Output};
use crate::run::{Ending, Tools};

pub struct Utility<'a> {
    pub program: &'a Path,
    /// Gives the arguments, and the changes to relay's own environment.
    pub command: Command,
    pub stdin: Option<File>,
    /// Takes the output, which is otherwise collected.
    pub stdout: Option<File>,
    /// The most that a relay started below it may grant.
    pub tools: Option<Tools>,
}

impl Utility<'_> {
    /// Runs it until it exits, `deadline` passes or `stop` resolves. By then nothing that it started
    /// is left. Reading and writing the files blocks.
    pub async fn run(
        mut self,
        deadline: Instant,
        stop: impl Future<Output = ()>,
    ) -> io::Result<process::Output> {
        let job = self.job(deadline);
        let (mut supervisor, Pipes { stdin, stdout, stderr }) =
            Handle::engage(&job, self.tools).await?;
        let (mut stdout, mut stderr) = (Output::new(stdout), Output::new(stderr));
        let (mut printed, mut said, mut written) = (Vec::new(), Vec::new(), Ok(()));
        let mut print = |bytes: &[u8]| match &mut self.stdout {
            Some(file) if written.is_ok() => written = file.write_all(bytes),
            Some(_) => {}
            None => printed.extend_from_slice(bytes),
        };
        let mut say = |bytes: &[u8]| {
            if said.len() < CHUNK {
                said.extend_from_slice(bytes);
            }
        };
        let (mut input, mut stop) =
            (pin!(feed(self.stdin, stdin)), pin!(timeout_at(deadline, stop)));
        let (mut fed, mut is_stopping) = (None, false);

        let report = loop {
            tokio::select! {
                result = &mut input, if fed.is_none() => fed = Some(result),
                Some(bytes) = stdout.next() => print(bytes),
                Some(bytes) = stderr.next() => say(bytes),
                _ = &mut stop, if !is_stopping => {
                    is_stopping = true;
                    supervisor.stop().await;
                }
                report = supervisor.report() => break report,
            }
        };
        let Some(report) = report else {
            supervisor.take_over(&job).await;
            return Err(io::Error::other("its supervisor was killed"));
        };
        supervisor.release(&report);
        stdout.drain(print);
        stderr.drain(say);
        fed.transpose().and(written)?;
        let status = match report.ending.map_err(io::Error::other)? {
            Ending::Exited(code) => ExitStatus::from_raw(code << 8),
            Ending::Signalled(signal) => ExitStatus::from_raw(signal),
            _ => return Err(io::Error::other("it was stopped")),
        };
        Ok(process::Output { status, stdout: printed, stderr: said })
    }

    fn job(&self, deadline: Instant) -> Job<'static> {
        let (mut env, mut unset_env) = (Vec::new(), Vec::new());
        for (name, value) in self.command.get_envs() {
            let name = name.to_string_lossy().into_owned();
            match value {
                Some(value) => env.push((name, value.to_owned())),
                None => unset_env.push(name),
            }
        }
        Job {
            program: self.program.into(),
            args: self.command.get_args().map(Into::into).collect(),
            unset_env: unset_env.into(),
            env,
            workdir: "/".into(),
            scratch: None,
            files: Vec::new().into(),
            lease: None,
            time_left: Some(deadline.saturating_duration_since(Instant::now())),
        }
    }
}

async fn feed(file: Option<File>, mut stdin: pipe::Sender) -> io::Result<()> {
    let Some(mut file) = file else { return Ok(()) };
    let mut chunk = vec![0; CHUNK];
    // A program may close its stdin early; its exit status tells how it fared.
    while let length @ 1.. = file.read(&mut chunk)?
        && stdin.write_all(&chunk[..length]).await.is_ok()
    {}
    Ok(())
}
