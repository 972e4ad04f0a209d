//! One run, from its first target to its applied changes.

use std::time::Duration;

use tokio::time::Instant;

use super::admission::Permit;
use super::attempt::{self, Attempted};
use super::blocking;
use super::conclusion::{Answer, Conclusion};
use super::fallback::Fallback;
use super::isolation::{Delivered, Isolated};
use super::live::LiveRun;
use super::planner::{PlannedTarget, Planner};
use super::recovery::recover_with;
use super::steps::Steps;
use crate::run::{Attempt, ErrorCode, Event, Failure, Isolation};
use crate::workspace::Workdir;

/// When the changes of a run that worked in a copy are applied.
#[derive(Clone, Copy, PartialEq)]
pub enum ApplyWhen {
    AtOnce,
    /// Applied earlier, they would be in the copies of only the tasks that start later.
    AfterBatch,
}

pub struct Driver<'r> {
    run: &'r LiveRun,
    planner: Planner,
    steps: Steps,
    /// The run's place among those under way. It lasts until the run's copy is saved.
    permit: Option<Permit>,
    /// Opened only for a program, and only once the run has left the queue.
    workdir: Option<Workdir>,
    isolated: Option<Isolated>,
}

/// Why a target was not started.
enum NotStarted {
    /// Another target may do better.
    Skip(Failure),
    Stop(Failure),
}

impl<'r> Driver<'r> {
    pub fn new(run: &'r LiveRun, planner: Planner) -> Self {
        let Planner { engine, catalog, spec, .. } = &planner;
        let steps = engine.steps(&catalog.settings, spec.limits, Some(spec.tools()), &run.control);
        Self { run, planner, steps, permit: None, workdir: None, isolated: None }
    }

    pub async fn drive(mut self, apply_when: ApplyWhen) -> Conclusion {
        let (last, attempts) = self.try_targets().await;
        let mut warnings = self.isolated.as_ref().map(Isolated::warnings).unwrap_or_default();
        let answer = match last {
            Ok(attempted) => Answer::of(attempted, &self.planner).await,
            Err(failure) => Answer::refused(&self.planner.spec, failure),
        };
        warnings.extend(self.sharing_warning(&answer).await);
        warnings.extend(self.steps.warnings());
        let (delivered, held) = match self.isolated.take() {
            Some(isolated) => self.deliver(isolated, answer.failure.is_none(), apply_when).await,
            None => Default::default(),
        };
        Conclusion { answer, attempts, delivered, warnings, held }
    }

    /// The last attempt that started, and the list of all.
    async fn try_targets(&mut self) -> (Result<Attempted, Failure>, Vec<Attempt>) {
        let mut fallback = Fallback::new(&self.planner).await;
        let mut last = None;
        while let Some(planned) = fallback.next(&self.planner).await {
            let target = planned.target.clone();
            match self.try_target(planned).await {
                Err(NotStarted::Stop(failure)) => return (Err(failure), fallback.attempts),
                Err(NotStarted::Skip(failure)) => fallback.skip(&target, failure),
                Ok(attempted) if self.starts_over_after(&attempted) => fallback.repeat(target),
                Ok(attempted) => {
                    if !fallback.goes_on_after(&self.planner, last.insert(attempted)).await {
                        break;
                    }
                }
            }
        }
        (last.ok_or_else(|| fallback.refusal()), fallback.attempts)
    }

    async fn try_target(&mut self, mut planned: PlannedTarget) -> Result<Attempted, NotStarted> {
        let skip = |failure: Failure| match failure.code {
            ErrorCode::Cancelled | ErrorCode::Timeout => NotStarted::Stop(failure),
            _ => NotStarted::Skip(failure),
        };
        self.admit(&planned.provider.id).await.map_err(skip)?;
        if self.workdir.is_none() && planned.provider.capabilities().starts_program {
            self.enter_workdir().await.map_err(NotStarted::Stop)?;
            if self.isolated.is_some() {
                planned = self.planner.plan(&planned.target).await.map_err(skip)?;
            }
        }
        let workdir =
            self.workdir.as_ref().filter(|_| planned.provider.capabilities().starts_program);
        attempt::run(planned, workdir, self.run, &self.planner, &mut self.steps).await.map_err(skip)
    }

