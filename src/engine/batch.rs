//! Runs a batch: each task becomes a run of its own when its turn comes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::json;

use super::detach::Work;
use super::driver::ApplyWhen;
use super::handle::RunHandle;
use super::live::{Kind, LiveRun, RunEnd, Task, new_id};
use super::placement::Placement;
use super::schedule::Schedule;
use super::submit::{Membership, refusal};
use super::{Engine, catching_panics, lock};
use crate::catalog::Catalog;
use crate::run::{
    Batch, BatchItem, BatchTask, ErrorCode, Failure, Isolation, Meta, Outcome, Status, Tools,
    millis,
};
use crate::store::NewRun;
use crate::transport::Limits;

impl Engine {
    /// Refuses only a batch that is empty or too large; any other failure is one task's.
    ///
    /// Cancelling it cancels the tasks that are under way and skips the rest.
    pub async fn submit_batch(&self, batch: Batch) -> Result<RunHandle, Failure> {
        let catalog = self.catalog().await;
        check(&batch, &catalog)?;
        if batch.is_detached() {
            return self.detach(Work::Batch(batch)).await;
        }
        Ok(RunHandle::submitted(self, self.launch_batch(&catalog, batch).await, None, false))
    }

    pub(super) async fn launch_batch(&self, catalog: &Arc<Catalog>, batch: Batch) -> Arc<LiveRun> {
        let snapshot = Arc::clone(catalog);
        let prepare = move |engine: &Self| {
            let batch = engine.pin_resumed_runs(batch);
            (engine.describe(&batch, &snapshot), batch)
        };
        let (described, batch) = self.off_runtime(prepare).await;
        let tasks = described.items.iter().flatten().map(|it| Task { item: it.clone(), run: None });
        let tasks = Arc::new(Mutex::new(tasks.collect()));
        let kind = Kind::Batch(Arc::clone(&tasks));
        let live = Arc::new(LiveRun::begin(self, catalog, None, kind, move || described));
        let _ = live.accepted.set(());
        let driver = BatchDriver { engine: self.clone(), batch: Arc::clone(&live), tasks };
        self.0.tasks.spawn(driver.run_to_end(batch));
        live
    }

    /// Once tasks have begun, `last` would be one of them.
    fn pin_resumed_runs(&self, mut batch: Batch) -> Batch {
        let requests = batch.tasks.iter_mut().flat_map(|task| &mut task.request);
        for name in requests.flat_map(|request| &mut request.resume) {
            // A name that finds nothing is refused when its task's turn comes.
            if let Ok(run) = self.history().find_to_resume(name) {
                *name = run.summary.id;
            }
        }
        batch
    }

    /// A batch is listed under the project of its first task that has one.
    fn describe(&self, batch: &Batch, catalog: &Catalog) -> NewRun<serde_json::Value> {
        let mut requests = batch.tasks.iter().flat_map(|task| &task.request);
        let first = requests.find_map(|it| self.open_workdir(catalog, it.workdir.as_deref()).ok());
        let items = batch.waiting_items(&catalog.secrets);
        let name = |item: &BatchItem| item.task_label.clone().unwrap_or(item.task_excerpt.clone());
        let names: Vec<_> = items.iter().map(name).collect();
        NewRun {
            spec: json!({ "options": batch.options }),
            title: names.join(", "),
            workdir: first.as_ref().map(|it| it.path().to_owned()).unwrap_or_default(),
            project: first.as_ref().map(|it| it.root().to_owned()).unwrap_or_default(),
            role: None,
            on_failure: None,
            tools: Tools::none(),
            parent: None,
            batch: None,
            items: Some(items),
        }
    }
}

pub fn check(batch: &Batch, catalog: &Catalog) -> Result<(), Failure> {
    catalog.check_settings()?;
    match (batch.tasks.len(), catalog.settings.limits.parallel_tasks) {
        (0, _) => Err(Failure::new(ErrorCode::InvalidArgs, "there are no tasks")
            .with_hint("list them under `tasks`, each with a `task`")),
        (count, limit) if count > limit => {
            let message = format!("{count} tasks are more than `limits.parallel_tasks` ({limit})");
            Err(Failure::new(ErrorCode::InputTooLarge, message)
                .with_hint("split the batch, or raise the limit in relay.toml"))
        }
        _ => Ok(()),
    }
}

struct BatchDriver {
    engine: Engine,
    batch: Arc<LiveRun>,
    tasks: Arc<Mutex<Vec<Task>>>,
}

