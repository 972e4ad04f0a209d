//! Hands a run to a worker: a relay process of its own, which outlives the one that started it.
//!
//! The worker reads one [`WorkerJob`] as JSON on stdin, and answers with one line on stdout as soon
//! as the run is accepted or refused. From then on the history is the only way to it.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::handle::RunHandle;
use super::live::LiveRun;
use super::spec::{self, RunSpec};
use super::submit::Membership;
use super::{Engine, nested};
use crate::catalog::LiveCatalog;
use crate::run::{Batch, ErrorCode, Failure, RunState};
use crate::{sys, transport};

#[derive(Serialize, Deserialize)]
pub struct WorkerJob {
    version: u32,
    /// The folder that runs stay inside, unless the settings name others.
    root: Option<PathBuf>,
    work: Work,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    Run(Box<RunSpec>),
    Batch(Box<Batch>),
}

/// A run that ended before it was accepted is `Ok` too, and its state says why.
type WorkerReply = Result<RunState, Failure>;

impl Engine {
    pub(super) async fn detach(&self, mut work: Work) -> Result<RunHandle, Failure> {
        if !self.catalog().await.settings.history.enabled {
            return Err(unreachable_run("history is off"));
        }
        let mut warning = is_nested()
            .then(|| "a detached run that is started inside another ends with it".to_owned());
        if let Work::Run(spec) = &mut work {
            spec.warnings.extend(warning.take());
        }
        let job = WorkerJob { version: spec::VERSION, root: self.0.default_root.clone(), work };
        let mut state = self.ask_worker(&job).await.map_err(|error| {
            Failure::new(ErrorCode::Unavailable, format!("cannot start a worker: {error}"))
                .with_hint("run the task without detaching it")
        })??;
        // A batch has no spec to keep the warning in.
        Arc::make_mut(&mut state.outcome).meta.warnings.extend(warning);
        Ok(if state.is_running() {
            RunHandle::detached(self, state)
        } else {
            RunHandle::ended(self, state.outcome)
        })
    }

    async fn take_on(&self, work: Work) -> Result<Arc<LiveRun>, Failure> {
        let catalog = self.catalog().await;
        catalog.check_settings()?;
        match work {
            Work::Run(spec) => {
                nested::check_job(&spec.request, catalog.settings.limits.depth)?;
                Ok(self.launch(&catalog, *spec, Membership::Alone(None)))
            }
            Work::Batch(batch) => {
                self.0.catalog.poll_settings();
                Ok(self.launch_batch(&catalog, self.resolved_batch(&catalog, *batch).await?))
            }
        }
    }

    async fn ask_worker(&self, job: &WorkerJob) -> io::Result<WorkerReply> {
        let job = serde_json::to_vec(job)?;
        let mut command = sys::relay_command()?;
        command.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        if let Some(folder) = self.0.catalog.config_dir() {
            command.arg("--config-dir").arg(folder);
        }
        if is_nested() {
            // It stays a descendant, so that it is confined and stopped with the run around it.
            command.envs(transport::nesting_env());
        } else {
            sys::daemonize(&mut command);
        }
        let mut worker = tokio::process::Command::from(command).spawn()?;
        let (Some(mut stdin), Some(stdout)) = (worker.stdin.take(), worker.stdout.take()) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        tokio::spawn(async move { worker.wait().await });
        stdin.write_all(&job).await?;
        drop(stdin);
        let reply = BufReader::new(stdout).lines().next_line().await?;
        Ok(serde_json::from_str(&reply.ok_or_else(|| io::Error::other("it ended at once"))?)?)
    }
}

impl WorkerJob {
    pub fn parse(json: &[u8]) -> Result<Self, Failure> {
        let refuse = |why: String| {
            Failure::new(ErrorCode::InvalidArgs, format!("cannot read the worker's job: {why}"))
                .with_hint("relay starts workers by itself; use `relay run --detach`")
        };
        let job: Self = serde_json::from_slice(json).map_err(|error| refuse(error.to_string()))?;
        match job.version {
            spec::VERSION => Ok(job),
            other => Err(refuse(format!("it has version {other}"))),
        }
    }

    /// Runs the job to its end, or until `stop` cancels it. `reply` gets the line for the caller.
    pub async fn run(
        self,
        catalog: LiveCatalog,
        stop: impl Future<Output = ()>,
        reply: impl FnOnce(&WorkerReply),
    ) {
        let engine = Engine::new(catalog, self.root);
        let work = async {
            let run = match engine.take_on(self.work).await {
                Ok(run) => run,
                Err(failure) => return reply(&Err(failure)),
            };
            reply(&acceptance(&run).await);
            engine.history().wait_out_locks();
            run.ended().await;
        };
        tokio::select! {
            () = work => {}
            () = stop => {}
        }
        engine.shut_down().await;
    }
}

async fn acceptance(run: &Arc<LiveRun>) -> WorkerReply {
    if let Err(why) = run.record.synced().await {
        run.control.cancel();
        return Err(unreachable_run(&why));
    }
    tokio::select! {
        biased;
        _ = run.accepted.wait() => Ok(run.receipt().await),
        outcome = run.ended() => Ok(outcome.into()),
    }
}

fn is_nested() -> bool {
    transport::depth() > 0
}

fn unreachable_run(why: &str) -> Failure {
    let message = format!("a detached run can be reached only through the history: {why}");
    Failure::new(ErrorCode::ConfigError, message)
        .with_hint("set `history.enabled` in relay.toml, and keep RELAY_STATE_DIR writable")
}
