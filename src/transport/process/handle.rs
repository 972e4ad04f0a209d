//! relay's hold on a supervisor.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::{Instant, timeout_at};

use super::family::Family;
use super::lifeline::{self, Job, Report, Streams};
use super::{nesting, platform, scratch, shutdown, supervisor};
use crate::run::Tools;

const MOST_SPARES: usize = 4;

/// Longer than a working supervisor ever takes to stop a run.
const PATIENCE: Duration = Duration::from_secs(10);

static KEEP_WARM: AtomicBool = AtomicBool::new(false);

/// Also held while descriptors are made and supervisors started. macOS marks a descriptor
/// close-on-exec in a second step, and one that leaked in between would never be closed.
static SPARES: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

/// From now on a supervisor that has finished cleanly is kept for the next run, which saves
/// starting one. For commands that serve many runs, all on one runtime.
pub fn keep_warm() {
    KEEP_WARM.store(true, Ordering::Relaxed);
}

/// relay's ends of the program's standard streams.
pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

/// Dropping it closes the lifeline, upon which the supervisor cleans up and exits.
pub struct Handle {
    process: Child,
    id: Pid,
    /// Those of the runs that it is for. A nested relay reads them in its environment.
    tools: Option<Tools>,
    lifeline: BufReader<UnixStream>,
    partial_report: Vec<u8>,
    /// Set once the supervisor was asked to stop.
    deadline: Option<Instant>,
}

impl Handle {
    /// Gives the job to a spare supervisor or a new one.
    pub async fn engage(job: &Job<'_>, tools: Option<Tools>) -> io::Result<(Self, Pipes)> {
        let (pipes, streams) = pipes()?;
        loop {
            let spare = take_spare(tools);
            let is_spare = spare.is_some();
            let mut handle = spare.map_or_else(|| Self::start(supervisor::NAME, tools), Ok)?;
            match lifeline::send_job(handle.lifeline.get_mut(), job, &streams).await {
                Ok(()) => return Ok((handle, pipes)),
                // It may have been killed while it waited.
                Err(_) if is_spare => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives the job to a new supervisor that goes by `name`.
    pub async fn engage_as(name: &str, job: &Job<'_>, streams: Streams) -> io::Result<Self> {
        let mut handle = Self::start(name, None)?;
        lifeline::send_job(handle.lifeline.get_mut(), job, &streams).await?;
        Ok(handle)
    }

    fn start(name: &str, tools: Option<Tools>) -> io::Result<Self> {
        let _no_leaks = spares();
        let (ours, theirs) = UnixStream::pair()?;
        let theirs = theirs.into_std()?;
        theirs.set_nonblocking(false)?;
        let process = Command::new(platform::own_program()?)
            .arg0(name)
            .arg(supervisor::SUBCOMMAND)
            .envs(tools.map(|tools| (nesting::TOOLS, tools.to_string())))
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let pid = process.id().ok_or(io::ErrorKind::NotFound)?;
        let id = Pid::from_raw(pid.cast_signed());
        Ok(Self {
            process,
            id,
            tools,
            lifeline: BufReader::new(ours),
            partial_report: Vec::new(),
            deadline: None,
        })
    }

    /// Asks the supervisor to stop the run. Its report still follows.
    pub async fn stop(&mut self) {
        self.deadline = Some(Instant::now() + PATIENCE);
        // This fails only if the supervisor is gone, which `report` will find.
        let _ = self.lifeline.shutdown().await;
    }

    /// `None` if the supervisor has died or hangs. Cancel safe.
    pub async fn report(&mut self) -> Option<Report> {
        let line = self.lifeline.read_until(b'\n', &mut self.partial_report);
        match self.deadline {
            Some(deadline) => timeout_at(deadline, line).await.ok()?.ok()?,
            None => line.await.ok()?,
        };
        serde_json::from_slice(&std::mem::take(&mut self.partial_report)).ok()
    }

    /// Lets the supervisor go, or keeps it as a spare.
    pub fn release(self, report: &Report) {
        if report.reusable && self.deadline.is_none() && KEEP_WARM.load(Ordering::Relaxed) {
            let mut spares = spares();
            if spares.len() == MOST_SPARES {
                spares.remove(0);
            }
            spares.push(self);
        }
    }

    /// Cleans up in place of a supervisor that gave no report.
    pub async fn take_over(mut self, job: &Job<'_>) {
        let mut family = Family::new(self.id);
        let scratch = job.scratch.clone().map(PathBuf::from);
        let clean_up = tokio::task::spawn_blocking(move || {
            family.survey();
            let _ = self.process.start_kill();
            shutdown::stop(&mut family, supervisor::GRACE, |family, pause| {
                std::thread::sleep(pause);
                family.survey()
            });
            if let Some(folder) = scratch {
                scratch::remove(&folder);
            }
            // Only now may the supervisor be reaped: until then its pid cannot go to a stranger.
            drop(self);
        });
        let _ = clean_up.await;
    }
}

fn spares() -> MutexGuard<'static, Vec<Handle>> {
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn take_spare(tools: Option<Tools>) -> Option<Handle> {
    let mut spares = spares();
    let newest = spares.iter().rposition(|spare| spare.tools == tools)?;
    Some(spares.remove(newest))
}

fn pipes() -> io::Result<(Pipes, Streams)> {
    let _no_leaks = spares();
    let (their_stdin, stdin) = io::pipe()?;
    let (stdout, their_stdout) = io::pipe()?;
    let (stderr, their_stderr) = io::pipe()?;
    let ours = Pipes {
        stdin: pipe::Sender::from_owned_fd(stdin.into())?,
        stdout: pipe::Receiver::from_owned_fd(stdout.into())?,
        stderr: pipe::Receiver::from_owned_fd(stderr.into())?,
    };
    Ok((ours, [their_stdin.into(), their_stdout.into(), their_stderr.into()]))
}
