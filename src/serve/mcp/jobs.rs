//! Work that may outlast the call that started it.

use std::mem::take;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use indexmap::IndexMap;
use tokio::sync::watch;

use super::progress::Activity;
use crate::engine::{BatchEvent, Ticket};
use crate::run::{Batch, BatchItem, BatchOutcome, Event, Outcome, Secrets, Status, millis};
use crate::store::Store;

/// Older results of single runs are still in the history.
const FINISHED_JOBS_KEPT: usize = 32;

/// How a run or a batch stands.
#[derive(Clone)]
pub enum Report {
    Run(Box<Outcome>),
    Batch(BatchOutcome),
}

impl From<Outcome> for Report {
    fn from(outcome: Outcome) -> Self {
        Self::Run(Box::new(outcome))
    }
}

impl Report {
    pub fn status(&self) -> Status {
        match self {
            Self::Run(outcome) => outcome.status,
            Self::Batch(batch) => batch.status,
        }
    }
}

pub struct Job {
    pub ticket: Ticket,
    pub activity: Activity,
    pub report: watch::Sender<Report>,
    started: Instant,
}

impl Job {
    pub fn of_run(ticket: Ticket) -> Arc<Self> {
        Self::new(Outcome::new(&ticket.id, Status::Running).into(), ticket)
    }

    /// An item has no run id until its task begins.
    pub fn of_batch(ticket: Ticket, batch: &Batch, secrets: &Secrets) -> Arc<Self> {
        let items = batch.tasks.iter().enumerate().map(|(task_id, task)| BatchItem {
            task_id,
            task_label: task.label(secrets),
            task_excerpt: task.excerpt(secrets),
            outcome: Outcome::new("", Status::Running),
        });
        Self::new(unfinished(items.collect()), ticket)
    }

    fn new(report: Report, ticket: Ticket) -> Arc<Self> {
        let (activity, report) = (Activity::default(), watch::Sender::new(report));
        Arc::new(Self { ticket, activity, report, started: Instant::now() })
    }

    pub fn observe(&self, event: &Event, store: &Store) {
        self.observe_run(0, event, store);
    }

    pub fn observe_task(&self, task: usize, event: BatchEvent<'_>, store: &Store) {
        match event {
            BatchEvent::Run(event) => self.observe_run(task, &event, store),
            BatchEvent::Held => {}
            BatchEvent::Began { run_id } => self.update(task, |run| run.run_id = run_id.into()),
            BatchEvent::Ended(outcome) => self.update(task, |run| run.clone_from(outcome)),
        }
    }

    fn observe_run(&self, task: usize, event: &Event, store: &Store) {
        self.activity.note(event);
        let Event::Started { provider, model } = event else { return };
        self.update(task, |Outcome { run_id, meta, .. }| {
            (meta.provider, meta.model) = (Some(provider.clone()), model.clone());
            meta.log_file = store.files(run_id).map(|it| it.log()).ok().filter(|log| log.exists());
        });
    }

    fn update(&self, task: usize, change: impl FnOnce(&mut Outcome)) {
        self.report.send_modify(|report| match report {
            Report::Run(outcome) => change(outcome),
            Report::Batch(batch) => {
                change(&mut batch.items[task].outcome);
                *report = unfinished(take(&mut batch.items));
            }
        });
    }

    /// How it stands, and if it is running, for how long.
    pub fn report_now(&self) -> watch::Ref<'_, Report> {
        self.report.send_if_modified(|report| {
            let elapsed = millis(self.started.elapsed());
            match report {
                _ if report.status() != Status::Running => {}
                Report::Run(outcome) => outcome.meta.duration_ms = elapsed,
                Report::Batch(batch) => batch.summary.total_duration_ms = elapsed,
            }
            false
        });
        self.report.borrow()
    }

    pub fn has_ended(&self) -> bool {
        self.report.borrow().status() != Status::Running
    }

    pub async fn ended(&self) {
        let _ = self.report.subscribe().wait_for(|report| report.status() != Status::Running).await;
    }
}

/// Only the engine says that a batch has ended, whatever its items say.
fn unfinished(items: Vec<BatchItem>) -> Report {
    Report::Batch(BatchOutcome { status: Status::Running, ..BatchOutcome::new(items, 0) })
}

/// The jobs whose callers were told `running`, oldest first.
#[derive(Default)]
pub struct Jobs(Mutex<IndexMap<String, Arc<Job>>>);

impl Jobs {
    pub fn keep(&self, job: &Arc<Job>) {
        let mut jobs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut surplus =
            jobs.values().filter(|job| job.has_ended()).count().saturating_sub(FINISHED_JOBS_KEPT);
        jobs.retain(|_, job| {
            let goes = surplus > 0 && job.has_ended();
            surplus -= usize::from(goes);
            !goes
        });
        jobs.insert(job.ticket.id.clone(), Arc::clone(job));
    }

    pub fn get(&self, id: &str) -> Option<Arc<Job>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(id).cloned()
    }
}
