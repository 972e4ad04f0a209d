//! One run, from its request to its recorded outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::transport::Control;
use uuid::Uuid;

use super::Engine;
use super::attempt::{Finished, Prepared};
use super::isolation::Delivery;
use super::job::Job;
use super::steps::Steps;
use crate::catalog::Catalog;
use crate::role::Role;
use crate::run::{ErrorCode, Event, Failure, Isolation, Outcome, Request, Status, millis};
use crate::store::{NewRun, RunRecord};

/// Hears of a run's events. It must not block.
pub type Observer<'a> = dyn Fn(Event) + Send + Sync + 'a;

/// The name of a run that may not have begun yet, and the way to stop it.
#[derive(Clone)]
pub struct Ticket {
    pub id: String,
    pub cancel: Control,
    issued: Instant,
}

impl Ticket {
    /// One that is cancelled when `parent` is.
    pub(super) fn under(parent: &Control) -> Self {
        Self { id: Uuid::new_v4().to_string(), cancel: parent.child(), issued: Instant::now() }
    }
}

pub(super) struct Run<'a> {
    pub engine: &'a Engine,
    pub job: &'a Job,
    pub ticket: &'a Ticket,
    pub observer: &'a Observer<'a>,
    /// Absent when history is off.
    pub record: Option<&'a mut RunRecord>,
    pub steps: &'a mut Steps,
}

/// A run whose backend has ended.
pub(super) struct Worked {
    outcome: Outcome,
    /// Changes that are still to be applied.
    pub delivery: Option<Delivery>,
    record: Option<RunRecord>,
    role: Option<Arc<Role>>,
    catalog: Arc<Catalog>,
    cancel: Control,
    took: Duration,
}

impl Worked {
    pub fn cancel_requested(&self) -> Option<impl Future<Output = ()> + use<>> {
        self.record.as_ref().map(RunRecord::cancel_requested)
    }
}

impl Engine {
    pub fn ticket(&self) -> Ticket {
        Ticket::under(&self.stopping)
    }

    /// The outcome of a request that never became a run.
    pub fn refuse(&self, failure: Failure) -> Outcome {
        let mut outcome = Outcome::refused(self.ticket().id, failure);
        outcome.hide(&self.catalog.current().secrets);
        outcome
    }

    /// Runs a request to its end. Whatever goes wrong is in the outcome.
    pub async fn run(&self, request: Request, ticket: &Ticket, observer: &Observer<'_>) -> Outcome {
        let _counted = self.runs.token();
        let worked = self.work(request, None, ticket, observer).await;
        self.conclude(worked).await
    }

    /// All of a run but its last step. `isolation` is for a request that is given none of its own.
    pub(super) async fn work(
        &self,
        request: Request,
        isolation: Option<Isolation>,
        ticket: &Ticket,
        observer: &Observer<'_>,
    ) -> Worked {
        let started = Instant::now();
        let catalog = self.catalog.current();
        let mut role = request.role.as_deref().and_then(|name| catalog.role(name).ok()).cloned();
        let mut outcome = Outcome::new(&ticket.id, Status::Success);
        let (mut record, mut delivery) = (None, None);
        let observer = &|mut event: Event| {
            event.hide(&catalog.secrets);
            observer(event);
        };

        let attempts = async {
            let mut job = self.accept(catalog.clone(), request, ticket.issued)?;
            // A resumed run may have inherited one.
            role.clone_from(&job.role);
            if job.resumed.is_none() {
                job.request.isolation = job.request.isolation.or(isolation);
            }
            record = catalog.settings.history.enabled.then(|| self.begin_record(&job, &ticket.id));
            let asked_to_cancel = record.as_ref().map(RunRecord::cancel_requested);
            let carry_out = self.carry_out(job, ticket, observer, record.as_mut(), &mut outcome);
            delivery = obeying(asked_to_cancel, &ticket.cancel, carry_out).await?;
            Ok(())
        };
        if let Err(failure) = attempts.await {
            outcome.fail(failure);
        }
        let cancel = ticket.cancel.clone();
        Worked { outcome, delivery, record, role, catalog, cancel, took: started.elapsed() }
    }

    /// Tries the job's targets, in a copy if it needs one. An error means that none was tried.
    async fn carry_out(
        &self,
        mut job: Job,
        ticket: &Ticket,
        observer: &Observer<'_>,
        record: Option<&mut RunRecord>,
        outcome: &mut Outcome,
    ) -> Result<Option<Delivery>, Failure> {
        let mut steps = self.steps(&job.catalog.settings, job.limits, Some(job.tools), ticket);
        let isolated = self.isolate(&mut job, &ticket.id, &mut steps).await?;
        let run = Run { engine: self, job: &job, ticket, observer, record, steps: &mut steps };
        run.carry_out(outcome).await;
        outcome.meta.warnings.extend(steps.warnings());
        Ok(match isolated {
            Some(isolated) => isolated.save(steps, outcome).await,
            None => None,
        })
    }

