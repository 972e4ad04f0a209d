//! Runs requests: resolves each to targets, tries them in turn, and records what happened.

mod admission;
mod attempt;
mod checkup;
mod fallback;
mod handle;
mod images;
mod isolation;
mod job;
mod listener;
mod nested;
mod parallel;
mod preview;
mod printed;
mod resume;
mod run;
mod schedule;
mod steps;
mod survey;
mod targets;
mod version;

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use crate::transport::Control;
use tokio_util::task::TaskTracker;

pub use checkup::Checkup;
pub use handle::RunHandle;
pub use isolation::{KeptPatch, apply_patch, has_work_under_way, recover};
pub use parallel::BatchEvent;
pub use preview::Preview;
pub use run::{Observer, Ticket};

use self::admission::Admission;
use self::survey::Surveyor;
use self::version::Versions;
use crate::catalog::LiveCatalog;
use crate::store::Store;
use crate::transport;

/// Clones share their queues, their store and their runs.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

pub struct Shared {
    pub catalog: LiveCatalog,
    pub store: Store,
    surveyor: Surveyor,
    admission: Admission,
    versions: Versions,
    runs: TaskTracker,
    stopping: Control,
}

impl Deref for Engine {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Engine {
    /// Reads no file and starts nothing. Runs stay inside `default_root`, if there is one, unless
    /// the settings name roots of their own.
    pub fn new(catalog: LiveCatalog, default_root: Option<PathBuf>) -> Self {
        // Even a single run has several jobs for a supervisor, as each git command is one.
        transport::keep_warm();
        Self(Arc::new(Shared {
            catalog,
            store: Store::new(),
            surveyor: Surveyor::new(default_root),
            admission: Admission::default(),
            versions: Versions::default(),
            runs: TaskTracker::new(),
            stopping: Control::default(),
        }))
    }

    /// Runs `work` in the background. [`Self::shut_down`] waits for it.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.runs.spawn(work);
    }

    /// Resolves once [`Self::shut_down`] has been called.
    pub async fn stopping(&self) {
        self.stopping.cancelled().await;
    }

    /// Cancels every run, and waits until each has stopped its backend and been recorded.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.runs.close();
        self.runs.wait().await;
    }
}

/// Runs work that may block for long, such as git, away from the threads that serve other runs.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop the caller.
        Err(_) => std::future::pending().await,
    }
}
