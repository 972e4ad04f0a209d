//! A run or a batch of this process, as its task and its handles share it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, OnceCell, SetOnce};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Engine;
use super::batch::Board;
use super::budget::Account;
use super::inbox::Inbox;
use super::landing::{JointCheck, Proposal};
use super::mailbox::{Joiner, Mailbox};
use crate::catalog::Catalog;
use crate::run::{
    BatchItem, Budget, Check, Event, Meta, Outcome, Progress, RunState, Secrets, Status, millis,
};
use crate::store::{NewRun, RunRecord};
use crate::transport::Control;

/// A run tells other processes what it is doing no more often than this.
const TICK: Duration = Duration::from_millis(250);

/// Older results are still in the history, unless that is off.
const FINISHED_RUNS_KEPT: usize = 32;

pub struct LiveRun {
    pub id: String,
    /// Stops the backend, and leaves work that is finished to be applied.
    pub control: Control,
    pub record: RunRecord,
    pub secrets: Secrets,
    pub account: Arc<Account>,
    pub mailbox: Mailbox,
    /// Set once the run has started or is in a queue, after which nothing refuses it.
    pub accepted: SetOnce<()>,
    /// Set when the run's changes begin to wait for the rest of its batch.
    pub held: SetOnce<Proposal>,
    /// Set by the batch when it is their turn, with what it found if it checked them with others.
    pub released: SetOnce<Option<JointCheck>>,
    /// Set once a part of it may have made changes in a sandbox. No check may run those outside one.
    pub has_confined_part: SetOnce<()>,
    /// Says that changes in a copy are not to be applied.
    cancelled: CancellationToken,
    kind: Kind,
    /// Those that were known when it was submitted.
    warnings: Vec<String>,
    checks: Mutex<Vec<Check>>,
    /// A race's candidates and its judge, with their names.
    parts: Mutex<Vec<(String, Arc<Self>)>>,
    started: Instant,
    log_file: OnceCell<Option<PathBuf>>,
    progress: Mutex<Progress>,
    has_news: Notify,
    outcome: SetOnce<Arc<Outcome>>,
}

pub enum Kind {
    /// It has an inbox if its submitter may read its events.
    Run(Option<Arc<Inbox>>),
    Batch(Arc<Board>),
}

/// All that the end of a run puts on record.
pub struct RunEnd {
    pub outcome: Outcome,
    pub asked_model: Option<String>,
    /// Whether the run's messages end with its output.
    pub was_streamed: bool,
}

pub fn new_id() -> String {
    Uuid::new_v4().to_string()
}

impl LiveRun {
    /// The run is stopped or cancelled when its `batch`, flow or race is, and spends from its budget.
    pub fn begin<S: Serialize>(
        engine: &Engine,
        catalog: &Catalog,
        batch: Option<&Self>,
        kind: Kind,
        known: (Option<Budget>, Vec<String>),
        describe: impl FnOnce() -> NewRun<S> + Send + 'static,
    ) -> Self {
        let mut run = Self::unrecorded(engine, catalog, batch, kind, known);
        if catalog.settings.history.enabled {
            let control = run.control.clone();
            let set_paused = move |paused| control.set_paused(paused);
            run.record = engine.history().begin(&run.id, describe, set_paused);
        }
        run
    }

    pub fn unrecorded(
        engine: &Engine,
        catalog: &Catalog,
        batch: Option<&Self>,
        kind: Kind,
        (budget, warnings): (Option<Budget>, Vec<String>),
    ) -> Self {
        Self {
            id: new_id(),
            control: batch.map_or(&engine.0.stopping, |batch| &batch.control).child(),
            record: RunRecord::default(),
            secrets: catalog.secrets.clone(),
            cancelled: batch.map(|batch| batch.cancelled.child_token()).unwrap_or_default(),
            account: Arc::new(Account::new(budget, batch.map(|it| Arc::clone(&it.account)))),
            mailbox: Mailbox::default(),
            kind,
            warnings,
            checks: Mutex::default(),
            parts: Mutex::default(),
            accepted: SetOnce::new(),
            has_confined_part: SetOnce::new(),
            held: SetOnce::new(),
            released: SetOnce::new(),
            started: Instant::now(),
            log_file: OnceCell::new(),
            progress: Mutex::default(),
            has_news: Notify::new(),
            outcome: SetOnce::new(),
        }
    }

    pub fn emit(&self, mut event: Event) {
        event.hide(&self.secrets);
        self.progress.lock().note(&event);
        self.has_news.notify_one();
        self.record.event(&event);
        if let Event::Checked { check } = &event {
            self.checks.lock().push(check.clone());
        }
        if let Kind::Run(Some(inbox)) = &self.kind {
            inbox.push(event);
        }
    }

