//! Runs a run's git under a supervisor, within the run's time limit and until it is cancelled.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};

use super::sandbox::Sandbox;
use super::{Engine, Site, blocking};
use crate::config::Settings;
use crate::run::{ErrorCode, Failure, Tools};
use crate::store::Store;
use crate::transport::{self, Control, FOREVER, Limits};
use crate::workspace::{FilterTrust, Git, Runner};

/// Each step gets at least this long, and only what it takes beyond that counts as the run's time.
pub const GRACE: Duration = Duration::from_secs(3);

/// How long writing a patch may take after a cancel or a timeout.
pub const TIME_TO_SAVE: Duration = Duration::from_secs(10);

/// Does the steps of one run that need git, and keeps account of the run's time.
pub struct Steps {
    /// Looked up once, so that the run cannot put another in its way.
    program: Arc<OnceLock<Option<PathBuf>>>,
    trust: Arc<FilterTrust>,
    runs_filters: bool,
    /// Confines checks, and a copy's set-up command. git is relay's own, and runs outside it.
    sandbox: Option<Sandbox>,
    cancel: Control,
    /// Those of the run, whose supervisor can then serve git too.
    tools: Option<Tools>,
    limits: Limits,
    spent: Duration,
}

impl Engine {
    pub(super) fn steps(
        &self,
        settings: &Settings,
        limits: Limits,
        tools: Option<Tools>,
        cancel: &Control,
    ) -> Steps {
        let trust = trust_in(self.history());
        let trust = if settings.history.enabled { trust } else { trust.off_record() };
        Steps::new(trust, limits, tools, cancel.clone())
    }
}

impl Site<'_> {
    pub fn steps(&self, limits: Limits, tools: Option<Tools>) -> Steps {
        self.engine.steps(&self.catalog.settings, limits, tools, &self.run.control)
    }
}

impl Steps {
    fn new(trust: FilterTrust, limits: Limits, tools: Option<Tools>, cancel: Control) -> Self {
        let trust = Arc::new(trust);
        Self {
            program: Arc::default(),
            trust,
            runs_filters: true,
            sandbox: None,
            cancel,
            tools,
            limits,
            spent: Duration::ZERO,
        }
    }

    /// For work that belongs to no run, and ends only with relay.
    pub fn unlimited(store: &Store) -> Self {
        Self::new(trust_in(store), Limits { wall: None, idle: FOREVER }, None, Control::default())
    }

    /// What is left of the run's limits.
    pub fn limits(&self) -> Limits {
        Limits { wall: self.limits.wall.map(|wall| wall.saturating_sub(self.spent)), ..self.limits }
    }

    /// In whole seconds, so that what is left reads well in a message.
    pub fn spend(&mut self, time: Duration) {
        self.spent += Duration::from_secs(time.as_secs());
    }

