//! Runs a batch of tasks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::transport::Control;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::schedule::Slot;
use super::{Engine, Ticket};
use crate::run::{
    Batch, BatchItem, BatchOutcome, ErrorCode, Event, Failure, Outcome, Status, millis,
};
use crate::transport::Limits;

/// News of one task of a batch.
pub enum BatchEvent<'a> {
    Began {
        run_id: &'a str,
    },
    Run(Event),
    /// Its changes wait for the other tasks to end.
    Held,
    /// Comes once for every task, even one that is skipped.
    Ended(&'a Outcome),
}

/// Hears each event with its task's place in the batch. It must not block.
type BatchObserver<'a> = dyn Fn(usize, BatchEvent) + Send + Sync + 'a;

impl Engine {
    /// Refuses only a batch that is empty or too large; any other failure is one item's.
    ///
    /// Cancelling the ticket cancels the tasks that are running and skips the rest.
    pub async fn run_batch(
        &self,
        mut batch: Batch,
        ticket: &Ticket,
        observer: &BatchObserver<'_>,
    ) -> Result<BatchOutcome, Failure> {
        let _counted = self.runs.token();
        let started = Instant::now();
        self.check_batch(&batch)?;
        self.pin_resumed_runs(&mut batch);
        let settings = &self.catalog.current().settings;
        let timeout = Duration::from_millis(settings.timeout_ms);
        let limits = Limits { wall: Some(timeout), idle: timeout };
        let mut steps = self.steps(settings, limits, None, ticket);
        let engine = self.clone();
        let (slots, batch) = steps.prepare(move |git| (engine.schedule(git, &batch), batch)).await;

        let secrets = &self.catalog.current().secrets;
        let names: Vec<_> =
            batch.tasks.iter().map(|it| (it.label(secrets), it.excerpt(secrets))).collect();
        let outcomes = self.dispatch(batch, slots, &ticket.cancel, observer).await;
        let items = outcomes.into_iter().zip(names).map(
            |((task_id, outcome), (task_label, task_excerpt))| BatchItem {
                task_id,
                task_label,
                task_excerpt,
                outcome,
            },
        );
        Ok(BatchOutcome::new(items.collect(), millis(started.elapsed())))
    }

    fn check_batch(&self, batch: &Batch) -> Result<(), Failure> {
        let catalog = self.catalog.current();
        catalog.check_settings()?;
        match (batch.tasks.len(), catalog.settings.limits.parallel_tasks) {
            (0, _) => Err(Failure::new(ErrorCode::InvalidArgs, "there are no tasks")
                .with_hint("list them under `tasks`, each with a `task`")),
            (count, limit) if count > limit => {
                let message =
                    format!("{count} tasks are more than `limits.parallel_tasks` ({limit})");
                Err(Failure::new(ErrorCode::InputTooLarge, message)
                    .with_hint("split the batch, or raise the limit in relay.toml"))
            }
            _ => Ok(()),
        }
    }

    /// Once tasks have begun, `last` would be one of them.
    fn pin_resumed_runs(&self, batch: &mut Batch) {
        let requests = batch.tasks.iter_mut().flat_map(|task| &mut task.request);
        for name in requests.flat_map(|request| &mut request.resume) {
            // A name that finds nothing is refused when its task's turn comes.
            if let Ok(run) = self.store.find_to_resume(name) {
                *name = run.summary.id;
            }
        }
    }

    async fn dispatch(
        &self,
        Batch { tasks, options }: Batch,
        slots: Vec<Slot>,
        cancel: &Control,
        observer: &BatchObserver<'_>,
    ) -> BTreeMap<usize, Outcome> {
        let mut results = Results { observer, outcomes: BTreeMap::new() };
        let mut waiting: Vec<_> = tasks.into_iter().zip(slots).enumerate().collect();
        let mut running = FuturesUnordered::new();
        let (mut held, mut cancels) = (BTreeMap::new(), FuturesUnordered::new());
        loop {
            while running.len() < options.concurrency()
                && !cancel.is_cancelled()
                && options.failure_limit().is_none_or(|limit| results.failures() < limit)
                && let Some(next) = waiting.iter().position(|(_, (_, slot))| results.free(slot))
            {
                let (index, (task, slot)) = waiting.remove(next);
                let ticket = Ticket::under(cancel);
                match task.request {
                    Ok(request) => running.push(async move {
                        observer(index, BatchEvent::Began { run_id: &ticket.id });
                        let observer = |event| observer(index, BatchEvent::Run(event));
                        (index, self.work(request, slot.isolation, &ticket, &observer).await)
                    }),
                    Err(failure) => results.add(index, self.refuse(failure)),
                }
            }
            let ended = tokio::select! {
                ended = running.next() => ended,
                Some(index) = cancels.next() => {
                    if let Some(worked) = held.remove(&index) {
                        results.add(index, self.conclude(worked).await);
                    }
                    continue;
                }
            };
            let Some((index, worked)) = ended else { break };
            // Applied now, its changes would be in the copies of only the tasks that start later.
            if worked.delivery.is_some() && options.concurrency() > 1 {
                observer(index, BatchEvent::Held);
                cancels.extend(worked.cancel_requested().map(|asked| asked.map(move |()| index)));
                held.insert(index, worked);
            } else {
                results.add(index, self.conclude(worked).await);
            }
        }
        for (index, worked) in held {
            results.add(index, self.conclude(worked).await);
        }
        for (index, _) in waiting {
            results.add(index, Outcome::new(self.ticket().id, Status::Skipped));
        }
        results.outcomes
    }
}

struct Results<'a> {
    observer: &'a BatchObserver<'a>,
    outcomes: BTreeMap<usize, Outcome>,
}

impl Results<'_> {
    fn add(&mut self, index: usize, outcome: Outcome) {
        (self.observer)(index, BatchEvent::Ended(&outcome));
        self.outcomes.insert(index, outcome);
    }

    fn failures(&self) -> usize {
        self.outcomes.values().filter(|outcome| outcome.status != Status::Success).count()
    }

    /// Whether every task that this one waits for has ended.
    fn free(&self, slot: &Slot) -> bool {
        slot.after.iter().all(|earlier| self.outcomes.contains_key(earlier))
    }
}
