//! One run, from its first target to its applied changes.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use jiff::Timestamp;
use tokio::time::sleep;

use super::admission::Permit;
use super::attempt::{self, Attempted};
use super::checks::{Round, Rounds};
use super::conclusion::{Answer, Conclusion};
use super::fallback::{After, Fallback};
use super::isolation::{Delivered, Isolated};
use super::landing::Destination;
use super::measure::Watch;
use super::planner::{PlannedTarget, Planner};
use super::recovery::recover_with;
use super::steps::Steps;
use super::worker::{self, Dispatch};
use super::{Site, blocking};
use crate::catalog::Placement;
use crate::launcher::Launcher;
use crate::run::{ErrorCode, Event, Failure, Isolation, Tally};
use crate::workspace::Workdir;

pub struct Driver<'r> {
    site: &'r Site<'r>,
    planner: Planner,
    steps: Steps,
    /// The run's place among those under way on a provider. It lasts until the run's copy is saved.
    permit: Option<(String, Permit)>,
    /// Opened only for a program or a check, and only once the run has left the queue.
    workdir: Option<Workdir>,
    isolated: Option<Isolated>,
    watch: Watch,
    tally: Tally,
}

/// Why a target was not started.
enum NotStarted {
    /// Another target may do better.
    Skip(Failure),
    Stop(Failure),
}

/// What the agent is told in another turn.
enum Next {
    /// Those that the run was sent, which come before any check.
    Messages(String),
    /// Why its work did not pass.
    Feedback(String),
}

impl<'r> Driver<'r> {
    pub fn new(site: &'r Site<'r>, planner: Planner) -> Self {
        let steps = site.steps(planner.spec.limits, Some(planner.spec.tools()));
        let (permit, workdir, isolated, watch, tally) = Default::default();
        Self { site, planner, steps, permit, workdir, isolated, watch, tally }
    }

    pub async fn drive(mut self, destination: Destination) -> Conclusion {
        let placement = self.site.catalog.placement(&self.planner.spec.request);
        let mut conclusion = match placement.map(Placement::worker) {
            Ok(None) => self.work_here().await,
            Ok(Some(launcher)) => Box::pin(self.work_on(launcher)).await.into(),
            Err(failure) => Answer::refused(&self.planner.spec, failure).into(),
        };
        self.site.run.mailbox.close();
        let Conclusion { answer, warnings, .. } = &mut conclusion;
        warnings.splice(..0, self.isolated.iter().flat_map(Isolated::warnings));
        warnings.extend(self.steps.warnings());
        if let Some(mut isolated) = self.isolated.take() {
            if !answer.changes.hidden.is_empty() {
                isolated.doubt_check();
            }
            conclusion.delivered =
                self.deliver(isolated, answer.failure.is_none(), destination).await;
        }
        conclusion
    }

    async fn work_here(&mut self) -> Conclusion {
        let (mut fallback, mut rounds) =
            (Fallback::new(&self.planner).await, Rounds::new(&self.planner.spec));
        let last = self.work(&mut fallback, &mut rounds).await;
        std::mem::take(&mut self.watch).close().await;
        let answer = match last {
            Ok(attempted) => Answer::of(attempted, self.tally, &self.planner),
            Err(failure) => Answer::refused(&self.planner.spec, failure),
        };
        // Several turns may have warned of the same thing.
        let earlier = IndexSet::<_>::from_iter(fallback.warnings).into_iter();
        let earlier = earlier.filter(|warning| !answer.meta.warnings.contains(warning));
        let mut warnings: Vec<_> = earlier.chain(rounds.warnings).collect();
        warnings.extend(self.sharing_warning(&answer).await);
        Conclusion {
            answer,
            attempts: fallback.attempts,
            delivered: Delivered::default(),
            warnings,
        }
    }

    /// The worker has a driver of its own, which tries the targets and does the rounds.
    async fn work_on(&mut self, launcher: Arc<Launcher>) -> Answer {
        match self.get_ready_to_send(launcher).await {
            Ok(dispatch) => worker::run(self.site, dispatch, &self.planner, &mut self.steps).await,
            Err(failure) => Answer::refused(&self.planner.spec, failure),
        }
    }

    async fn get_ready_to_send(&mut self, launcher: Arc<Launcher>) -> Result<Dispatch, Failure> {
        let spec = Arc::clone(&self.planner.spec);
        let _ = self.site.run.record.synced().await;
        let dispatch = Dispatch::for_run(&self.planner, launcher).await?;
        self.admit(spec.targets.list.first().map_or("", |target| &target.provider)).await?;
        self.site.run.account.allows_more()?;
        if spec.copy.is_some() {
            self.enter_workdir().await?;
        }
        Ok(dispatch)
    }