    /// For an attempt whose backend may take a message in mid-turn.
    pub fn joiner(&self) -> Joiner<'_> {
        self.mailbox.joiner(|event| self.emit(event))
    }

    pub fn progress(&self) -> Progress {
        let (mut progress, parts) = (self.progress.lock().clone(), self.parts.lock());
        let name = |name, run: &Self| Some(name).filter(|_| !run.has_ended());
        progress.include(parts.iter().map(|(it, run)| (name(it.as_str(), run), run.progress())));
        progress
    }

    pub fn checks(&self) -> Vec<Check> {
        self.checks.lock().clone()
    }

    /// A race's are those of its winner, and then those of the merged tree.
    pub fn adopt_checks(&self, checks: Vec<Check>) {
        self.checks.lock().extend(checks);
    }

    pub fn add_part(&self, name: &str, part: &Arc<Self>) {
        self.emit(Event::part(name, &part.outcome_now(), None));
        self.parts.lock().push((self.secrets.mask(name).into_owned(), Arc::clone(part)));
    }

    /// Only a batch, a flow or a race has parts.
    pub fn parts_under_way(&self) -> Option<Vec<Arc<Self>>> {
        let mut parts: Vec<_> = self.parts.lock().iter().map(|(_, run)| Arc::clone(run)).collect();
        match &self.kind {
            Kind::Batch(board) => parts.extend(board.under_way().into_iter().map(|(_, run)| run)),
            Kind::Run(_) if parts.is_empty() => return None,
            Kind::Run(_) => {}
        }
        parts.retain(|part| !part.has_ended());
        Some(parts)
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Also waits for the run's row, so that no id is given out that a crash could lose.
    pub async fn log_file(&self) -> Option<PathBuf> {
        self.log_file.get_or_init(|| self.record.log_file()).await.clone()
    }

    /// Does `work`, and meanwhile stays in touch with other processes.
    pub async fn attend<T>(&self, work: impl Future<Output = T>) -> T {
        let report = async {
            self.log_file().await;
            loop {
                // A part's events do not pass through its whole.
                if self.parts.lock().is_empty() {
                    self.has_news.notified().await;
                }
                sleep(TICK).await;
                self.record.progress(self.progress());
            }
        };
        let listen = async {
            let mut knocks = self.record.knocks();
            loop {
                knocks.next().await;
                self.is_cancelled().await;
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = report => never,
            never = listen => never,
        }
    }

    /// Stops the backend, and keeps changes that have not been applied yet as a patch.
    pub fn cancel(&self) {
        self.cancelled.cancel();
        self.control.cancel();
    }

    /// Passes on another process's request to cancel, so that both kinds mean the same.
    pub async fn is_cancelled(&self) -> bool {
        if self.record.is_asked_to_cancel().await {
            self.cancel();
        }
        self.cancelled.is_cancelled()
    }

    /// Waits until the batch releases the run, or the run is cancelled.
    pub async fn hold(&self, proposal: Proposal) -> Option<JointCheck> {
        self.emit(Event::Held);
        let _ = self.held.set(proposal);
        self.cancelled.run_until_cancelled(self.released.wait()).await?.clone()
    }

    /// Nobody hears of the outcome before it is stored.
    pub async fn end(&self, RunEnd { outcome, asked_model, was_streamed }: RunEnd) {
        let finished = Event::finished(&outcome, was_streamed);
        self.record.event(&finished);
        let mut outcome = Arc::new(outcome);
        if let Some(warning) = self.record.finish(Arc::clone(&outcome), asked_model).await {
            Arc::make_mut(&mut outcome).meta.warnings.push(warning);
        }
        tracing::info!(run = self.id, status = %outcome.status, provider = outcome.meta.provider);
        let _ = self.outcome.set(outcome);
        self.parts.lock().clear();
        if let Kind::Run(Some(inbox)) = &self.kind {
            inbox.push(finished);
        }
    }

    pub fn has_ended(&self) -> bool {
        self.outcome.initialized()
    }

    pub async fn ended(&self) -> Arc<Outcome> {
        Arc::clone(self.outcome.wait().await)
    }

    pub async fn state(&self) -> RunState {
        self.log_file().await;
        // The outcome is read first, so that a batch that has ended has no task that has not.
        RunState { outcome: self.outcome_now(), items: self.items() }
    }

    /// How it stood when it was accepted, even if it has ended since.
    pub async fn receipt(&self) -> RunState {
        self.log_file().await;
        RunState { outcome: self.running(), items: self.items() }
    }

    pub fn items(&self) -> Option<Vec<BatchItem>> {
        if let Kind::Batch(board) = &self.kind { Some(board.items()) } else { None }
    }

    pub fn outcome_now(&self) -> Arc<Outcome> {
        self.outcome.get().map_or_else(|| self.running(), Arc::clone)
    }

    fn running(&self) -> Arc<Outcome> {
        let progress = self.progress();
        let mut meta = Meta {
            activity: matches!(self.kind, Kind::Run(_)).then(|| progress.activity()),
            duration_ms: millis(self.elapsed()),
            warnings: self.warnings.clone(),
            log_file: self.log_file.get().cloned().flatten(),
            ..progress.meta()
        };
        self.secrets.hide_all(&mut meta.warnings);
        Arc::new(Outcome { meta, ..Outcome::new(&self.id, Status::Running) })
    }
}

/// The runs that were left to go on without their handle, oldest first.
#[derive(Default)]
pub struct Registry(Mutex<IndexMap<String, Arc<LiveRun>>>);

impl Registry {
    pub fn keep(&self, run: Arc<LiveRun>) {
        let mut runs = self.0.lock();
        let ended = runs.values().filter(|run| run.has_ended()).count();
        let mut surplus = ended.saturating_sub(FINISHED_RUNS_KEPT);
        runs.retain(|_, run| {
            let goes = surplus > 0 && run.has_ended();
            surplus -= usize::from(goes);
            !goes
        });
        runs.insert(run.id.clone(), run);
    }

    pub fn get(&self, id: &str) -> Option<Arc<LiveRun>> {
        self.0.lock().get(id).cloned()
    }

    /// Finds a run that is under way within one of them.
    pub fn get_part(&self, id: &str) -> Option<Arc<LiveRun>> {
        let mut ahead: Vec<_> = self.0.lock().values().cloned().collect();
        while let Some(run) = ahead.pop() {
            if run.id == id {
                return Some(run);
            }
            ahead.extend(run.parts_under_way().into_iter().flatten());
        }
        None
    }
}
