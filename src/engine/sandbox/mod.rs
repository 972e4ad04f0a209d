//! Puts each program of a run through the launcher that wraps it: the agent, the check and the
//! set-up command.

mod paths;
mod probe;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::launching::Launching;
use super::live::new_id;
use super::planner::{PlannedTarget, Planner};
use super::{Engine, blocking};
use crate::catalog::{Catalog, Placement};
use crate::config::LayerKind;
use crate::launcher::{Kind, Launcher, Wrap, WrapInput};
use crate::provider::{Footprint, Image, Provider};
use crate::run::{Enclosure, ErrorCode, Failure, PathRule, ProcessPlan, Request, Tools};
use crate::sys::supervisor::through_gate;
use crate::{sys, transport};

/// The folder that a launcher makes private, if it can.
const TEMP: &str = "/tmp";

#[derive(Clone)]
pub struct Sandbox {
    catalog: Arc<Catalog>,
    launcher: Arc<Launcher>,
    /// The engine's state folder.
    store: Option<PathBuf>,
    /// Whether plans are only to be shown, and so must hold no secret.
    is_dry: bool,
}

/// The files that a program works on.
#[derive(Clone)]
pub struct Tree {
    pub root: PathBuf,
    /// The user's tree, if this is a copy of it.
    pub origin: Option<PathBuf>,
}

/// What one program is to be given.
pub struct Needs {
    tree: Tree,
    writes_tree: bool,
    /// That of its provider. A check or a set-up command has none.
    own: Footprint,
    /// Files that the request names, and that the program opens by itself.
    inputs: Vec<PathBuf>,
}

impl Needs {
    pub fn of_command(tree: Tree, writes_tree: bool) -> Self {
        Self { tree, writes_tree, own: Footprint::default(), inputs: Vec::new() }
    }
}

impl Engine {
    /// Returns `None` if programs are started as they are, or by a worker.
    pub(super) fn sandbox(
        &self,
        catalog: &Arc<Catalog>,
        launching: &Launching,
    ) -> Result<Option<Sandbox>, Failure> {
        let (sandbox, launcher) = (Some(launching.sandbox), launching.launcher.clone());
        let launcher =
            match catalog.placement(&Request { sandbox, launcher, ..Request::default() })? {
                Placement::Wrapped(launcher) => launcher,
                Placement::Worker(_) | Placement::Here => return Ok(None),
            };
        let store = self.history().folder().ok().map(|state| state.path().to_owned());
        Ok(Some(Sandbox { catalog: Arc::clone(catalog), launcher, store, is_dry: false }))
    }
}

impl Planner {
    pub fn sandbox(&self) -> Result<Option<Sandbox>, Failure> {
        let sandbox = self.engine.sandbox(&self.catalog, &Launching::of(&self.spec.request))?;
        Ok(sandbox.map(|sandbox| Sandbox { is_dry: self.is_dry, ..sandbox }))
    }

    /// Whether the provider gets a sandbox that the run did not ask for.
    fn adds_sandbox(&self, provider: &Provider) -> bool {
        provider.capabilities().may_write_unasked
            && self.spec.tools().is_read_only()
            && !self.lacks_sandbox
            && Launching::of(&self.spec.request) == Launching::default()
    }

    pub fn is_added_sandbox_fault(&self, provider: &Provider, failure: &Failure) -> bool {
        failure.code == ErrorCode::SandboxUnavailable && self.adds_sandbox(provider)
    }

    pub fn sandbox_for(&self, provider: &Provider) -> Result<Option<Sandbox>, Failure> {
        if !self.adds_sandbox(provider) {
            return self.sandbox();
        }
        let added =
            self.engine.sandbox(&self.catalog, &Launching { sandbox: true, launcher: None });
        Ok(added.unwrap_or(None).map(|sandbox| Sandbox { is_dry: self.is_dry, ..sandbox }))
    }

    /// Wraps the target's program, if the run has a sandbox. The rules go by what is on disk, so
    /// this comes just before the start.
    pub async fn confine(&self, target: &mut PlannedTarget) -> Result<(), Failure> {
        let sandbox = self.sandbox_for(&target.provider)?;
        if let (Some(sandbox), Some(plan)) = (sandbox, target.planned.plan.process_mut()) {
            let needs = self.needs(&sandbox, &target.provider);
            *plan = sandbox.wrap_off_runtime(std::mem::take(plan), needs).await?;
        }
        Ok(())
    }

    pub fn tree(&self) -> Tree {
        let in_place = || Tree { root: self.spec.project.clone(), origin: None };
        self.copy.as_ref().map_or_else(in_place, |copy| copy.tree())
    }

    fn needs(&self, sandbox: &Sandbox, provider: &Provider) -> Needs {
        let path = |image: &Image| match image {
            Image::Local { path, .. } => path.clone(),
            Image::Remote(_) => None,
        };
        Needs {
            tree: self.tree(),
            writes_tree: !self.spec.tools().is_read_only(),
            own: sandbox.own_footprint(provider),
            inputs: self.spec.attachments.iter().filter_map(path).collect(),
        }
    }
}

impl Sandbox {
    /// A launcher that never reads `paths` only stands in front of the program.
    pub fn confines(&self) -> bool {
        self.template().reads_paths
    }

    pub async fn wrap_off_runtime(
        &self,
        plan: ProcessPlan,
        needs: Needs,
    ) -> Result<ProcessPlan, Failure> {
        let sandbox = self.clone();
        blocking(move || sandbox.wrap(plan, &needs)).await
    }