    /// Does round after round, and gives the last attempt that started.
    async fn work(
        &mut self,
        fallback: &mut Fallback,
        rounds: &mut Rounds,
    ) -> Result<Attempted, Failure> {
        let mut last = None;
        loop {
            let mut attempted = self.try_targets(fallback, last).await?;
            let (prompt, files) = match self.what_follows(&mut attempted, rounds).await {
                None => return Ok(attempted),
                Some(Next::Feedback(feedback)) => (feedback, None),
                Some(Next::Messages(messages)) => {
                    fallback.warnings.append(&mut attempted.decoded.warnings);
                    let files = attempt::digest(&attempted.changes, self.workdir.as_ref()).await;
                    (messages, Some(files))
                }
            };
            let Planner { spec, dialogue, .. } = &mut self.planner;
            dialogue.files_at_message = files;
            if attempted.was_interrupted && !attempted.has_read_prompt() {
                dialogue.add_to_prompt(prompt);
            } else {
                dialogue.follow_up(spec, &attempted, prompt);
            }
            fallback.stay_on(&attempted.planned.target);
            last = Some(attempted);
        }
    }

    async fn what_follows(
        &mut self,
        attempted: &mut Attempted,
        rounds: &mut Rounds,
    ) -> Option<Next> {
        let mailbox = &self.site.run.mailbox;
        if attempted.decoded.failure.is_some() && !attempted.was_interrupted {
            return None;
        } else if let Some(messages) = mailbox.collect() {
            return Some(Next::Messages(messages));
        }
        let round = Round {
            site: self.site,
            attempted,
            workdir: self.workdir.as_ref(),
            copy: self.planner.copy.as_ref(),
            steps: &mut self.steps,
        };
        match rounds.examine(round).await {
            Some(feedback) => Some(Next::Feedback(feedback)),
            None if self.site.run.control.is_cancelled() || self.steps.time_left().is_zero() => {
                None
            }
            None => mailbox.collect_or_close().map(Next::Messages),
        }
    }

    /// Gives the last attempt that started, in this round or in the `last`.
    async fn try_targets(
        &mut self,
        fallback: &mut Fallback,
        mut last: Option<Attempted>,
    ) -> Result<Attempted, Failure> {
        let stop = loop {
            let Some(planned) = fallback.next(&self.planner).await else {
                break fallback.is_staying().then(|| fallback.refusal());
            };
            let target = planned.target.clone();
            let provider = Arc::clone(&planned.provider);
            let tried = self.try_target(planned).await;
            if let Some(messages) = self.site.run.mailbox.take_joined() {
                self.planner.dialogue.add_to_prompt(messages);
            }
            match tried {
                Err(NotStarted::Stop(failure))
                    if self.planner.is_added_sandbox_fault(&provider, &failure) =>
                {
                    self.planner.lacks_sandbox =
                        fallback.without_sandbox(target, &provider, failure);
                }
                Err(NotStarted::Stop(failure)) => break Some(failure),
                Err(NotStarted::Skip(failure)) => fallback.skip(&target, failure),
                Ok(attempted) if attempted.was_silent_with_open_stdin() => {
                    fallback.warnings.push(format!(
                        "{} was silent while its stdin stayed open, so it was started again without `cli.steer`",
                        provider.id
                    ));
                    self.planner.unsteerable.push(provider.id.clone());
                    fallback.repeat(target);
                }
                Ok(attempted) if self.goes_without_functions(&attempted, fallback) => {
                    fallback.warnings.push(format!(
                        "{target} refused the client's tools, so it was asked again without them"
                    ));
                    self.planner.dialogue.withholds_functions = true;
                    fallback.repeat(target);
                }
                Ok(attempted) if self.starts_over_after(&attempted) => fallback.repeat(target),
                Ok(attempted) => {
                    let attempted = last.insert(attempted);
                    let Attempted { decoded, tokens, .. } = &*attempted;
                    self.tally.add(decoded.usage, *tokens, decoded.failure.is_none());
                    let time_left = self.steps.time_left();
                    let after = fallback.after(&self.planner, attempted, time_left).await;
                    if let After::Stop = after {
                        break None;
                    } else if !attempted.left_no_trace() {
                        self.planner.dialogue.take_over(&self.planner.spec, attempted);
                    }
                    if let After::Wait(time) = after
                        && let Err(failure) = self.wait(time).await
                    {
                        break Some(failure);
                    }
                }
            }
        };
        let Some(mut last) = last else { return Err(stop.unwrap_or_else(|| fallback.refusal())) };
        if stop.is_some() {
            (last.decoded.failure, last.was_interrupted) = (stop, false);
        }
        Ok(last)
    }

    async fn try_target(&mut self, mut planned: PlannedTarget) -> Result<Attempted, NotStarted> {
        let skip = |failure: Failure| match failure.code {
            ErrorCode::Cancelled | ErrorCode::Timeout | ErrorCode::SandboxUnavailable => {
                NotStarted::Stop(failure)
            }
            _ => NotStarted::Skip(failure),
        };
        self.admit(&planned.provider.id).await.map_err(skip)?;
        self.site.run.account.allows_more().map_err(NotStarted::Stop)?;
        let is_program = planned.provider.capabilities().starts_program;
        let mut is_stale = false;
        if self.workdir.is_none() && (is_program || self.planner.spec.request.check.is_some()) {
            self.enter_workdir().await.map_err(NotStarted::Stop)?;
            is_stale = self.isolated.is_some();
        }
        let run = self.site.run;
        let (turn, messages) = run.mailbox.open_turn(&run.control);
        if let Some(messages) = messages {
            self.planner.dialogue.add_to_prompt(messages);
            is_stale = true;
        }
        if is_stale {
            planned = self.planner.plan(&planned.target).await.map_err(skip)?;
        }
        self.planner.probe(&planned, &self.site.run.control).await.map_err(skip)?;
        self.planner.confine(&mut planned).await.map_err(skip)?;
        let workdir = self.workdir.as_ref().filter(|_| is_program);
        let (watch, steps) = (&mut self.watch, &mut self.steps);
        attempt::run(planned, workdir, run, turn, &self.planner, watch, steps).await.map_err(skip)
    }

