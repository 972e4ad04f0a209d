//! Runs requests: resolves each to a spec, tries its targets in turn, and records what happened.
//!
//! `docs/architecture.md` follows one run through these files.

mod admission;
mod attachments;
mod attempt;
mod batch;
mod budget;
mod changes;
mod checks;
mod checkup;
mod conclusion;
mod detach;
mod dialogue;
mod driver;
mod dry_run;
mod entrants;
mod fallback;
mod handle;
mod images;
mod inbox;
mod isolation;
mod journal;
mod landing;
mod launching;
mod listener;
mod live;
mod mailbox;
mod measure;
mod merge;
mod nested;
mod planner;
mod printed;
mod race;
mod recovery;
mod remote;
mod replay;
mod reporter;
mod resolve;
mod resume;
mod sandbox;
mod send;
mod spec;
mod stack;
mod steps;
mod submit;
mod targets;
#[cfg(test)]
mod tests;
mod version;
mod worker;

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

pub use batch::{FlowPreview, StepPreview, compile_file};
pub use changes::{DiffView, Edited, LineKind, RunDiff};
pub use checkup::Checkup;
pub use detach::WorkerJob;
pub use dry_run::DryRun;
pub use handle::RunHandle;
pub use journal::Journal;
pub use replay::Replayed;
#[cfg(fuzzing)]
pub use worker::Frame;
pub use worker::{LONGEST_SILENCE, MARK, serve};

use self::admission::Admission;
use self::live::{LiveRun, Registry};
use self::version::Versions;
use crate::catalog::{Catalog, LiveCatalog};
use crate::run::{ErrorCode, Failure};
use crate::store::Store;
use crate::transport::{self, Backend, Control};

/// How often a run that another process owns is looked at.
pub const POLL: Duration = Duration::from_millis(25);

/// Clones share their queues, their store and their runs.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    catalog: LiveCatalog,
    store: Store,
    backend: Box<dyn Backend>,
    /// Stands in for `allowed_roots` where the settings have none.
    default_root: Option<PathBuf>,
    admission: Admission,
    versions: Versions,
    registry: Registry,
    tasks: TaskTracker,
    stopping: Control,
}

/// What each part of a run's work needs at hand.
struct Site<'r> {
    engine: &'r Engine,
    /// The run keeps this snapshot whatever is reloaded meanwhile.
    catalog: &'r Arc<Catalog>,
    run: &'r LiveRun,
}

impl Engine {
    /// Reads no file and starts nothing. Runs stay inside `default_root`, if there is one, unless
    /// the settings name roots of their own.
    pub fn new(catalog: LiveCatalog, default_root: Option<PathBuf>) -> Self {
        // Even a single run has several jobs for a supervisor, as each git command is one.
        transport::keep_warm();
        Self::with(catalog, Store::new(), transport::Native, default_root)
    }

    fn with(
        catalog: LiveCatalog,
        store: Store,
        backend: impl Backend + 'static,
        default_root: Option<PathBuf>,
    ) -> Self {
        Self(Arc::new(Shared {
            admission: Admission::new(catalog.clone(), store.clone()),
            catalog,
            store,
            backend: Box::new(backend),
            default_root,
            versions: Versions::default(),
            registry: Registry::default(),
            tasks: TaskTracker::new(),
            stopping: Control::default(),
        }))
    }

    /// A snapshot, which no reload changes.
    pub async fn catalog(&self) -> Arc<Catalog> {
        if self.0.catalog.is_loaded() {
            return self.0.catalog.current();
        }
        self.off_runtime(|engine| engine.0.catalog.current()).await
    }

    /// Marked as changed after each reload.
    pub fn reloads(&self) -> watch::Receiver<()> {
        self.0.catalog.subscribe()
    }

    /// For listing runs and keeping files beside them. Its calls block.
    pub fn history(&self) -> &Store {
        &self.0.store
    }

    /// Runs work that may block, away from the threads that serve other runs.
    pub async fn off_runtime<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let engine = self.clone();
        blocking(move || work(&engine)).await
    }

    /// Resolves once [`Self::shut_down`] has been called.
    pub async fn stopping(&self) {
        self.0.stopping.cancelled().await;
    }

    /// Interrupts this process's runs, and waits until each has stopped its backend and been recorded.
    pub async fn shut_down(&self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    fn allowed_roots<'a>(&'a self, catalog: &'a Catalog) -> &'a [PathBuf] {
        let own = &catalog.settings.allowed_roots;
        if own.is_empty() { self.0.default_root.as_slice() } else { own }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // With the types erased, tokio's task is compiled once and not for each caller.
    let work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send> = Box::new(|| Box::new(work()));
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => *result.downcast().expect("the work returns a `T`"),
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop the caller.
        Err(_) => std::future::pending().await,
    }
}

/// Turns a panic into a failure, so that whoever waits for `work` gets an answer.
async fn catching_panics<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|_| {
        Failure::new(ErrorCode::Incomplete, "relay stopped the run on an internal error")
            .with_hint(
                "this is a bug in relay; please report it, with what relay printed on stderr",
            )
            .not_retryable()
    })
}
