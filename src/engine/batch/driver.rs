//! Does what the schedule says, until it says no more.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::board::Board;
use super::placement::Placement;
use super::spec::BatchSpec;
use super::task::Done;
use crate::engine::Site;
use crate::engine::checks::CheckCommand;
use crate::engine::live::{LiveRun, new_id};
use crate::engine::merge::Inherited;
use crate::engine::stack::Stack;
use crate::engine::steps::Steps;
use crate::flow::{Action, Answers, Edges, Expansion, Schedule, Skip};
use crate::run::text::sha256_hex;
use crate::run::{BatchItem, BatchTask, ErrorCode, Event, Failure, Isolation, Outcome, Status};
use crate::transport::Limits;

pub struct BatchDriver<'r> {
    pub site: &'r Site<'r>,
    pub spec: BatchSpec,
    pub board: &'r Board,
    pub inherited: Inherited,
    /// Only a flow with edges has one.
    pub stack: Option<Arc<Stack>>,
    /// The first reason why not all that was to run did.
    pub failure: Option<Failure>,
    /// Whether a task was left out for any other reason than its own `when` or `each`.
    pub has_skipped: bool,
    pub steps: Vec<StepState>,
}

#[derive(Clone, Default)]
pub struct StepState {
    pub isolation: Option<Isolation>,
    tasks: Vec<BatchTask>,
    /// The outcomes of the tasks that have ended, by their index in `tasks`.
    outcomes: BTreeMap<usize, Arc<Outcome>>,
    /// A digest of the ids of its runs. A step that was passed over has that of its needs.
    pub digest: String,
    /// The checks that its changes have passed.
    pub checks: Vec<CheckCommand>,
    /// The flow's own check, as it is run for this step.
    pub flows_check: Option<CheckCommand>,
}

impl<'r> BatchDriver<'r> {
    pub fn new(site: &'r Site<'r>, spec: BatchSpec, board: &'r Board) -> Self {
        let (count, stack) =
            (spec.flow.steps.len(), Stack::new(site.engine.history(), &site.run.id));
        if let Some(earlier) = &spec.earlier {
            site.run.account.revise(Default::default(), earlier.usage);
        }
        Self {
            site,
            board,
            inherited: spec.inherited(),
            stack: spec.flow.has_edges().then(|| Arc::new(stack)),
            failure: None,
            has_skipped: false,
            steps: vec![StepState::default(); count],
            spec,
        }
    }

    /// Returns when no task is left that may start, and those that did have ended or are held.
    pub async fn dispatch(&mut self) {
        let (flow, mut answers) =
            (Arc::clone(&self.spec.flow), Answers::new(self.spec.inputs.clone()));
        let edges = self.edges(&answers).await;
        let mut schedule = Schedule::new(&self.spec.options, edges);
        let mut working = FuturesUnordered::new();
        self.failure = self.check_is_only_resume().await.err();
        loop {
            if self.site.run.control.is_cancelled() || self.failure.is_some() {
                schedule.stop();
            }
            match schedule.next() {
                Some(Action::Expand(step)) => {
                    self.steps[step].tasks = self.expand(step, &answers);
                    self.steps[step].digest = self.digest_of_needs(step);
                    schedule.expanded(step, self.steps[step].tasks.len());
                }
                Some(Action::Start { step, task }) => {
                    let request = self.steps[step].tasks[task].request.clone();
                    match self.start(step, self.item(step, task), request).await {
                        Some(run) => working.push(run.map(move |done| (step, task, done))),
                        None => {
                            self.skip(self.item(step, task), Skip::Stopped);
                            schedule.stop();
                            schedule.end(step, task, false);
                        }
                    }
                }
                Some(Action::Skip { step, why }) => self.skip(self.board.item_of_step(step), why),
                Some(Action::SkipTask { step, task }) => {
                    self.skip(self.item(step, task), Skip::Stopped)
                }
                None => {
                    let Some((step, task, done)) = working.next().await else { return };
                    if schedule.end(step, task, self.take_in(step, task, done).await) {
                        let outcomes = Vec::from_iter(self.steps[step].outcomes.values().cloned());
                        self.steps[step].digest = digest(outcomes.iter().map(|it| &it.run_id));
                        answers.add(&flow.steps[step], &outcomes);
                    }
                }
            }
        }
    }

    /// Of two that resume one flow at once, the first to be on record goes on.
    async fn check_is_only_resume(&self) -> Result<(), Failure> {
        let Some(resumed) = self.spec.earlier.as_ref().and_then(|it| it.ids.first().cloned())
        else {
            return Ok(());
        };
        let _ = self.site.run.record.synced().await;
        let first =
            self.site.engine.off_runtime(move |engine| engine.history().successor(&resumed));
        match first.await?.map(|flow| flow.summary.id) {
            Some(id) if id != self.site.run.id => Err(Failure::new(
                ErrorCode::Conflict,
                format!("{id:.8} is resuming the flow already"),
            )),
            _ => Ok(()),
        }
    }

    pub fn digest_of_needs(&self, step: usize) -> String {
        digest(self.spec.flow.steps[step].needs.iter().map(|need| &self.steps[*need].digest))
    }

