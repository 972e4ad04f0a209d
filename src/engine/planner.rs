//! Turns a spec into the plan for one of its targets.

use std::path::PathBuf;
use std::sync::Arc;

use super::budget::check_cost_is_known;
use super::dialogue::Dialogue;
use super::isolation::CopyPaths;
use super::resolve::check_input_size;
use super::spec::RunSpec;
use super::{Engine, blocking, nested};
use crate::catalog::{Catalog, is_web_url};
use crate::provider::{Input, Planned, Provider, Vars};
use crate::route::Target;
use crate::run::{ErrorCode, Failure, Turn};
use crate::{role, transport};

#[derive(Clone)]
pub struct Planner {
    pub engine: Engine,
    /// The run keeps this snapshot whatever is reloaded meanwhile.
    pub catalog: Arc<Catalog>,
    pub spec: Arc<RunSpec>,
    pub run_id: String,
    /// Set once the run has moved into a copy of its tree.
    pub copy: Option<CopyPaths>,
    pub dialogue: Dialogue,
    /// Whether the plan is only to be shown, and so must hold no secret.
    pub is_dry: bool,
    /// Set once a sandbox that the run did not ask for has failed to start.
    pub lacks_sandbox: bool,
    /// The providers that stayed silent while their stdin was open.
    pub unsteerable: Vec<String>,
}

/// A target that is installed, configured, and able to take the task.
pub struct PlannedTarget {
    pub target: Target,
    pub provider: Arc<Provider>,
    pub planned: Planned,
    pub input_bytes: usize,
}

impl Planner {
    pub fn new(engine: &Engine, catalog: Arc<Catalog>, spec: Arc<RunSpec>, run_id: String) -> Self {
        let dialogue = Dialogue::new(&spec);
        let (copy, is_dry, lacks_sandbox, unsteerable) = Default::default();
        Self {
            engine: engine.clone(),
            catalog,
            spec,
            run_id,
            copy,
            dialogue,
            is_dry,
            lacks_sandbox,
            unsteerable,
        }
    }

    pub async fn plan(&self, target: &Target) -> Result<PlannedTarget, Failure> {
        let provider = Arc::clone(self.catalog.provider(&target.provider)?);
        self.check_tools(&provider)?;
        self.check_functions(&provider, target)?;
        if self.spec.limits_cost {
            check_cost_is_known(&provider, target.model.as_deref())?;
        }
        let planned = if provider.capabilities().starts_program {
            let version = self.version_of(&provider).await;
            let (planner, target, provider) = (self.clone(), target.clone(), Arc::clone(&provider));
            blocking(move || planner.plan_with(target, provider, version)).await
        } else {
            self.plan_with(target.clone(), Arc::clone(&provider), None)
        };
        planned.map_err(|failure| self.with_other_defaults(provider.explain(failure)))
    }

    /// Whoever named no provider may not want the one that happens to be first.
    fn with_other_defaults(&self, mut failure: Failure) -> Failure {
        let is_absent = self.spec.targets.is_default && failure.code == ErrorCode::BinaryNotFound;
        if let Some(hint) = failure.hint.as_mut().filter(|_| is_absent) {
            hint.push_str("; `relay doctor --all` says how to set up any other agent or API");
        }
        failure
    }

    fn check_tools(&self, provider: &Provider) -> Result<(), Failure> {
        let tools = self.spec.tools();
        // Where there is a choice of targets, one that would only warn of this is not good enough.
        let has_choice = self.spec.targets.list.len() > 1;
        if let Some(kept) = provider.cannot_withhold(tools).filter(|_| has_choice) {
            let message = format!("{} cannot withhold these tools: {kept}", provider.id);
            return Err(Failure::new(ErrorCode::Unsupported, message)
                .with_hint("grant them, or name the provider directly to run with a warning"));
        }
        if self.dialogue.needs_editor && !provider.capabilities().edits_files {
            let message = format!("{} cannot go on with edits that are half done", provider.id);
            return Err(Failure::new(ErrorCode::Unsupported, message)
                .with_hint("put another agent in the route"));
        }
        nested::check_provider(provider, tools)
    }

    /// A model that would go without the client's tools is passed over for one that takes them.
    fn check_functions(&self, provider: &Provider, target: &Target) -> Result<(), Failure> {
        let takes_them = |target: &Target| self.catalog.takes_functions(target);
        if self.spec.calling.functions.is_empty()
            || provider.capabilities().uses_tools
            || takes_them(target)
            || !self.spec.targets.list.iter().any(takes_them)
        {
            return Ok(());
        }
        let message = format!("{target} cannot take the client's tools");
        Err(Failure::new(ErrorCode::Unsupported, message))
    }