impl BatchDriver {
    async fn run_to_end(self, batch: Batch) {
        let count = batch.tasks.len();
        let dispatched = self.batch.attend(async {
            let dispatched = catching_panics(self.dispatch(batch)).await;
            if dispatched.is_err() {
                self.batch.cancel();
            }
            for index in 0..count {
                self.finish_task(index).await;
            }
            dispatched
        });
        let error = dispatched.await.err();
        let items = self.batch.items().unwrap_or_default();
        let status = if items.iter().all(|item| item.outcome.status == Status::Success) {
            Status::Success
        } else if self.batch.control.is_cancelled() && error.is_none() {
            Status::Cancelled
        } else {
            Status::Error
        };
        let mut meta = Meta { duration_ms: millis(self.batch.elapsed()), ..Meta::default() };
        items.iter().for_each(|item| meta.usage += item.outcome.meta.usage);
        let outcome = Outcome { error, meta, ..Outcome::new(&self.batch.id, status) };
        self.batch.end(RunEnd { outcome, asked_model: None, was_streamed: true }).await;
    }

    /// Returns when no task is left that may start, and those that did have ended or are held.
    async fn dispatch(&self, batch: Batch) {
        let (placements, Batch { tasks, options }) = self.place(batch).await;
        let apply_when =
            if options.concurrency() > 1 { ApplyWhen::AfterBatch } else { ApplyWhen::AtOnce };
        let isolations: Vec<_> = placements.iter().map(|placement| placement.isolation).collect();
        let mut schedule =
            Schedule::new(options, placements.into_iter().map(|it| it.after).collect());
        let mut working = FuturesUnordered::new();
        loop {
            while !self.batch.control.is_cancelled()
                && let Some(index) = schedule.start_next()
            {
                match self.start_task(index, &tasks[index], isolations[index], apply_when).await {
                    Some(run) => working.push(async move { (index, succeeds(&run).await) }),
                    None => schedule.end(index, false),
                }
            }
            let Some((index, has_succeeded)) = working.next().await else { return };
            schedule.end(index, has_succeeded);
        }
    }

    async fn place(&self, batch: Batch) -> (Vec<Placement>, Batch) {
        let (engine, catalog) = (self.engine.clone(), self.engine.catalog().await);
        let timeout = Duration::from_millis(catalog.settings.timeout_ms);
        let limits = Limits { wall: Some(timeout), idle: timeout };
        let mut steps = engine.steps(&catalog.settings, limits, None, &self.batch.control);
        steps.prepare(move |git| (engine.place(git, &catalog, &batch), batch)).await
    }

    /// A task is resolved only now, since it may need what an earlier one has made.
    async fn start_task(
        &self,
        index: usize,
        task: &BatchTask,
        isolation: Option<Isolation>,
        apply_when: ApplyWhen,
    ) -> Option<Arc<LiveRun>> {
        let catalog = self.engine.catalog().await;
        let role = task.request.as_ref().ok().and_then(|request| request.role.clone());
        let resolved = match task.request.clone() {
            Ok(request) => {
                self.engine.resolved(&catalog, request, isolation, &self.batch.control).await
            }
            Err(failure) => Err(failure),
        };
        match resolved {
            Ok(spec) => {
                let run = self.engine.launch(
                    &catalog,
                    spec,
                    Membership::Task { batch: &self.batch, apply_when },
                );
                self.update(index, run.outcome_now(), Some(Arc::clone(&run)));
                Some(run)
            }
            Err(failure) => {
                self.update(index, Arc::new(refusal(&catalog, role.as_deref(), failure)), None);
                None
            }
        }
    }

    /// Lets a held task apply its changes, which so land in the order of the tasks, and skips one
    /// that never began.
    async fn finish_task(&self, index: usize) {
        let (status, run) = {
            let task = &lock(&self.tasks)[index];
            (task.item.outcome.status, task.run.clone())
        };
        if let Some(run) = run {
            // A cancel of the batch from another process may not have been noticed yet.
            self.batch.is_cancelled().await;
            let _ = run.released.set(());
            self.update(index, run.ended().await, None);
        } else if status == Status::Running {
            self.update(index, Arc::new(Outcome::new(new_id(), Status::Skipped)), None);
        }
    }

    fn update(&self, index: usize, outcome: Arc<Outcome>, run: Option<Arc<LiveRun>>) {
        let task = &mut lock(&self.tasks)[index];
        (task.item.outcome, task.run) = (outcome, run);
        self.batch.record.item(task.item.clone());
    }
}

/// Waits until the run has ended or is held. One that is held has succeeded so far.
async fn succeeds(run: &LiveRun) -> bool {
    tokio::select! {
        outcome = run.ended() => outcome.status == Status::Success,
        _ = run.held.wait() => true,
    }
}