    fn item(&self, step: usize, task: usize) -> BatchItem {
        self.board.item_of_task(step, task, &self.steps[step].tasks[task], &self.site.run.secrets)
    }

    async fn edges(&mut self, answers: &Answers) -> Vec<Edges> {
        let flow = Arc::clone(&self.spec.flow);
        let placements = match self.stack {
            Some(_) => flow.steps.iter().map(|_| Placement::default()).collect(),
            None => self.place(answers).await,
        };
        self.steps.iter_mut().zip(&placements).for_each(|(step, it)| step.isolation = it.isolation);
        let steps = flow.steps.iter().zip(placements);
        steps.map(|(step, it)| Edges { needs: step.needs.clone(), after: it.after }).collect()
    }

    /// Without edges, each step is one task at most, and is known from the start.
    async fn place(&self, answers: &Answers) -> Vec<Placement> {
        let (engine, catalog) = (self.site.engine.clone(), Arc::clone(self.site.catalog));
        let request = |step| {
            let Expansion::Tasks(mut tasks) = self.spec.flow.expand(step, answers) else {
                return None;
            };
            let mut request = tasks.pop()?.request.ok()?;
            self.spec.give_model(&mut request);
            Some(self.spec.settle(request, &catalog))
        };
        let requests: Vec<_> = (0..self.spec.flow.steps.len()).map(request).collect();
        let (options, inherited) = (self.spec.options.clone(), self.inherited.clone());
        self.git_steps()
            .prepare(move |git| engine.place(git, &catalog, &options, &inherited, requests))
            .await
    }

    fn expand(&self, step: usize, answers: &Answers) -> Vec<BatchTask> {
        let (item, secrets) = (self.board.item_of_step(step), &self.site.run.secrets);
        match self.spec.flow.expand(step, answers) {
            Expansion::Tasks(tasks) => {
                for (place, task) in tasks.iter().enumerate() {
                    let own = self.board.item_of_task(step, place, task, secrets);
                    if own != item {
                        self.board.put(own.clone(), None);
                        self.site.run.record.item(own);
                    }
                }
                tasks
            }
            Expansion::Skipped(reason) => {
                self.show_skipped(item, &reason);
                Vec::new()
            }
        }
    }

    /// Returns whether the task succeeded. One that waits to apply its changes counts as a success.
    async fn take_in(&mut self, step: usize, task: usize, Done { item, check }: Done) -> bool {
        let (state, status) = (&mut self.steps[step], item.outcome.status);
        state.outcomes.insert(task, Arc::clone(&item.outcome));
        // A check from before the first change says nothing of the changes.
        if let Some(stack) = &self.stack
            && !stack.is_empty().await
        {
            state.checks.extend(check);
        }
        if status != Status::Running {
            self.show(item, None);
        }
        matches!(status, Status::Success | Status::Running)
    }

    fn skip(&mut self, item: BatchItem, why: Skip) {
        self.has_skipped = true;
        let reason = match (why, &self.failure) {
            (Skip::NeedFailed(need), _) => {
                let need = self.spec.flow.steps[need].id.as_deref().unwrap_or_default();
                format!("it needs `{need}`, which did not succeed")
            }
            (Skip::Stopped, Some(failure)) => failure.message.clone(),
            _ if self.site.run.control.is_cancelled() => {
                "it was cancelled before its turn".to_owned()
            }
            _ => "too many tasks had failed".to_owned(),
        };
        self.show_skipped(item, &reason);
    }

    pub fn show_skipped(&self, item: BatchItem, reason: &str) {
        let skip_reason = Some(self.site.run.secrets.mask(reason).into_owned());
        let outcome = Arc::new(Outcome::new(new_id(), Status::Skipped));
        self.show(BatchItem { skip_reason, outcome, ..item }, None);
    }

    /// Puts a task's new state on the board, in the history and in the journal.
    pub fn show(&self, item: BatchItem, run: Option<Arc<LiveRun>>) {
        let reused = item.reused.then(|| "done before the flow was resumed".to_owned());
        let note = item.skip_reason.clone().or(reused);
        self.site.run.record.item(item.clone());
        self.site.run.emit(Event::part(item.name(), &item.outcome, note));
        self.board.put(item, run);
    }

    /// For git's work on the batch as a whole.
    pub fn git_steps(&self) -> Steps {
        let timeout = Duration::from_millis(self.site.catalog.settings.timeout_ms);
        self.site.steps(Limits { wall: Some(timeout), idle: timeout }, None)
    }

    /// The checks get as much time again as their tasks had.
    pub fn git_steps_for(&self, checks: &[CheckCommand]) -> Steps {
        let Some(idle) = checks.iter().map(|check| check.limits.idle).max() else {
            return self.git_steps();
        };
        let walls = checks.iter().filter_map(|check| check.limits.wall);
        self.site.steps(Limits { wall: walls.reduce(Duration::saturating_add), idle }, None)
    }
}

fn digest<'t>(parts: impl Iterator<Item = &'t String>) -> String {
    sha256_hex(String::from_iter(parts.map(String::as_str)).as_bytes())
}
