//! One target: planning for it, then running it.

use std::sync::Arc;
use std::time::Instant;

use super::job::{Job, check_input_size};
use super::listener::Listener;
use super::run::Run;
use super::steps::{GRACE, Steps};
use super::{Engine, isolation, nested};
use crate::provider::{Decoded, Input, Planned, Provider, Vars};
use crate::route::Target;
use crate::run::{Ending, ErrorCode, Event, Failure, Plan};
use crate::workspace::{Baseline, Changes, Git};
use crate::{role, transport};

/// A target that is installed, configured, and able to take the job.
pub struct Prepared {
    pub provider: Arc<Provider>,
    pub planned: Planned,
    pub input_bytes: usize,
}

/// An attempt that was started.
pub struct Finished {
    pub decoded: Decoded,
    pub ending: Ending,
    pub changes: Changes,
}

impl Finished {
    /// Whether the job can be done again without doing anything twice.
    pub fn left_no_trace(&self) -> bool {
        self.changes.is_certainly_empty() && !self.decoded.ran_writing_tool
    }
}

impl Engine {
    /// `show` turns the operator's values into those that the plan is to hold.
    pub(super) async fn prepare(
        &self,
        job: &Job,
        target: &Target,
        run_id: &str,
        show: fn(Vars, &Provider) -> Vars,
    ) -> Result<Prepared, Failure> {
        let provider = job.catalog.provider(&target.provider)?;
        // Where there is a choice of targets, one that would only warn of this is not good enough.
        if let Some(kept) =
            provider.cannot_withhold(job.tools).filter(|_| job.targets.list.len() > 1)
        {
            let message = format!("{} cannot withhold these tools: {kept}", provider.id);
            return Err(Failure::new(ErrorCode::Unsupported, message)
                .with_hint("grant them, or name the provider directly to run with a warning"));
        }
        nested::check_provider(provider, job.tools)?;
        let prepare = async {
            let (mut input, context_warning) =
                input_for(job, target, provider, job.catalog.vars(provider)?);
            if let Some(resumed) = &job.resumed {
                resumed.carry_into(&mut input, provider, &job.catalog)?;
            }
            if provider.capabilities().starts_program {
                let program = job.catalog.locate(&provider.id)?;
                if provider.needs_version() {
                    input.version =
                        Box::pin(self.version_of(program.as_ref(), provider.version_args())).await;
                }
                input.scratch = transport::scratch_path(run_id);
            }
            let history = input.history.iter().map(|turn| &turn.text);
            let input_bytes =
                history.chain(&input.system).chain([&input.prompt]).map(String::len).sum();
            check_input_size(input_bytes, job.catalog.settings.limits.input_bytes)?;

            input.vars = show(input.vars, provider);
            let mut planned = job.catalog.plan(provider, input)?;
            isolation::tie_to_copy(&mut planned.plan, job);
            planned.warnings.extend(context_warning);
            planned.warnings.extend(job.catalog.warnings_for(&provider.id));
            Ok(Prepared { provider: Arc::clone(provider), planned, input_bytes })
        };
        prepare.await.map_err(|failure| provider.explain(failure))
    }
}

/// Also warns if the backend will read a context file that relay skipped.
fn input_for(
    job: &Job,
    target: &Target,
    provider: &Provider,
    vars: Vars,
) -> (Input, Option<String>) {
    let (request, conversation) = (&job.request, &job.request.conversation);
    let replace_system = conversation.owns_system_prompt
        || job.role.as_ref().is_some_and(|role| role.replaces_system());
    let skip_context = !job.skipped_context.is_empty() && provider.capabilities().skips_context;
    let read_natively = if skip_context {
        Vec::new()
    } else {
        provider.context_files_read(&vars, job.tools.is_read_only(), replace_system)
    };
    let warning =
        job.skipped_context.iter().find(|name| read_natively.contains(name)).map(|name| {
            format!("{} reads {name} by itself, and may follow the link all the same", provider.id)
        });
    let context_files = job.context_files.iter().filter(|file| !read_natively.contains(&file.name));
    let context_files: Vec<_> =
        context_files.map(|file| (&*file.name, &*file.path, &*file.text)).collect();
    let system =
        role::assemble(job.role.as_deref(), conversation.system.as_deref(), &context_files).text();
    let input = Input {
        skip_context,
        prompt: job.prompt.clone(),
        replace_system: replace_system && !system.is_empty(),
        system: Some(system).filter(|system| !system.is_empty()),
        history: conversation.history.clone(),
        model: target.model.clone(),
        thinking: request.thinking.or(target.thinking),
        tools: request
            .tools
            .filter(|_| provider.capabilities().uses_tools || !conversation.tools_are_a_limit),
        images: job.images.clone(),
        mcps: request.mcps.clone(),
        output_schema: request.output_schema.clone(),
        sampling: conversation.sampling.clone(),
        workdir: job.workdir.path().to_owned(),
        home: job.catalog.environment.home().map(Into::into).unwrap_or_default(),
        vars,
        ..Input::default()
    };
    (input, warning)
}

