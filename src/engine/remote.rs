//! A run or a batch of another process, to which the history is the only way.

use std::sync::OnceLock;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{Engine, POLL};
use crate::run::{BatchItem, Failure, RunState, Status};

/// A killed relay's supervisor keeps the run's copy until it has stopped the agent.
const LONGEST_CLEAN_UP: Duration = Duration::from_secs(10);

pub struct Remote {
    engine: Engine,
    id: String,
    /// A batch's items as they were last read.
    items: Mutex<Vec<BatchItem>>,
    /// It is kept here so that it goes on when a caller's `select!` drops [`Self::state`].
    recovery: OnceLock<Shared<BoxFuture<'static, ()>>>,
}

impl Remote {
    pub fn new(engine: &Engine, id: &str) -> Self {
        let (engine, id) = (engine.clone(), id.to_owned());
        Self { engine, id, items: Mutex::default(), recovery: OnceLock::new() }
    }

    pub async fn state(&self) -> Result<RunState, Failure> {
        let state = self.read().await?;
        if state.outcome.status != Status::Interrupted {
            return Ok(state);
        }
        // Its changes must become patches first, or the result would not name its work.
        let tasks = state.items.iter().flatten().map(|item| item.outcome.run_id.clone());
        let runs = tasks.chain([self.id.clone()]).filter(|id| !id.is_empty()).collect();
        let recover = || recover(self.engine.clone(), runs).boxed().shared();
        self.recovery.get_or_init(recover).clone().await;
        self.read().await
    }

    pub async fn ended(&self) {
        loop {
            let id = self.id.clone();
            if !self.engine.off_runtime(move |engine| engine.history().is_running(&id)).await {
                return;
            }
            sleep(POLL).await;
        }
    }

    pub async fn cancel(&self) -> Result<(), Failure> {
        let id = self.id.clone();
        Ok(self.engine.off_runtime(move |engine| engine.history().request_cancel(&id)).await?)
    }

    async fn read(&self) -> Result<RunState, Failure> {
        let (id, known) = (self.id.clone(), self.items.lock().clone());
        let read = move |engine: &Engine| -> Result<_, Failure> {
            Ok(engine.history().state(engine.history().find_run_or_batch(&id)?, &known)?)
        };
        let state = self.engine.off_runtime(read).await?;
        *self.items.lock() = state.items.clone().unwrap_or_default();
        Ok(state)
    }
}

async fn recover(engine: Engine, runs: Vec<String>) {
    let deadline = Instant::now() + LONGEST_CLEAN_UP;
    while engine.off_runtime(Engine::may_need_recovery).await {
        engine.recover().await;
        let runs = runs.clone();
        let any_is_left = move |engine: &Engine| {
            runs.iter().flat_map(|id| engine.history().files(id)).any(|files| files.is_unsaved())
        };
        if Instant::now() > deadline || !engine.off_runtime(any_is_left).await {
            return;
        }
        sleep(POLL).await;
    }
}