    async fn admit(&mut self, provider: &str) -> Result<(), Failure> {
        // A later round keeps the run's place.
        self.permit.take_if(|(of, _)| of != provider);
        if self.permit.is_some() {
            return Ok(());
        }
        let run = self.site.run;
        let accept = || _ = run.accepted.set(());
        let on_queued = || {
            run.emit(Event::Queued { provider: provider.to_owned() });
            accept();
        };
        let admit = self.site.engine.0.admission.admit(provider, on_queued);
        let cancelled =
            Failure::new(ErrorCode::Cancelled, "the run was cancelled before it started");
        let permit = run.control.unless_cancelled(admit).await.ok_or(cancelled)??;
        self.permit = Some((provider.to_owned(), permit));
        accept();
        Ok(())
    }

    /// Sleeps until a limit resets, and leaves the run's place to others meanwhile.
    async fn wait(&mut self, time: Duration) -> Result<(), Failure> {
        self.permit = None;
        let until = Timestamp::now().checked_add(time).unwrap_or(Timestamp::MAX);
        self.site.run.emit(Event::Waiting { until });
        self.steps.spend(time);
        let slept = self.site.run.control.unless_cancelled(sleep(time)).await;
        slept
            .ok_or_else(|| Failure::new(ErrorCode::Cancelled, "the run was cancelled as it waited"))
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
            recover_with(self.site.engine.history(), &self.site.run.secrets, &self.steps).await;
        }
        let mut workdir = workdir?;
        self.steps.set_sandbox(self.planner.sandbox()?);
        if let Some(lineage) = &self.planner.spec.copy {
            // Whoever recovers a copy looks for its run.
            let _ = self.site.run.record.synced().await;
            let isolated =
                Isolated::create(&self.planner, workdir, lineage, &mut self.steps).await?;
            let known_as = self.planner.spec.known_as.as_deref();
            workdir = self.planner.copy.insert(isolated.paths(known_as)).workdir.clone();
            self.isolated = Some(isolated);
        }
        self.workdir = Some(workdir);
        Ok(())
    }

    /// An agent sends its tools with every request, also to a model that can only chat.
    fn goes_without_functions(&self, attempted: &Attempted, fallback: &Fallback) -> bool {
        let spec = &self.planner.spec;
        attempted.refused_functions()
            && !spec.calling.choice.demands_a_call()
            && !fallback.has_next(spec)
    }

    /// CLIs delete old sessions, and may not have saved one that was interrupted. Nothing is lost by
    /// that where relay has the whole chat.
    fn starts_over_after(&mut self, attempted: &Attempted) -> bool {
        let Planner { spec, dialogue, .. } = &mut self.planner;
        let follows_message = dialogue.files_at_message.is_some();
        let can_start_over = match &spec.continuation {
            // After a message, the run's changes are those of its earlier turns.
            Some(it) => it.can_start_over && (follows_message || attempted.changes.list.is_empty()),
            None => follows_message,
        };
        let starts_over = can_start_over
            && dialogue.session_with(&attempted.planned.provider).is_some()
            && attempted.found_no_session();
        if starts_over {
            dialogue.session = None;
            self.site.run.record.start_over();
            let message = "the backend could not resume its session, and gets the whole chat";
            self.site.run.emit(Event::Warning { message: message.to_owned() });
        }
        starts_over
    }

    async fn sharing_warning(&self, answer: &Answer) -> Option<String> {
        let workdir = self.workdir.as_ref().filter(|_| !answer.changes.list.is_empty())?;
        let others = self.site.run.record.others_writing_in(workdir.root().to_owned()).await;
        (!others.is_empty()).then(|| {
            let others = others.join(", ");
            format!(
                "another run shared this tree ({others}), so files_changed may hold its changes too"
            )
        })
    }

    /// Turns the copy into a patch, and sends that on if the run asks for it.
    async fn deliver(
        mut self,
        isolated: Isolated,
        has_succeeded: bool,
        to: Destination,
    ) -> Delivered {
        let is_wanted = self.planner.spec.request.isolation == Some(Isolation::Worktree)
            || matches!(to, Destination::Race(_));
        let (saved, pending) = isolated.save(&mut self.steps, has_succeeded && is_wanted).await;
        self.permit = None;
        match pending {
            Some(pending) => saved.after(pending.land(to, self.site, &mut self.steps).await),
            None => saved,
        }
    }
}
