//! The items of a batch or a flow, as its driver and its handles share them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::engine::live::LiveRun;
use crate::flow::Flow;
use crate::run::{BatchItem, BatchTask, Secrets};

pub struct Board {
    /// By their ids.
    tasks: Mutex<BTreeMap<usize, Task>>,
    /// For each step, its item as it is before the step's turn.
    waiting: Vec<BatchItem>,
}

/// One task, and the run that it is while it is under way.
struct Task {
    item: BatchItem,
    run: Option<Arc<LiveRun>>,
}

impl Board {
    pub(super) fn new(flow: &Flow, secrets: &Secrets) -> Self {
        let mut next_id = 0;
        let id_of = |step: usize| Some(secrets.mask(flow.steps[step].id.as_ref()?).into_owned());
        let waiting: Vec<_> = (flow.steps.iter().enumerate())
            .map(|(index, step)| {
                let item = BatchItem::waiting(next_id, &step.summary(), secrets);
                next_id += step.most_tasks().max(1);
                let needs = step.needs.iter().copied().filter_map(id_of).collect();
                BatchItem { step: id_of(index), needs, ..item }
            })
            .collect();
        let task = |item: &BatchItem| (item.task_id, Task { item: item.clone(), run: None });
        Self { tasks: Mutex::new(waiting.iter().map(task).collect()), waiting }
    }

    pub fn items(&self) -> Vec<BatchItem> {
        let item = |Task { item, run }: &Task| match run {
            Some(run) => BatchItem { outcome: run.outcome_now(), ..item.clone() },
            None => item.clone(),
        };
        self.tasks.lock().values().map(item).collect()
    }

    /// The item of a step that has no tasks, or none yet.
    pub(super) fn item_of_step(&self, step: usize) -> BatchItem {
        self.waiting[step].clone()
    }

    pub(super) fn item_of_task(
        &self,
        step: usize,
        place: usize,
        task: &BatchTask,
        secrets: &Secrets,
    ) -> BatchItem {
        let BatchItem { task_id, step, needs, .. } = self.item_of_step(step);
        BatchItem { step, needs, ..BatchItem::waiting(task_id + place, task, secrets) }
    }

    pub(super) fn put(&self, item: BatchItem, run: Option<Arc<LiveRun>>) {
        self.tasks.lock().insert(item.task_id, Task { item, run });
    }

    /// The tasks that have a run, and were last seen under way.
    pub fn under_way(&self) -> Vec<(BatchItem, Arc<LiveRun>)> {
        self.tasks
            .lock()
            .values()
            .filter_map(|it| Some((it.item.clone(), it.run.clone()?)))
            .collect()
    }
}