    async fn admit(&mut self, provider: &str) -> Result<(), Failure> {
        self.permit = None;
        let accept = || _ = self.run.accepted.set(());
        let on_queued = || {
            self.run.emit(Event::Queued { provider: provider.to_owned() });
            accept();
        };
        let admit = self.planner.engine.0.admission.admit(provider, on_queued);
        let cancelled =
            Failure::new(ErrorCode::Cancelled, "the run was cancelled before it started");
        self.permit = Some(self.run.control.unless_cancelled(admit).await.ok_or(cancelled)??);
        accept();
        Ok(())
    }

    /// Finishes what a killed relay left, and makes the run's copy if it is to have one.
    async fn enter_workdir(&mut self) -> Result<(), Failure> {
        let Planner { engine, catalog, spec, .. } = self.planner.clone();
        let (workdir, needs_recovery) = blocking(move || {
            let workdir = Workdir::open(&spec.folder, engine.allowed_roots(&catalog));
            (workdir, spec.targets.edit_files && engine.may_need_recovery())
        })
        .await;
        if needs_recovery {
            recover_with(self.planner.engine.history(), &self.run.secrets, &self.steps).await;
        }
        let mut workdir = workdir?;
        if let Some(lineage) = &self.planner.spec.copy {
            let isolated =
                Isolated::create(&self.planner, workdir, lineage, &mut self.steps).await?;
            workdir = self.planner.copy.insert(isolated.paths()).workdir.clone();
            self.isolated = Some(isolated);
        }
        self.workdir = Some(workdir);
        Ok(())
    }

    /// CLIs delete old sessions. A caller that sent the whole chat loses nothing by that.
    fn starts_over_after(&mut self, attempted: &Attempted) -> bool {
        let Planner { spec, .. } = &self.planner;
        let starts_over = spec.continuation.as_ref().is_some_and(|it| it.can_start_over)
            && self.planner.session_with(&attempted.planned.provider).is_some()
            && attempted.found_no_session();
        if starts_over {
            self.planner.session = None;
            self.run.record.start_over();
            let message = "the backend could not resume its session, and gets the whole chat";
            self.run.emit(Event::Warning { message: message.to_owned() });
        }
        starts_over
    }

    async fn sharing_warning(&self, answer: &Answer) -> Option<String> {
        let workdir = self.workdir.as_ref().filter(|_| !answer.changes.list.is_empty())?;
        let others = self.run.record.others_writing_in(workdir.root().to_owned()).await;
        (!others.is_empty()).then(|| {
            let others = others.join(", ");
            format!(
                "another run shared this tree ({others}), so files_changed may hold its changes too"
            )
        })
    }

    /// Turns the copy into a patch, and applies that if the run asks for it. Also says how long the
    /// patch waited for its turn.
    async fn deliver(
        mut self,
        isolated: Isolated,
        has_succeeded: bool,
        apply_when: ApplyWhen,
    ) -> (Delivered, Duration) {
        let applies =
            has_succeeded && self.planner.spec.request.isolation == Some(Isolation::Worktree);
        let (saved, pending) = isolated.save(&mut self.steps, applies).await;
        self.permit = None;
        let Some(pending) = pending else { return (saved, Duration::ZERO) };

        let since = Instant::now();
        if apply_when == ApplyWhen::AfterBatch {
            self.run.hold().await;
        }
        let held = since.elapsed();
        let applied = if self.run.is_cancelled().await {
            let message = "the run was cancelled before its changes were applied";
            let hint = format!("`relay runs apply {:.8}` applies them", self.run.id);
            Err(Failure::new(ErrorCode::Cancelled, message).with_hint(hint))
        } else {
            pending.apply(self.run, &mut self.steps).await
        };
        match applied {
            Ok(()) => (Delivered { patch: None, ..saved }, held),
            Err(failure) => (Delivered { failure: Some(failure), ..saved }, held),
        }
    }
}
