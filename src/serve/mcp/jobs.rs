//! Work that may outlast the call that started it.

use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;
use tokio::sync::watch;

use super::progress::Activity;
use crate::engine::Ticket;
use crate::job::{BatchOutcome, Outcome, Status};

/// Older results of single runs are still in the history.
const FINISHED_JOBS_KEPT: usize = 32;

/// How a run or a batch stands.
#[derive(Clone)]
pub enum Report {
    Run(Outcome),
    Batch(BatchOutcome),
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
}

impl Job {
    pub fn new(ticket: Ticket, report: Report) -> Arc<Self> {
        Arc::new(Self { ticket, activity: Activity::default(), report: watch::Sender::new(report) })
    }

    pub fn has_ended(&self) -> bool {
        self.report.borrow().status() != Status::Running
    }

    pub async fn ended(&self) {
        let _ = self.report.subscribe().wait_for(|report| report.status() != Status::Running).await;
    }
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
