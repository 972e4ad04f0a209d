//! relay's hold on a supervisor.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};
use std::time::Duration;

use nix::unistd::Pid;
use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::{Instant, timeout_at};

use super::family::Family;
use super::{RUN_NAME, SERVER_NAME, SUBCOMMAND, TOOLS_VARIABLE, event_loop, lifeline, shutdown};
use crate::run::Tools;
use crate::sys::remove_tree;
use crate::sys::supervisor::{ExitReport, ProgramSpec};
use crate::sys::unix::pipe::{Pipes, Streams, lock_descriptors};
use crate::sys::unix::spawn::own_command;

const MAX_SPARES: usize = 4;

/// This is longer than a working supervisor ever takes to stop a run.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

static KEEP_WARM: AtomicBool = AtomicBool::new(false);

static ADDED_VARIABLES: OnceLock<BTreeMap<String, String>> = OnceLock::new();

static SPARES: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

/// From now on a supervisor that has finished cleanly is kept for the next run, which saves
/// starting one. This is for commands that serve many runs, all on one runtime.
pub fn keep_warm() {
    KEEP_WARM.store(true, Ordering::Relaxed);
}

/// Starts the process's first supervisor ahead of its first program, so that the two do not wait
/// for each other.
pub fn warm_up(tools: Tools) {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        if spares().is_empty() {
            let started = Handle::start(RUN_NAME, Some(tools));
            spares().extend(started);
        }
    });
}

/// From now on each program gets these variables, as if relay had been started with them. It is for
/// a worker, whose one job brings them.
pub fn add_variables(variables: BTreeMap<String, String>) {
    let _ = ADDED_VARIABLES.set(variables);
}

/// Dropping it closes the lifeline, upon which the supervisor cleans up and exits.
pub struct Handle {
    process: Child,
    id: Pid,
    /// It serves only runs with these tools. A nested relay reads them in its environment.
    tools: Option<Tools>,
    lifeline: BufReader<UnixStream>,
    partial_report: Vec<u8>,
    /// How long the program's stop command may take.
    time_to_stop: Duration,
    /// This is set once the supervisor was asked to stop.
    deadline: Option<Instant>,
}

impl Handle {
    /// Gives the program to a spare supervisor or a new one.
    pub async fn launch(spec: &ProgramSpec<'_>, tools: Option<Tools>) -> io::Result<(Self, Pipes)> {
        let (streams, pipes) = Streams::piped()?;
        loop {
            let spare = take_spare(tools);
            let is_spare = spare.is_some();
            let mut handle = spare.map_or_else(|| Self::start(RUN_NAME, tools), Ok)?;
            handle.time_to_stop =
                spec.stop.as_ref().and_then(|it| it.time_left).unwrap_or_default();
            match lifeline::send_spec(handle.lifeline.get_mut(), spec, &streams).await {
                Ok(()) => return Ok((handle, pipes)),
                // It may have been killed while it waited.
                Err(_) if is_spare => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives a recorded server to a new supervisor.
    pub async fn launch_server(spec: &ProgramSpec<'_>, streams: Streams) -> io::Result<Self> {
        let mut handle = Self::start(SERVER_NAME, None)?;
        lifeline::send_spec(handle.lifeline.get_mut(), spec, &streams).await?;
        Ok(handle)
    }

    fn start(name: &str, tools: Option<Tools>) -> io::Result<Self> {
        let _no_leaks = lock_descriptors();
        let (ours, theirs) = UnixStream::pair()?;
        let theirs = theirs.into_std()?;
        theirs.set_nonblocking(false)?;
        let process = Command::from(own_command(name)?)
            .arg(SUBCOMMAND)
            .envs(ADDED_VARIABLES.get().into_iter().flatten())
            .envs(tools.map(|tools| (TOOLS_VARIABLE, tools.to_string())))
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
            time_to_stop: Duration::ZERO,
            deadline: None,
        })
    }

    /// Asks the supervisor to stop the run. Its report still follows.
    pub async fn stop(&mut self) {
        self.deadline = Some(Instant::now() + STOP_TIMEOUT + self.time_to_stop);
        // This fails only if the supervisor is gone, which `report` will find.
        let _ = self.lifeline.shutdown().await;
    }

    /// Returns `None` if the supervisor has died or hangs. It is cancel safe.
    pub async fn report(&mut self) -> Option<ExitReport> {
        let line = self.lifeline.read_until(b'\n', &mut self.partial_report);
        match self.deadline {
            Some(deadline) => timeout_at(deadline, line).await.ok()?.ok()?,
            None => line.await.ok()?,
        };
        serde_json::from_slice(&std::mem::take(&mut self.partial_report)).ok()
    }

    /// Lets the supervisor go, or keeps it as a spare.
    pub fn release(self, report: &ExitReport) {
        if report.reusable && self.deadline.is_none() && KEEP_WARM.load(Ordering::Relaxed) {
            let mut spares = spares();
            if spares.len() == MAX_SPARES {
                spares.remove(0);
            }
            spares.push(self);
        }
    }

    /// Cleans up in place of a supervisor that gave no report.
    pub async fn take_over(mut self, spec: &ProgramSpec<'_>) {
        let mut family = Family::new(self.id);
        let scratch = spec.scratch.clone().map(PathBuf::from);
        let clean_up = tokio::task::spawn_blocking(move || {
            family.refresh();
            let _ = self.process.start_kill();
            shutdown::stop(&mut family, event_loop::GRACE, |family, pause| {
                std::thread::sleep(pause);
                family.refresh()
            });
            if let Some(folder) = scratch {
                let _ = remove_tree(&folder);
            }
            // Only now may the supervisor be reaped: until then its pid cannot go to a stranger.
            drop(self);
        });
        let _ = clean_up.await;
    }
}

fn spares() -> MutexGuard<'static, Vec<Handle>> {
    SPARES.lock()
}

fn take_spare(tools: Option<Tools>) -> Option<Handle> {
    let mut spares = spares();
    let newest = spares.iter().rposition(|spare| spare.tools == tools)?;
    Some(spares.remove(newest))
}