    /// Applies the run's changes if they are in a copy, and records its outcome.
    pub(super) async fn conclude(&self, worked: Worked) -> Outcome {
        let Worked { mut outcome, delivery, mut record, role, catalog, cancel, took } = worked;
        let started = Instant::now();
        if let Some(delivery) = delivery {
            if record.as_ref().is_some_and(RunRecord::is_asked_to_cancel) {
                let message = "the run was cancelled before its changes were applied";
                outcome.fail(Failure::new(ErrorCode::Cancelled, message));
            } else {
                let asked_to_cancel = record.as_ref().map(RunRecord::cancel_requested);
                let apply = delivery.apply(&mut outcome, record.as_mut(), &catalog.secrets);
                obeying(asked_to_cancel, &cancel, apply).await;
            }
        }
        role.inspect(|role| role.conclude(&mut outcome));
        outcome.hide(&catalog.secrets);
        outcome.meta.duration_ms = millis(took + started.elapsed());
        if let Some(record) = record {
            let unrecorded = record.finish(&outcome);
            outcome.meta.warnings.extend(unrecorded);
        }
        self.store.prune_if_due(catalog.settings.history.retention());
        tracing::info!(run = outcome.run_id, status = %outcome.status, provider = outcome.meta.provider);
        outcome
    }

    fn begin_record(&self, job: &Job, id: &str) -> RunRecord {
        self.store.begin(NewRun {
            id,
            request: &job.request.masked(&job.catalog.secrets),
            workdir: job.workdir.path(),
            role: job.role.as_ref().map(|role| role.name.as_str()),
            on_failure: job.role.as_deref().and_then(Role::on_failure),
            tools: job.tools,
            parent: job.resumed.as_ref().map(|resumed| resumed.parent.summary.id.as_str()),
        })
    }
}

/// Does `work`, and meanwhile passes on another process's request to cancel it.
async fn obeying<T>(
    asked_to_cancel: Option<impl Future<Output = ()>>,
    cancel: &Control,
    work: impl Future<Output = T>,
) -> T {
    let pass_on = async {
        if let Some(asked) = asked_to_cancel {
            asked.await;
            cancel.cancel();
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        done = work => done,
        never = pass_on => never,
    }
}

impl Run<'_> {
    async fn carry_out(mut self, outcome: &mut Outcome) {
        outcome.meta.warnings.clone_from(&self.job.warnings);
        outcome.meta.log_file =
            self.record.as_deref().and_then(RunRecord::log_file).map(Into::into);

        let (last, attempts) = self.try_targets().await;
        match last {
            Ok((prepared, finished)) => self.report(prepared, finished, outcome),
            Err(failure) => {
                let first = self.job.targets.list.first();
                outcome.meta.provider = first.map(|target| target.provider.clone());
                outcome.meta.model = first.and_then(|target| target.model.clone());
                outcome.fail(failure);
            }
        }
        if self.job.targets.list.len() > 1 {
            outcome.meta.attempts = attempts;
        }
    }

    fn report(&mut self, prepared: Prepared, finished: Finished, outcome: &mut Outcome) {
        let is_repeatable = finished.left_no_trace();
        let Finished { decoded, ending, changes } = finished;
        let meta = &mut outcome.meta;
        meta.provider = Some(prepared.provider.id.clone());
        meta.model = prepared.planned.model;
        meta.exit_code = ending.exit_code();
        meta.usage = match &self.job.resumed {
            Some(resumed) => prepared
                .provider
                .own_usage(decoded.usage, resumed.session_usage(&prepared.provider)),
            None => decoded.usage,
        };
        meta.cut_short = decoded.cut_short;
        let estimate = Outcome::estimate_tokens;
        meta.token_estimate = u64::saturating_add(
            meta.usage.input_tokens.unwrap_or_else(|| estimate(prepared.input_bytes)),
            meta.usage.output_tokens.unwrap_or_else(|| estimate(decoded.output.len())),
        );
        meta.warnings
            .extend([prepared.planned.warnings, decoded.warnings, changes.warnings].concat());
        if !changes.files.is_empty() {
            meta.warnings.extend(self.sharing_warning());
        } else if decoded.had_tool_trouble && decoded.failure.is_none() && self.job.can_write() {
            let warning = "the run could write but changed nothing, and a tool call failed or was denied: check its answer";
            meta.warnings.push(warning.to_owned());
        }
        outcome.files_changed = changes.files;
        outcome.output = decoded.output;
        self.job.catalog.secrets.hide(&mut outcome.output);

        let validated = match (decoded.failure, &self.job.schema) {
            (Some(failure), _) => Err(failure),
            (None, schema) => {
                schema.as_ref().map(|schema| schema.validate(&outcome.output)).transpose()
            }
        };
        match validated {
            Ok(structured) => outcome.structured_output = structured,
            Err(mut failure) => {
                failure.retryable &= is_repeatable;
                outcome.fail(failure);
            }
        }
    }

    fn sharing_warning(&mut self) -> Option<String> {
        let others = self.record.as_mut()?.others_writing_in(self.job.workdir.root());
        (!others.is_empty()).then(|| {
            format!(
                "another run shared this tree ({}), so files_changed may hold its changes too",
                others.join(", ")
            )
        })
    }
}