    /// `command` runs at the top of a copy of `origin`. This looks at files.
    pub fn wrap_setup(
        &self,
        command: &Command,
        origin: &Path,
        tools: Option<Tools>,
    ) -> Result<ProcessPlan, Failure> {
        let text = |word: &OsStr| text_of(word.as_ref()).map(str::to_owned);
        let mut plan = ProcessPlan {
            program: text(command.get_program())?,
            args: command.get_args().map(text).collect::<Result<_, _>>()?,
            workdir: command.get_current_dir().unwrap_or(origin).to_owned(),
            tools,
            ..ProcessPlan::default()
        };
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => _ = plan.env.insert(text(name)?, text(value)?),
                None => plan.unset_env.push(text(name)?),
            }
        }
        let tree = Tree { root: plan.workdir.clone(), origin: Some(origin.to_owned()) };
        self.wrap(plan, &Needs::of_command(tree, true))
    }

    fn wrap(&self, mut plan: ProcessPlan, needs: &Needs) -> Result<ProcessPlan, Failure> {
        let Self { catalog, launcher, .. } = self;
        let program = plan.program.clone();
        let found =
            transport::find_program(&program).ok_or_else(|| transport::not_found(&program))?;
        plan.program = text_of(&found)?.to_owned();
        let (paths, enclosure) =
            if self.confines() { self.confine(&mut plan, needs)? } else { Default::default() };
        let (id, hint) = (launcher.id.clone(), launcher.hint.clone());
        let enclosure = Enclosure { launcher: id, hint, program, ..enclosure };

        let vars = catalog.launcher_vars(launcher)?;
        let vars = if self.is_dry { vars.masked(&launcher.vars) } else { vars };
        let input =
            WrapInput { vars: &vars, paths: &paths, is_root: sys::is_root(), home: self.home() };
        let mut plan = self.template().plan(input, through_gate(plan))?;
        catalog.anchor_launcher(launcher, &mut plan);
        if transport::find_program(&plan.program).is_none() {
            return Err(enclosure.refusal(transport::not_found(&plan.program)));
        }
        Ok(ProcessPlan { enclosure: Some(enclosure.into()), ..plan })
    }

    fn confine(
        &self,
        plan: &mut ProcessPlan,
        needs: &Needs,
    ) -> Result<(Vec<PathRule>, Enclosure), Failure> {
        let environment = &self.catalog.environment;
        let all =
            Vec::from_iter(self.catalog.providers().filter_map(|it| it.footprint(environment)));
        self.set_environment(plan, &needs.own, &all)?;
        let (rules, enclosure) = self.path_rules(plan, needs, &all)?;
        let logins = enclosure.logins.iter().flat_map(|login| [&login.path, &login.real]);
        for path in rules.iter().map(|rule| &rule.path).chain(&enclosure.guarded).chain(logins) {
            text_of(path)?;
        }
        Ok((rules, enclosure))
    }

    fn set_environment(
        &self,
        plan: &mut ProcessPlan,
        own: &Footprint,
        all: &[Footprint],
    ) -> Result<(), Failure> {
        let settings = &self.catalog.settings.sandbox;
        let keys = all.iter().flat_map(|it| &it.keys).chain(self.catalog.settings.server_secrets());
        let foreign = keys.filter(|name| !own.keys.contains(name));
        for name in foreign.chain(&settings.unset_env) {
            if !settings.keep_env.contains(name) && !plan.unset_env.contains(name) {
                plan.unset_env.push(name.clone());
            }
        }
        let temp = if self.template().discards {
            Path::new(TEMP)
        } else {
            plan.scratch.get_or_insert_with(|| transport::scratch_path(&new_id()))
        };
        plan.env.entry("TMPDIR".into()).or_insert(text_of(temp)?.to_owned());
        plan.env.insert(transport::SANDBOX_VARIABLE.into(), self.launcher.id.clone());
        Ok(())
    }

    /// A manifest that names no folder for a bundled provider's program has that one's. Hidden from
    /// its own settings, an agent would fail, or turn to some default model.
    fn own_footprint(&self, provider: &Provider) -> Footprint {
        let program = |provider: &Provider| {
            let vars = self.catalog.vars(provider).unwrap_or_default();
            Path::new(&provider.address(&vars, self.home())).file_name().map(OsStr::to_owned)
        };
        let own = self.footprint(provider);
        let bundled = self.catalog.providers().filter(|entry| entry.layer == LayerKind::Bundled);
        let mut programs = bundled.filter_map(|entry| entry.provider().ok());
        let is_twin = |other: &&Arc<Provider>| {
            other.capabilities().starts_program && program(other) == program(provider)
        };
        match own.state.is_empty().then(|| programs.find(is_twin)).flatten() {
            Some(twin) => {
                let Footprint { keys, protect, discard, private, state } = self.footprint(twin);
                Footprint {
                    keys: [own.keys, keys].concat(),
                    protect: [own.protect, protect].concat(),
                    discard: [own.discard, discard].concat(),
                    private: [own.private, private].concat(),
                    state,
                }
            }
            None => own,
        }
    }

    fn footprint(&self, provider: &Provider) -> Footprint {
        provider.footprint(&self.catalog.vars(provider).unwrap_or_default(), self.home())
    }

    fn home(&self) -> &Path {
        self.catalog.environment.home().unwrap_or(Path::new(""))
    }

    fn template(&self) -> &Wrap {
        match &self.launcher.kind {
            Kind::Wrap(wrap) => wrap,
            Kind::Worker(_) => unreachable!("the catalog gives no worker as a sandbox"),
        }
    }
}

/// A rule whose path had been changed to fit would protect something else.
fn text_of(path: &Path) -> Result<&str, Failure> {
    path.to_str().ok_or_else(|| {
        let message = format!("a launcher cannot be given {}, which is not UTF-8", path.display());
        Failure::new(ErrorCode::SandboxUnavailable, message).with_hint("rename it")
    })
}