    async fn version_of(&self, provider: &Provider) -> Option<String> {
        if !provider.needs_version() {
            return None;
        }
        let (catalog, id) = (Arc::clone(&self.catalog), provider.id.clone());
        let program = blocking(move || catalog.locate(&id)).await.ok()?;
        Box::pin(self.engine.version_of(program.as_ref(), provider.version_args())).await
    }

    /// For a program, this looks at files.
    fn plan_with(
        &self,
        target: Target,
        provider: Arc<Provider>,
        version: Option<String>,
    ) -> Result<PlannedTarget, Failure> {
        let catalog = &self.catalog;
        let (mut input, context_warning) = self.input(&target, &provider, catalog.vars(&provider)?);
        if provider.capabilities().starts_program {
            catalog.locate(&provider.id)?;
            input.confined = self.sandbox_for(&provider)?.is_some_and(|sandbox| sandbox.confines());
            (input.version, input.scratch) = (version, transport::scratch_path(&self.run_id));
        }
        input.stdio_mcps = catalog.prepare_servers(&self.spec.servers, &provider, self.is_dry)?;
        let texts = input.system.iter().chain([&input.prompt]).map(String::len);
        let turns = input.history.iter().map(Turn::bytes);
        let input_bytes = texts.chain(turns).chain([input.calling.bytes()]).sum();
        check_input_size(input_bytes, catalog.settings.limits.input_bytes)?;
        if self.is_dry {
            input.vars = input.vars.masked(&provider.vars);
        }

        let mut planned = catalog.plan(&provider, input)?;
        self.copy.iter().for_each(|copy| copy.tie(&mut planned.plan));
        planned.warnings.extend(context_warning);
        planned.warnings.extend(catalog.warnings_for(&provider.id));
        Ok(PlannedTarget { target, provider, planned, input_bytes })
    }

    /// Also warns if the backend will read a context file that relay skipped.
    fn input(&self, target: &Target, provider: &Provider, vars: Vars) -> (Input, Option<String>) {
        let (spec, request, can) = (&*self.spec, &self.spec.request, provider.capabilities());
        let skip_context = !spec.skipped_context.is_empty() && can.skips_context;
        let read_natively = if skip_context {
            Vec::new()
        } else {
            provider.context_files_read(&vars, spec.tools().is_read_only(), spec.replaces_system)
        };
        let followed = spec.skipped_context.iter().find(|name| read_natively.contains(name));
        let warning = followed.map(|name| {
            format!("{} reads {name} by itself, and may follow the link all the same", provider.id)
        });
        let system = self.system_prompt(&read_natively);
        let input = Input {
            skip_context,
            skip_steering: self.unsteerable.contains(&provider.id),
            prompt: self.dialogue.prompt(spec),
            replace_system: spec.replaces_system && !system.is_empty(),
            system: Some(system).filter(|system| !system.is_empty()),
            history: self.dialogue.history(spec, provider),
            calling: self.dialogue.calling(spec),
            session: self.dialogue.session_with(provider).map(|session| session.id.clone()),
            model: target.model.clone(),
            thinking: request.thinking.or(target.thinking),
            tools: request.tools.filter(|_| can.uses_tools || !spec.tools_are_a_limit),
            images: if self.dialogue.has_told(provider) {
                Vec::new()
            } else {
                spec.attachments.clone()
            },
            mcps: request.mcps.iter().filter(|entry| is_web_url(entry)).cloned().collect(),
            output_schema: request.output_schema.clone(),
            sampling: spec.sampling.clone(),
            workdir: self.copy.as_ref().map_or(&*spec.folder, |it| it.workdir.path()).to_owned(),
            home: self.catalog.environment.home().map(Into::into).unwrap_or_default(),
            vars,
            ..Input::default()
        };
        (input, warning)
    }

    /// Leaves out the context files that the backend finds by itself.
    fn system_prompt(&self, read_natively: &[String]) -> String {
        let (spec, copy) = (&self.spec, self.copy.as_ref());
        let place = |path: &PathBuf| copy.map_or_else(|| path.clone(), |copy| copy.moved(path));
        let files = spec.context_files.iter().filter(|file| !read_natively.contains(&file.name));
        let files: Vec<_> = files.map(|file| (file, place(&file.path))).collect();
        let files: Vec<_> =
            files.iter().map(|(it, path)| (&*it.name, &**path, &*it.text)).collect();
        let note = copy.and_then(|copy| copy.note_on(&spec.prompt()));
        let own: Vec<_> = [&spec.system].into_iter().chain(&note).map(String::as_str).collect();
        role::assemble(None, Some(own.join("\n\n").trim_start_matches('\n')), &files).text()
    }
}