    /// Turns filters off for a run that has moved into a copy, whose settings and scripts are all
    /// its own to write. Its changes are measured byte for byte as the copy is saved.
    pub fn set_in_copy(&mut self, in_copy: bool) {
        self.runs_filters = !in_copy;
    }

    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.as_ref()
    }

    pub fn set_sandbox(&mut self, sandbox: Option<Sandbox>) {
        self.sandbox = sandbox;
    }

    /// Which filters were refused.
    pub fn warnings(&self) -> Vec<String> {
        self.trust.warnings()
    }

    /// A step that comes before the backend. A cancel stops it at once.
    pub async fn prepare<T: Send + 'static>(
        &mut self,
        step: impl FnOnce(&Git) -> T + Send + 'static,
    ) -> T {
        self.take(self.time_left().max(GRACE), Duration::ZERO, step).await
    }

    /// A step that secures the backend's work. It gets `grace` also after a cancel or a timeout.
    pub async fn wrap_up<T: Send + 'static>(
        &mut self,
        grace: Duration,
        step: impl FnOnce(&Git) -> T + Send + 'static,
    ) -> T {
        self.take(self.time_left().max(grace), grace, step).await
    }

    /// A step on behalf of other runs. It gets `limit` at most, which is not this run's time.
    pub async fn aside(&self, limit: Duration, step: impl FnOnce(&Git) + Send + 'static) {
        let git = self.git(self.time_left().clamp(GRACE, limit), Duration::ZERO);
        blocking(move || step(&git)).await;
    }

    /// For a step on the runtime's own thread, which cannot wait for a command. Its time is up.
    pub fn unused_git(&self) -> Git {
        self.git(Duration::ZERO, Duration::ZERO)
    }

    async fn take<T: Send + 'static>(
        &mut self,
        timeout: Duration,
        grace: Duration,
        step: impl FnOnce(&Git) -> T + Send + 'static,
    ) -> T {
        let (git, started) = (self.git(timeout, grace), Instant::now());
        let result = blocking(move || step(&git)).await;
        let took = started.elapsed();
        self.spend(if took < timeout { took.saturating_sub(GRACE) } else { took });
        result
    }

    /// git prints nothing until it is done, so a run with no wall limit gives it the idle limit.
    pub fn time_left(&self) -> Duration {
        self.limits().wall.unwrap_or(self.limits.idle).min(FOREVER)
    }

    fn git(&self, timeout: Duration, grace: Duration) -> Git {
        let runner = Supervised {
            runtime: Handle::current(),
            program: Arc::clone(&self.program),
            sandbox: self.sandbox.clone(),
            tools: self.tools,
            deadline: Instant::now() + timeout,
            cancel: self.cancel.clone(),
            grace,
            cancel_seen: OnceLock::new(),
        };
        let git = Git::new(Arc::new(runner), Arc::clone(&self.trust));
        if self.runs_filters { git } else { git.without_filters() }
    }
}

fn trust_in(store: &Store) -> FilterTrust {
    FilterTrust::new(store.folder().ok().map(|state| state.filters()))
}

/// Runs the commands of one step, from a thread that may block.
struct Supervised {
    runtime: Handle,
    program: Arc<OnceLock<Option<PathBuf>>>,
    sandbox: Option<Sandbox>,
    tools: Option<Tools>,
    deadline: Instant,
    cancel: Control,
    grace: Duration,
    cancel_seen: OnceLock<Instant>,
}

impl Supervised {
    /// Only for a run that is cancelled.
    fn end_of_grace(&self) -> Instant {
        *self.cancel_seen.get_or_init(Instant::now) + self.grace
    }

    async fn must_stop(&self) {
        self.cancel.cancelled().await;
        sleep_until(self.end_of_grace()).await;
    }
}

impl Runner for Supervised {
    fn run(
        &self,
        command: Command,
        stdin: Option<File>,
        stdout: Option<File>,
    ) -> io::Result<Output> {
        let named = PathBuf::from(command.get_program());
        let program = if named.is_absolute() {
            &named
        } else {
            let found = self.program.get_or_init(|| transport::find_program(named.as_os_str()));
            found.as_ref().ok_or_else(|| io::Error::other(transport::not_found("git")))?
        };
        let utility = transport::Utility { program, command, stdin, stdout, tools: self.tools };
        self.runtime.block_on(utility.run(self.deadline, self.must_stop()))
    }

    fn run_in_copy(&self, command: Command, origin: &Path, stdout: File) -> io::Result<Output> {
        let Some(sandbox) = &self.sandbox else { return self.run(command, None, Some(stdout)) };
        let plan = sandbox.wrap_setup(&command, origin, self.tools).map_err(io::Error::other)?;
        let run = transport::Utility::run_plan(&plan, stdout, self.deadline, self.must_stop());
        self.runtime.block_on(run)
    }

    fn stopped(&self) -> Option<Failure> {
        let is_cancelled = self.cancel.is_cancelled();
        if is_cancelled && self.end_of_grace().min(self.deadline) <= Instant::now() {
            return Some(Failure::cancelled());
        }
        (self.deadline <= Instant::now()).then(|| {
            let message = "the time ran out while relay waited for git, or for a lock on the tree";
            Failure::new(ErrorCode::Timeout, message).with_hint(
                "raise `timeout_ms` (--timeout), or look for a slow git filter or a `flock` on the folder",
            )
        })
    }
}