impl Run<'_> {
    /// An error means that the backend was never started.
    pub async fn attempt(&mut self, prepared: &Prepared) -> Result<Finished, Failure> {
        let (job, provider, cancel) = (self.job, &prepared.provider, &self.ticket.cancel);
        let Planned { plan, model, warnings } = &prepared.planned;
        let settings = &job.catalog.settings;
        let admitted =
            cancel.unless_cancelled(self.engine.admission.admit(&provider.id, settings)).await;
        let _permits = admitted.ok_or_else(|| {
            Failure::new(ErrorCode::Cancelled, "the run was cancelled before it started")
        })?;

        let writes = provider.writes_with(job.tools);
        if let Some(record) = &mut self.record {
            let model = model.as_deref().map(|model| job.catalog.secrets.mask(model));
            record.start_attempt(
                &provider.id,
                model.as_deref(),
                writes.then(|| job.workdir.root()),
            );
        }
        (self.observer)(Event::Started { provider: provider.id.clone(), model: model.clone() });
        warnings
            .iter()
            .for_each(|message| (self.observer)(Event::Warning { message: message.clone() }));

        let (baseline, writing) = match plan {
            Plan::Cli(_) => {
                let (workdir, walk_cap) = (job.workdir.clone(), settings.limits.walked_files);
                let take = move |git: &Git| -> Result<_, Failure> {
                    let baseline = Baseline::take(git, &workdir, walk_cap)?;
                    Ok((Some(baseline), if writes { git.writing_in(workdir.root()) } else { None }))
                };
                self.steps.prepare(take).await?
            }
            Plan::Http(_) => (None, None),
        };
        let decoder = provider.decoder(settings.limits.frame_bytes);
        let mut listener =
            Listener::new(decoder, self.record.as_deref_mut(), &job.catalog.secrets, self.observer);
        let started = Instant::now();
        let ending = transport::Backend::run(
            &transport::Native,
            plan,
            self.steps.limits(),
            cancel,
            &mut listener,
        )
        .await
        .map_err(|it| provider.explain(it))?;
        drop(writing);
        self.steps.spend(started.elapsed());

        let mut changes = match baseline {
            Some(baseline) => measure(baseline, self.steps).await,
            None => Changes::default(),
        };
        if let Ok(state) = self.engine.store.folder() {
            changes.leave_out(state.path(), &job.workdir);
        }
        // What changed during a run that cannot write is somebody else's work, and no evidence.
        let decoded = listener.finish(&ending, writes && !changes.files.is_empty());
        Ok(Finished { decoded, ending, changes })
    }
}

/// If git has to be stopped, a filter is the likely cause, so it gets one more try without them.
async fn measure(baseline: Baseline, steps: &mut Steps) -> Changes {
    let first = move |git: &Git| (baseline.changes(git), git.stopped(), baseline);
    let (changes, stopped, baseline) = steps.wrap_up(GRACE, first).await;
    if stopped.is_none() || changes.warnings.is_empty() {
        return changes;
    }
    let mut changes =
        steps.wrap_up(GRACE, move |git| baseline.changes(&git.without_filters())).await;
    let warning =
        "git's filters were given up on, so files_changed may list files that were only touched";
    changes.warnings.push(warning.to_owned());
    changes
}
